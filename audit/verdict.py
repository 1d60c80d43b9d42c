"""Judges one move from what was observed. The audit, `command:` tunnels and the lab all use it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from secmig.audit.attribution import Attribution, attribute
from secmig.audit.capture.program.ledger import BULK_BYTES
from secmig.audit.capture.traffic import Stream
from secmig.audit.observation import DISK, MEMORY, HostRole, MoveObservation
from secmig.records.audit import Secrecy
from secmig.records.policy import Policy, Weakness

#: A TLS client that sends less than this may be a monitor, which needs no certificate.
CREDENTIAL_BYTES = 4 * BULK_BYTES


class Defect(Enum):
    """Lists the reasons for which a move does not pass."""

    MARKERS = auto()
    STORAGE_MARKERS = auto()
    NO_CIPHER = auto()
    COMMAND_FAILED = auto()
    STAYED = auto()
    NOT_LOCATED = auto()
    CAPTURE_BROKE = auto()
    PACKETS_LOST = auto()
    TOO_LITTLE = auto()
    UNRECOGNIZED = auto()
    UNATTRIBUTED = auto()
    CIPHER_UNSEEN = auto()
    FILE_CHANGED = auto()
    FILE_UNREAD = auto()
    WEAK = auto()

    @property
    def verdict(self) -> Secrecy:
        if self in (Defect.MARKERS, Defect.STORAGE_MARKERS, Defect.NO_CIPHER):
            return Secrecy.PLAINTEXT
        return Secrecy.WEAK if self is Defect.WEAK else Secrecy.UNKNOWN


@dataclass(frozen=True)
class SeenDefect:
    kind: Defect
    stream: Stream | None = None
    weakness: Weakness | None = None
    #: This is `memory` or `disk`, for a planted file.
    place: str | None = None


@dataclass(frozen=True)
class Judgement:
    #: These are in the order of `Defect`, so the worst is first.
    defects: Sequence[SeenDefect]
    judged: Sequence[Stream]
    other: Sequence[Stream]

    @property
    def verdict(self) -> Secrecy:
        return Secrecy.worst(each.kind.verdict for each in self.defects)

    @property
    def kinds(self) -> set[Defect]:
        return {each.kind for each in self.defects}

    @property
    def sent_bytes(self) -> int:
        return sum(stream.bytes for stream in self.judged if stream.outgoing)


def judge(observation: MoveObservation, policy: Policy = Policy.DEFAULT) -> Judgement:
    """Plaintext that was seen stands, whatever else went wrong. A pass needs every check."""
    streams = attribute(observation)
    defects = [
        *_of_the_move(observation),
        *_of_the_captures(observation, streams.judged),
        *filter(None, (_of_a_stream(each, streams, policy) for each in streams.judged)),
    ]
    defects.sort(key=lambda defect: defect.kind.value)
    return Judgement(defects, streams.judged, streams.other)


def _of_the_move(observation: MoveObservation) -> Iterator[SeenDefect]:
    if observation.exit_status != 0:
        yield SeenDefect(Defect.COMMAND_FAILED)
    if observation.vm_on is not HostRole.DESTINATION:
        yield SeenDefect(Defect.STAYED if observation.vm_on else Defect.NOT_LOCATED)
    for place, intact in observation.intact.items():
        if not intact:
            kind = Defect.FILE_UNREAD if intact is None else Defect.FILE_CHANGED
            yield SeenDefect(kind, place=place)


def _of_the_captures(
    observation: MoveObservation, judged: Sequence[Stream]
) -> Iterator[SeenDefect]:
    if None in observation.traffic.values():
        yield SeenDefect(Defect.CAPTURE_BROKE)
        return
    # One host's capture covers a small gap in the other's.
    losses = [traffic.lost_bytes for traffic in observation.traffic.values() if traffic]
    if all(losses) or any(lost is None or lost >= BULK_BYTES for lost in losses):
        yield SeenDefect(Defect.PACKETS_LOST)
    sent = [stream for stream in judged if stream.outgoing]
    memory_bytes = sum(stream.bytes for stream in sent if stream.protocol != "NBD")
    least_memory, least_disk = (observation.least_bytes.get(place, 0) for place in (MEMORY, DISK))
    least_bytes = max(1, least_memory + least_disk)
    if memory_bytes < least_memory or sum(stream.bytes for stream in sent) < least_bytes:
        yield SeenDefect(Defect.TOO_LITTLE)


def _of_a_stream(stream: Stream, streams: Attribution, policy: Policy) -> SeenDefect | None:
    if stream.markers:
        return SeenDefect(Defect.MARKERS, stream)
    if stream.earlier_markers:
        return SeenDefect(Defect.STORAGE_MARKERS, stream)
    if stream.encrypted is False:
        unsure = stream.aborted or (streams.beside_plain_move and stream.protocol == "NBD")
        return SeenDefect(Defect.UNATTRIBUTED if unsure else Defect.NO_CIPHER, stream)
    if not stream.encrypted:
        return SeenDefect(Defect.UNRECOGNIZED, stream)
    if not stream.cipher and policy is Policy.FIPS:
        return SeenDefect(Defect.CIPHER_UNSEEN, stream)
    is_large = stream is streams.judged[0] or stream.bytes >= CREDENTIAL_BYTES
    weakness = next(filter(None, _weaknesses(stream, policy, is_large)), None)
    return SeenDefect(Defect.WEAK, stream, weakness) if weakness else None


def _weaknesses(stream: Stream, policy: Policy, is_large: bool) -> Iterator[Weakness | None]:
    for cipher in filter(None, (stream.cipher, stream.return_cipher)):
        yield policy.cipher_weakness(cipher, in_ssh=stream.protocol == "SSH")
    if stream.anonymous:
        yield Weakness.ANONYMOUS
    if stream.version:
        yield policy.version_weakness(stream.version)
    if stream.key_exchange:
        yield policy.exchange_weakness(stream.key_exchange)
    if stream.sender_credential == "none" and (is_large or stream.protocol == "NBD"):
        yield Weakness.NO_SENDER_CREDENTIAL
