"""Finds which ratios of a run are decided, and what it would take to decide the others.

The runner calls this module after each round, and the report calls it on the stored trials.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from secmig.analysis.load.frames import Row, numbers
from secmig.analysis.stats import claims, comparison, costs, evidence, gate, intervals
from secmig.analysis.stats.cells import (
    ATTEMPTED,
    COMPLETED,
    MEASURED,
    STOPPED,
    Cells,
    Flags,
    ended,
    measured,
    naming,
    only,
    values,
    varying,
)
from secmig.analysis.stats.claims import Agreement
from secmig.analysis.stats.comparison import Comparison, Contrast
from secmig.analysis.stats.derived import with_derived
from secmig.analysis.stats.intervals import LARGE, LOOK_TAIL, LOOKS, Estimate
from secmig.analysis.stats.noise import Noise, noise_of
from secmig.analysis.stats.pairing import Pairing
from secmig.analysis.stats.papers import PAPERS
from secmig.records.errors import InputError
from secmig.records.run_folder import Gate, Goal

#: A gate with no time budget stops at this many repeats: a ratio at the tolerance never decides.
MOST_GATE_REPEATS = 100
#: A cell that has not completed this many times is not tried again.
TRIES = 2
#: The assumed overhead of a repeat beyond its migration time, until the run has measured it.
_HARNESS_S = 2.0


class Answer(StrEnum):
    OPEN = "open"
    DECIDED = "decided"
    LARGE = "large"
    #: Too many of the cell's trials were stopped or failed for an interval to mean anything.
    INCOMPLETE = "incomplete"
    #: Still undecided at the maximum number of repeats.
    GIVEN_UP = "given up"


@dataclass(frozen=True)
class CellQuestion:
    """One estimate that a run must settle: a cell's ratio to its baseline, or else its own mean."""

    cell: Row
    metric: str
    #: The attempted trials of the cell and of its baseline, which may be empty.
    trials: pd.DataFrame
    baseline: pd.DataFrame
    estimate: Estimate | None
    answer: Answer
    #: The estimated number of further repeats that would decide it.
    more_repeats: int
    #: The trials or pairs on which the estimate rests.
    repeats: int
    #: The cell is about this many times slower than its baseline.
    slowness: float = 1
    test: gate.GateTest | None = None


@dataclass(frozen=True)
class GoalStatus:
    """A run's progress toward its precision target, and the state of its regression gate."""

    costs: Sequence[CellQuestion] = ()
    gated: Sequence[CellQuestion] = ()
    #: Null without a gate, and until its baseline has run.
    contrast: Contrast | None = None
    ruling: gate.GateResult | None = None

    @property
    def open(self) -> list[CellQuestion]:
        """Returns the questions that need more repeats. None do once the gate has failed."""
        if self.ruling and (self.ruling.lost or any(map(_at_look, self.ruling.regressions))):
            return []
        return [asked for asked in (*self.costs, *self.gated) if asked.answer is Answer.OPEN]


def standing(trials: pd.DataFrame, goal: Goal) -> GoalStatus:
    """Finds which of a run's estimates meet `goal` and which need more repeats."""
    attempted = only(trials, ATTEMPTED)
    if attempted.empty:
        return GoalStatus()
    questions = list(_of_costs(attempted, goal.precision_pct)) if goal.precision_pct else []
    if not goal.gate:
        return GoalStatus(questions)
    try:
        contrast = contrast_of(trials, goal.gate)
    except InputError:
        # The gate was checked against the plan, so the run was cut short before its baseline.
        return GoalStatus(questions)
    comparisons = comparison.compare(trials, contrast)
    most = LOOKS[-1] if goal.budget_s else MOST_GATE_REPEATS
    ruling = gate.judge(trials, contrast, comparisons, goal.gate.tolerance_pct)
    gated = list(_of_gate(trials, comparisons, ruling, most))
    return GoalStatus(questions, gated, contrast, ruling)


