"""Every hypervisor, by its name and its driver."""

from secmig.hypervisors.contract import Hypervisor
from secmig.hypervisors.libvirt.driver import LibvirtDriver
from secmig.hypervisors.qemu.driver import Qmp
from secmig.hypervisors.xen.driver import XenDriver

#: `auto` is the first of these two if it boots a guest on the cell's hosts, and else the second.
AUTO, ACCELERATED, EMULATED = "auto", "kvm", "tcg"

HYPERVISORS: dict[tuple[str, str], Hypervisor] = {
    (hypervisor.name, hypervisor.driver): hypervisor
    for hypervisor in (
        Qmp(ACCELERATED),
        LibvirtDriver(ACCELERATED),
        Qmp(EMULATED),
        LibvirtDriver(EMULATED),
        XenDriver(),
    )
}


def find(name: str, driver: str | None = None) -> Hypervisor | None:
    """Null for a name that secmig does not drive. A driver that it lacks gives its usual one.

    `auto` is answered by KVM until it is resolved, as TCG supports the same cells.
    """
    name = ACCELERATED if name == AUTO else name
    usual = next(
        (hypervisor for hypervisor in HYPERVISORS.values() if hypervisor.name == name), None
    )
    return HYPERVISORS.get((name, driver or ""), usual)
