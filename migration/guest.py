"""Restores a migration's guest with its memory filled and its workload running."""

from contextlib import AbstractContextManager
from pathlib import PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.images.bootable import GUEST_PROGRAMS
from secmig.hypervisors.contract import Guest
from secmig.migration import guest_cache, memory
from secmig.migration.description import Migration
from secmig.migration.saved_guests import SavedGuests, shape
from secmig.workloads.contract import Site


def restored(migration: Migration, index: int, saved: SavedGuests) -> AbstractContextManager[Guest]:
    method, source = migration.method, migration.testbed.route.source
    content = method.content.as_saved()

    def prepare(guest: Guest) -> None:
        site, timeout_s = site_of(guest, None), source.copy_timeout_s(content.fill_bytes)
        memory.hold_pattern(site, content, timeout_s)
        content.load.prepare(site, timeout_s)
        # From here on the guest's shell runs only probes and checks, which should not queue.
        guest.shell.run(["sh", "-c", "renice -n -20 -p $PPID; echo 3 >/proc/sys/vm/drop_caches"])

    return saved.restored(method.hypervisor, source, migration.machine(index), content, prepare)


def discard_saved(migration: Migration) -> None:
    """Discards the saved guests, which may be why a trial failed, so that new ones are booted."""
    method, source = migration.method, migration.testbed.route.source
    for index in range(method.concurrent):
        machine = migration.machine(index)
        guest_cache.discard(shape(method.hypervisor, source, machine, method.content.as_saved()))


def site_of(guest: Guest, client: Host | None) -> Site:
    return Site(
        guest.shell,
        GUEST_PROGRAMS,
        PurePosixPath("/run/work"),
        disk=guest.disks[0] if guest.machine.data else None,
        peers=(client,) if client else (),
        address=guest.machine.nic.address.partition("/")[0] if guest.machine.nic else None,
    )
