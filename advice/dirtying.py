"""Describes how much memory a VM dirties in a given time, and how well that is known.

Each page counts once, so the curve only rises, and ever more slowly. Those two facts bound it
outside the windows that were measured.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from scipy.optimize import isotonic_regression

#: The curve is drawn from QEMU's least downtime limit to about a day.
_SHORTEST_S, _LONGEST_S = 0.001, 1e5
#: The time in which a set that is rewritten without limit is dirty again.
_INSTANT_S = 1e-9

Point = tuple[float, float]


@dataclass(frozen=True)
class Curve:
    """The curve runs straight between its points, from the origin, and is level after the last."""

    times_s: Sequence[float]
    sizes_bytes: Sequence[float]

    @classmethod
    def through(cls, points: Sequence[Point]) -> "Curve":
        times_s, sizes_bytes = zip((0.0, 0.0), *points, strict=True)
        return cls(times_s, sizes_bytes)

    def __call__(self, time_s: float) -> float:
        times, sizes = self.times_s, self.sizes_bytes
        after = bisect_left(times, time_s, 1)
        if after == len(times):
            return sizes[-1]
        share = (time_s - times[after - 1]) / (times[after] - times[after - 1])
        return sizes[after - 1] + share * (sizes[after] - sizes[after - 1])

    def at_least(self, size_bytes: float) -> "Curve":
        """Returns the curve of a VM that also rewrites this much at once."""
        points = zip(self.times_s, self.sizes_bytes, strict=True)
        above = [(at, size) for at, size in points if size > size_bytes and at > _INSTANT_S]
        return Curve.through([(_INSTANT_S, size_bytes), *above])

    def settles_at_s(self, bytes_per_s: float) -> float:
        """Returns the longest round in which the VM dirties as much as the round sends."""
        times = self.times_s
        gains = [size - bytes_per_s * at for at, size in zip(times, self.sizes_bytes, strict=True)]
        last = max(index for index, gain in enumerate(gains) if gain >= 0)
        if last == len(times) - 1:
            return self.sizes_bytes[-1] / bytes_per_s
        share = gains[last] / (gains[last] - gains[last + 1])
        return times[last] + share * (times[last + 1] - times[last])


@dataclass(frozen=True)
class DirtyReading:
    window_s: float
    dirty_bytes: float
    #: The true value may be this much higher or lower.
    step_bytes: float = 0


class Dirtying(NamedTuple):
    likely: Curve
    least: Curve
    most: Curve


def steady(bytes_per_s: float, working_set_bytes: float) -> Dirtying:
    """Each write is to a new page, until the working set is covered."""
    if not bytes_per_s:
        curve = Curve.through([(1, 0)])
    else:
        covered_s = max(working_set_bytes / bytes_per_s, _INSTANT_S)
        curve = Curve.through([(covered_s, working_set_bytes)])
    return Dirtying(curve, curve, curve)


def measured(readings: Sequence[DirtyReading], data_bytes: float) -> Dirtying:
    """Readings may be noisy, and a window may be repeated. No more than the data can be dirty."""
    by_window: dict[float, list[DirtyReading]] = {}
    for each in sorted(readings, key=lambda each: each.window_s):
        by_window.setdefault(each.window_s, []).append(each)
    windows = list(by_window)
    sizes = [[each.dirty_bytes for each in group] for group in by_window.values()]
    steps = [max(each.step_bytes for each in group) for group in by_window.values()]
    # A coarse reading counts for less. One with no step counts as the finest that has one.
    finest = min(filter(None, steps), default=1)
    weights = [
        len(own) * (finest / (step or finest)) ** 2 for own, step in zip(sizes, steps, strict=True)
    ]
    fitted = isotonic_regression([fmean(own) for own in sizes], weights=weights).x.tolist()
    likely = _possible(windows, fitted)
    spread = list(zip(likely, sizes, steps, strict=True))
    least = _possible(windows, [max(min(y, *own) - step, 0) for (_, y), own, step in spread])
    most = _possible(windows, [max(y, *own) + step for (_, y), own, step in spread])

    before = [windows[0] / each for each in reversed(_doublings(windows[0] / _SHORTEST_S))]
    after = [windows[-1] * each for each in _doublings(_LONGEST_S / windows[-1])]
    lower = [(at, least[0][1] * at / windows[0]) for at in before] + least
    lower += [(at, least[-1][1]) for at in after]
    upper = _most_before(least, most, before) + most + _most_after(least, most, after)
    middle = _likely_before(likely, before) + likely + _likely_after(likely, after)
    middle = [
        (at, min(max(size, low), high))
        for (at, size), (_, low), (_, high) in zip(middle, lower, upper, strict=True)
    ]
    return Dirtying(*(_capped(points, data_bytes) for points in (middle, lower, upper)))


def _capped(points: Sequence[Point], most_bytes: float) -> Curve:
    for index, ((from_s, low), (to_s, high)) in enumerate(pairwise([(0.0, 0.0), *points])):
        if high >= most_bytes:
            full_s = from_s + (to_s - from_s) * (most_bytes - low) / (high - low)
            return Curve.through([*points[:index], (full_s, most_bytes)])
    return Curve.through(points)


def _possible(windows: Sequence[float], sizes: Sequence[float]) -> list[Point]:
    """Raises readings until no longer window has fewer bytes, and no shorter one a lower rate."""
    rates = [size / at for at, size in zip(windows, accumulate(sizes, max), strict=True)]
    rates = list(accumulate(reversed(rates), max))[::-1]
    return [(at, rate * at) for at, rate in zip(windows, rates, strict=True)]


def _doublings(reach: float) -> list[float]:
    return [2.0**index for index in range(1, math.ceil(math.log2(reach)) + 1)]


def _growth(curve: Curve, from_s: float, to_s: float) -> float:
    """Returns the power-law exponent: 1 if each write is to a new page, and 0 if none is."""
    if not curve(from_s) or from_s >= to_s:
        return 1
    return math.log(curve(to_s) / curve(from_s)) / math.log(to_s / from_s)


def _likely_before(points: Sequence[Point], times_s: Sequence[float]) -> list[Point]:
    """Extrapolates with the power-law exponent of the first two windows.

    If the curve levels off soon after them, that exponent hides a corner, and is raised.
    """
    curve, (first_s, size), last_s = Curve.through(points), points[0], points[-1][0]
    power = _growth(curve, first_s, min(2 * first_s, last_s))
    if last_s >= 4 * first_s and (later := _growth(curve, 2 * first_s, 4 * first_s)) < power / 2:
        power += power - later
    return [(at, size * (at / first_s) ** min(power, 1)) for at in times_s]


def _likely_after(points: Sequence[Point], times_s: Sequence[float]) -> list[Point]:
    last_s, size = points[-1]
    power = _growth(Curve.through(points), max(last_s / 4, points[0][0]), last_s)
    return [(at, size * (at / last_s) ** power) for at in times_s]


def _most_before(
    least: Sequence[Point], most: Sequence[Point], times_s: Sequence[float]
) -> list[Point]:
    """Before the first window, the curve rises at least as steeply as it surely does after it."""
    first_s, size = most[0]
    slope = max([0, *((low - size) / (at - first_s) for at, low in least[1:])])
    return [(at, size - slope * (first_s - at)) for at in times_s]


def _most_after(
    least: Sequence[Point], most: Sequence[Point], times_s: Sequence[float]
) -> list[Point]:
    """After the last window, the curve rises at most as steeply as it may have done before."""
    last_s, size = most[-1]
    slope = min((size - low) / (last_s - at) for at, low in [(0, 0), *least[:-1]])
    return [(at, size + slope * (at - last_s)) for at in times_s]
