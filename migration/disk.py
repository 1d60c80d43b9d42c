"""The disk check: data on the guest's local disk, which it checks once it has moved."""

import dataclasses
import secrets
from pathlib import PurePosixPath

from secmig.hosts.shell import Command, Shell
from secmig.hypervisors.contract import Guest
from secmig.migration.check import DataCheck
from secmig.migration.description import LocalDisk
from secmig.migration.memory import MARKER_BYTES
from secmig.records.errors import SecmigError
from secmig.workloads.contract import Site
from secmig.workloads.disk import encryption
from secmig.workloads.disk.blocks import BLOCK_BYTES, BLOCKS
from secmig.workloads.load import LoadCheck

#: In the guest's memory: the marker, and how far the journal has come.
STATE = PurePosixPath("/run/disk-state")


def filled(guest: Guest, site: Site, disk: LocalDisk | None) -> Site:
    """Each trial's disk starts blank, so a saved guest need not keep one."""
    if disk is None:
        return site
    device = guest.disks[-1]
    if disk.storage == encryption.DM_CRYPT:
        device = encryption.open_dm_crypt(
            site.shell, device, site.folder / "key", encryption.Luks()
        )
        # cryptsetup's own pages would otherwise add to the memory that is sent.
        site.shell.run(["sh", "-c", "echo 3 >/proc/sys/vm/drop_caches"])
    fresh = secrets.token_hex(MARKER_BYTES // 2)
    fill: Command = [site.programs / BLOCKS.name, "fill", device, STATE, fresh]
    site.shell.run(fill, guest.host.copy_timeout_s(disk.size_bytes))
    return dataclasses.replace(site, local_disk=device)


def marker(guest: Shell) -> str:
    """The random text that starts each block."""
    return guest.run(["head", "-c", MARKER_BYTES, STATE])


def verify(site: Site, own: LoadCheck | None, timeout_s: float) -> DataCheck:
    """`own` is what the load found of the part that it has overwritten."""
    assert site.local_disk
    if own is None or own.failure:
        return DataCheck(None, reason="the workload could not say what it had written to the disk")
    check: Command = [site.programs / BLOCKS.name, "check", site.local_disk, STATE, own.disk_bytes]
    try:
        wrong, blocks = map(int, site.shell.run(check, timeout_s).split())
    except SecmigError as error:
        if own.disk_damage:
            return DataCheck(False, own.disk_bytes, own.disk_damage)
        return DataCheck.unanswered("disk", error)
    damage = [
        f"{wrong} of the disk's {blocks} blocks are wrong" if wrong else None,
        own.disk_damage,
    ]
    reason = "; ".join(filter(None, damage)) or None
    return DataCheck(not reason, blocks * BLOCK_BYTES + own.disk_bytes, reason)
