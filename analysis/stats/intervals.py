"""Computes Student's t confidence intervals for means and ratios."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95
TAIL = (1 - CONFIDENCE) / 2
#: The repeat counts of the interim analyses (looks), at which a sequential run may stop a cell.
LOOKS = (4, 6, 9, 13, 20, 30, 45, 68, 100, 150, 225, 340, 500)
#: The one-sided alpha at every look (a Pocock boundary), so that coverage is 95% at the stop.
LOOK_TAIL = 0.01
#: A cost ratio needs no more repeats once its whole interval is above this, even between looks.
LARGE = 3


@dataclass(frozen=True)
class Estimate:
    value: float
    #: The confidence bounds, or None if there is no interval, as with a single sample.
    low: float | None = None
    high: float | None = None

    def excludes(self, value: float) -> bool:
        if self.low is None or self.high is None:
            return False
        # Identical samples give an interval of no width, which rounding alone could move.
        margin = 1e-12 * max(abs(value), 1)
        return not self.low - margin <= value <= self.high + margin

    def exponential(self, base: float = math.e) -> "Estimate":
        """Back-transforms the value and its bounds from the log scale."""
        ends = (end for end in (self.value, self.low, self.high) if end is not None)
        # With very few degrees of freedom, a bound can be past what a float holds.
        return Estimate(*(math.exp(min(end * math.log(base), 700)) for end in ends))


def critical(freedom: float, tail: float = TAIL) -> float:
    """Returns the value that Student's t exceeds with probability `tail`."""
    return -float(stdtrit(freedom, tail))


def tail_after(size: int, interleaved: bool, cost: float = 1) -> float:
    """Returns the one-sided alpha of a 95% interval, smaller once a sequential run could stop."""
    return LOOK_TAIL if interleaved and (size >= LOOKS[0] or cost > LARGE) else TAIL


def of_summary(centre: float, deviation: float, size: int, tail: float = TAIL) -> Estimate | None:
    if size < 2:
        return Estimate(float(centre)) if size else None
    half = critical(size - 1, tail) * deviation / math.sqrt(size)
    return Estimate(float(centre), float(centre - half), float(centre + half))


def mean(samples: ArrayLike, tail: float = TAIL) -> Estimate | None:
    array = np.asarray(samples, float)
    if not array.size:
        return None
    return of_summary(array.mean(), deviation(array) or 0, array.size, tail)


def geometric_mean(ratios: ArrayLike) -> Estimate | None:
    logs = mean(np.log(np.asarray(ratios, float)))
    return logs and logs.exponential()


def deviation(samples: ArrayLike) -> float | None:
    array = np.asarray(samples, float)
    return float(array.std(ddof=1)) if array.size > 1 else None


def pearson(left: ArrayLike, right: ArrayLike) -> float | None:
    """Returns Pearson's r without NaN pairs, or None for under three pairs or a constant input."""
    pairs = np.array([left, right], float)
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if pairs.shape[1] < 3 or not np.ptp(pairs, axis=1).all():
        return None
    return float(np.corrcoef(pairs)[0, 1])
