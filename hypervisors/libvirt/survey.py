"""Read the running VMs of the operator's libvirt hosts. Nothing here changes a VM.

QEMU measures dirtying by hashing a sample of pages at the start and at the end of a window. That
neither pauses the guest nor write-protects its memory, and libvirt does not count it as a taint.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from statistics import fmean
from threading import Event
from typing import Any
from xml.etree import ElementTree

from secmig.hypervisors.libvirt import sizes
from secmig.hypervisors.libvirt.bindings import bindings
from secmig.records.errors import SecmigError
from secmig.records.units import KIB, MIB, show_size
from secmig.records.vm_list import VmReading

#: QEMU samples 512 pages of each GiB, and only in blocks of memory of at least 128 MiB.
SAMPLE_BYTES, SMALLEST_BYTES = 2 * MIB, 128 * MIB
#: A shorter window is measured several times, until this long is spent on it.
SPENT_S = 4
POLL_S, LATE_S = 0.1, 60
MOST_AT_ONCE = 1000
_SHARED_POOLS = {"netfs", "iscsi", "iscsi-direct", "mpath", "scsi", "rbd", "gluster", "vstorage"}


def repeats(window_s: int) -> int:
    return max(SPENT_S // window_s, 1)


def survey(
    uris: Sequence[str],
    names: Sequence[str],
    windows_s: Sequence[int],
    on_start: Callable[[int], None] = lambda vms: None,
    on_window: Callable[[int], None] = lambda window_s: None,
) -> list[VmReading]:
    """All VMs are measured at once. With `names`, only those are."""
    stop = Event()
    with ExitStack() as stack, ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        listings = {uri: pool.submit(_running, uri, stack) for uri in dict.fromkeys(uris)}
        running, rows = _by_host(listings)
        domains = {key: located for key, located in running.items() if key[1] in names or not names}
        absent = "no VM of this name is running" + (" on the hosts that answered" if rows else "")
        for name in dict.fromkeys(names):
            if all(name != found for _, found in domains):
                rows.append(VmReading(name, None, reason=absent))
        on_start(len(domains))
        uuids: dict[str, list[str]] = {}
        for uri, domain in domains.values():
            uuids.setdefault(uri, []).append(domain.UUIDString())
        used = dict(zip(uuids, pool.map(sizes.used_bytes, uuids, uuids.values()), strict=True))
        measuring = []
        for (host, name), (uri, domain) in sorted(domains.items()):
            vm = VmReading(name, host, used_bytes=used[uri].get(domain.UUIDString()))
            measuring.append(pool.submit(_measure, domain, vm, windows_s, on_window, stop))
        try:
            return [row for domain in measuring for row in domain.result()] + rows
        finally:
            stop.set()


def _by_host(
    listings: Mapping[str, Future[tuple[str, list[Any]]]],
) -> tuple[dict[tuple[str, str], tuple[str, Any]], list[VmReading]]:
    """Returns each domain with its URI, by host and name, and a row for each silent host.

    Two hosts can have one name, such as localhost. The second then goes by its URI.
    """
    domains: dict[tuple[str, str], tuple[str, Any]] = {}
    seen: dict[str, set[str]] = {}
    unread = []
    for uri, listing in listings.items():
        try:
            host, running = listing.result()
        except bindings().libvirtError as error:
            unread.append(VmReading(None, uri, reason=f"libvirt could not be read: {error}"))
            continue
        ids = {domain.UUIDString() for domain in running}
        if host in seen and not seen[host] & ids:
            host = uri
        seen[host] = ids
        domains |= {(host, domain.name()): (uri, domain) for domain in running}
    return domains, unread


def _running(uri: str, stack: ExitStack) -> tuple[str, list[Any]]:
    libvirt = bindings()
    connection = libvirt.open(uri)
    stack.callback(_close, connection)
    # With this, a call to a daemon that has hung ends in an error. A local driver has none.
    with suppress(libvirt.libvirtError):
        connection.setKeepAlive(5, 5)
    running = connection.listAllDomains(libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE)
    return connection.getHostname(), running


def _close(connection: Any) -> None:
    with suppress(bindings().libvirtError):
        connection.close()


def _measure(
    domain: Any,
    vm: VmReading,
    windows_s: Sequence[int],
    on_window: Callable[[int], None],
    stop: Event,
) -> list[VmReading]:
    """A VM that fails in any window has one row, with the reason."""
    rows = []
    try:
        vm = _sized(domain, vm)
        for window_s in windows_s:
            rates = [_mib_per_s(domain, window_s, stop) for _ in range(repeats(window_s))]
            rows.append(_with_dirtying(vm, window_s, rates))
            on_window(window_s)
    except (bindings().libvirtError, SecmigError) as error:
        for window_s in windows_s[len(rows) :]:
            on_window(window_s)
        return [dataclasses.replace(vm, reason=str(error))]
    return rows


def _sized(domain: Any, vm: VmReading) -> VmReading:
    description = ElementTree.fromstring(domain.XMLDesc())
    memory_bytes = int(description.findtext("memory", "0")) * KIB
    resident_bytes = domain.memoryStats().get("rss", 0) * KIB
    # The kernel leaves reserved huge pages out of a process's resident memory.
    on_huge_pages = description.find("memoryBacking/hugepages") is not None
    targets = list(_local_disks(domain, description))
    disk_bytes = sizes.disk_bytes(_block_statistics(domain), description) if targets else {}
    return dataclasses.replace(
        vm,
        memory_bytes=memory_bytes,
        used_bytes=vm.used_bytes and min(vm.used_bytes, memory_bytes),
        process_bytes=None if on_huge_pages else resident_bytes or None,
        local_disk_bytes=sum(disk_bytes.get(target, 0) for target in targets),
        local_disks=",".join(targets),
    )


def _block_statistics(domain: Any) -> dict[str, Any]:
    libvirt = bindings()
    ((_, statistics),) = domain.connect().domainListGetStats(
        [domain], libvirt.VIR_DOMAIN_STATS_BLOCK, libvirt.VIR_CONNECT_GET_ALL_DOMAINS_STATS_BACKING
    )
    return dict(statistics)


def _local_disks(domain: Any, description: ElementTree.Element) -> Iterator[str]:
    """Yields the target of each disk that is not known to be shared."""
    for disk in description.iterfind("devices/disk[@device='disk']"):
        target = disk.find("target")
        stays = any(disk.find(mark) is not None for mark in ("readonly", "shareable"))
        if target is not None and not stays and not _shared(domain.connect(), disk):
            yield target.get("dev", "")


def _shared(connection: Any, disk: ElementTree.Element) -> bool:
    if disk.get("type") == "network" or (source := disk.find("source")) is None:
        return True
    try:
        if name := source.get("pool"):
            pool = connection.storagePoolLookupByName(name)
        else:
            volume = connection.storageVolLookupByPath(source.get("file") or source.get("dev", ""))
            pool = volume.storagePoolLookupByVolume()
    except bindings().libvirtError:
        return False
    return ElementTree.fromstring(pool.XMLDesc()).get("type") in _SHARED_POOLS


def _mib_per_s(domain: Any, window_s: int, stop: Event) -> int:
    libvirt = bindings()
    _require_steady(domain)
    domain.startDirtyRateCalc(window_s, 0)
    deadline = time.monotonic() + window_s + LATE_S
    stop.wait(window_s)
    while not stop.wait(POLL_S) and time.monotonic() < deadline:
        ((_, found),) = domain.connect().domainListGetStats(
            [domain], libvirt.VIR_DOMAIN_STATS_DIRTYRATE
        )
        _require_steady(domain)
        if found.get("dirtyrate.calc_status") == libvirt.VIR_DOMAIN_DIRTYRATE_MEASURED:
            if (rate := int(found.get("dirtyrate.megabytes_per_second", -1))) < 0:
                raise SecmigError(f"QEMU samples no block of under {show_size(SMALLEST_BYTES)}")
            return rate
    raise SecmigError(f"QEMU had not finished a window of {window_s} s after {LATE_S} s more")


def _require_steady(domain: Any) -> None:
    """A paused guest dirties nothing, and one that is migrating may be slowed."""
    libvirt = bindings()
    if (state := domain.state()[0]) != libvirt.VIR_DOMAIN_RUNNING:
        paused = state in (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PMSUSPENDED)
        raise SecmigError("it is paused" if paused else "it has stopped running")
    if domain.jobInfo()[0] != libvirt.VIR_DOMAIN_JOB_NONE:
        raise SecmigError("it is being migrated, saved or backed up")


def _with_dirtying(vm: VmReading, window_s: int, mib_per_s: Sequence[int]) -> VmReading:
    """The step is QEMU's rounding down to whole MiB/s, plus the sample's standard error."""
    assert vm.memory_bytes
    dirty_bytes = min(fmean(mib_per_s) * window_s * MIB, vm.memory_bytes)
    variance = dirty_bytes * SAMPLE_BYTES * (1 - dirty_bytes / vm.memory_bytes) / len(mib_per_s)
    step_bytes = window_s * MIB + math.sqrt(variance)
    return dataclasses.replace(
        vm, window_s=window_s, dirty_bytes=round(dirty_bytes), dirty_step_bytes=round(step_bytes)
    )
