"""Computes from a guest's heartbeats when it was silent, and how fast it worked."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple


class Beat(NamedTuple):
    at: float
    work: int
    cpu_ns: int
    builds: int
    #: How long the client's oldest unanswered request had waited, or None without requests.
    waited_s: float | None = None


@dataclass(frozen=True)
class Window:
    """The heartbeats of an interval, plus the last one before it and the first one after it."""

    beats: Sequence[Beat]

    @classmethod
    def of(cls, beats: Sequence[Beat], start: float, end: float) -> "Window":
        first = bisect_right(beats, start, key=lambda beat: beat.at) - 1
        last = bisect_left(beats, end, key=lambda beat: beat.at)
        return cls(beats[max(first, 0) : last + 1])

    @property
    def duration_s(self) -> float:
        return self.beats[-1].at - self.beats[0].at

    @property
    def longest_silence_ms(self) -> float | None:
        return _longest_gap_ms(self.beats)

    @property
    def longest_wait_ms(self) -> float | None:
        waits = (1000 * beat.waited_s for beat in self.beats if beat.waited_s is not None)
        return max(waits, default=None)

    @property
    def longest_stall_ms(self) -> float | None:
        """Returns the longest time in which the work counter did not rise."""
        rises = (next(same) for _, same in groupby(self.beats, key=lambda beat: beat.work))
        return _longest_gap_ms([*rises, self.beats[-1]])

    def per_s(self, counter: str) -> float | None:
        if not self.duration_s:
            return None
        increase: int = getattr(self.beats[-1], counter) - getattr(self.beats[0], counter)
        return increase / self.duration_s


def _longest_gap_ms(beats: Iterable[Beat]) -> float | None:
    return max((1000 * (later.at - beat.at) for beat, later in pairwise(beats)), default=None)
