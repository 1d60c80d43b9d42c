"""Estimates the noise between repeats, as the variance of the logarithm of a ratio."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from secmig.analysis.stats.intervals import Estimate, critical, of_summary, tail_after

#: A cell takes at most this many degrees of freedom from the others. With none, fifty cells of
#: three repeats hide one that triples. With many, one noisy cell raises false alarms.
_BORROWED = 4
#: A cell takes at most this many times its own variance, so that noisy cells hide no quiet one.
_MOST_TIMES_OWN = 25
MOST_REPEATS = 1000


@dataclass(frozen=True)
class Noise:
    variance: float
    freedom: float

    def margin(self, tail: float) -> float:
        """Returns the log ratio that noise alone exceeds with this probability."""
        return critical(self.freedom, tail) * math.sqrt(self.variance)

    def around(self, ratio: float, tail: float) -> Estimate:
        centre, margin = math.log(ratio), self.margin(tail)
        return Estimate(centre, centre - margin, centre + margin).exponential()

    def repeats_for(self, margin: float, repeats: float, tail: float) -> int:
        """Returns how many repeats would give this margin, if `repeats` gave this noise."""

        def enough(more: int) -> bool:
            freedom = self.freedom * (more - 1) / max(repeats - 1, 1)
            return Noise(self.variance * repeats / more, freedom).margin(tail) < margin

        return bisect_left(
            range(MOST_REPEATS), True, min(int(repeats) + 1, MOST_REPEATS), key=enough
        )


@dataclass(frozen=True)
class Repeats:
    """Sums up the completed repeats of one cell on one side."""

    size: int
    mean: float
    deviation: float


@dataclass(frozen=True)
class CellRatio:
    #: The cell's index in its pairing.
    cell: int
    level: Repeats
    baseline: Repeats
    #: The log ratios of the repeats that have the same number on both sides.
    pairs: Repeats | None = None
    #: The pairs ran side by side, so they also serve where cells are pooled, and cancel drift.
    interleaved: bool = False

    @property
    def positive(self) -> bool:
        return min(self.level.mean, self.baseline.mean) > 0

    @property
    def value(self) -> float:
        if self.pairs and self.interleaved:
            return math.exp(self.pairs.mean)
        return self.level.mean / self.baseline.mean

    @property
    def tail(self) -> float:
        return tail_after(self.level.size, self.interleaved, self.value if self.positive else 1)

    def estimate(self) -> Estimate | None:
        """Gives this cell's own interval: Student's over its pairs, or else Welch's."""
        if pairs := self.pairs:
            logs = of_summary(pairs.mean, pairs.deviation, pairs.size, self.tail)
            return logs and logs.exponential()
        if not self.positive:
            return None
        noise = noise_of([self])
        return noise.around(self.value, self.tail) if noise else Estimate(self.value)

    @property
    def parts(self) -> list[tuple[Noise, float]]:
        """Lists each measured part of the log ratio's noise, with its share of `weight`."""
        if (pairs := self.pairs) and self.interleaved:
            noise = Noise(pairs.deviation**2 / pairs.size, pairs.size - 1)
            return [(noise, self.weight)] if pairs.size > 1 else []
        return [
            (Noise((side.deviation / side.mean) ** 2 / side.size, side.size - 1), 1 / side.size)
            for side in (self.level, self.baseline)
            if side.size > 1
        ]

    @property
    def weight(self) -> float:
        """Gives the variance of the log ratio, if that of one trial's logarithm were 1."""
        return 1 / self.level.size + 1 / self.baseline.size


def noise_of(cells: Sequence[CellRatio]) -> Noise | None:
    """Returns the noise of the cells' mean log ratio, by Welch and Satterthwaite.

    It is unknown unless half the cells are repeated. A side with one trial takes the average
    variance of the others.
    """
    repeated = sum(max(cell.level.size, cell.baseline.size) > 1 for cell in cells)
    if not cells or 2 * repeated < len(cells):
        return None
    parts, weights = zip(*(part for cell in cells for part in cell.parts), strict=True)
    total = math.fsum(part.variance for part in parts)
    spread = math.fsum(part.variance**2 / part.freedom for part in parts)
    freedom = total**2 / spread if spread else sum(part.freedom for part in parts)
    known = sum(weights) / sum(cell.weight for cell in cells)
    return Noise(total / known / len(cells) ** 2, freedom)


def moderated(cells: Sequence[CellRatio]) -> list[Noise | None]:
    """Returns each cell's noise, shrunk toward the others', but never below its own."""
    owns = [noise_of([cell]) for cell in cells]
    squares = [
        own.freedom * own.variance / cell.weight if own else 0
        for cell, own in zip(cells, owns, strict=True)
    ]
    all_squares, all_freedom = math.fsum(squares), math.fsum(own.freedom for own in owns if own)
    noises: list[Noise | None] = []
    for cell, own, square in zip(cells, owns, squares, strict=True):
        if own is None or all_freedom <= own.freedom:
            noises.append(own)
            continue
        others_freedom = all_freedom - own.freedom
        others = cell.weight * (all_squares - square) / others_freedom
        # Repeats that are equal, as counts often are, do not show that a cell is quiet.
        others = min(others, _MOST_TIMES_OWN * own.variance or others)
        borrowed = min(_BORROWED, others_freedom)
        blend = (borrowed * others + own.freedom * own.variance) / (borrowed + own.freedom)
        noises.append(Noise(max(blend, own.variance), borrowed + own.freedom))
    return noises
