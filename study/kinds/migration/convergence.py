"""`kind = "convergence"`: the dirty rate at which pre-copy stops converging."""

import math
from collections.abc import Mapping, Set

from secmig.hosts.link import UNLIMITED_MBIT_S
from secmig.hosts.profiles import Profile
from secmig.migration.convergence import find_limit
from secmig.migration.description import Migration
from secmig.migration.outcome import Findings
from secmig.records.factors import Cell, Factor
from secmig.records.units import MIB
from secmig.study.kinds import guests
from secmig.study.kinds.migration import factors
from secmig.study.kinds.migration.kind import MigrationKind
from secmig.study.rig import Rig
from secmig.study.study import Study
from secmig.workloads.load import room_bytes

USUAL_MIGRATIONS = 7

_FIXED = Cell(
    {"mode": "precopy", "workload": "memory-write", "fault": "none"}
    | dict.fromkeys(("postcopy_after_rounds", "postcopy_preempt", "guest"))
    | dict.fromkeys(("disk_bytes", "storage", "disk_tunnel"))
    | {column: None for column in factors.LOAD_FACTORS if column != "working_set_bytes"}
)


class ConvergenceKind(MigrationKind):
    def factors(self, hosts: Mapping[str, Profile]) -> tuple[Factor, ...]:
        return tuple(factor for factor in super().factors(hosts) if factor.column not in _FIXED)

    def with_defaults(self, cell: Cell, unset: Set[str], study: Study) -> Cell:
        """Enlarges the default working set: one sent within the downtime limit always converges."""
        cell = super().with_defaults(cell, unset, study)
        if "working_set_bytes" not in unset:
            return cell
        link_mbit_s = cell.optional("link_mbit_s") or UNLIMITED_MBIT_S
        crossing_bytes = link_mbit_s * 1e6 / 8 * cell.number("downtime_limit_ms") / 1000
        wanted_bytes = max(
            math.ceil(2 * crossing_bytes / MIB) * MIB, cell.integer("working_set_bytes")
        )
        return cell.but(
            working_set_bytes=min(wanted_bytes, room_bytes(cell.integer("memory_bytes")))
        )

    def settle(self, cell: Cell, study: Study) -> Cell:
        settled = super().settle(self._with_fixed(cell), study)
        return Cell({column: settled[column] for column in cell})

    def refusal(self, cell: Cell, study: Study) -> str | None:
        if not guests.hypervisor_of(cell).takes_downtime_limit:
            return "this hypervisor ends pre-copy by its own round limit, so it always finishes"
        return super().refusal(cell, study)

    def estimate_s(self, cell: Cell, study: Study) -> float:
        one_s = super().estimate_s(cell, study) + study.settings.patience_s / 2
        return USUAL_MIGRATIONS * one_s

    def run_briefly(self, cell: Cell, rig: Rig) -> Findings:
        """Runs the full trial, since the search needs the workload's rates."""
        return self.run(cell, rig)

    def _with_fixed(self, cell: Cell) -> Cell:
        return cell.but(**_FIXED)

    def _measure(self, migration: Migration, rig: Rig) -> Findings:
        return find_limit(migration, rig.saved_guests)
