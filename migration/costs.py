"""Measures the CPU time that a migration cost each of its hosts."""

from collections.abc import Sequence

from secmig.hosts.cpu import family_cpu_s
from secmig.hosts.host import Host
from secmig.hosts.process import Process
from secmig.hosts.route import Route, StreamPath
from secmig.hypervisors.contract import Move, Usage
from secmig.records.factors import Scalar


class Costs:
    """Counts from the moment when it is constructed."""

    def __init__(self, route: Route, paths: Sequence[StreamPath], move: Move) -> None:
        self._route, self._paths, self._move = route, paths, move
        self._before = self._totals()

    def columns(self) -> dict[str, Scalar]:
        totals = self._totals()
        used = {column: _growth(self._before[column], total) for column, total in totals.items()}
        source, destination = self._route.source, self._route.destination
        return {**used, "source_cores": source.cores, "destination_cores": destination.cores}

    def _totals(self) -> dict[str, float | None]:
        source_usage, destination_usage = self._move.usage()
        senders = [path.source_process for path in self._paths]
        receivers = [path.destination_process for path in self._paths]
        return {
            **_totals_on("source", self._route.source, senders, source_usage),
            **_totals_on("destination", self._route.destination, receivers, destination_usage),
            "destination_minor_faults": destination_usage.minor_faults,
        }


def _totals_on(
    end: str, host: Host, tunnels: Sequence[Process | None], usage: Usage
) -> dict[str, float | None]:
    parts_s = [usage.tunnel_cpu_s, *(family_cpu_s(host, each.pid) for each in tunnels if each)]
    tunnel_s = None if None in parts_s else sum(filter(None, parts_s), 0.0)
    return {
        f"{end}_cpu_s": None if tunnel_s is None else tunnel_s + usage.other_cpu_s,
        f"{end}_tunnel_cpu_s": tunnel_s,
        f"{end}_migration_cpu_s": usage.other_cpu_s,
        f"{end}_vcpu_cpu_s": usage.vcpu_s,
        f"{end}_throttled_s": host.throttled_s(),
    }


def _growth(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else max(round(after - before, 3), 0)
