"""One direction of a TCP connection: which bytes were seen, and the markers among them."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping

#: Enough for a TLS 1.2 handshake with a long certificate chain.
OPENING_BYTES = 32 << 10
_WRAP = 1 << 32
_SHORTEST_PREFIX = 16


class Markers:
    def __init__(self, markers: Mapping[str, str]) -> None:
        self._markers = [(name, text.encode()) for name, text in markers.items()]
        # One search for the markers' common prefix rules out most packets.
        self._prefix = os.path.commonprefix(list(markers.values())).encode()  # noqa: RUF071
        #: The longest part of a marker that can be on one side of a segment boundary.
        self.edge = max([len(text) - 1 for _, text in self._markers] + [1])

    def count(self, counts: Counter[str], data: bytearray, start: int, end: int) -> None:
        if len(self._prefix) > _SHORTEST_PREFIX and data.find(self._prefix, start, end) < 0:
            return
        for name, text in self._markers:
            if number := data.count(text, start, end):
                counts[name] += number

    def count_across(self, counts: Counter[str], before: bytearray, after: bytearray) -> None:
        joined = before + after
        for name, text in self._markers:
            reach = len(text) - 1
            if joined.find(text, max(0, len(before) - reach), len(before) + reach) >= 0:
                counts[name] += 1


class _Span:
    """A contiguous range of a TCP stream. Keeps its edge bytes, to find markers that cross them."""

    __slots__ = ("end", "head", "tail")

    def __init__(self, end: int, head: bytearray, tail: bytearray) -> None:
        self.end, self.head, self.tail = end, head, tail


class Sequence:
    """Tracks one direction of a TCP connection. Retransmitted or duplicate bytes count once."""

    def __init__(self, first: int, markers: Markers, counts: Counter[str]) -> None:
        self.first = first % _WRAP
        self.seen = 0
        self._markers, self._counts = markers, counts
        self._reached = 0
        self._starts: list[int] = []
        self._spans: list[_Span] = []
        self._opening = bytearray()

    @property
    def missed(self) -> int:
        """The number of bytes that the capture missed, going by sequence numbers and ACKs."""
        return self._reached - min([0, *self._starts[:1]]) - self.seen

    @property
    def opening(self) -> bytes:
        """The stream's first bytes, up to the first gap or `OPENING_BYTES`."""
        index = bisect_right(self._starts, 0) - 1
        return bytes(self._opening[: max(0, self._spans[index].end)]) if index >= 0 else b""

    @property
    def ending(self) -> bytes:
        """Gives the last few bytes that were seen."""
        return bytes(self._spans[-1].tail) if self._spans else b""

    def acknowledge(self, number: int) -> None:
        # A FIN takes a sequence number, but carries no byte.
        self._reached = max(self._reached, self._offset(number) - 1)

    def add(self, number: int, data: bytearray, start: int, end: int) -> int:
        """Adds a segment, and returns how many of its bytes are new."""
        at = self._offset(number)
        stop, shift, before = at + end - start, start - at, self.seen
        self._reached = max(self._reached, stop)
        while at < stop:
            index = bisect_right(self._starts, at)
            if index and self._spans[index - 1].end > at:
                at = self._spans[index - 1].end
                continue
            until = min(stop, self._starts[index]) if index < len(self._starts) else stop
            self._insert(index, at, data, at + shift, until + shift)
            at = until
        return self.seen - before

    def _offset(self, number: int) -> int:
        ahead = (number - self.first - self._reached + _WRAP // 2) % _WRAP - _WRAP // 2
        return self._reached + ahead

    def _insert(self, index: int, at: int, data: bytearray, start: int, end: int) -> None:
        self.seen += end - start
        self._markers.count(self._counts, data, start, end)
        if 0 <= at < OPENING_BYTES:
            piece = data[start : min(end, start + OPENING_BYTES - at)]
            self._opening.extend(bytes(max(0, at - len(self._opening))))
            self._opening[at : at + len(piece)] = piece
        edge = self._markers.edge
        head, tail = data[start : min(end, start + edge)], data[max(start, end - edge) : end]
        self._starts.insert(index, at)
        self._spans.insert(index, _Span(at + end - start, head, tail))
        if index + 1 < len(self._spans):
            self._join(index)
        if index:
            self._join(index - 1)

    def _join(self, index: int) -> None:
        left, right = self._spans[index], self._spans[index + 1]
        if left.end != self._starts[index + 1]:
            return
        edge = self._markers.edge
        self._markers.count_across(self._counts, left.tail, right.head)
        left.end = right.end
        left.head, left.tail = (left.head + right.head)[:edge], (left.tail + right.tail)[-edge:]
        del self._starts[index + 1], self._spans[index + 1]
