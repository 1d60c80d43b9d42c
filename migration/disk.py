"""Fills a guest's local disk, and checks the data once the guest has moved."""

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

#: A file in the guest's memory that holds the marker and the journal's position.
STATE = PurePosixPath("/run/disk-state")


def filled(guest: Guest, site: Site, disk: LocalDisk | None) -> Site:
    """Fills the guest's disk with marked blocks. Done per trial, so saved guests need no disk."""
    if disk is None:
        return site
    device = guest.disks[-1]
    if disk.storage == encryption.DM_CRYPT:
        device = encryption.open_dm_crypt(
            site.shell, device, site.folder / "key", encryption.Luks()
        )
        # cryptsetup's own pages would otherwise add to the memory that is sent.
        site.shell.run(["sh", "-c", "echo 3 >/proc/sys/vm/drop_caches"])
    new_marker = secrets.token_hex(MARKER_BYTES // 2)
    fill: Command = [site.programs / BLOCKS.name, "fill", device, STATE, new_marker]
    site.shell.run(fill, guest.host.copy_timeout_s(disk.size_bytes))
    return dataclasses.replace(site, local_disk=device)


def marker(guest: Shell) -> str:
    """Returns the random text that starts each block."""
    return guest.run(["head", "-c", MARKER_BYTES, STATE])


def verify(site: Site, load_check: LoadCheck | None, timeout_s: float) -> DataCheck:
    """Verifies the disk blocks that the workload did not write, and merges in `load_check`.

    Only the untouched blocks count as checked, since the workload keeps writing after it arrives.
    """
    assert site.local_disk
    if load_check is None or load_check.failure:
        return DataCheck(None, reason="the workload could not say what it had written to the disk")
    overwritten_bytes = load_check.disk_bytes
    check: Command = [
        site.programs / BLOCKS.name,
        "check",
        site.local_disk,
        STATE,
        overwritten_bytes,
    ]
    try:
        wrong, blocks = map(int, site.shell.run(check, timeout_s).split())
    except SecmigError as error:
        if load_check.disk_damage:
            return DataCheck(False, 0, load_check.disk_damage)
        return DataCheck.unanswered("disk", error)
    damage = [
        f"{wrong} of the disk's {blocks} blocks are wrong" if wrong else None,
        load_check.disk_damage,
    ]
    reason = "; ".join(filter(None, damage)) or None
    return DataCheck(not reason, blocks * BLOCK_BYTES, reason)
