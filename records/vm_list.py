"""Defines the VM list that `secmig survey` writes, which has a row for each VM and window."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VmReading:
    """Holds one row. Its fields are the columns in order, and null was not read."""

    #: Null in the row of a host that could not be read.
    vm: str | None
    host: str | None
    memory_bytes: int | None = None
    #: The memory that holds data, which is all but its zero pages.
    used_bytes: int | None = None
    #: The data on the disks that no other host can reach.
    local_disk_bytes: int | None = None
    window_s: int | None = None
    #: Each page counts once, however often it was written in the window.
    dirty_bytes: int | None = None
    #: About how far `dirty_bytes` may be from the truth, for being sampled and rounded.
    dirty_step_bytes: int | None = None
    #: Why the dirtying was not measured.
    reason: str | None = None
    #: The targets of the disks that `local_disk_bytes` counts, such as `vda,vdc`.
    local_disks: str | None = None
    #: The resident memory of its whole QEMU process, which bounds `used_bytes` where that is null.
    process_bytes: int | None = None
