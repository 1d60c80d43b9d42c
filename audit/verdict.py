"""Judges one move from what was observed. The audit, `command:` tunnels and the lab all use it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from secmig.audit.attribution import Attribution, attribute, can_be_control, is_native_tls, is_usual
from secmig.audit.capture.program.flow_table import BULK_BYTES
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
    CONTROL_IN_CLEAR = auto()
    UNRECOGNIZED = auto()
    UNATTRIBUTED = auto()
    CIPHER_UNSEEN = auto()
    WEAK_BESIDE = auto()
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
    #: `memory` or `disk`, for a planted file.
    place: str | None = None


@dataclass(frozen=True)
class Judgement:
    #: In the order of `Defect`, so the worst is first.
    defects: Sequence[SeenDefect]
    judged: Sequence[Stream]
    other: Sequence[Stream]

    @property
    def verdict(self) -> Secrecy:
        return Secrecy.worst(defect.kind.verdict for defect in self.defects)

    @property
    def kinds(self) -> set[Defect]:
        return {defect.kind for defect in self.defects}

    @property
    def sent_bytes(self) -> int:
        return sum(stream.bytes for stream in self.judged if stream.outgoing)


def judge(observation: MoveObservation, policy: Policy = Policy.DEFAULT) -> Judgement:
    """Plaintext that was seen stands, whatever else went wrong. A pass needs every check."""
    streams = attribute(observation)
    checked = (_of_a_stream(stream, streams, policy) for stream in streams.judged)
    faults = list(filter(None, checked))
    usual = {id(fault.stream) for fault in _usual(faults, streams.judged, observation.least_bytes)}
    judged = [stream for stream in streams.judged if id(stream) not in usual]
    other = [*streams.other, *(stream for stream in streams.judged if id(stream) in usual)]
    faults = [fault for fault in faults if id(fault.stream) not in usual]
    # An older connection between the hosts could have carried the VM too.
    older = (stream for stream in other if stream.between_hosts and not stream.fresh)
    faults = _with_weakness_tied(faults, [*judged, *older], observation.least_bytes)
    faults += _of_third_parties(streams.other, observation.least_bytes)
    if any(fault.kind is Defect.WEAK for fault in faults):
        # The move is weak whatever the other weak streams carried.
        faults = [fault for fault in faults if fault.kind is not Defect.WEAK_BESIDE]
    defects = [*_of_the_move(observation), *_of_the_captures(observation, judged), *faults]
    defects.sort(key=lambda defect: defect.kind.value)
    return Judgement(defects, judged, sorted(other, key=lambda stream: -stream.bytes))


def _usual(
    faults: Sequence[SeenDefect], judged: Sequence[Stream], least_bytes: Mapping[str, float]
) -> list[SeenDefect]:
    """Picks the faults that belong to a service's usual traffic, and so not to the move."""
    usual = [fault for fault in faults if fault.stream and is_usual(fault.stream)]
    # A VM would show markers in a plain service, but weak encryption hides them. So weak traffic
    # that could hold the VM is set aside only if the VM is seen to take libvirt's own way.
    weak = [fault for fault in usual if fault.kind is Defect.WEAK]
    weak_bytes = sum(fault.stream.bytes for fault in weak if fault.stream and fault.stream.outgoing)
    native = list(filter(is_native_tls, judged))
    disk_seen = DISK not in least_bytes or any(stream.protocol == "NBD" for stream in native)
    if weak_bytes >= least_bytes.get(MEMORY, 0) and not (disk_seen and _hold(native, least_bytes)):
        weak = []
    return weak + [fault for fault in usual if fault.kind is Defect.UNRECOGNIZED]


