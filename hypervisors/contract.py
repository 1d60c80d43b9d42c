"""What every hypervisor does: boot a guest, save it, restore it and move it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.images.cache import Image
from secmig.hosts.images.programs import Program
from secmig.hosts.profiles import Virtualization
from secmig.hosts.route import Carrier, StreamPath
from secmig.hosts.shell import Shell
from secmig.records.qemu_limits import MULTIFD_COMPRESSIONS

HOST_CPU, HOST_CPU_WITHOUT_AES = "host", "host-no-aes"
USERFAULTFD_FIX = "give this user access to /dev/userfaultfd, or set vm.unprivileged_userfaultfd=1"


@dataclass(frozen=True)
class Nic:
    #: With its prefix length, as in 198.18.0.200/24.
    address: str
    mac: str
    #: virtio, e1000 or xen; null takes the hypervisor's usual one.
    model: str | None = None


@dataclass(frozen=True)
class Machine:
    """A guest's hardware. Its disks are the root, `data`, the blank one, then `files`."""

    image: Image
    memory_bytes: int
    vcpus: int
    cpu_model: str = HOST_CPU
    nic: Nic | None = None
    #: The hosts besides its first that it must be able to move to.
    moves_to: tuple[Host, ...] = field(default=(), compare=False)
    data: Image | None = None
    blank_bytes: int = 0
    blank_encrypted: bool = False
    files: tuple[Path, ...] = ()
    #: With `blank_encrypted`: the cipher, as QEMU names it. Null takes QEMU's usual one.
    blank_cipher: str | None = None
    #: KVM tracks its writes in a ring, which QEMU's `dirty-limit` needs.
    dirty_ring: bool = False


@dataclass(frozen=True)
class QemuSettings:
    """The user's own settings for both ends, by QMP's names."""

    capabilities: Mapping[str, bool] = field(default_factory=dict, hash=False)
    parameters: Mapping[str, object] = field(default_factory=dict, hash=False)

    def __bool__(self) -> bool:
        return bool(self.capabilities or self.parameters)

    @property
    def limits_dirtying(self) -> bool:
        return self.capabilities.get("dirty-limit", False)


@dataclass(frozen=True)
class MoveSettings:
    #: Null for pre-copy; 0 switches at once.
    postcopy_after_rounds: int | None = None
    downtime_limit_ms: float | None = None
    #: For hosts whose link secmig does not limit itself.
    cap_mbit_s: float | None = None
    channels: int = 1
    compression: str | None = None
    auto_converge: bool = False
    #: Pages that the guest waits for get a connection of their own.
    preempt: bool = False
    qemu: QemuSettings = field(default_factory=QemuSettings)

    @property
    def multifd(self) -> bool:
        return self.channels > 1 or self.compression in MULTIFD_COMPRESSIONS

    @property
    def connections(self) -> int:
        return 1 + self.channels * self.multifd + self.preempt

    @property
    def postcopy(self) -> bool:
        return self.postcopy_after_rounds is not None


@dataclass(frozen=True)
class Mirrored:
    """The copy of a guest's disk so far. It comes first, and goes on while memory moves."""

    bytes_sent: int = 0
    remaining_bytes: int | None = None
    #: It caught up with the guest's writes, and the migration of memory began.
    ready_at: float | None = None


@dataclass(frozen=True)
class MoveStatus:
    """A migration so far. Moments are `time.monotonic()`; null is what is not known."""

    round: int = 1
    bytes_sent: int = 0
    remaining_bytes: int | None = None
    pages_sent: int | None = None
    zero_pages: int | None = None
    dirty_pages: int | None = None
    dirty_pages_per_s: float | None = None
    #: These distinct pages were written, where the stream shows it.
    pages_dirtied: int | None = None
    downtime_expected_ms: float | None = None
    downtime_ms: float | None = None
    #: The hypervisor's own total, once it has finished.
    total_time_s: float | None = None
    #: What was sent with the guest stopped, where the hypervisor counts all of it.
    last_round_bytes: int | None = None
    network_faults: int | None = None
    blocktime_ms: float | None = None
    #: It has really passed into post-copy.
    switched: bool = False
    #: The guest stopped on the source.
    stopped_at: float | None = None
    #: In post-copy: the destination runs the guest, so a broken connection can be mended.
    recoverable: bool = False
    #: The destination runs and holds every page. The counters are then final.
    finished_at: float | None = None
    #: Null where no disk moves.
    disk: Mirrored | None = None
    #: When `total_time_s` began to count, if that was after the request.
    counted_from: float | None = None


@dataclass(frozen=True)
class Usage:
    """What a hypervisor has used on one host."""

    #: All but the vCPUs: migration threads, and the emulation of devices.
    other_cpu_s: float
    vcpu_s: float | None = None
    minor_faults: int | None = None
    #: The hypervisor's daemon used this much while it carried the stream. None means unknown.
    tunnel_cpu_s: float | None = 0

    @property
    def total_s(self) -> float:
        return self.other_cpu_s + (self.vcpu_s or 0)


