"""Divides one metric of a level by the baseline's, over the cells that they share."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from secmig.analysis.load.frames import numbers
from secmig.analysis.stats.cells import BOUNDED, MEASURED, STOPPED, Floats, ended, values
from secmig.analysis.stats.intervals import TAIL, Estimate, geometric_mean, pearson
from secmig.analysis.stats.noise import CellRatio, Repeats, noise_of
from secmig.analysis.stats.pairing import Pairing, pair
from secmig.records.trial import Outcome


@dataclass(frozen=True)
class Ratio:
    pairing: Pairing
    metric: str
    #: These cells completed on both sides.
    cells: list[CellRatio]
    #: The level's and the baseline's values are the cells' means or, of one cell, its repeats.
    ours: Floats
    theirs: Floats
    #: It is false where the repeats of one cell are two groups, with no numbers in common.
    paired: bool
    #: This is the geometric mean of level ÷ baseline, where both are above zero.
    estimate: Estimate | None
    #: The interval comes from the noise between repeats, and not from the spread between cells.
    noise_known: bool
    #: These completed trials, of either side, are in no shared cell.
    unpaired: int

    @property
    def pairs(self) -> int:
        return len(self.ours) if self.paired else 1

    @property
    def zeros(self) -> int:
        """Counts the pairs that the means include and the ratio cannot."""
        if self.paired:
            return int((np.minimum(self.ours, self.theirs) <= 0).sum())
        return sum(not cell.positive for cell in self.cells)

    @property
    def of_means(self) -> float | None:
        return float(self.ours.mean() / self.theirs.mean()) if self.theirs.sum() else None

    @property
    def correlation(self) -> float | None:
        return pearson(self.ours, self.theirs) if self.paired else None

    @property
    def span(self) -> tuple[float, float] | None:
        """Gives the lowest and the highest ratio of any cell."""
        ratios = [cell.value for cell in self.cells if cell.positive]
        return (min(ratios), max(ratios)) if ratios else None

    @property
    def stopped_values(self) -> Floats:
        """Gives the lower bounds that the level's stopped trials reached."""
        bounds = values(self.pairing.trials, self.metric, STOPPED if self.metric in BOUNDED else ())
        return np.where(self.pairing.ours, bounds, np.nan)

    @property
    def stopped_at_least(self) -> float | None:
        """Gives a lower bound on the ratio of the level's stopped trials."""
        return self._over_baseline(self.stopped_values)

    @property
    def at_least(self) -> float | None:
        """Gives a lower bound on the ratio of all trials, if some of the level's were stopped."""
        trials, cells, ours = self.pairing.trials, self.pairing.cells, self.pairing.ours
        # A baseline that was stopped too could have taken any time.
        bounded = (cells.count(ended(trials, STOPPED) & ~ours) == 0)[cells.ids]
        if self._over_baseline(np.where(bounded, self.stopped_values, np.nan)) is None:
            return None
        reached = values(trials, self.metric, MEASURED)
        return self._over_baseline(np.where(ours & bounded, reached, np.nan))

    def count(self, *outcomes: Outcome, baseline: bool = False) -> int:
        return int((ended(self.pairing.trials, outcomes) & (self.pairing.ours != baseline)).sum())

    def _over_baseline(self, reached: Floats) -> float | None:
        cells, completed = self.pairing.cells, values(self.pairing.trials, self.metric)
        above = cells.mean(reached)
        below = cells.mean(np.where(self.pairing.ours, np.nan, completed))
        usable = (above > 0) & (below > 0)
        bound = geometric_mean(above[usable] / below[usable])
        return bound.value if bound else None


def ratio(pairing: Pairing, metric: str) -> Ratio:
    completed, groups = values(pairing.trials, metric), pairing.cells
    sides = [np.where(side, completed, np.nan) for side in (pairing.ours, ~pairing.ours)]
    summaries = (
        map(
            Repeats,
            groups.count(~np.isnan(side)).tolist(),
            groups.mean(side).tolist(),
            groups.deviation(side).tolist(),
        )
        for side in sides
    )
    cells = [
        CellRatio(index, level, baseline)
        for index, (level, baseline) in enumerate(zip(*summaries, strict=True))
        if level.size and baseline.size
    ]
    ours = np.array([cell.level.mean for cell in cells])
    theirs = np.array([cell.baseline.mean for cell in cells])
    by_repeat = False
    if len(cells) == 1:
        repeats = numbers(pairing.trials, "repeat").to_numpy()
        own, other = (
            pd.Series(side, repeats)[(groups.ids == cells[0].cell) & ~np.isnan(side)].sort_index()
            for side in sides
        )
        by_repeat = own.index.equals(other.index) and own.index.is_unique and not own.index.hasnans
        ours, theirs = own.to_numpy(), other.to_numpy()
    positive = [cell for cell in cells if cell.positive]
    if by_repeat:
        usable = np.minimum(ours, theirs) > 0
        estimate, noise_known = geometric_mean(ours[usable] / theirs[usable]), usable.sum() > 1
    else:
        estimate, noise = geometric_mean([cell.value for cell in positive]), noise_of(positive)
        if estimate and noise:
            centre, margin = math.log(estimate.value), noise.margin(TAIL)
            estimate = Estimate(centre, centre - margin, centre + margin).exponential()
        noise_known = noise is not None
    used = sum(cell.level.size + cell.baseline.size for cell in cells)
    unpaired = int((~np.isnan(completed)).sum()) - used
    paired = by_repeat or len(cells) != 1
    return Ratio(
        pairing, metric, cells, ours, theirs, paired, estimate, bool(noise_known), unpaired
    )


def between(level: pd.DataFrame, baseline: pd.DataFrame, by: str, metric: str) -> Ratio:
    """Returns the ratio of two sets of trials that differ in the factor `by`."""
    return ratio(pair(level, baseline, by), metric)
