"""Defines the record of an audit. Fields with a default are absent from the first such records."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from pydantic import Field

from secmig.records.errors import InputError
from secmig.records.policy import Policy
from secmig.records.run_folder import Provenance
from secmig.records.trial import Record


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
    #: These count the markers that it showed after the command began.
    markers: int
    markers_by_place: dict[str, int]
    #: This counts the markers that it showed before the command.
    earlier_markers: int = 0
    version: str | None
    cipher: str | None
    key_exchange: str | None
    #: This is `certificate`, `psk` or `none`, or null if the handshake does not show it.
    sender_credential: str | None = None
    #: This is null where the traffic does not show it.
    encrypted: bool | None
    #: This says why the encryption is weak, if it is.
    weak: str | None
    #: It carried at least 1 MiB.
    bulk: bool
    #: This runs from its first large packet to its last.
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
    verdict: Secrecy
    reason: str
    fix: str | None
    located: Located = Located()
    sightings: list[Sighting] = Field(default_factory=list)
    #: These decided the verdict. Both lists have the largest first.
    streams: list[StreamRecord]
    other_traffic: list[StreamRecord] = Field(default_factory=list)
    #: Markers crossed the network before the command. It is null if none was planted on a disk.
    storage_in_clear: bool | None = None
    #: The audit was given `--disk`, so storage traffic in the clear is `plaintext`.
    storage_judged: bool = False
    memory_verified: bool | None
    disk_verified: bool | None
    #: These are null if the VM did not arrive, or the controller stood still.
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
    #: At most this much passed one of the captures unseen.
    lost_bytes: int | None
    #: This much crossed the cards outside `streams`. It was only searched for markers.
    unjudged_bytes: int | None = None

    @property
    def arrived(self) -> bool:
        """Tells whether the VM was seen on the destination. The first audits did not look."""
        return self.located.after == self.destination.host

    @property
    def standing(self) -> Secrecy:
        """Gives the verdict that the record supports, since a move that was not seen is no pass."""
        return self.verdict if self.arrived else Secrecy.worst([self.verdict, Secrecy.UNKNOWN])

    def require_consistent(self, path: Path) -> None:
        if not self._is_consistent():
            raise InputError(
                f"{path} contradicts itself: its verdict is better than what it observed. "
                "Restore the file, or audit that move again"
            )

    def _is_consistent(self) -> bool:
        """Allows the first audits their weak `encrypted`, since none of them stands as a pass."""
        if any(stream.markers for stream in (*self.streams, *self.other_traffic)):
            return self.verdict is Secrecy.PLAINTEXT
        if self.standing in (Secrecy.UNKNOWN, Secrecy.PLAINTEXT):
            return True
        intact = self.memory_verified and (self.disk_verified or not self.disk_planted)
        seen = Secrecy.worst([self.verdict, *(stream.secrecy for stream in self.streams)])
        return bool(self.streams and intact) and seen is self.verdict


class TourRecord(Record):
    verdict: Secrecy
    moves: list[AuditRecord]
    #: The VM was last seen on this host.
    vm_on: str | None
    #: This says why the tour ended before the VM was home.
    stopped: str | None
