"""A VM that an operator wants to migrate, and what its past migrations show of it."""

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


class PastMigration(NamedTuple):
    """One logged migration of a named VM. A figure that its record lacks is zero."""

    #: This migration's index among all the logged ones, oldest first.
    order: int
    vm: str
    #: The source host, or "" if the record names none.
    source: str
    #: The tunnel with its tuning, as `Configuration.name` spells it.
    name: str
    completed: bool
    not_converged: bool
    memory_bytes: float
    disk_bytes: float
    sent_bytes: float
    remaining_bytes: float
    total_s: float


@dataclass(frozen=True, slots=True, eq=False)
class Vm:
    """A VM to migrate. Compares by identity, since two VMs can have the same figures."""

    name: str | None
    host: str | None = None
    memory_bytes: float = 0
    #: The part of its memory that is not zero pages.
    data_bytes: float = 0
    local_disk_bytes: float = 0
    #: The VM's dirtying curves, or None if not measured, in which case `reason` says why.
    dirtying: Dirtying | None = None
    #: For a surveyed VM: the dirty rate in the shortest window, and dirty bytes in the longest.
    dirty_rate_bytes_per_s: float = 0
    working_set_bytes: float = 0
    reason: str | None = None
    #: The local disks that the list names without giving their size.
    unsized_disks: str | None = None
    #: Its logged migrations, oldest first.
    past: Sequence[PastMigration] = ()

    @property
    def zero_bytes(self) -> float:
        return self.memory_bytes - self.data_bytes

    @property
    def last_migration_unfinished(self) -> bool:
        return bool(self.past) and not self.past[-1].completed

    @property
    def completed_migrations(self) -> list[PastMigration]:
        return [past for past in self.past if past.completed and past.total_s]

    def dirtying_steadily(self, bytes_per_s: float, working_set_bytes: float) -> "Vm":
        size = min(working_set_bytes, self.data_bytes)
        return replace(
            self,
            dirtying=steady(bytes_per_s, size),
            dirty_rate_bytes_per_s=bytes_per_s,
            working_set_bytes=size,
            reason=None,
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


def inferred_from_past(vm: Vm, used_bytes: float | None) -> Vm:
    """Fills in the size and dirtying of a VM from what its past migrations sent.

    Bytes beyond the VM's memory were dirtied meanwhile. Fewer bytes hide the dirtying among zero
    pages, so the upper bound assumes that half of them were sent twice.
    """
    logged = next((past.memory_bytes for past in reversed(vm.past) if past.memory_bytes), 0)
    counted = [past for past in vm.completed_migrations if past.sent_bytes]
    sent = median(past.sent_bytes for past in counted) if counted else logged or vm.memory_bytes
    if not sent:
        return replace(vm, reason="its log does not show its size: give its memory in a VM list")
    logged = logged or vm.memory_bytes or sent
    memory = max(vm.memory_bytes, logged)
    data = used_bytes or min(sent, logged) + memory - logged
    vm = replace(vm, memory_bytes=memory, data_bytes=data)
    times_s = [past.total_s for past in counted or vm.past if past.total_s]
    if not times_s:
        return replace(vm, reason="its log does not show its dirtying: give that in a VM list")
    rate, resent_share = sent / median(times_s), max(1 - logged / sent, 0)
    vm = vm.dirtying_steadily(rate * resent_share, data)
    likely, most = (steady(rate * share, data).likely for share in (resent_share, 0.5))
    return replace(vm, dirtying=Dirtying(likely, likely, most if resent_share < 0.5 else likely))


def with_floors_from_history(vm: Vm) -> Vm:
    """Raises a VM's disk size to its last migration's, and its dirty memory to what went unsent.

    A migration that did not converge raises the high estimate, or all three if it was the last.
    """
    if not (vm.past and vm.dirtying):
        return vm
    likely, least, most = vm.dirtying
    for past in vm.past:
        if past.not_converged:
            left = min(past.remaining_bytes or vm.data_bytes, vm.data_bytes)
            most = most.at_least(left)
            if past is vm.past[-1]:
                likely, least = likely.at_least(left), least.at_least(left)
    disk = max(vm.local_disk_bytes, vm.past[-1].disk_bytes)
    return replace(vm, dirtying=Dirtying(likely, least, most), local_disk_bytes=disk)
