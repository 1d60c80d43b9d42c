"""How long migrations take, from speeds seen under TCG on one core."""

from collections.abc import Hashable, Mapping

from secmig.hosts.profiles import Profile
from secmig.migration.audit import marked_method
from secmig.migration.description import Method
from secmig.records.units import MIB
from secmig.study.kinds import guests
from secmig.study.kinds.contract import TimeEstimate
from secmig.workloads.disk.encryption import QEMU_LUKS

#: What the guest's system holds, beside `fill`.
SYSTEM_BYTES = 60 * MIB
#: Starting the tunnel, restoring the guest, and checking it.
HARNESS_S = 1
#: How fast a guest fills its disk, and checks it.
DISK_BYTES_PER_S = {"plain": 150e6, "qemu-luks": 120e6, "dm-crypt": 40e6}


def bytes_per_s(method: Method, slowness: float) -> float:
    cipher_bytes_per_s = (15e6 if "3des" in method.tunnel.name else 200e6) / slowness
    return min(cipher_bytes_per_s, (method.link_mbit_s or 1e5) * 1e6 / 8)


def first_round_bytes(method: Method) -> float:
    return method.content.fill_bytes + SYSTEM_BYTES


def least_bytes(method: Method) -> int:
    """What must cross the link, however the migration goes. Text can be compressed."""
    shrinks = method.content.fill_kind == "text" and method.settings.compression == "zstd"
    disk_bytes = method.disk.size_bytes if method.disk else 0
    memory_bytes = 0 if shrinks else method.content.fill_bytes
    return method.concurrent * (memory_bytes + disk_bytes)


def estimate(method: Method, hosts: Mapping[str, Profile], audited: bool) -> TimeEstimate:
    slowness, route = guests.slowness(hosts.values()), tuple(hosts)
    marked = marked_method(method, all(host.owned for host in hosts.values()))
    once: dict[Hashable, float] = {}
    for each in (method, marked) if audited else (method,):
        # Lab hosts restore each other's guests.
        store = () if hosts[route[0]].shares_kernel else route
        guest = (each.memory_bytes, each.vcpus, each.cpu_model, each.content.as_saved())
        disk = each.disk and (each.disk.size_bytes, each.disk.storage == QEMU_LUKS)
        boot_s = guests.boot_s(hosts.values()) + each.content.load.prepare_s * min(slowness, 4)
        once |= {(each.hypervisor, store, guest, disk, n): boot_s for n in range(each.concurrent)}
    if audited:
        once[marked, route] = _trial_s(marked, slowness)
        if method.tunnel.transport.encrypts:
            once[method.hypervisor, method.tunnel, route] = HARNESS_S * slowness / 2
    return TimeEstimate(_trial_s(method, slowness), once)


def _trial_s(method: Method, slowness: float) -> float:
    """It cannot tell what will not converge."""
    load, speed = method.content.load, bytes_per_s(method, slowness)
    sent_bytes = first_round_bytes(method)
    if not method.settings.postcopy:
        sent_bytes += 3 * load.dirtied_bytes(sent_bytes / speed / 3)
    ready_s = load.start_s
    if disk := method.disk:
        sent_bytes += disk.size_bytes
        ready_s += 2 * disk.size_bytes / DISK_BYTES_PER_S[disk.storage]
    moving_s = min(method.concurrent * sent_bytes / speed, method.limits.timeout_s)
    windows_s = method.windows.before_s + method.windows.after_s if method.windows else 0
    return (
        moving_s
        + (4 * load.step_s if load.whole_builds else windows_s)
        + (HARNESS_S + method.concurrent * ready_s) * slowness
    )
