"""Walks the grammar over chunks of any size, and keeps the counts."""

from __future__ import annotations

from itertools import repeat
from typing import NamedTuple

from .grammar import PAGE_BYTES, Action, Malformed, ParseStep, frames_with_data, migration

_ZERO_PAGE = bytes(PAGE_BYTES)


class MeterError(Exception):
    """The stream cannot be measured. The message says where it went wrong, and how."""


class Counts(NamedTuple):
    #: From 1; 0 until the first page record.
    round: int
    bytes: int
    #: Pages whose data has passed, zero pages included.
    pages: int
    first_round_pages: int
    zero_pages: int
    #: Xen sends again each page that was written since the start, so these are all of them.
    pages_dirtied: int


class Parser:
    def __init__(self) -> None:
        self._steps = migration()
        self._step: ParseStep | None = next(self._steps)
        self._step_offset = 0
        self._offset = 0
        self._held = bytearray()
        self._round = 0
        self._pages = 0
        self._first_round_pages = 0
        self._zero_pages = 0
        self._zero_so_far = True
        self._listed: set[int] = set()
        self._dirtied: set[int] = set()

    @property
    def counts(self) -> Counts:
        first_round = self._pages if self._round <= 1 else self._first_round_pages
        pages = (self._pages, first_round, self._zero_pages, len(self._dirtied))
        return Counts(self._round, self._offset, *pages)

    def feed(self, chunk: bytes | bytearray, size: int | None = None) -> list[Counts]:
        """Take the first `size` bytes of a chunk; give the counts at each round that it begins."""
        position, end = 0, len(chunk) if size is None else size
        rounds = []
        while self._step:
            action, wanted, _ = self._step
            done = self._offset - self._step_offset
            taken = min(wanted - done, end - position)
            if action in (Action.READ, Action.LIST):
                self._held += chunk[position : position + taken]
            elif action is Action.PAGES:
                self._count_pages(chunk, position, position + taken, done % PAGE_BYTES)
            elif action is Action.ROUND:
                self._first_round_pages = self.counts.first_round_pages
                self._round += 1
                rounds.append(self.counts)
            position += taken
            self._offset += taken
            if done + taken < wanted:
                return rounds
            self._advance(self._step)
        if position < end:
            raise MeterError(f"malformed stream at byte {self._offset}: data follows its end")
        return rounds

    def finish(self) -> Counts:
        if self._step:
            raise MeterError(f"truncated stream at byte {self._offset}, in {self._step.what}")
        return self.counts

    def _advance(self, finished: ParseStep) -> None:
        # A record's round is known only after its list.
        if finished.action is Action.LIST:
            self._listed.update(frames_with_data(bytes(self._held)))
        elif finished.action is Action.PAGES:
            if self._round > 1:
                self._dirtied |= self._listed
            self._listed.clear()
        try:
            self._step = self._steps.send(bytes(self._held))
        except StopIteration:
            self._step = None
        except Malformed as cause:
            raise MeterError(
                f"malformed stream at byte {self._step_offset}, in {finished.what}: {cause}"
            ) from None
        self._held.clear()
        self._step_offset = self._offset

    def _count_pages(self, chunk: bytes | bytearray, start: int, end: int, begun: int) -> None:
        """`begun` bytes of the first page came in earlier chunks."""
        if begun:
            rest = min(PAGE_BYTES - begun, end - start)
            self._zero_so_far &= chunk.startswith(_ZERO_PAGE[:rest], start)
            if begun + rest < PAGE_BYTES:
                return
            self._pages += 1
            self._zero_pages += self._zero_so_far
            start += rest
        tail = (end - start) % PAGE_BYTES
        whole = range(start, end - tail, PAGE_BYTES)
        self._pages += len(whole)
        # One memcmp a page, looped in C: no bytecode runs and nothing is copied.
        self._zero_pages += sum(map(chunk.startswith, repeat(_ZERO_PAGE), whole))
        self._zero_so_far = chunk.startswith(_ZERO_PAGE[:tail], end - tail)
