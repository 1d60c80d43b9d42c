"""Defines the record of an audit. Fields with a default are absent from earlier formats."""

from collections.abc import Iterable
from enum import StrEnum

from pydantic import Field

from secmig.records.policy import Policy
from secmig.records.run_folder import Provenance
from secmig.records.trial import Record

#: Format 1 did not locate the VM, and format 2 has no `format` and no `mac`.
FORMAT = 3


class Secrecy(StrEnum):
    """Lists the verdicts from the best to the worst."""

    ENCRYPTED = "encrypted"
    WEAK = "weak"
    UNKNOWN = "unknown"
    PLAINTEXT = "plaintext"

    @classmethod
    def worst(cls, verdicts: Iterable["Secrecy"]) -> "Secrecy":
        return max(verdicts, key=list(cls).index, default=cls.ENCRYPTED)


class StreamRecord(Record):
    protocol: str
    port: int | None
    bytes: int
    #: Markers seen after the command began.
    markers: int
    markers_by_place: dict[str, int]
    #: Markers seen before the command.
    earlier_markers: int = 0
    version: str | None
    cipher: str | None
    key_exchange: str | None
    #: The MAC of an SSH cipher that needs one.
    mac: str | None = None
    #: `certificate`, `psk` or `none`, or null if the handshake does not show it.
    sender_credential: str | None = None
    #: Null where the traffic does not show it.
    encrypted: bool | None
    #: Why the encryption is weak, or null.
    weak: str | None
    #: Whether it carried at least 1 MiB.
    bulk: bool
    #: From its first large packet to its last.
    duration_s: float
    sender: str
    receiver: str

    @property
    def secrecy(self) -> Secrecy:
        """Lets a marker that could be read outweigh whatever the protocol claims."""
        if self.markers or self.earlier_markers or self.encrypted is False:
            return Secrecy.PLAINTEXT
        if not self.encrypted:
            return Secrecy.UNKNOWN
        return Secrecy.WEAK if self.weak else Secrecy.ENCRYPTED


class Located(Record):
    """Names the host on which the VM was seen, as the user named it."""

    before: str | None = None
    after: str | None = None


class Sighting(Record):
    """Says through which guest interface the VM's own packets entered a host."""

    host: str
    interface: str
    vm_address: str
    at: str


class AuditRecord(Record):
    format: int = FORMAT
    verdict: Secrecy
    reason: str
    fix: str | None
    located: Located = Located()
    sightings: list[Sighting] = Field(default_factory=list)
    #: The streams that decided the verdict. Both lists have the largest first.
    streams: list[StreamRecord]
    other_traffic: list[StreamRecord] = Field(default_factory=list)
    #: Whether markers crossed the network before the command. Null if none was on a disk.
    storage_in_clear: bool | None = None
    #: The audit was given `--disk`, so storage traffic in the clear is `plaintext`.
    storage_judged: bool = False
    memory_verified: bool | None
    disk_verified: bool | None
    #: Both are null if the VM did not arrive, or this machine was suspended.
    total_time_s: float | None
    downtime_round_trip_ms: float | None
    policy: Policy = Policy.DEFAULT
    started: str
    run_by: str | None = None
    secmig_version: str
    command: list[str]
    source: Provenance
    destination: Provenance
    vm: Provenance
    #: Each machine's name maps to the type and fingerprint of the SSH key that it showed.
    host_keys: dict[str, str] = Field(default_factory=dict)
    disk_planted: bool
    planted_bytes: int
    captured_on: str | None
    interfaces: list[str]
    #: An upper bound on what one of the captures missed.
    lost_bytes: int | None
    #: Traffic outside `streams`, which was only searched for markers.
    unjudged_bytes: int | None = None

    @property
    def arrived(self) -> bool:
        """Tells whether the VM was seen on the destination. The first audits did not look."""
        return self.located.after == self.destination.host

    @property
    def standing(self) -> Secrecy:
        """Gives the verdict that the record supports, since a move that was not seen is no pass."""
        return self.verdict if self.arrived else Secrecy.worst([self.verdict, Secrecy.UNKNOWN])

    @property
    def is_consistent(self) -> bool:
        """Whether the verdict is no better than the rest of the record allows."""
        streams = (*self.streams, *self.other_traffic)
        if any(stream.earlier_markers for stream in streams) and not self.storage_in_clear:
            return False
        storage_leaked = self.storage_judged and self.storage_in_clear
        if storage_leaked or any(stream.markers for stream in streams):
            return self.verdict is Secrecy.PLAINTEXT
        if self.standing in (Secrecy.UNKNOWN, Secrecy.PLAINTEXT):
            return True
        intact = self.memory_verified and (self.disk_verified or not self.disk_planted)
        seen = Secrecy.worst([self.verdict, *(stream.secrecy for stream in self.streams)])
        return (
            bool(self.streams and intact) and self.lost_bytes is not None and seen is self.verdict
        )


class TourRecord(Record):
    format: int = FORMAT
    verdict: Secrecy
    moves: list[AuditRecord]
    #: The host on which the VM was last seen.
    vm_on: str | None
    #: Why the tour ended before the VM was home.
    stopped: str | None
