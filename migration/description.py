"""Describes one migration trial as a typed value."""

import dataclasses
import hashlib
from dataclasses import dataclass, field
from ipaddress import IPv4Interface

from secmig.hosts.host import Host
from secmig.hosts.images.cache import Image
from secmig.hosts.link import Distance
from secmig.hosts.route import Route
from secmig.hypervisors.contract import Hypervisor, Machine, MoveSettings, Nic
from secmig.records.factors import Scalar
from secmig.tunnels.table import Tunnel
from secmig.workloads.disk.encryption import QEMU_LUKS
from secmig.workloads.load import Load


@dataclass(frozen=True)
class Content:
    """Describes what a guest holds in memory, and its workload."""

    load: Load
    #: How much memory holds data, including the workload's.
    fill_bytes: int
    #: `random` or `text`.
    fill_kind: str

    def as_saved(self) -> "Content":
        return dataclasses.replace(self, load=self.load.as_saved())


@dataclass(frozen=True)
class LocalDisk:
    """Describes a disk that moves with its guest, in a stream of its own."""

    size_bytes: int
    #: `plain`, `dm-crypt` or `qemu-luks`.
    storage: str
    tunnel: Tunnel


@dataclass(frozen=True)
class Limits:
    timeout_s: float
    #: How long pre-copy may run without progress.
    patience_s: float
    #: The longest interval between reads of the hypervisor's counters.
    poll_s: float = 0.1


@dataclass(frozen=True)
class Windows:
    """Says how long the workload is watched before the migration, and after it."""

    before_s: float
    after_s: float
    #: Whether the windows are long enough to measure the workload's rate as well as downtime.
    rated: bool = True


@dataclass(frozen=True)
class Method:
    """Describes what is migrated and how, as far as that is known before any host starts."""

    hypervisor: Hypervisor
    tunnel: Tunnel
    settings: MoveSettings
    #: The link's speed, or None if it is unlimited.
    link_mbit_s: float | None
    memory_bytes: int
    vcpus: int
    cpu_model: str
    content: Content
    limits: Limits
    #: The measuring windows, or None to run no probes.
    windows: Windows | None
    #: Whether the hosts' CPU limits apply during the migration. They never apply to its setup.
    timed: bool = True
    #: How many identical guests migrate at once.
    concurrent: int = 1
    cut: bool = False
    #: Whether the tunnel's client gets a key that its server does not know.
    wrong_key: bool = False
    disk: LocalDisk | None = None
    distance: Distance = field(default_factory=Distance)

    @property
    def claims(self) -> dict[str, Scalar]:
        """Returns the tunnel and storage settings, which decide the streams to be encrypted."""
        claims: dict[str, Scalar] = {"tunnel": self.tunnel.name}
        if disk := self.disk:
            disk_tunnel = "same" if disk.tunnel == self.tunnel else "none"
            claims |= {"storage": disk.storage, "disk_tunnel": disk_tunnel}
        return claims


@dataclass(frozen=True)
class Testbed:
    """Holds the hosts and the image on which a migration runs."""

    route: Route
    #: The host that receives the heartbeat, or None if the guest's network is private.
    client: Host | None
    #: The first guest's address. Concurrent guests take the addresses after it.
    address: IPv4Interface
    image: Image


@dataclass(frozen=True)
class Migration:
    method: Method
    testbed: Testbed

    @property
    def settings(self) -> MoveSettings:
        """Returns the migration settings, with a bandwidth cap if secmig cannot shape the link."""
        method = self.method
        if self.testbed.route.source.owned or not method.link_mbit_s:
            return method.settings
        return dataclasses.replace(
            method.settings, cap_mbit_s=method.link_mbit_s / method.concurrent
        )

    def machine(self, index: int) -> Machine:
        method, first = self.method, self.testbed.address
        address = f"{first.ip + index}/{first.network.prefixlen}"
        # The MAC derives from the address, so two runs that share a bridge do not collide.
        mac = "02:5e:" + hashlib.sha256(address.encode()).digest()[:4].hex(":")
        source, destination = self.testbed.route.source, self.testbed.route.destination
        return Machine(
            self.testbed.image,
            method.memory_bytes,
            method.vcpus,
            method.cpu_model,
            nic=Nic(address, mac),
            # The destination must know of another build at the source, to offer the same CPU.
            moves_to=(destination,) if source.build == destination.build else (destination, source),
            data=method.content.load.disk,
            blank_bytes=method.disk.size_bytes if method.disk else 0,
            blank_encrypted=bool(method.disk and method.disk.storage == QEMU_LUKS),
            dirty_ring=method.settings.qemu.limits_dirtying,
        )
