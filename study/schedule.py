"""Chooses the trials of a run one by one, and estimates how long the rest will take."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from secmig.analysis.load.sources import read
from secmig.analysis.stats import questions
from secmig.analysis.stats.cells import prepared, where
from secmig.analysis.stats.intervals import LOOKS
from secmig.analysis.stats.questions import CellQuestion
from secmig.records.columns import migration, services
from secmig.records.factors import Cell
from secmig.records.run_folder import Goal, RunFolder
from secmig.records.trial import Outcome
from secmig.study import resume, shards
from secmig.study.design import digest
from secmig.study.plan import Plan, PlannedTrial

#: The weight of the plan's own estimate against the measured pace, in seconds of trials.
_PRIOR_S = 10
#: A round of repeats skips a comparison that has had over this many times another's trial time.
_FAIR_SHARE = 2
_NEED_WINDOWS = {column.name for column in (*migration.CLIENT, *services.FELT)} | {"pace_pct"}


@dataclass(frozen=True)
class Block:
    """A baseline and the cells that are compared with it, which run one after another."""

    trials: list[PlannedTrial]
    expected_s: float


class TrialSchedule:
    """Yields the planned trials, then extra repeats until the goal is met or the budget is spent.

    The caller stores each trial, and calls `ended`, before it asks for the next.
    """

    def __init__(self, plan: Plan, folder: RunFolder, retry: bool = False) -> None:
        self._plan, self._folder, self._goal = plan, folder, plan.study.goal
        recorded = folder.trials()
        self._pending = resume.pending(plan, recorded, retry)
        self._cells = {digest(planned.cell): planned for planned in plan.cells}
        self._spent_s, self._since = folder.spent_s(), time.monotonic()
        #: How many trials the run is known to need so far. `done` counts those that have ended.
        self.total = len({trial.trial for trial in recorded} | {t.name for t in self._pending})
        self.done = self.total - len(self._pending)
        self._costs_s = {trial: trial.expected_s for trial in self._pending}
        #: For each cell that has run, how long it took as a multiple of its estimate.
        self._paces: dict[Cell, float] = {}
        self._took_s = self._estimated_s = float(_PRIOR_S)
        #: The expected time of the extra repeats that follow the planned trials.
        self._later_s = 0.0
        if self._goal:
            round_s = math.fsum(planned.trial_s for planned in plan.runnable)
            self._later_s = round_s * max(LOOKS[0] - plan.study.settings.repeats, 0)

    @cached_property
    def due(self) -> bool:
        return bool(self._pending or (self._goal and self.done and self._round(self._goal)))

    @property
    def left_s(self) -> float:
        usual = self._took_s / self._estimated_s
        planned_s = math.fsum(
            cost_s * self._paces.get(trial.planned.cell, usual)
            for trial, cost_s in self._costs_s.items()
        )
        return max(planned_s, min(planned_s + self._later_s, self._budget_left_s()))

    def __iter__(self) -> Iterator[PlannedTrial]:
        self._since = time.monotonic()
        yield from self._pending
        while self._goal and (blocks := self._round(self._goal)):
            self.total += sum(len(block.trials) for block in blocks)
            for block in blocks:
                if block.expected_s <= self._budget_left_s():
                    self._note_progress()
                    yield from block.trials
                else:
                    self.total -= len(block.trials)
        self._note_progress()

    def ended(self, trial: PlannedTrial, took_s: float) -> None:
        self.done += 1
        if (cost_s := self._costs_s.pop(trial, None)) is None:
            self._later_s = max(self._later_s - took_s, 0)
        elif cost_s:
            self._paces[trial.planned.cell] = took_s / cost_s
            self._took_s, self._estimated_s = self._took_s + took_s, self._estimated_s + cost_s

    def _round(self, goal: Goal) -> list[Block]:
        """Plans a repeat of each undecided comparison within budget, least measured first."""
        trials = prepared(read([self._folder.path]).trials)
        findings = [] if goal.gate else [*questions.open_findings(trials, self._plan.study.name)]
        still_open = [*findings, *questions.standing(trials, goal).open]
        times_s = questions.repeat_times_s(trials).groupby(_cell_names(trials)).max()
        self._later_s = questions.more_time_s(still_open, trials)
        room_s, least = self._budget_left_s(), math.inf
        by_baseline: dict[frozenset[str], list[str]] = defaultdict(list)
        chosen: set[str] = set()
        # A cell that could run before a resume may no longer be able to.
        refused = set(_cell_names(where(trials, outcome=Outcome.UNSUPPORTED.value)))
        for question in sorted(still_open, key=_time_spent):
            compared, baseline = (
                set(_cell_names(side)) for side in (question.trials, question.baseline)
            )
            if refused & (compared | baseline):
                continue
            added = sorted((compared | baseline) - chosen)
            if times_s[added].sum() <= room_s and _time_spent(question) <= _FAIR_SHARE * least:
                room_s, least = room_s - times_s[added].sum(), min(least, _time_spent(question))
                chosen.update(added)
                by_baseline[frozenset(baseline or compared)] += added
        # A round's trials share their number, which is how the analysis pairs them.
        repeat, seed = int(trials["repeat"].max()) + 1, self._plan.study.settings.seed
        gated = goal.gate and _NEED_WINDOWS.intersection(goal.gate.metrics)
        # A finding can rest on the workload's rates.
        rated = {
            name
            for question in findings
            for name in _cell_names(question.trials)
            if question.metric in _NEED_WINDOWS
        }
        return [
            Block(
                [
                    PlannedTrial(self._cells[name], repeat, brief=not (gated or name in rated))
                    for name in shards.shuffled(names, seed, repeat)
                ],
                times_s[names].sum(),
            )
            for names in by_baseline.values()
            if names
        ]

    def _budget_left_s(self) -> float:
        budget_s = self._goal.budget_s if self._goal else None
        return (budget_s or math.inf) - self._spent_s - (time.monotonic() - self._since)

    def _note_progress(self) -> None:
        if self._goal:
            self._folder.note_progress(self.total, self._spent_s + time.monotonic() - self._since)


def _time_spent(question: CellQuestion) -> float:
    """Returns the trial time spent on a comparison, in units of one baseline trial."""
    return len(question.trials) * question.slowness


def _cell_names(trials: pd.DataFrame) -> "pd.Series[str]":
    return trials["trial"].map(resume.cell_of)
