"""A measurement's 95% interval, held against its target."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import median as sample_median

from scipy.stats import binomtest, quantile_test

from secmig.analysis.stats import intervals


class Status(StrEnum):
    MET = "met"
    MISSED = "missed"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Interval:
    """Unbounded where the samples are too few."""

    value: float
    low: float = -math.inf
    high: float = math.inf

    def show(self, spec: str) -> str:
        bounded = math.isfinite(self.low) or math.isfinite(self.high)
        bounds = f"{self.low:{spec}}, {self.high:{spec}}" if bounded else "too few samples"
        return f"{self.value:{spec}} [{bounds}]"


@dataclass(frozen=True)
class Target:
    """The bounds are part of the target."""

    low: float
    high: float

    def judge(self, interval: Interval) -> Status:
        if self.low <= interval.low and interval.high <= self.high:
            return Status.MET
        if interval.high < self.low or interval.low > self.high:
            return Status.MISSED
        return Status.UNDECIDED

    def show(self, spec: str) -> str:
        if self.low == -math.inf:
            return f"≤ {self.high:{spec}}"
        if self.high == math.inf:
            return f"≥ {self.low:{spec}}"
        return f"{self.low:{spec}} to {self.high:{spec}}"


def at_most(high: float) -> Target:
    return Target(-math.inf, high)


def at_least(low: float) -> Target:
    return Target(low, math.inf)


def between(low: float, high: float) -> Target:
    return Target(low, high)


@dataclass(frozen=True)
class Row:
    what: str
    target: str
    measured: str
    status: Status

    def markdown(self) -> str:
        status = self.status if self.status is Status.MET else f"**{self.status}**"
        return f"| {self.what} | {self.target} | {self.measured} | {status} |"


def judged(
    what: str, interval: Interval, target: Target, spec: str = ".3f", unit: str = "", note: str = ""
) -> Row:
    """`spec` formats the target and the interval."""
    suffix = f" {unit}" if unit else ""
    measured = interval.show(spec) + suffix + (f"; {note}" if note else "")
    return Row(what, target.show(spec) + suffix, measured, target.judge(interval))


def exact(what: str, target: str, measured: str, met: bool) -> Row:
    """For a count, which has no sampling error."""
    return Row(what, target, measured, Status.MET if met else Status.MISSED)


def mean(samples: Sequence[float]) -> Interval:
    """With Student's t interval."""
    return _of(intervals.mean(samples))


def paired_ratio(levels: Sequence[float], baselines: Sequence[float]) -> Interval:
    """The geometric mean of level ÷ baseline, with Student's t interval."""
    ratios = [level / base for level, base in zip(levels, baselines, strict=True)]
    return _of(intervals.geometric_mean(ratios))


def median(samples: Sequence[float]) -> Interval:
    """Bounded by order statistics, which assume no distribution and need six samples."""
    low, high = quantile_test(samples).confidence_interval(intervals.CONFIDENCE)
    bounds = () if math.isnan(low) else (low, high)
    return Interval(sample_median(samples), *bounds)


def share(hits: int, size: int) -> Interval:
    """With the Clopper-Pearson interval."""
    return Interval(hits / size, *binomtest(hits, size).proportion_ci(intervals.CONFIDENCE))


def interleaved(repeats: int, *sides: Callable[[], float]) -> list[list[float]]:
    """The samples of each side. The order reverses in each repeat, so drift favours none."""
    samples: list[list[float]] = [[] for _ in sides]
    turns = list(zip(sides, samples, strict=True))
    for _ in range(repeats):
        for side, taken in turns:
            taken.append(side())
        turns.reverse()
    return samples


def _of(estimate: intervals.Estimate | None) -> Interval:
    if estimate is None:
        raise ValueError("a row needs at least one sample")
    if estimate.low is None or estimate.high is None:
        return Interval(estimate.value)
    return Interval(estimate.value, estimate.low, estimate.high)
