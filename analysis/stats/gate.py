"""Decides whether a comparison passes a CI gate. docs/results.md gives the method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.load.frames import Row
from secmig.analysis.load.sources import unfinished
from secmig.analysis.stats.cells import interleaved
from secmig.analysis.stats.comparison import Comparison, Contrast
from secmig.analysis.stats.intervals import LOOK_TAIL, LOOKS, TAIL, Estimate
from secmig.analysis.stats.losses import Losses, losses
from secmig.analysis.stats.noise import CellRatio, Noise, moderated, noise_of
from secmig.records.columns import Better

#: The false-alarm rate of one gate. It is below 5% to leave room for noise
#: that is skewed, or unlike from cell to cell.
_FALSE_ALARMS = 0.03
#: The false-alarm rate per interim analysis (look), since an interleaved run is tested at each.
_FALSE_ALARMS_AT_A_LOOK = 0.002
#: The repeats to ask for while the noise is unknown.
FIRST_REPEATS = 3


class GateStatus(StrEnum):
    FAILED = "failed"
    UNDECIDED = "undecided"
    PASSED_IN_PART = "passed in part"
    PASSED = "passed"


@dataclass(frozen=True)
class GateTest:
    """Tests whether a metric is worse than its baseline beyond a tolerance, in one cell or all."""

    comparison: Comparison
    #: The cell's place in the comparison's pairing, or null for the test over all cells.
    index: int | None
    estimate: Estimate
    noise: Noise | None
    repeats: float
    #: False if a mean is zero or less. The estimate then gives only the direction.
    has_ratio: bool = True

    @property
    def cell(self) -> Row | None:
        cells = self.comparison.ratio.pairing.cells
        return None if self.index is None else cells.levels[self.index]

    @property
    def worse_pct(self) -> float:
        return self._worse_pct(self.estimate.value)

    @property
    def worst_pct(self) -> float:
        """How much worse the metric is at the bad end of its interval."""
        low, high = self.estimate.low, self.estimate.high
        if self.noise is None or low is None or high is None:
            return math.inf
        return max(self._worse_pct(low), self._worse_pct(high))

    @property
    def log_ratio(self) -> float:
        return math.log(self.estimate.value) if self.estimate.value else -math.inf

    def _worse_pct(self, ratio: float) -> float:
        trials, metric = self.comparison.ratio.pairing.trials, self.comparison.ratio.metric
        higher_is_better = frames.describe(trials, metric).better is Better.HIGHER
        return round(100 * (1 - ratio if higher_is_better else ratio - 1), 9)


@dataclass(frozen=True)
class GateResult:
    tolerance_pct: float
    losses: Losses
    #: The tests of single cells, whatever their result.
    tests: list[GateTest]
    regressions: list[GateTest]
    #: Each undecided test, with the repeats that would decide it, or null if none would.
    undecided: list[tuple[GateTest, int | None]]
    unfinished: bool
    #: The metrics that were asked for, but that neither side has.
    unmeasured: list[str]

    @property
    def lost(self) -> bool:
        return any(loss.fails for _, loss in self.losses)

    @property
    def suspected(self) -> bool:
        """Tells whether a level has failures that are not yet statistically significant."""
        return any(loss.suspected for _, loss in self.losses)

    @property
    def status(self) -> GateStatus:
        if self.regressions or self.lost:
            return GateStatus.FAILED
        if self.undecided or self.unfinished or self.suspected or self.unmeasured or not self.tests:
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
) -> GateResult:
    """Tests each cell, and all together, for a regression. The gate can also end undecided."""
    in_cells = [
        test
        for metric in contrast.metrics
        for test in _in_cells(
            [comparison for comparison in comparisons if comparison.ratio.metric == metric]
        )
    ]
    overall = [test for comparison in comparisons if (test := _overall(comparison))]
    # Bonferroni: split alpha equally between per-cell and overall tests, then within each family.
    families = [family for family in (in_cells, overall) if family]
    false_alarms = _FALSE_ALARMS_AT_A_LOOK if interleaved(trials) else _FALSE_ALARMS
    fewest = LOOKS[0] if interleaved(trials) and contrast.by != "run" else 0
    regressions, undecided = [], []
    for family in families:
        tail = false_alarms / len(families) / len(family)
        for test in family:
            # Identical repeats give a zero margin, so a floor keeps rounding error from failing it.
            margin = max(test.noise.margin(tail), 1e-12) if test.noise else math.inf
            early = test.repeats < fewest
            if test.worse_pct > tolerance_pct and abs(test.log_ratio) > margin and not early:
                regressions.append(test)
            elif test.index is not None and (test.worst_pct > tolerance_pct or early):
                undecided.append((test, _repeats_needed(test, tolerance_pct, tail)))
    lost, cut_short = losses(trials, contrast), bool(unfinished(trials))
    seen = {test.comparison.ratio.metric for test in in_cells} | {loss.name for _, loss in lost}
    unmeasured = [metric for metric in contrast.metrics if in_cells and metric not in seen]
    return GateResult(tolerance_pct, lost, in_cells, regressions, undecided, cut_short, unmeasured)


def _repeats_needed(test: GateTest, tolerance_pct: float, failing_tail: float) -> int | None:
    """Returns the repeats that would decide the test, if its ratio and noise stayed the same."""
    rounds = interleaved(test.comparison.ratio.pairing.trials)
    if math.isinf(test.log_ratio):
        return None
    if test.noise is None or test.repeats < 2:
        return LOOKS[0] if rounds else FIRST_REPEATS
    if test.worse_pct > tolerance_pct:
        return test.noise.repeats_for(abs(test.log_ratio), test.repeats, failing_tail)
    room = math.log1p((tolerance_pct - test.worse_pct) / 100 / test.estimate.value)
    return test.noise.repeats_for(room, test.repeats, LOOK_TAIL if rounds else TAIL)


def _in_cells(comparisons: Sequence[Comparison]) -> Iterator[GateTest]:
    """Builds a test for each cell of one metric, with variance pooled across the cells."""
    cells = [(comparison, cell) for comparison in comparisons for cell in comparison.ratio.cells]
    noises = iter(moderated([cell.with_zeros() for _, cell in cells if cell.positive]))
    for comparison, cell in cells:
        if cell.positive:
            noise = next(noises)
            yield GateTest(
                comparison,
                cell.cell,
                _estimate(comparison, cell.with_zeros(), noise),
                noise,
                _repeats(comparison, cell),
            )
            continue
        # A mean of zero or less passes unless it moved the wrong way.
        test = GateTest(
            comparison, cell.cell, Estimate(_direction(cell)), None, 2 / cell.weight, False
        )
        same = replace(test, estimate=Estimate(1, 1, 1), noise=Noise(0, 1))
        yield test if test.worse_pct > 0 else same


def _estimate(comparison: Comparison, cell: CellRatio, noise: Noise | None) -> Estimate:
    """Returns a cell's ratio with its own interval, or the pooled-variance one if narrower."""
    unpooled = cell.estimate()
    assert unpooled
    if cell.interleaved or len(comparison.ratio.cells) == 1 or not (noise and unpooled.high):
        return unpooled
    narrower = noise.margin(cell.tail) < math.log(unpooled.high / unpooled.value)
    return noise.around(cell.value, cell.tail) if narrower else unpooled


def _repeats(comparison: Comparison, cell: CellRatio) -> float:
    """Counts a cell's repeats, which in an interleaved run are only the side-by-side pairs."""
    if cell.interleaved and comparison.by != "run":
        return cell.level.size if cell.pairs else 0
    return 2 / cell.weight


def _direction(cell: CellRatio) -> float:
    if cell.level.mean == cell.baseline.mean:
        return 1
    return math.inf if cell.level.mean > cell.baseline.mean else 0


def _overall(comparison: Comparison) -> GateTest | None:
    """Builds a test of the mean log ratio of all cells, to catch a small change common to them."""
    cells = [cell.with_zeros() for cell in comparison.ratio.cells if cell.positive]
    if len(cells) < 2:
        return None
    logs = np.log([cell.value for cell in cells])
    noise = noise_of(cells) or Noise(logs.var(ddof=1) / len(logs), len(logs) - 1)
    weight = float(np.mean([cell.weight for cell in cells]))
    estimate = noise.around(math.exp(logs.mean()), min(cell.tail for cell in cells))
    return GateTest(comparison, None, estimate, noise, 2 / weight)
