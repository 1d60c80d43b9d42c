"""Runs one throughput trial: moves a paused QEMU's memory through a tunnel, and checks it."""

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from secmig.hosts import link, machine_load
from secmig.hosts.clock import watching_for_suspension
from secmig.hosts.route import Route
from secmig.hypervisors.contract import MoveSettings
from secmig.hypervisors.qemu import guestless
from secmig.hypervisors.qemu.guestless import ZEROS, GuestlessMemory, GuestlessMove
from secmig.migration.check import DataCheck
from secmig.migration.costs import Costs
from secmig.migration.description import Limits
from secmig.migration.drive import Ending, drive
from secmig.migration.probes import Readings
from secmig.migration.result import GuestResult, Result
from secmig.migration.wire import opened
from secmig.records.errors import SecmigError
from secmig.records.units import PAGE_BYTES
from secmig.tunnels.table import Tunnel

#: Keeps the last round short, as QEMU's bandwidth cap does not apply to it. No page is dirtied.
DOWNTIME_LIMIT_MS = 10


@dataclass(frozen=True)
class GuestlessMigration:
    route: Route
    tunnel: Tunnel
    settings: MoveSettings
    #: The link's speed, or None if it is unlimited.
    link_mbit_s: float | None
    memory: GuestlessMemory
    limits: Limits
    wrong_key: bool = False
    distance: link.Distance = field(default_factory=link.Distance)


def migrate_guestless(
    trial: GuestlessMigration, alongside: Callable[[], AbstractContextManager[object]] = nullcontext
) -> Result[GuestlessMigration]:
    """Moves the memory and checks it. An error is returned in the result."""
    route, settings = trial.route, _settings(trial)
    try:
        round_trip_ms = link.shape(route, trial.link_mbit_s, trial.distance)
        with (
            route.at_full_speed(),
            opened(trial.tunnel, route, settings.connections, trial.wrong_key) as path,
            guestless.moving(route, trial.memory, path, settings) as move,
            watching_for_suspension() as suspended_s,
        ):
            route.limit_cpu(True)
            costs = Costs(route, [path], move)
            with alongside(), move.requesting_pages(), machine_load.watching_machine() as machine:
                ending = drive(move, settings, trial.limits)
            cost_columns = {} if ending.error else costs.columns() | machine
            route.limit_cpu(False)
            result = GuestResult(
                ending,
                Readings(costs=cost_columns, suspended_s=suspended_s()),
                _check(move, ending, trial.memory),
                path.cipher_seen(),
                accepted=move.accepted() if trial.wrong_key else None,
                fate=None,
                login_seen=path.login_seen(),
                port=path.port,
            )
    except SecmigError as error:
        return Result(trial, route.time_scale, error=error)
    return Result(trial, route.time_scale, (result,), round_trip_ms=round_trip_ms)


def _settings(trial: GuestlessMigration) -> MoveSettings:
    """Returns the trial's settings, with QEMU's bandwidth cap if secmig cannot shape the link."""
    cap_mbit_s = None if trial.route.source.owned else trial.link_mbit_s
    return dataclasses.replace(
        trial.settings, cap_mbit_s=cap_mbit_s, downtime_limit_ms=DOWNTIME_LIMIT_MS
    )


def _check(move: GuestlessMove, ending: Ending, memory: GuestlessMemory) -> DataCheck:
    if not ending.status.finished_at or memory.content == ZEROS:
        return DataCheck(None, reason="the memory did not all arrive")
    try:
        wrong, pages = move.wrong_pages()
    except SecmigError as error:
        return DataCheck.unanswered("memory", error)
    damage = f"{wrong} of the {pages} pages that the destination kept are wrong" if wrong else None
    return DataCheck(not wrong, pages * PAGE_BYTES, damage)
