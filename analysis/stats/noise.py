"""Estimates the noise between repeats, as the variance of the logarithm of a ratio."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from secmig.analysis.stats.intervals import Estimate, critical, of_summary, tail_after

#: A cell borrows at most this many degrees of freedom from others. With none, fifty cells of
#: three repeats hide one that triples. With many, one noisy cell raises false alarms.
_BORROWED = 4
#: Borrowed variance is capped at this multiple of a cell's own, so noisy cells mask no quiet one.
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
        """Estimates the repeats needed to get under `margin`, given this noise at `repeats`."""

        def enough(more: int) -> bool:
            freedom = self.freedom * (more - 1) / max(repeats - 1, 1)
            return Noise(self.variance * repeats / more, freedom).margin(tail) < margin

        return bisect_left(
            range(MOST_REPEATS), True, min(int(repeats) + 1, MOST_REPEATS), key=enough
        )


@dataclass(frozen=True)
class Repeats:
    """The count, mean and standard deviation of a cell's completed repeats, or of their pairs."""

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
    #: True if each pair ran in the same round. Pairs then cancel drift, even across pooled cells.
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

    def with_zeros(self) -> "CellRatio":
        """Returns the cell as two unpaired groups if a pair holds a zero, which has no log."""
        dropped = self.pairs and self.pairs.size < self.level.size
        return replace(self, pairs=None) if dropped else self

    def estimate(self) -> Estimate | None:
        """Returns the cell's ratio with a paired t interval, or with Welch's if unpaired."""
        if pairs := self.pairs:
            logs = of_summary(pairs.mean, pairs.deviation, pairs.size, self.tail)
            return logs and logs.exponential()
        if not self.positive:
            return None
        noise = noise_of([self])
        return noise.around(self.value, self.tail) if noise else Estimate(self.value)

    @property
    def parts(self) -> list[tuple[Noise, float]]:
        """Lists the log ratio's measured variance components, each with its part of `weight`."""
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
        """Returns 1/n1 + 1/n2: the log ratio's variance in units of one trial's log variance."""
        return 1 / self.level.size + 1 / self.baseline.size


def noise_of(cells: Sequence[CellRatio]) -> Noise | None:
    """Returns the variance of the cells' mean log ratio, with Welch-Satterthwaite df.

    Returns None unless half the cells are repeated. A side with one trial takes the average
    variance of the others.
    """
    repeated = sum(bool(cell.parts) for cell in cells)
    if not cells or 2 * repeated < len(cells):
        return None
    parts, weights = zip(*(part for cell in cells for part in cell.parts), strict=True)
    total = math.fsum(part.variance for part in parts)
    spread = math.fsum(part.variance**2 / part.freedom for part in parts)
    freedom = total**2 / spread if spread else sum(part.freedom for part in parts)
    known = sum(weights) / sum(cell.weight for cell in cells)
    return Noise(total / known / len(cells) ** 2, freedom)


def moderated(cells: Sequence[CellRatio]) -> list[Noise | None]:
    """Returns each cell's variance, shrunk toward that of the other cells but never lowered."""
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
