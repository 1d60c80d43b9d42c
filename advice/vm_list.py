"""Turns the rows of a VM list into VMs, and refuses rows that contradict each other."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from secmig.advice import inventory
from secmig.advice.dirtying import DirtyReading, measured
from secmig.advice.inventory import ListedRow
from secmig.advice.question import TypedDirtying
from secmig.advice.vm import PastMigration, Vm, inferred_from_past, with_floors_from_history
from secmig.analysis.load.table import SUMMARIES
from secmig.records.errors import InputError, located
from secmig.records.units import KIB, MIB, PAGE_BYTES, show_size

#: The past migrations of each VM, by its name in lower case.
History = Mapping[str, Sequence[PastMigration]]

#: A sampled reading may exceed the VM's memory by this factor before it is taken for a mistake.
_SAMPLING = 1.1
#: A smaller figure for memory, or for the part in use, must be in the wrong unit.
_LEAST_BYTES = 2 * MIB
#: A non-zero figure below its threshold here gets a warning: it is probably in the wrong unit.
_DOUBTFUL = {"memory": 64 * MIB, "working_set": 64 * KIB, "local_disk": MIB, "dirty_rate": 4 * KIB}


@dataclass(frozen=True)
class VmList:
    vms: Sequence[Vm]
    #: Why each of these hosts could not be surveyed.
    unreached: Mapping[str | None, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    #: The VMs by the names, in lower case, that a log may give them.
    by_logged_name: Mapping[str, Vm] = field(default_factory=dict)
    #: The headings and lone cells that were left out, and that could make a drain longer.
    not_understood: Sequence[str] = ()
    #: The names and ids, in lower case, of the VMs that the list shows to be off.
    stopped: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not any(vm.dirtying for vm in self.vms):
            reasons = [*((vm.name, vm.reason) for vm in self.vms), *self.unreached.items()]
            listed = "; ".join(f"{name}: {reason}" for name, reason in reasons[:4])
            raise InputError(f"no VM of the list was measured ({listed})")

    @cached_property
    def by_host(self) -> dict[str | None, list[Vm]]:
        hosts: dict[str | None, list[Vm]] = {}
        for vm in self.vms:
            hosts.setdefault(vm.host, []).append(vm)
        return hosts | {host: [] for host in self.unreached if host not in hosts}

    @cached_property
    def hardest(self) -> Vm:
        """Returns the VM that dirties the most memory within QEMU's default downtime limit."""
        return max(
            self.vms,
            key=lambda vm: (vm.dirtying.likely(0.3) if vm.dirtying else -1, vm.data_bytes),
        )

    @cached_property
    def largest(self) -> Vm:
        return max(self.vms, key=lambda vm: vm.data_bytes)

    @cached_property
    def incomplete(self) -> bool:
        return bool(self.unreached) or not all(vm.dirtying for vm in self.vms)

    @cached_property
    def has_disks(self) -> bool:
        return any(vm.local_disk_bytes or vm.unsized_disks for vm in self.vms)


def of_history(history: History, typed: TypedDirtying | None, any_unnamed: bool) -> VmList:
    """Lists the VMs of the imported migrations. One unmeasured VM stands for the unnamed ones."""
    vms = {}
    for name, past in history.items():
        vm = inferred_from_past(Vm(past[0].vm, past=past), None)
        if typed and vm.data_bytes:
            vm = vm.dirtying_steadily(typed.bytes_per_s, typed.working_set_bytes)
        vms[name] = with_floors_from_history(vm)
    unnamed = Vm("unnamed", reason="some migrations name no VM: list your VMs with --vms")
    return VmList([*vms.values(), *([unnamed] if any_unnamed else [])], by_logged_name=vms)


def read(path: Path, history: History, typed: TypedDirtying | None) -> VmList:
    """Reads a VM list. `typed` is the dirtying of each VM for which the list gives none."""
    rows, stopped, warnings, not_understood = inventory.read(path)
    groups: dict[tuple[str | None, ...], list[ListedRow]] = {}
    unreached: dict[str | None, str] = {}
    #: A host keeps its first spelling, whatever the case, and with or without its domain.
    hosts: dict[str, str | None] = {}
    listed = {(row.host or "").casefold() for row in rows}
    for row in rows:
        full = (row.host or "").casefold()
        short = full.partition(".")[0]
        host = hosts.setdefault(short if short in listed else full, row.host)
        if row.vm:
            groups.setdefault((row.vm, host, row.id), []).append(row)
        elif host and row.reason and not row.memory:
            unreached[host] = row.reason
        else:
            raise InputError(f"{path}, line {row.line}, names no VM: give `vm` on every row")
    if not groups and not unreached:
        raise InputError(f"{path} lists no VM that is running")
    vms: list[Vm] = []
    by_logged_name: dict[str, Vm] = {}
    spellings: dict[str, tuple[str | None, ...]] = {}
    for key, vm_rows in groups.items():
        first = vm_rows[0]._replace(host=key[1])
        place = f"{path}, line {first.line}, VM {first.vm!r}"
        names = [name.lower() for name in (first.id, first.vm) if name]
        past = sorted(logged for name in set(names) for logged in history.get(name, ()))
        with located(place):
            vms.append(with_floors_from_history(_vm([first, *vm_rows[1:]], past, typed)))
        by_logged_name |= dict.fromkeys(names, vms[-1])
        warnings += (f"{place}: {doubt}" for doubt in _warnings(first))
        if spellings.setdefault(str(key).casefold(), key) != key:
            warnings.append(f"{place}: it differs from another only in case, and counts apart")
    return VmList(vms, unreached, warnings, by_logged_name, not_understood, stopped)