def _with_weakness_tied(
    faults: Sequence[SeenDefect], candidates: Sequence[Stream], least_bytes: Mapping[str, float]
) -> list[SeenDefect]:
    """Leaves `WEAK` only on a stream that is the move's, by its kind or for lack of another."""
    faulty = {id(fault.stream) for fault in faults}
    others = [stream for stream in candidates if id(stream) not in faulty]
    others_suffice = _hold(others, least_bytes)

    def is_tied(stream: Stream) -> bool:
        if is_native_tls(stream):
            return True
        if stream.bytes < BULK_BYTES:
            return can_be_control(stream) and not stream.usual_bytes
        return stream.outgoing and not others_suffice and not is_usual(stream)

    return [
        replace(fault, kind=Defect.WEAK_BESIDE)
        if fault.kind is Defect.WEAK and fault.stream and not is_tied(fault.stream)
        else fault
        for fault in faults
    ]


def _of_third_parties(
    other: Sequence[Stream], least_bytes: Mapping[str, float]
) -> Iterator[SeenDefect]:
    """A weak cipher hides the markers of a copy, so new bulk in one is no pass wherever it goes."""
    for stream in other:
        is_new = stream.fresh and stream.usual_bytes is None and not stream.between_hosts
        if is_new and stream.encrypted and stream.bytes >= least_bytes.get(MEMORY, 0):
            weaknesses = _weaknesses(stream, Policy.DEFAULT, needs_credential=False)
            if weakness := next(filter(None, weaknesses), None):
                yield SeenDefect(Defect.WEAK_BESIDE, stream, weakness)


def _hold(streams: Sequence[Stream], least_bytes: Mapping[str, float]) -> bool:
    """Whether these streams took enough to the destination to hold what was planted."""
    sent = [stream for stream in streams if stream.outgoing]
    memory_bytes = sum(stream.bytes for stream in sent if stream.protocol != "NBD")
    holds_all = sum(stream.bytes for stream in sent) >= max(1, sum(least_bytes.values()))
    return holds_all and memory_bytes >= least_bytes.get(MEMORY, 0)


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
    if not _hold(judged, observation.least_bytes):
        yield SeenDefect(Defect.TOO_LITTLE)


def _of_a_stream(stream: Stream, streams: Attribution, policy: Policy) -> SeenDefect | None:
    if stream.markers:
        return SeenDefect(Defect.MARKERS, stream)
    if stream.earlier_markers:
        return SeenDefect(Defect.STORAGE_MARKERS, stream)
    if stream.migration_calls or (stream.protocol == "libvirt" and not is_usual(stream)):
        return SeenDefect(Defect.CONTROL_IN_CLEAR, stream)
    if stream.encrypted is False:
        unsure = stream.aborted or (streams.beside_plain_move and stream.protocol == "NBD")
        return SeenDefect(Defect.UNATTRIBUTED if unsure else Defect.NO_CIPHER, stream)
    if not stream.encrypted:
        return SeenDefect(Defect.UNRECOGNIZED, stream)
    if not stream.cipher and policy is Policy.FIPS:
        return SeenDefect(Defect.CIPHER_UNSEEN, stream)
    is_large = stream is streams.judged[0] or stream.bytes >= CREDENTIAL_BYTES
    needs_credential = is_large or stream.protocol == "NBD"
    weakness = next(filter(None, _weaknesses(stream, policy, needs_credential)), None)
    return SeenDefect(Defect.WEAK, stream, weakness) if weakness else None


def _weaknesses(
    stream: Stream, policy: Policy, needs_credential: bool
) -> Iterator[Weakness | None]:
    for cipher in filter(None, (stream.cipher, stream.return_cipher)):
        yield policy.cipher_weakness(cipher, in_ssh=stream.protocol == "SSH")
    yield from map(policy.mac_weakness, filter(None, (stream.mac, stream.return_mac)))
    if stream.anonymous:
        yield Weakness.ANONYMOUS
    if stream.version:
        yield policy.version_weakness(stream.version)
    if stream.key_exchange:
        yield policy.exchange_weakness(stream.key_exchange)
    if stream.sender_credential == "none" and needs_credential:
        yield Weakness.NO_SENDER_CREDENTIAL
