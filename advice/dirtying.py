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

#: The curve spans from QEMU's smallest downtime limit to about a day.
_SHORTEST_S, _LONGEST_S = 0.001, 1e5
#: At an unlimited dirty rate, the whole working set is dirty again after this long.
_INSTANT_S = 1e-9

Point = tuple[float, float]


@dataclass(frozen=True)
class Curve:
    """Bytes dirtied against time: piecewise linear from the origin, flat after the last point."""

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
        """Returns this curve with a floor: `size_bytes` are dirty after any interval."""
        points = zip(self.times_s, self.sizes_bytes, strict=True)
        above = [(at, size) for at, size in points if size > size_bytes and at > _INSTANT_S]
        return Curve.through([(_INSTANT_S, size_bytes), *above])

    def settles_at_s(self, bytes_per_s: float) -> float:
        """Returns the round time at which pre-copy at this rate stops making progress."""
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
    #: The resolution: the true `dirty_bytes` may be this much higher or lower.
    step_bytes: float = 0


class Dirtying(NamedTuple):
    likely: Curve
    least: Curve
    most: Curve


def steady(bytes_per_s: float, working_set_bytes: float) -> Dirtying:
    """Models a VM that writes to new pages at one rate, until it has covered its working set."""
    if not bytes_per_s:
        curve = Curve.through([(1, 0)])
    else:
        covered_s = max(working_set_bytes / bytes_per_s, _INSTANT_S)
        curve = Curve.through([(covered_s, working_set_bytes)])
    return Dirtying(curve, curve, curve)


def measured(readings: Sequence[DirtyReading], data_bytes: float) -> Dirtying:
    """Fits the likely dirtying curve and its bounds to readings, capped at `data_bytes`."""
    by_window: dict[float, list[DirtyReading]] = {}
    for reading in sorted(readings, key=lambda reading: reading.window_s):
        by_window.setdefault(reading.window_s, []).append(reading)
    windows, groups = list(by_window), by_window.values()
    likely = _made_consistent(
        windows, [fmean(reading.dirty_bytes for reading in group) for group in groups]
    )
    lows = [min(reading.dirty_bytes - reading.step_bytes for reading in group) for group in groups]
    highs = [max(reading.dirty_bytes + reading.step_bytes for reading in group) for group in groups]
    least, most = (
        _made_consistent(windows, [max(low, 0) for low in lows]),
        _made_consistent(windows, highs),
    )

    first_s, last_s = windows[0], windows[-1]
    before = [first_s / factor for factor in reversed(_doublings(first_s / _SHORTEST_S))]
    after = [last_s * factor for factor in _doublings(_LONGEST_S / last_s)]
    lower = [(at, least[0][1] * at / first_s) for at in before] + least
    lower += [(at, least[-1][1]) for at in after]
    # Before the first window, the slope is at least the steepest that later readings prove.
    slope = max([0, *((low - most[0][1]) / (at - first_s) for at, low in least[1:])])
    upper = [(at, most[0][1] - slope * (first_s - at)) for at in before] + most
    upper += [(at, most[-1][1] * at / last_s) for at in after]
    middle = _likely_before(likely, before) + likely + _likely_after(likely, after)
    middle = [(at, min(size, high)) for (at, size), (_, high) in zip(middle, upper, strict=True)]
    return Dirtying(*(_capped(points, data_bytes) for points in (middle, lower, upper)))


def _capped(points: Sequence[Point], most_bytes: float) -> Curve:
    for index, ((from_s, low), (to_s, high)) in enumerate(pairwise([(0.0, 0.0), *points])):
        if high >= most_bytes:
            full_s = from_s + (to_s - from_s) * (most_bytes - low) / (high - low)
            return Curve.through([*points[:index], (full_s, most_bytes)])
    return Curve.through(points)


def _made_consistent(windows: Sequence[float], sizes: Sequence[float]) -> list[Point]:
    """Adjusts sizes upward so that, as windows lengthen, bytes never fall and rates never rise."""
    rates = [size / at for at, size in zip(windows, accumulate(sizes, max), strict=True)]
    rates = list(accumulate(reversed(rates), max))[::-1]
    return [(at, rate * at) for at, rate in zip(windows, rates, strict=True)]


def _doublings(reach: float) -> list[float]:
    return [2.0**index for index in range(1, math.ceil(math.log2(reach)) + 1)]


def _exponent(curve: Curve, from_s: float, to_s: float) -> float:
    """Returns the power-law exponent: 1 if each write is to a new page, and 0 if none is."""
    if not curve(from_s) or from_s >= to_s:
        return 1
    return math.log(curve(to_s) / curve(from_s)) / math.log(to_s / from_s)


def _likely_before(points: Sequence[Point], times_s: Sequence[float]) -> list[Point]:
    """Extrapolates with the power-law exponent of the first two windows.

    If the curve levels off soon after them, that exponent is too low, and is raised.
    """
    curve, (first_s, size), last_s = Curve.through(points), points[0], points[-1][0]
    power = _exponent(curve, first_s, min(2 * first_s, last_s))
    if last_s >= 4 * first_s and (later := _exponent(curve, 2 * first_s, 4 * first_s)) < power / 2:
        power += power - later
    return [(at, size * (at / first_s) ** min(power, 1)) for at in times_s]


def _likely_after(points: Sequence[Point], times_s: Sequence[float]) -> list[Point]:
    """Extrapolates with the power-law exponent of the last windows."""
    last_s, size = points[-1]
    power = _exponent(Curve.through(points), max(last_s / 4, points[0][0]), last_s)
    return [(at, size * (at / last_s) ** power) for at in times_s]