def _warnings(row: ListedRow) -> Iterator[str]:
    for name, least in _DOUBTFUL.items():
        if 0 < (value := getattr(row, name) or 0) < least:
            yield f"{name} is only {show_size(value)}. Check its unit"
    if str(row.vm).lower() in SUMMARIES:
        yield "it counts as a VM. If it sums others, remove it"


def _vm(
    rows: Sequence[ListedRow], past: Sequence[PastMigration], typed: TypedDirtying | None
) -> Vm:
    def most(name: str) -> float | None:
        return max({getattr(row, name) for row in rows} - {None}, default=None)

    readings = [_reading(row) for row in rows if row.dirty is not None]
    used, working_set, rate = most("used"), most("working_set"), most("dirty_rate")
    memory, disk = most("memory") or used or 0, most("local_disk") or 0
    name, host = rows[0].vm, rows[0].host
    reason = next((row.reason for row in rows if row.reason), None)
    if len(rows) > 1 and len(readings) < len(rows) and not reason:
        lines = ", ".join(str(row.line) for row in rows[:8])
        raise InputError(
            f"lines {lines} each list it: give each a window, keep one, or name each VM apart"
        )
    if len({row.memory for row in rows} - {None}) > 1:
        raise InputError("its rows give different memory: is another VM on its host so named?")
    if readings and rate is not None:
        raise InputError("it has more than one dirtying: give windows, or one dirty_rate")
    if not memory and not past and not reason:
        raise InputError("its memory is missing, or zero: give it in a column `memory` or `RAM`")
    if memory:
        _check_sizes(memory, used, working_set, rate, readings)
    # Dirtied pages count as data, even if they were zero when memory use was read.
    dirtied = [reading.dirty_bytes - reading.step_bytes for reading in readings]
    data = min(max(used or most("process") or memory, working_set or 0, *dirtied), memory)
    if rate is None and typed:
        rate, working_set = typed.bytes_per_s, working_set or typed.working_set_bytes
    unsized = None if disk else next(filter(None, (row.local_disks for row in rows)), None)
    vm = Vm(name, host, memory, data, disk, unsized_disks=unsized, past=past)
    if memory and readings:
        dirtying, windows_s = measured(readings, data), [reading.window_s for reading in readings]
        rate, size = (
            dirtying.likely(min(windows_s)) / min(windows_s),
            dirtying.likely(max(windows_s)),
        )
        return replace(vm, dirtying=dirtying, dirty_rate_bytes_per_s=rate, working_set_bytes=size)
    if memory and rate is not None:
        return vm.dirtying_steadily(rate, working_set or math.inf)
    if past:
        return inferred_from_past(vm, used)
    if not reason:
        raise InputError(
            "it has no dirtying: give window_s and dirty_bytes, or dirty_rate, or --dirty-rate"
        )
    return replace(vm, reason=reason)


def _check_sizes(
    memory: float,
    used: float | None,
    working_set: float | None,
    rate: float | None,
    readings: Sequence[DirtyReading],
) -> None:
    for name, size in (("memory", memory), ("used", used)):
        if size is not None and size < _LEAST_BYTES:
            raise InputError(
                f"{name} is {show_size(size)}, which is too little for any VM: check its unit, "
                "or leave the cell empty if it is unknown"
            )
    if rate and working_set is not None and working_set < PAGE_BYTES:
        raise InputError("it has a dirty_rate, and a working_set of less than a page")
    for name, size in (("used", used), ("working_set", working_set)):
        if size and size > memory:
            raise InputError(f"{name} is {show_size(size)}, which is more than its memory")
    if any(reading.dirty_bytes - reading.step_bytes > _SAMPLING * memory for reading in readings):
        raise InputError(
            "it dirties more than its memory: count each page once, however often it was written"
        )


def _reading(row: ListedRow) -> DirtyReading:
    if row.window is None:
        raise InputError("it has dirty_bytes without window_s")
    if not 0.001 <= row.window <= 86400:
        raise InputError(f"{row.window:g} s is not a window from 1 ms to a day")
    return DirtyReading(row.window, row.dirty or 0, row.dirty_step or 0)
