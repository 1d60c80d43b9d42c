"""Expands a study into its cells and the order of its trials. Starts nothing."""

import itertools
import math
from dataclasses import dataclass

from secmig.records.errors import InputError, located
from secmig.records.factors import Cell
from secmig.records.run_folder import Design, Split
from secmig.study import shards
from secmig.study.design import design_of, digest
from secmig.study.file import MOST_TRIALS
from secmig.study.kinds.contract import Kind, TrialNeeds
from secmig.study.kinds.guests import slowness
from secmig.study.kinds.table import KINDS
from secmig.study.study import Levels, Study

#: On average, a cell's first trial spends about this long on boots and audits.
FIRST_TRIAL_S = 4


@dataclass(frozen=True)
class PlannedCell:
    #: The levels that the study asks for, from which the trials' names derive.
    cell: Cell
    #: The levels that the trials actually run with.
    levels: Cell
    hosts: tuple[str, ...]
    #: Why the cell cannot run, if that is known at planning time.
    unsupported: str | None
    needs: TrialNeeds
    #: Roughly how long one trial takes, and how much longer the first does.
    trial_s: float = 0
    setup_s: float = 0


@dataclass(frozen=True)
class PlannedTrial:
    planned: PlannedCell
    repeat: int
    attempt: int = 1
    #: Whether this extra repeat only narrows a confidence interval, and may skip slow probes.
    brief: bool = False

    @property
    def name(self) -> str:
        return f"{digest(self.planned.cell)}-{self.repeat}"

    @property
    def expected_s(self) -> float:
        return self.planned.trial_s + (self.planned.setup_s if self.repeat == 1 else 0)


@dataclass(frozen=True)
class Plan:
    study: Study
    kind: Kind
    cells: list[PlannedCell]
    trials: list[PlannedTrial]
    shard: tuple[int, int]
    #: The numbers, from 1, of the `[[exclude]]` tables that match no cell.
    idle_excludes: list[int]
    #: How the cells are divided among shards, or None if the study is not sharded.
    split: Split | None

    @property
    def runnable(self) -> list[PlannedCell]:
        cells = {trial.planned.cell: trial.planned for trial in self.trials}
        return [planned for planned in cells.values() if not planned.unsupported]

    def runnable_on(self, host: str) -> list[PlannedCell]:
        return [planned for planned in self.runnable if host in planned.hosts]

    @property
    def expected_s(self) -> float:
        return sum(trial.expected_s for trial in self.trials)

    @property
    def disk_bytes(self) -> int:
        return max(planned.needs.disk_bytes for planned in self.cells)

    @property
    def design(self) -> Design:
        hosts = {name for planned in self.cells for name in planned.hosts}
        return design_of(self.study, [planned.cell for planned in self.cells], hosts)

    @property
    def fingerprint(self) -> str:
        design = self.design
        return digest(
            [
                design.settings,
                design.hosts,
                sorted(map(digest, design.cells)),
                *filter(None, [design.parts]),
            ]
        )


def make_plan(study: Study, shard: tuple[int, int] = (1, 1), split: Split | None = None) -> Plan:
    """Expands a study into ordered trials. Pass `split` to keep a begun run's shard assignment."""
    kind, repeats = KINDS[study.settings.kind], study.settings.repeats
    with located(study.name):
        size = repeats * sum(math.prod(map(len, matrix.values())) for matrix in study.matrices)
        if size > MOST_TRIALS:
            raise InputError(
                f"its factors and repeats multiply to {size:,} trials, and the limit is "
                f"{MOST_TRIALS:,}: split it into several studies"
            )
        kept, idle_excludes = _cells(study, kind)
        cells = [_planned(cell, kind.of_cell(cell), study) for cell in kept]
    seed, (nth, count) = study.settings.seed, shard
    trials = [
        PlannedTrial(cell, repeat)
        for repeat in range(1, repeats + 1)
        for cell in shards.shuffled(cells, seed, repeat)
    ]
    if study.goal:
        trials = _beside_their_baselines(trials)
    if count > 1:
        split = split or shards.new_split(kept, count)
        shard_of = shards.assignment(split, count, seed, repeats)
        trials = [trial for trial in trials if shard_of(trial.planned.cell, trial.repeat) == nth]
    return Plan(study, kind, cells, trials, shard, idle_excludes, split)


def _beside_their_baselines(trials: list[PlannedTrial]) -> list[PlannedTrial]:
    """Within each repeat, brings together the cells that are compared with each other."""
    groups: dict[tuple[int, str], list[PlannedTrial]] = {}
    for trial in trials:
        groups.setdefault((trial.repeat, shards.group(trial.planned.cell)), []).append(trial)
    return [trial for group in groups.values() for trial in group]


def _cells(study: Study, kind: Kind) -> tuple[list[Cell], list[int]]:
    """Returns the cells, and the numbers of the exclusions that matched none."""
    cells: dict[str, Cell] = {}
    rules = dict(enumerate(study.excludes, start=1))
    used: set[int] = set()

    def excluded(written: Cell, settled: Cell) -> bool:
        matching = [number for number, rule in rules.items() if _matches(rule, written, settled)]
        used.update(matching)
        return bool(matching)

    for matrix, unset in zip(study.matrices, study.unset, strict=True):
        for levels in itertools.product(*matrix.values()):
            written = Cell(dict(zip(matrix, levels, strict=True)))
            written = kind.with_defaults(written, unset, study)
            try:
                study.parts.check(written)
                cell = kind.of_cell(written).settle(written, study)
            except InputError:
                if excluded(written, written):
                    continue
                raise
            if not excluded(written, cell):
                cells.setdefault(digest(cell), cell)
    if not cells:
        raise InputError("every cell is excluded")
    return list(cells.values()), sorted(rules.keys() - used)


def _matches(rule: Levels, written: Cell, settled: Cell) -> bool:
    """Tells whether an exclude rule matches a cell. Factors that the cell ignores never match."""
    return all(
        settled[column] in levels or (settled[column] is not None and written[column] in levels)
        for column, levels in rule.items()
    )


def _planned(cell: Cell, kind: Kind, study: Study) -> PlannedCell:
    known = (cell, kind.recorded(cell), kind.host_names(cell))
    if reason := kind.refusal(cell, study):
        return PlannedCell(*known, reason, TrialNeeds())
    extra_s = FIRST_TRIAL_S * slowness(study.hosts[name] for name in kind.host_names(cell))
    return PlannedCell(*known, None, kind.needs(cell, study), kind.estimate_s(cell, study), extra_s)
