"""Decides whether a comparison passes a CI gate. docs/results.md gives the method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.load.frames import Row
from secmig.analysis.load.sources import unfinished
from secmig.analysis.stats.comparison import Comparison, Contrast
from secmig.analysis.stats.losses import Losses, losses
from secmig.analysis.stats.noise import CellRatio, Noise, moderated, noise_of
from secmig.records.columns import Better

#: One gate allows itself this chance of a false alarm. It is below 5% to leave room for noise
#: that is skewed, or unlike from cell to cell.
_FALSE_ALARMS = 0.03
#: A cell is undecided if it could be this many times worse and not fail.
LARGE = 2
#: This many repeats measure a noise that is still unknown.
FIRST_REPEATS = 3
MOST_REPEATS = 1000


class GateStatus(StrEnum):
    FAILED = "failed"
    UNDECIDED = "undecided"
    PASSED_IN_PART = "passed in part"
    PASSED = "passed"


@dataclass(frozen=True)
class GateTest:
    """Tests one metric, in one cell or over all the cells of a comparison."""

    comparison: Comparison
    #: The cell is null for the test over all cells.
    cell: Row | None
    ratio: float
    times_worse: float
    noise: Noise | None
    repeats: float

    @property
    def worse_pct(self) -> float:
        return math.copysign(round(100 * (self.ratio - 1), 9), self.times_worse - 1)


@dataclass(frozen=True)
class Ruling:
    tolerance_pct: float
    losses: Losses
    regressions: list[GateTest]
    #: Each test that is undecided has the repeats that would decide it, or null if none would.
    undecided: list[tuple[GateTest, int | None]]
    #: A run is unfinished, or no cell completed on both sides.
    unfinished: bool
    untested: bool

    @property
    def status(self) -> GateStatus:
        if self.regressions or any(loss.fails for _, loss in self.losses):
            return GateStatus.FAILED
        if self.undecided or self.unfinished or self.untested:
            return GateStatus.UNDECIDED
        return GateStatus.PASSED_IN_PART if self.losses else GateStatus.PASSED

    @property
    def repeats_needed(self) -> int | None:
        return max((repeats for _, repeats in self.undecided if repeats), default=None)


def judge(
    trials: pd.DataFrame,
    contrast: Contrast,
    comparisons: Sequence[Comparison],
    tolerance_pct: float,
) -> Ruling:
    in_cells = [
        test
        for metric in contrast.metrics
        for test in _in_cells([each for each in comparisons if each.ratio.metric == metric])
    ]
    overall = [test for each in comparisons if (test := _overall(each))]
    # Bonferroni: the two families share the chance equally, and so do the tests within each.
    families = [family for family in (in_cells, overall) if family]
    regressions, undecided = [], []
    for family in families:
        tail = _FALSE_ALARMS / len(families) / len(family)
        for test in family:
            # Identical repeats leave no margin, and rounding alone must not cross it.
            margin = max(test.noise.margin(tail), 1e-12) if test.noise else math.inf
            beyond = test.worse_pct > tolerance_pct
            if beyond and math.log(test.times_worse) > margin:
                regressions.append(test)
            elif beyond or (test.cell is not None and margin > math.log(LARGE)):
                effect = min(test.times_worse, LARGE) if beyond else LARGE
                undecided.append((test, _repeats_needed(test, math.log(effect), tail)))
    lost, cut_short = losses(trials, contrast), bool(unfinished(trials))
    return Ruling(tolerance_pct, lost, regressions, undecided, cut_short, not in_cells)


def _repeats_needed(test: GateTest, effect: float, tail: float) -> int | None:
    """Returns the fewest repeats at which noise of this size could not hide this log ratio."""
    if not 0 < test.ratio < math.inf:
        return None
    if test.noise is None or test.repeats < 2:
        return FIRST_REPEATS
    for repeats in range(int(test.repeats) + 1, MOST_REPEATS):
        variance = test.noise.variance * test.repeats / repeats
        freedom = test.noise.freedom + 2 * (repeats - test.repeats)
        if Noise(variance, freedom).margin(tail) < effect:
            return repeats
    return MOST_REPEATS


def _test(
    comparison: Comparison, cell: Row | None, ratio: float, noise: Noise | None, weight: float
) -> GateTest:
    better = frames.describe(comparison.ratio.pairing.trials, comparison.ratio.metric).better
    inverse = 1 / ratio if ratio else math.inf
    times_worse = inverse if better is Better.HIGHER else ratio
    return GateTest(comparison, cell, ratio, times_worse, noise, 2 / weight)


def _in_cells(comparisons: Sequence[Comparison]) -> Iterator[GateTest]:
    """The comparisons are of one metric, so their cells lend each other their noise."""
    cells = [(each, cell) for each in comparisons for cell in each.ratio.cells]
    noises = iter(moderated([cell for _, cell in cells if cell.positive]))
    for each, cell in cells:
        levels = each.ratio.pairing.cells.levels[cell.cell]
        if cell.positive:
            yield _test(each, levels, cell.value, next(noises), cell.weight)
            continue
        # A mean of zero or less has no ratio. It passes unless it moved the wrong way.
        test = _test(each, levels, _direction(cell), None, cell.weight)
        yield test if test.times_worse > 1 else _test(each, levels, 1, Noise(0, 1), cell.weight)


def _direction(cell: CellRatio) -> float:
    if cell.level.mean == cell.baseline.mean:
        return 1
    return math.inf if cell.level.mean > cell.baseline.mean else 0


def _overall(comparison: Comparison) -> GateTest | None:
    """Catches a change that is common to the cells and too small to show in any one."""
    cells = [cell for cell in comparison.ratio.cells if cell.positive]
    if len(cells) < 2:
        return None
    logs = np.log([cell.value for cell in cells])
    noise = noise_of(cells) or Noise(logs.var(ddof=1) / len(logs), len(logs) - 1)
    weight = float(np.mean([cell.weight for cell in cells]))
    return _test(comparison, None, math.exp(logs.mean()), noise, weight)
