"""What an operator sets, and the rules by which a migration then ends."""

import math
from dataclasses import dataclass

from secmig.records.policy import Policy
from secmig.records.qemu_limits import MULTIFD_COMPRESSIONS
from secmig.records.tunnel import tunnel_name
from secmig.records.units import GIB


@dataclass(frozen=True)
class MigrationSettings:
    """The one value from which both the prediction and the printed commands come."""

    tunnel: str
    #: The cipher that the tunnel names or, for `default`, the one that it was seen to negotiate.
    cipher: str | None
    downtime_limit_ms: int
    channels: int = 1
    compression: str = "none"
    auto_converge: bool = False
    postcopy: bool = False
    policy: Policy = Policy.DEFAULT
    #: Some VM has, or may have, a disk that must be copied.
    local_disks: bool = False
    #: Nothing is to be changed, so the platform keeps its defaults.
    as_today: bool = False

    @property
    def transport(self) -> str:
        return tunnel_name(self.tunnel).transport

    @property
    def multifd(self) -> bool:
        return self.channels > 1 or self.compression in MULTIFD_COMPRESSIONS

    @property
    def rekeys(self) -> bool:
        """Tells whether GnuTLS changes the key of a long stream, which can crash QEMU.

        ChaCha20 has no such limit, but libvirt before 11.6 cannot choose it and uses AES-GCM.
        """
        return self.transport == "tls"

    @property
    def named_cipher(self) -> str | None:
        """Returns None where the tunnel leaves the choice to its library."""
        return None if tunnel_name(self.tunnel).cipher == "default" else self.cipher


@dataclass(frozen=True)
class SwitchoverRules:
    """When pre-copy stops the guest. Times for each GiB count its memory and its copied disks."""

    #: The downtime limits in turn. Each holds for `step_s_per_gib`, and the last from then on.
    limits_ms: tuple[float, ...]
    step_s_per_gib: float = math.inf
    #: The platform aborts a migration that takes longer.
    timeout_s_per_gib: float = math.inf
    #: A smaller memory or disk is given the time of one of this size.
    least_gib: float = 1
    #: The limit doubles each time that this many polls have seen the remaining memory rise.
    doubling_rises: float = math.inf
    auto_converge: bool = False
    #: The switch to post-copy comes at this time, and no sooner than the end of the first round.
    postcopy_s_per_gib: float = math.inf
    #: Xen stops the guest after this many rounds, whatever the pause.
    most_rounds: float = math.inf

    def counted_gib(self, memory_bytes: float, disk_bytes: float) -> float:
        disk_gib = max(disk_bytes / GIB, self.least_gib) if disk_bytes else 0
        return max(memory_bytes / GIB, self.least_gib) + disk_gib

    @classmethod
    def of_qemu(cls, settings: MigrationSettings) -> "SwitchoverRules":
        """Returns the rules of a QEMU that nothing steers."""
        return cls(
            (settings.downtime_limit_ms,),
            auto_converge=settings.auto_converge,
            postcopy_s_per_gib=0 if settings.postcopy else math.inf,
        )
