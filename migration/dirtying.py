"""Counts the pages that a guest dirtied while it moved, by comparing a sample before and after.

A hypervisor counts only the pages that it must send again, and in post-copy there are none.
Comparing content works in both modes, and causes no guest faults. Xen has only pre-copy, and
its stream names each dirtied page.
"""

import math
from dataclasses import dataclass
from pathlib import Path

from secmig.hosts.host import START_TIMEOUT_S
from secmig.hosts.images.programs import Program
from secmig.hosts.route import Route
from secmig.hosts.shell import Command
from secmig.hypervisors.contract import Move, MoveStatus
from secmig.records.errors import SecmigError
from secmig.records.units import PAGE_BYTES

PAGE_SUMS = Program("page-sums", Path(__file__).parent / "page_sums.c")
#: The sample size. Reading it takes a few tens of milliseconds.
SAMPLED_PAGES = 4096
SOURCE, DESTINATION = 0, 1


@dataclass(frozen=True)
class Dirtied:
    pages: int | None
    #: Why `pages` is None.
    reason: str | None = None


class PageSampler:
    """Estimates dirtied pages by checksumming a sample of guest pages, first at construction."""

    def __init__(self, route: Route, move: Move, memory_bytes: int) -> None:
        self._hosts, self._move = (route.source, route.destination), move
        self._memory_bytes = memory_bytes
        self._stride = math.ceil(memory_bytes / PAGE_BYTES / SAMPLED_PAGES) * route.time_scale
        self._problem: str | None = None
        self._before = self._sample(SOURCE)

    def since(self, status: MoveStatus) -> Dirtied:
        if status.pages_dirtied is not None:
            if status.finished_at:
                return Dirtied(status.pages_dirtied)
            return Dirtied(None, "the stream was stopped before it had sent each page again")
        if status.switched and not status.finished_at:
            return Dirtied(None, "post-copy was stopped, so neither host held all of the guest")
        after = self._before and self._sample(DESTINATION if status.finished_at else SOURCE)
        if not after:
            return Dirtied(None, self._problem)
        changed = sum(old != new for old, new in zip(self._before, after, strict=True))
        return Dirtied(changed * self._stride)

    def _sample(self, end: int) -> list[str]:
        sums: list[str] = []

        def keep(line: str) -> bool:
            if is_sample := line.startswith("sums"):
                sums.extend(line.split()[1:])
            return is_sample

        host = self._hosts[end]
        try:
            if not (pid := self._move.process_ids()[end]):
                raise SecmigError("no process there maps it")
            read: Command = [host.programs / PAGE_SUMS.name, pid, self._memory_bytes, self._stride]
            with host.spawn(read, keep) as reader:
                list(reader.lines(START_TIMEOUT_S * host.time_scale))
        except SecmigError as error:
            self._problem = f"the guest's memory cannot be read on {host.name}: {error}"
            return []
        return sums