def open_findings(trials: pd.DataFrame, study: str) -> Iterator[CellQuestion]:
    """Yields a request for more repeats for each undecided finding of the study's paper."""
    for paper in (paper for paper in PAPERS if paper.study == study):
        attempted = with_derived(evidence.judged(only(trials, ATTEMPTED)))
        results, factors = claims.judge(paper, attempted), varying(attempted)
        for claim in paper.claims:
            result = results[claim.name]
            if result.gap or not result.estimate:
                continue
            # A cell that was stopped would only be stopped again.
            cells = Cells(result.trials, factors)
            usable = result.trials[~cells.any(ended(result.trials, STOPPED))[cells.ids]]
            sizes = [len(cell) for _, cell in Cells(usable, factors)]
            repeats, decided = (
                min(sizes, default=LOOKS[-1]),
                result.verdict is not Agreement.UNDECIDED,
            )
            if repeats < LOOKS[-1] and not (decided and repeats in LOOKS):
                more, share = _next_look(repeats + 1) - repeats, 1 / len(sizes)
                yield CellQuestion(
                    {},
                    claim.metric,
                    usable,
                    usable.iloc[:0],
                    None,
                    Answer.OPEN,
                    more,
                    repeats,
                    share,
                )


def contrast_of(trials: pd.DataFrame, asked: Gate) -> Contrast:
    """Returns what a gate compares. Its metrics default to the kind's headline figures."""
    headline = costs.HEADLINES[trials["kind"].iloc[0]][1]
    metrics = asked.metrics or measured(trials, headline) or headline
    return comparison.ask(trials, asked.by, asked.baseline, metrics, asked.per, asked.ignore)


def repeat_times_s(trials: pd.DataFrame) -> "pd.Series[float]":
    """Estimates, for each trial, how many seconds one more repeat of its cell would take.

    A cell's first trial also pays for boots and audits, so later repeats are the better guide.
    """
    cells, whole_s = Cells(trials, varying(trials)).ids, numbers(trials, "trial_time_s")
    repeat, moving_s = numbers(trials, "repeat"), numbers(trials, "total_time_s")
    later = repeat > repeat.groupby(cells).transform("min")
    around_s = (whole_s - moving_s)[later].dropna()
    usual_s = _HARNESS_S if around_s.empty else float(around_s.median())
    guess_s = (moving_s + usual_s).fillna(whole_s).groupby(cells).transform("median")
    return whole_s.where(later).groupby(cells).transform("median").fillna(guess_s).fillna(0)


def more_time_s(questions: Sequence[CellQuestion], trials: pd.DataFrame) -> float:
    """Estimates the seconds of repeats needed to decide `questions`, counting baselines once."""
    times_s, repeats = repeat_times_s(trials), dict[int, int]()
    for question in questions:
        for side in (question.trials, question.baseline):
            if not side.empty:
                first = side.index.min()
                repeats[first] = max(repeats.get(first, 0), question.more_repeats)
    return math.fsum(times_s[first] * more for first, more in repeats.items())


def _of_costs(trials: pd.DataFrame, precision_pct: float) -> Iterator[CellQuestion]:
    by, metrics = costs.HEADLINES[kind := trials["kind"].iloc[0]]
    names = naming(trials)
    apart = [name for name in varying(trials) if name in costs.never_pooled(kind) and name != by]
    cells = Cells(trials, [*apart, *varying(trials), by])
    own_costs = {metric: costs.costs(cells, apart, by, metric) for metric in metrics}
    asked, baselines = [], set[int]()
    for index, (levels, cell_trials) in enumerate(cells):
        metric = (measured(cell_trials, metrics) or metrics)[0]
        cost, cell = own_costs[metric][index], {name: levels[name] for name in names}
        if cost and (ratio := cost.ratio) and ratio.pairing.shared.any():
            baseline = _side(trials, ratio.pairing, ratio.pairing.shared, ours=False)
            if ended(baseline, COMPLETED).any():
                baselines.update(baseline.index)
                repeats = min(
                    (pooled.pairs.size if pooled.pairs else 0 for pooled in ratio.cells), default=0
                )
                estimate, noise = ratio.estimate, noise_of([c for c in ratio.cells if c.positive])
                slowness = max(ratio.at_least or (estimate.value if estimate else 1), 1)
                answer, more = _incomplete(cell_trials, metric) or stopping_rule(
                    noise, repeats, precision_pct, slowness
                )
                yield CellQuestion(
                    cell, metric, cell_trials, baseline, estimate, answer, more, repeats, slowness
                )
                continue
        asked.append((cell, metric, cell_trials))
    for cell, metric, cell_trials in asked:
        if baselines.isdisjoint(cell_trials.index):
            yield _of_mean(cell, metric, cell_trials, precision_pct)


