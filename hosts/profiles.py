"""Hosts as a study describes them, and what each can do, apart from the code that starts them."""

from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import ClassVar, Self

from secmig.hosts.host import MIGRATION_PORTS
from secmig.hosts.images.bootable import nested_image
from secmig.hosts.images.cache import Image
from secmig.hosts.images.roots import HOST_ROOT, QEMU_SUITES, host_root, qemu_root
from secmig.records.units import GIB, MIB

#: The memory that a nested host keeps for itself.
NESTED_RESERVE_BYTES = GIB + 128 * MIB
NESTED_DISK_BYTES = 64 * GIB


class Virtualization(Enum):
    """What a host must offer a hypervisor."""

    PLAIN = "plain"
    KVM = "kvm"
    XEN = "xen"


class Capabilities:
    """What is known of a host before it starts. The planner asks these, and never a type."""

    #: secmig makes the host, in the lab: it is root there, and chooses the software.
    owned: ClassVar[bool] = True
    #: Its guests take this machine's memory and this machine's KVM.
    shares_kernel: ClassVar[bool] = False
    #: secmig boots it, with whichever hypervisor a cell needs.
    boots: ClassVar[bool] = False

    @property
    def images(self) -> tuple[Image, ...]:
        """What must be built before it can start."""
        return ()

    @property
    def software_known(self) -> bool:
        """It runs the Debian release whose versions secmig knows without starting it."""
        return self.owned

    @property
    def slowness(self) -> float:
        """For estimates: how many times slower it is than one whole core."""
        return 1

    @property
    def guest_room_bytes(self) -> int | None:
        """The largest guest that it takes, where the study sets that."""
        return None

    @property
    def bridged(self) -> bool:
        """Its guests join a network that a client host can share."""
        return True

    @property
    def hypervisor_label(self) -> str | None:
        """Set where the host is itself a guest of the user's."""
        return None

    @property
    def ssh_target(self) -> str | None:
        """How the user's own commands reach it."""
        return None

    def virtualization(self, wanted: Virtualization) -> Virtualization:
        """What it is started as, so that one instance serves as many cells as it can."""
        return wanted

    def with_build(self, build: str | None) -> Self:
        """The same host with another QEMU. Only a lab host can change its own."""
        return self

    def with_packages(self, packages: tuple[str, ...]) -> Self:
        """The same host with more Debian packages. secmig installs none on the user's own."""
        return self

    @property
    def limits_processes(self) -> bool:
        """It stands for a slower machine, by limits that bind its processes and not the kernel."""
        return False


@dataclass(frozen=True)
class LabProfile(Capabilities):
    #: Percent of one core, for all the host's processes together; null for no limit.
    cpu_pct: float | None = 100
    aes_ni: bool = True
    #: Every host that sets this runs on the same core of this machine.
    pinned: bool | None = None
    #: A Debian release in place of the usual one.
    debian: str | None = None
    #: A Debian release or a path on this machine, whose QEMU takes the place of the host's own.
    build: str | None = None
    packages: tuple[str, ...] = ()

    shares_kernel = True

    @property
    def images(self) -> tuple[Image, ...]:
        return tuple(filter(None, (host_root(self.debian, self.packages), self.build_image)))

    @property
    def build_image(self) -> Image | None:
        return qemu_root(self.build) if self.build in QEMU_SUITES else None

    @property
    def software_known(self) -> bool:
        return self.debian is None and self.build is None

    def with_build(self, build: str | None) -> Self:
        return replace(self, build=build)

    def with_packages(self, packages: tuple[str, ...]) -> Self:
        return replace(self, packages=packages)

    @property
    def limits_processes(self) -> bool:
        return bool(self.cpu_pct or self.pinned or not self.aes_ni)

    @property
    def slowness(self) -> float:
        return 100 / min(self.cpu_pct or 100, 100)


@dataclass(frozen=True)
class NestedProfile(Capabilities):
    memory_bytes: int = 3 * GIB
    cpus: int = 1
    #: What runs the machine: kvm or tcg. Null takes KVM if a guest then boots inside it.
    accelerator: str | None = None
    packages: tuple[str, ...] = ()

    boots = True

    @property
    def images(self) -> tuple[Image, ...]:
        return HOST_ROOT, nested_image(self.packages)

    def with_packages(self, packages: tuple[str, ...]) -> Self:
        return replace(self, packages=packages)

    @property
    def slowness(self) -> float:
        return 10

    @property
    def guest_room_bytes(self) -> int | None:
        return self.memory_bytes - NESTED_RESERVE_BYTES

    def virtualization(self, wanted: Virtualization) -> Virtualization:
        return Virtualization.KVM if wanted is Virtualization.PLAIN else wanted


@dataclass(frozen=True)
class SshProfile(Capabilities):
    target: str
    config: Path | None = None
    #: On the migration network; null takes the address that SSH connected to.
    address: str | None = None
    bridge: str | None = None
    ports: range = MIGRATION_PORTS
    #: The host is itself a guest, of the hypervisor with this label.
    guest_of: str | None = None
    #: Null takes the QEMU that the host has.
    qemu: str | None = None

    owned = False

    @property
    def bridged(self) -> bool:
        return self.bridge is not None

    @property
    def hypervisor_label(self) -> str | None:
        return self.guest_of

    @property
    def ssh_target(self) -> str | None:
        return self.target

    def virtualization(self, wanted: Virtualization) -> Virtualization:
        return Virtualization.PLAIN


Profile = LabProfile | NestedProfile | SshProfile

BUILT_IN: dict[str, Profile] = {
    "fast": LabProfile(),
    "slow": LabProfile(cpu_pct=50, aes_ni=False),
    "local": LabProfile(cpu_pct=None),
    "nested": NestedProfile(),
}
