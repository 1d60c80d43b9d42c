"""Where a workload runs, and a benchmark: a kind of study that is measured in a guest at rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import ClassVar, Protocol, Self

from secmig.hosts.images.programs import Program
from secmig.hosts.process import Process
from secmig.hosts.shell import DEFAULT_TIMEOUT_S, Command, Shell
from secmig.records.factors import Factor, Scalar


class Peer(Protocol):
    """Another host on the guest's network."""

    name: str
    address: str

    def run(self, command: Command, timeout_s: float = DEFAULT_TIMEOUT_S) -> str: ...

    def listening(self, command: Command, endpoint: int) -> AbstractContextManager[object]:
        """Start a server, wait until it listens on this TCP port, and end it on leaving."""

    @property
    def programs(self) -> PurePosixPath: ...

    def spawn(self, command: Command, consume: Callable[[str], bool] = ...) -> Process: ...

    def workspace(
        self, files: Mapping[str, str | bytes] = ...
    ) -> AbstractContextManager[PurePosixPath]: ...


@dataclass(frozen=True)
class Site:
    """Where a workload runs: a guest that secmig booted, the user's own guest, or a host."""

    shell: Shell
    #: Holds each `Program` of every workload, under its name.
    programs: PurePosixPath
    #: An empty, writable folder. In a guest that secmig booted it is in RAM.
    folder: PurePosixPath
    #: The block device that was asked for. Null on a site that secmig did not boot, where
    #: `folder` is on the site's own disk.
    disk: str | None = None
    #: CPU seconds that the guest has used so far, by its host's count; null without a host.
    host_cpu_s: Callable[[], float] | None = None
    #: The hosts that were asked for. With them, the site's network is secmig's to configure,
    #: and `interface` is its link to theirs. On a peer that link is `PEER_INTERFACE`.
    peers: tuple[Peer, ...] = ()
    interface: str = "eth0"
    #: Each file that was asked for: a file, or a block device that starts with it.
    files: tuple[PurePosixPath, ...] = ()
    #: The steps in which `host_cpu_s` rises.
    host_cpu_step_s: float = 0.01
    #: In a migration: the device of the disk that moves with the guest, and the guest's address.
    local_disk: str | None = None
    address: str | None = None


PEER_INTERFACE = "br0"


@dataclass(frozen=True)
class SiteNeeds:
    """What one cell of a benchmark needs at its site."""

    #: Room on a blank disk. Its content is whatever the last trial left.
    disk_bytes: int = 0
    #: The host encrypts that disk's image.
    disk_encrypted: bool = False
    #: Only a guest that secmig boots will do, for this reason.
    own_guest_because: str | None = None
    #: The guest's network card: virtio, e1000 or xen. Null takes the hypervisor's usual one.
    nic: str | None = None
    peers: int = 0
    files: tuple[Path, ...] = ()
    #: With `disk_encrypted`: the cipher, as QEMU names it. Null takes QEMU's usual one.
    disk_cipher: str | None = None
    #: A host without room for `disk_bytes` is refused, and not only warned about.
    disk_must_fit: bool = False


@dataclass(frozen=True)
class Place:
    """What is known of a site before it starts."""

    #: Null where secmig boots no guest.
    memory_bytes: int | None = None
    #: The network card that a guest gets there. Null on a host itself.
    usual_nic: str | None = None


@dataclass(frozen=True)
class Benchmark(ABC):
    """One cell of a benchmark. It has a field for each of its factors, named as the column."""

    factors: ClassVar[tuple[Factor, ...]]
    programs: ClassVar[tuple[Program, ...]]

    def settled(self, place: Place) -> Self:
        """With the factors that mean nothing null, and the defaults that depend on others set.

        Raises InputError for a cell that can only be a mistake in the study.
        """
        return self

    def refusal(self, place: Place) -> str | None:
        """Why this settled cell is unsupported, where that is known without starting anything."""
        return None

    def needs(self) -> SiteNeeds:
        return SiteNeeds()

    @abstractmethod
    def estimate_s(self, emulated: bool) -> float:
        """Roughly how long `measure` takes, for the plan and for the trial's deadline."""

    @abstractmethod
    def measure(self, site: Site, timeout_s: float) -> Mapping[str, Scalar]:
        """Run one trial and leave the site fit for the next.

        Raises UnsupportedError if the site lacks something, and another SecmigError if it fails.
        A result whose `verified` is false fails the trial too.
        """