def _of_mean(cell: Row, metric: str, trials: pd.DataFrame, precision_pct: float) -> CellQuestion:
    figures = values(trials, metric)
    figures, nothing = figures[figures > 0], trials.iloc[:0]
    size, noise = len(figures), None
    estimate = intervals.mean(figures, intervals.tail_after(size, interleaved=True))
    if size > 1:
        noise = Noise(figures.var(ddof=1) / figures.mean() ** 2 / size, size - 1)
    answer, more = _incomplete(trials, metric) or stopping_rule(noise, size, precision_pct)
    return CellQuestion(cell, metric, trials, nothing, estimate, answer, more, size)


def _incomplete(trials: pd.DataFrame, metric: str) -> tuple[Answer, int] | None:
    # One stopped trial leaves a cell only a lower bound, however often it is repeated.
    repeats = int((values(trials, metric) > 0).sum())
    stopped = len(trials) >= TRIES and ended(trials, STOPPED).any()
    return (
        (Answer.INCOMPLETE, 0) if stopped or len(trials) - repeats >= max(TRIES, repeats) else None
    )


def stopping_rule(
    noise: Noise | None, repeats: int, precision_pct: float, cost: float = 1
) -> tuple[Answer, int]:
    """Decides whether an estimate has reached `precision_pct`, and how many more repeats to run."""
    if noise is None or repeats < 2:
        return Answer.OPEN, LOOKS[0] - repeats
    wanted, margin = math.log1p(precision_pct / 100), noise.margin(LOOK_TAIL)
    if repeats in LOOKS and margin <= wanted:
        return Answer.DECIDED, 0
    if math.log(cost / LARGE) > margin:
        return Answer.LARGE, 0
    if repeats >= LOOKS[-1]:
        return Answer.GIVEN_UP, 0
    return Answer.OPEN, _next_look(noise.repeats_for(wanted, repeats, LOOK_TAIL)) - repeats


def _of_gate(
    trials: pd.DataFrame,
    comparisons: Sequence[Comparison],
    ruling: gate.GateResult,
    most_repeats: int,
) -> Iterator[CellQuestion]:
    names = naming(trials)
    tests = {(id(test.comparison), test.index): test for test in ruling.tests}
    needed = {id(test): repeats for test, repeats in ruling.undecided}
    for compared in comparisons:
        pairing, metric = compared.ratio.pairing, compared.ratio.metric
        for index in np.flatnonzero(pairing.shared).tolist():
            chosen = np.arange(len(pairing.cells)) == index
            level, baseline = (_side(trials, pairing, chosen, ours) for ours in (True, False))
            test = tests.get((id(compared), index))
            repeats = int(test.repeats) if test else 0
            measurable = ended(baseline, MEASURED).any()
            suspect = ruling.suspected and measurable and not ended(level, COMPLETED).all()
            if not (test or suspect):
                answer = Answer.INCOMPLETE if len(level) >= TRIES else Answer.OPEN
            elif repeats in LOOKS and id(test) not in needed and not suspect:
                answer = Answer.DECIDED
            else:
                answer = Answer.GIVEN_UP if len(level) >= most_repeats else Answer.OPEN
            more = _next_look(max(needed.get(id(test)) or 0, repeats + 1)) - repeats
            cell, estimate = (
                Cells(level, names).levels[0],
                test.estimate if test and test.has_ratio else None,
            )
            yield CellQuestion(
                cell, metric, level, baseline, estimate, answer, more, repeats, 1, test
            )


def _side(trials: pd.DataFrame, pairing: Pairing, cells: Flags, ours: bool) -> pd.DataFrame:
    """Returns one side's trials in some of a pairing's cells, with all their columns."""
    chosen: Flags = cells[pairing.cells.ids] & (pairing.ours == ours)
    return trials.loc[pairing.trials.index[chosen]]


def _at_look(test: gate.GateTest) -> bool:
    """Tells whether a test has reached a number of repeats at which the run may stop."""
    return test.repeats in LOOKS if test.index is not None else test.repeats >= LOOKS[0]


def _next_look(repeats: int) -> int:
    return next((look for look in LOOKS if look >= repeats), repeats)
