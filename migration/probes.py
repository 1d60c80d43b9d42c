"""Measures a migration from outside: guest heartbeats, host CPU time and dirtied pages."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from secmig.hosts import machine_load
from secmig.hosts.clock import watching_for_suspension
from secmig.hosts.route import StreamPath
from secmig.hypervisors.contract import Guest, Move
from secmig.migration import heartbeat
from secmig.migration.beats import Window
from secmig.migration.client import ClientView
from secmig.migration.concurrent import Barrier
from secmig.migration.costs import Costs
from secmig.migration.description import Migration
from secmig.migration.dirtying import Dirtied, PageSampler
from secmig.migration.drive import Ending, Stop
from secmig.records.errors import SecmigError
from secmig.records.factors import Scalar
from secmig.workloads.contract import Site


@dataclass(frozen=True)
class Readings:
    """Holds the probes' readings. What was not measured is None or empty."""

    before: Window | None = None
    during: Window | None = None
    after: Window | None = None
    #: The columns for each host's CPU time and for this machine's load.
    costs: Mapping[str, Scalar] = field(default_factory=dict)
    dirtied: Dirtied | None = None
    #: The longest time for which the controller itself was suspended.
    suspended_s: float = 0
    #: The error that ended the readings early, if any.
    error: SecmigError | None = None


class Probes:
    """Runs a migration without measuring it, as an audit needs. `_AllProbes` adds the probes."""

    def measure(self, migrate: Callable[[], Ending], barrier: Barrier) -> tuple[Ending, Readings]:
        return migrate(), Readings()


@contextmanager
def watch(
    migration: Migration, guest: Guest, site: Site, paths: Sequence[StreamPath], move: Move
) -> Iterator[Probes]:
    if migration.method.windows is None:
        yield Probes()
        return
    loaded_at, counters = time.monotonic(), migration.method.content.load.counters(site)
    with heartbeat.listen(guest, move, migration.testbed, counters) as beats:
        yield _AllProbes(migration, paths, move, beats, loaded_at)


class _AllProbes(Probes):
    def __init__(
        self,
        migration: Migration,
        paths: Sequence[StreamPath],
        move: Move,
        beats: heartbeat.Heartbeat,
        loaded_at: float,
    ) -> None:
        assert migration.method.windows
        self._route, self._paths, self._move = migration.testbed.route, paths, move
        self._memory_bytes, self._loaded_at = migration.method.memory_bytes, loaded_at
        self._guests = migration.method.concurrent
        load, windows = migration.method.content.load, migration.method.windows
        self._client = ClientView(beats, load, windows, self._route.time_scale)

    def measure(self, migrate: Callable[[], Ending], barrier: Barrier) -> tuple[Ending, Readings]:
        with watching_for_suspension() as suspended_s:
            before = self._client.window_before(self._loaded_at)
            barrier()
            sampler = PageSampler(self._route, self._move, self._memory_bytes)
            costs = Costs(self._route, self._paths, self._move, self._guests)
            with machine_load.watching_machine() as machine:
                ending = migrate()
            if ending.error:
                return ending, Readings(before, suspended_s=suspended_s())
            cost_columns, dirtied, during, after, error = machine, None, None, None, None
            try:
                # A cut ends the tunnel and the destination's QEMU, and their counters with them.
                if ending.stop is not Stop.CUT:
                    cost_columns = costs.columns() | machine
                start, end = ending.started_at, ending.ended_at
                if ending.given_up:
                    dirtied = sampler.since(ending.status)
                    during = self._client.window_unfinished(before, ending)
                else:
                    # Sampling takes CPU time, so wait until the guest runs again.
                    self._client.await_running(end)
                    dirtied = sampler.since(ending.status)
                    during, after = self._client.windows_since(before, start, end)
            except SecmigError as failure:
                error = failure
            return ending, Readings(
                before, during, after, cost_columns, dirtied, suspended_s(), error
            )
