"""Measures the CPU time that a migration cost each of its hosts."""

from collections.abc import Sequence

from secmig.hosts.cpu import family_cpu_s
from secmig.hosts.route import Route, StreamPath
from secmig.hypervisors.contract import Move
from secmig.records.factors import Scalar


class Costs:
    """Counts from the moment when it is constructed."""

    def __init__(self, route: Route, paths: Sequence[StreamPath], move: Move) -> None:
        self._route, self._paths, self._move = route, paths, move
        self._before = self._totals()

    def columns(self) -> dict[str, Scalar]:
        used: dict[str, Scalar] = {
            column: None if total is None or before is None else max(round(total - before, 3), 0)
            for (column, total), before in zip(
                self._totals().items(), self._before.values(), strict=True
            )
        }
        source, destination = self._route.source, self._route.destination
        return used | {"source_cores": source.cores, "destination_cores": destination.cores}

    def _totals(self) -> dict[str, float | None]:
        totals: dict[str, float | None] = {}
        usages = self._move.usage()
        for end, host, processes, usage in zip(
            ("source", "destination"),
            (self._route.source, self._route.destination),
            (
                [path.source_process for path in self._paths],
                [path.destination_process for path in self._paths],
            ),
            usages,
            strict=True,
        ):
            each_s = [family_cpu_s(host, process.pid) for process in processes if process]
            tunnel_s = None if None in each_s else sum(filter(None, each_s), 0.0)
            totals |= {
                f"{end}_cpu_s": None if tunnel_s is None else tunnel_s + usage.other_cpu_s,
                f"{end}_tunnel_cpu_s": tunnel_s,
                f"{end}_migration_cpu_s": usage.other_cpu_s,
                f"{end}_vcpu_cpu_s": usage.vcpu_s,
                f"{end}_throttled_s": host.throttled_s(),
            }
        return totals | {"destination_minor_faults": usages[1].minor_faults}
