"""A VM that an operator wants to move, and the migrations of it that were observed."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from secmig.advice.dirtying import Dirtying, steady
from secmig.records import units
from secmig.records.errors import InputError

#: No VM has more memory or disk than this, or dirties more in a second.
MOST_BYTES = 1024 * units.TIB
_IN_PAGES = re.compile(r"(?i)(.+?)\s*pages\s*(?:/|per)\s*s(?:ec(?:ond)?)?")


class PastMove(NamedTuple):
    """One migration that either completed or did not converge. NaN is what its record lacks."""

    vm: str
    #: The tunnel with its tuning, as `Configuration.name` spells it.
    name: str
    completed: bool
    postcopy: bool
    auto_converge: bool
    link_mbit_s: float
    limit_ms: float
    memory_bytes: float
    sent_bytes: float
    remaining_bytes: float
    total_s: float
    downtime_s: float


@dataclass(frozen=True, slots=True)
class Vm:
    name: str | None
    host: str | None = None
    memory_bytes: float = 0
    #: The part of its memory that is not zero pages.
    data_bytes: float = 0
    local_disk_bytes: float = 0
    #: None if it was not measured, and then there is a reason.
    dirtying: Dirtying | None = None
    #: For a surveyed VM, these are its rate in the shortest window and its bytes in the longest.
    dirty_rate_bytes_per_s: float = 0
    working_set_bytes: float = 0
    reason: str | None = None
    past: Sequence[PastMove] = ()

    @property
    def zero_bytes(self) -> float:
        return self.memory_bytes - self.data_bytes

    def dirtying_steadily(self, bytes_per_s: float, working_set_bytes: float) -> "Vm":
        size = min(working_set_bytes, self.data_bytes)
        return replace(
            self,
            dirtying=steady(bytes_per_s, size),
            dirty_rate_bytes_per_s=bytes_per_s,
            working_set_bytes=size,
        )


def dirty_rate_bytes_per_s(typed: str) -> float:
    """Reads a rate in bytes, bits or pages a second, or `unlimited`."""
    if typed.strip().lower() == "unlimited":
        return math.inf
    if pages := _IN_PAGES.fullmatch(typed.strip()):
        rate = units.PAGE_BYTES * units.quantity(pages[1], "", notation=units.COUNTED)
    else:
        rate = units.rate_bytes_per_s(typed)
    if rate > MOST_BYTES:
        raise InputError(f"{typed[:40]!r} is more than any VM can write")
    return rate


def known_by_its_moves(vm: Vm) -> Vm:
    """Infers the size and dirtying of a VM from what its past migrations sent.

    What a move sent beyond the VM's memory was dirtied meanwhile. A move that sent less hides its
    dirtying among zero pages, so the upper bound takes half of the bytes to be sent again.
    """
    sizes = [move.memory_bytes for move in vm.past if move.memory_bytes > 0]
    counted = [move for move in vm.past if move.sent_bytes > 0 and move.total_s > 0]
    memory = vm.memory_bytes or (sizes[-1] if sizes else 0)
    if not (memory or counted):
        return replace(vm, reason="its moves do not show its size: give its memory in a VM list")
    sent = median(move.sent_bytes for move in counted) if counted else memory
    rate = sent / median(move.total_s for move in counted or vm.past)
    data = min(vm.data_bytes or memory or sent, sent)
    # What a move that did not converge shows is added where it is predicted.
    shares = (1 - data / sent, max(1 - data / sent, 0.5))
    again, most_again = shares if any(move.completed for move in vm.past) else (0, 0)
    vm = replace(vm, memory_bytes=memory or data, data_bytes=data)
    likely, most = (steady(rate * share, data).likely for share in (again, most_again))
    return replace(
        vm.dirtying_steadily(rate * again, data), dirtying=Dirtying(likely, likely, most)
    )
