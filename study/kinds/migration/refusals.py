"""Checks, before anything starts, whether a migration is unsupported, and says why."""

from collections.abc import Iterable, Mapping

from secmig.hosts.link import Distance
from secmig.hosts.profiles import Profile
from secmig.hosts.route import Carrier
from secmig.hypervisors.contract import QemuSettings
from secmig.migration.description import Method
from secmig.study.kinds import guests
from secmig.study.kinds.migration import estimates
from secmig.study.study import StudySettings
from secmig.tunnels.table import Tunnel

#: Post-copy must last about this long for an injected connection cut to fall inside it.
SHORTEST_CUT_PHASE_S = 0.1
NO_WAY_OUT = "the lab has no way out of this machine, so no route joins it to an SSH host"


def refusal(method: Method, hosts: Mapping[str, Profile], settings: StudySettings) -> str | None:
    hypervisor, tunnel, content = method.hypervisor, method.tunnel, method.content
    disk, carrier = method.disk, tunnel.transport.carrier
    return (
        guests.host_refusal(hypervisor, hosts, method.cpu_model, method.settings)
        or hypervisor.move_refusal(method.settings, carrier, tunnel.cipher)
        or path_refusal(tunnel, method.distance, hosts)
        or _settings_refusal(method, hosts)
        or hypervisor.machine_refusal(method.cpu_model, None, encrypts_disk=False)
        or (disk and hypervisor.mirror_refusal(carrier, disk.tunnel.transport.carrier))
        or content.load.disk_refusal(disk.size_bytes if disk else None)
        or content.load.level_refusal()
        or content.load.room_refusal(method.memory_bytes, content.fill_bytes)
        or (_cut_refusal(method, hosts) if method.cut else None)
        or _sharing_refusal(method)
        or _network_refusal(method, hosts, settings)
    )


def path_refusal(tunnel: Tunnel, distance: Distance, hosts: Mapping[str, Profile]) -> str | None:
    for name, host in hosts.items():
        if not host.owned and (distance or tunnel.transport.in_kernel):
            what = "latency or loss" if distance else tunnel.name
            return f"{what} would change the network of {name}, and secmig changes no SSH host"
        if tunnel.transport.in_kernel and host.limits_processes:
            return (
                f"the limits of {name} on CPU and AES-NI do not bind the kernel, which runs "
                f"{tunnel.name}: use `local` or `nested` hosts"
            )
    return tunnel.refusal()


def cap_refusal(
    qemu: QemuSettings, link_mbit_s: float | None, hosts: Iterable[Profile]
) -> str | None:
    caps = qemu.parameters.keys() & {"max-bandwidth", "max-postcopy-bandwidth"}
    if caps and link_mbit_s and not all(host.owned for host in hosts):
        return f"on SSH hosts `link` is QEMU's {min(caps)}, so only one of them can be set"
    return None


def _settings_refusal(method: Method, hosts: Mapping[str, Profile]) -> str | None:
    qemu = method.settings.qemu
    if qemu and not method.hypervisor.takes_qemu_settings:
        return '`qemu_settings` needs QEMU, with driver = "qmp"'
    if method.disk and "pause-before-switchover" in qemu.capabilities:
        return "the copy of a disk needs pause-before-switchover, which these settings turn off"
    return cap_refusal(qemu, method.link_mbit_s, hosts.values())


def _sharing_refusal(method: Method) -> str | None:
    if method.concurrent > 1 and method.tunnel.transport.carrier is Carrier.LIBVIRT:
        return "each guest gets a tunnel of its own, and a libvirt daemon has only one to give"
    return None


def _cut_refusal(method: Method, hosts: Mapping[str, Profile]) -> str | None:
    settings = method.settings
    if not method.tunnel.transport.has_processes:
        return "this path has no process of secmig's to cut: use relay, ssh or stunnel"
    if settings.postcopy and not method.hypervisor.recovers_postcopy:
        return 'secmig recovers a post-copy migration only with driver = "qmp"'
    if method.concurrent > 1:
        return "a fault is measured on one guest at a time"
    if settings.postcopy_after_rounds:
        speed = estimates.bytes_per_s(method, guests.slowness(hosts.values()))
        left_bytes = estimates.first_round_bytes(method)
        for _ in range(settings.postcopy_after_rounds):
            left_bytes = method.content.load.dirtied_bytes(left_bytes / speed)
        if left_bytes / speed < max((settings.downtime_limit_ms or 0) / 1000, SHORTEST_CUT_PHASE_S):
            return (
                "after its rounds of pre-copy this guest has too little left to send, so there "
                "is no post-copy to cut: set `postcopy_after_rounds = 0`, or lower `link`"
            )
    return None


def _network_refusal(
    method: Method, hosts: Mapping[str, Profile], settings: StudySettings
) -> str | None:
    owned = {host.owned for host in hosts.values()}
    bridged = {host.bridged for host in hosts.values()}
    if owned == {True}:
        return None
    if True in owned:
        return NO_WAY_OUT
    if any(host.hypervisor_label for host in hosts.values()):
        return "a guest of the user's takes only the in-guest studies"
    if True in bridged:
        if False in bridged or not (settings.client and settings.guest_address):
            return "a bridged guest needs `bridge` on both hosts, `guest_address` and `client`"
    elif method.content.load.needs_client or method.hypervisor.needs_bridge:
        return "this needs the guest on a network: set `bridge`, `guest_address` and `client`"
    return None
