"""Divides one metric of a level by the baseline's, over the cells that they share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from secmig.analysis.load.frames import column, numbers
from secmig.analysis.stats.cells import (
    BOUNDED,
    MEASURED,
    STOPPED,
    Cells,
    Floats,
    ended,
    interleaved,
    values,
)
from secmig.analysis.stats.intervals import Estimate, geometric_mean, pearson
from secmig.analysis.stats.noise import CellRatio, Repeats, noise_of
from secmig.analysis.stats.pairing import Pairing
from secmig.records.trial import Outcome


@dataclass(frozen=True)
class Ratio:
    pairing: Pairing
    metric: str
    #: The cells that completed on both sides.
    cells: list[CellRatio]
    #: The level's (`ours`) and baseline's (`theirs`) cell means, or repeats if there is one cell.
    ours: Floats
    theirs: Floats
    #: False if there is one cell, and its two sides do not have the same repeat numbers.
    paired: bool
    #: The geometric mean of level ÷ baseline, where both are above zero.
    estimate: Estimate | None
    #: Whether the interval comes from the noise between repeats, or only from the cells' spread.
    noise_known: bool
    #: The number of completed trials, of either side, that are in no shared cell.
    unpaired: int

    @property
    def pairs(self) -> int:
        return len(self.ours) if self.paired else 1

    @property
    def zeros(self) -> int:
        """Counts the pairs that the ratio leaves out because a value is zero or negative."""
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
        """Returns the lowest and the highest ratio of any cell."""
        ratios = [cell.value for cell in self.cells if cell.positive]
        return (min(ratios), max(ratios)) if ratios else None

    @property
    def stopped_values(self) -> Floats:
        """Returns the lower bounds that the level's stopped trials reached."""
        bounds = values(self.pairing.trials, self.metric, STOPPED if self.metric in BOUNDED else ())
        return np.where(self.pairing.ours, bounds, np.nan)

    @property
    def stopped_at_least(self) -> float | None:
        """Returns a lower bound on the ratio of the level's stopped trials."""
        return self._over_baseline(self.stopped_values)

    @property
    def at_least(self) -> float | None:
        """Returns a lower bound on the ratio of all trials, if some of the level's were stopped."""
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
    rounds = interleaved(pairing.trials)
    counted, logs = _paired(pairing, completed, rounds)
    sides = [np.where(side, counted, np.nan) for side in (pairing.ours, ~pairing.ours)]
    summaries = (
        map(
            Repeats,
            groups.count(~np.isnan(figures)).tolist(),
            groups.mean(figures).tolist(),
            groups.deviation(figures).tolist(),
        )
        for figures in (*sides, logs)
    )
    cells = [
        CellRatio(index, level, baseline, pairs if pairs.size else None, rounds)
        for index, (level, baseline, pairs) in enumerate(zip(*summaries, strict=True))
        if level.size and baseline.size
    ]
    ours = np.array([cell.level.mean for cell in cells])
    theirs = np.array([cell.baseline.mean for cell in cells])
    by_repeat = False
    if len(cells) == 1:
        repeats = numbers(pairing.trials, "repeat").to_numpy()
        level, base = (
            pd.Series(side, repeats)[(groups.ids == cells[0].cell) & ~np.isnan(side)].sort_index()
            for side in sides
        )
        by_repeat = (
            level.index.equals(base.index) and level.index.is_unique and not level.index.hasnans
        )
        ours, theirs = level.to_numpy(), base.to_numpy()
    positive = [cell for cell in cells if cell.positive]
    if len(cells) == 1:
        estimate = cells[0].estimate()
        noise_known = estimate is not None and estimate.low is not None
    else:
        estimate, noise = geometric_mean([cell.value for cell in positive]), noise_of(positive)
        if estimate and noise:
            estimate = noise.around(estimate.value, min(cell.tail for cell in positive))
        noise_known = noise is not None
    used = sum(cell.level.size + cell.baseline.size for cell in cells)
    unpaired = int((~np.isnan(completed)).sum()) - used
    paired = by_repeat or len(cells) != 1
    return Ratio(
        pairing, metric, cells, ours, theirs, paired, estimate, bool(noise_known), unpaired
    )


def _paired(pairing: Pairing, completed: Floats, rounds: bool) -> tuple[Floats, Floats]:
    """Pairs each trial with the baseline's trial that has the same repeat number.

    Returns the trials' figures and each pair's log ratio. A cell is paired if all of its trials
    have a partner or, in an interleaved run, if most do. Its unpaired trials then become NaN.
    """
    trials, cells, ours = pairing.trials, pairing.cells, pairing.ours
    keys = {"cell": cells.ids, "repeat": numbers(trials, "repeat").to_numpy()}
    if rounds:
        keys |= {name: column(trials, name).to_numpy() for name in ("run", "resume")}
    repeats, known = Cells(pd.DataFrame(keys), list(keys)), ~np.isnan(completed)
    alone = (repeats.count(known & ours) == 1) & (repeats.count(known & ~ours) == 1)
    partnered = known & alone[repeats.ids] & ~np.isnan(keys["repeat"])
    fewer = np.minimum(cells.count(known & ours), cells.count(known & ~ours))
    enough = fewer + 1 if rounds else cells.count(known)
    paired = (cells.count(partnered) >= enough)[cells.ids]
    positive = np.where(partnered & paired & (completed > 0), completed, np.nan)
    above, below = (repeats.mean(np.where(side, positive, np.nan)) for side in (ours, ~ours))
    logs = np.where(ours & known, np.log(above / below)[repeats.ids], np.nan)
    return np.where(paired & ~partnered, np.nan, completed), logs