@dataclass(frozen=True)
class CpuOffer:
    """The CPUs that a host can give a guest."""

    #: Those of `cpu_model = "host"`.
    features: frozenset[str]
    #: The named 64-bit models that it runs in full, each with its number of features.
    models: Mapping[str, int]


class Guest(ABC):
    host: Host
    machine: Machine
    shell: Shell
    #: The guest's name for each disk after the root.
    disks: list[str]
    #: Without a bridge, the socket on the host where the guest's network frames come out.
    nic_socket: PurePosixPath | None = None
    #: The steps in which `cpu_s` rises.
    cpu_step_s = 0.01

    @abstractmethod
    def cpu_s(self) -> float:
        """The CPU time that the host has charged to this guest."""

    @abstractmethod
    def pause(self) -> None: ...

    @abstractmethod
    def resume(self) -> None: ...

    @abstractmethod
    def save(self, path: PurePosixPath) -> None:
        """Write the guest to a file on its host. It does not run afterwards."""

    @abstractmethod
    def moving(
        self,
        destination: Host,
        path: StreamPath,
        settings: MoveSettings,
        disk_path: StreamPath | None = None,
    ) -> AbstractContextManager["Move"]:
        """Make everything ready, so that `start` has only the request left to send.

        With `disk_path`, the blank disk is mirrored over it.
        """


class Move(ABC):
    #: What ends pre-copy when nothing else does.
    precopy_end = "downtime-limit"
    #: As the guest's own, on the destination.
    nic_socket: PurePosixPath | None = None

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def poll(self, wait_s: float) -> MoveStatus:
        """Return at the next event, or after `wait_s`. Raises if the migration has failed."""

    def switch_to_postcopy(self) -> None:
        raise NotImplementedError("a hypervisor without post-copy refuses the cell")

    def recover(self, reopen: Callable[[], StreamPath]) -> None:
        """Go on with a post-copy migration whose tunnel is gone, over a new one."""
        raise NotImplementedError("a hypervisor that cannot recover refuses the cell")

    @abstractmethod
    def cancel(self) -> bool:
        """Stop an unfinished migration. True if the guest is known to run on at the source."""

    @abstractmethod
    def usage(self) -> tuple[Usage, Usage]:
        """Running totals on the source and on the destination."""

    @abstractmethod
    def arrived(self) -> Shell:
        """The guest's shell on the destination."""

    @abstractmethod
    def accepted(self) -> bool | None:
        """Whether the destination began to load the stream. Null if it has not, and an end
        has died, since the stream may then never have been offered.
        """

    def process_ids(self) -> tuple[int | None, int | None]:
        """The process that maps the guest's memory on the source and on the destination."""
        return None, None


class Hypervisor(ABC):
    """Everything above this folder asks what a hypervisor can do, and never for its name."""

    #: As the factors `hypervisor` and `driver` spell them.
    name: str
    driver: str
    virtualization: Virtualization
    #: What a host must have installed, as a host's provenance names it.
    host_programs: tuple[str, ...]
    usual_nic: str
    #: It cannot give a guest a private network.
    needs_bridge = False
    #: secmig's own programs that it runs on hosts.
    programs: tuple[Program, ...] = ()
    #: It interprets the guest's code even on a real host.
    emulates = False
    #: False if its own rule ends pre-copy.
    takes_downtime_limit = True
    #: It starts daemons that read the host's /etc, so the host must be one that secmig made.
    needs_owned_host = False
    #: Its last round, and the pages that post-copy asks for, escape its own bandwidth cap.
    caps_loosely = False
    always_preempts = False
    recovers_postcopy = False
    takes_qemu_settings = False

    def require_control(self, host: Host) -> None:
        """Raise MachineError if no guest could be controlled on this host of the user's."""
        return

    def postcopy_problem(self, host: Host) -> str | None:
        """Why this host cannot receive a post-copy migration, if it cannot."""
        return None

    def cpu_offer(self, host: Host) -> CpuOffer | None:
        """Null where the hypervisor itself checks that a guest's CPU can move."""
        return None

    def machine_refusal(self, cpu_model: str, nic: str | None, encrypts_disk: bool) -> str | None:
        """Why it cannot give a guest this hardware, if that is so on every host."""
        return None

    def own_host_refusal(self, cpu_model: str, settings: MoveSettings) -> str | None:
        """What the version on secmig's own hosts refuses. Other hosts are asked at run time."""
        return None

    def mirror_refusal(self, carrier: Carrier, disk_carrier: Carrier) -> str | None:
        """Why it cannot send memory by one carrier and a disk by the other."""
        return None

    @abstractmethod
    def move_refusal(
        self, settings: MoveSettings, carrier: Carrier, cipher: str | None
    ) -> str | None:
        """Why it cannot migrate like this, if that is so on every host."""

    @abstractmethod
    def boot(
        self, host: Host, machine: Machine, timeout_s: float | None = None
    ) -> AbstractContextManager[Guest]: ...

    @abstractmethod
    def restore(
        self, host: Host, machine: Machine, saved: PurePosixPath
    ) -> AbstractContextManager[Guest]: ...
