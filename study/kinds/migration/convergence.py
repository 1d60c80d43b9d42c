"""`kind = "convergence"`: the dirty rate at which pre-copy stops converging."""

import dataclasses
from collections.abc import Mapping

from secmig.hosts.profiles import Profile
from secmig.migration.convergence import find_limit
from secmig.migration.description import Migration
from secmig.migration.outcome import Findings
from secmig.records.factors import Cell, Factor
from secmig.study.kinds import guests
from secmig.study.kinds.contract import TimeEstimate
from secmig.study.kinds.migration import factors
from secmig.study.kinds.migration.kind import MigrationKind
from secmig.study.rig import Rig
from secmig.study.study import Study

USUAL_MIGRATIONS = 7

_FIXED = Cell(
    {"mode": "precopy", "workload": "memory-write", "fault": "none"}
    | dict.fromkeys(("postcopy_after_rounds", "postcopy_preempt", "guest"))
    | dict.fromkeys(("disk_bytes", "storage", "disk_tunnel"))
    | {column: None for column in factors.LOAD_FACTORS if column != "working_set_bytes"}
)


class ConvergenceKind(MigrationKind):
    def factors(self, hosts: Mapping[str, Profile]) -> tuple[Factor, ...]:
        return tuple(each for each in super().factors(hosts) if each.column not in _FIXED)

    def settle(self, cell: Cell, study: Study) -> Cell:
        settled = super().settle(self._with_fixed(cell), study)
        return Cell({column: settled[column] for column in cell})

    def refusal(self, cell: Cell, study: Study) -> str | None:
        if not guests.hypervisor_of(cell).takes_downtime_limit:
            return "this hypervisor ends pre-copy by its own round limit, so it always finishes"
        return super().refusal(cell, study)

    def estimate(self, cell: Cell, study: Study) -> TimeEstimate:
        one = super().estimate(cell, study)
        search_s = USUAL_MIGRATIONS * (one.trial_s + study.settings.patience_s / 2)
        return dataclasses.replace(one, trial_s=search_s)

    def _with_fixed(self, cell: Cell) -> Cell:
        return cell.but(**_FIXED)

    def _measure(self, migration: Migration, rig: Rig) -> Findings:
        return find_limit(migration, rig.saved_guests)
