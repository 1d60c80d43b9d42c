"""Decides whether a captured migration was encrypted, for `secmig audit` and for studies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from secmig.audit.attribution import Attribution, attribute, is_control, is_native_tls, is_routine
from secmig.audit.capture.program.flow_table import BULK_BYTES
from secmig.audit.capture.traffic import Stream
from secmig.audit.observation import DISK, MEMORY, AuditObservation, HostRole
from secmig.records.audit import Secrecy
from secmig.records.policy import Policy, Weakness

#: A TLS client that sends less than this may be a monitoring probe, which needs no certificate.
CREDENTIAL_BYTES = 4 * BULK_BYTES


class Defect(Enum):
    """Lists the reasons for which a migration does not pass."""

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


def judge(observation: AuditObservation, policy: Policy = Policy.DEFAULT) -> Judgement:
    """Lists a migration's defects, worst first. The verdict is `encrypted` only with none."""
    streams = attribute(observation)
    checked = (_stream_defect(stream, streams, policy) for stream in streams.judged)
    defects = list(filter(None, checked))
    background = _background_defects(defects, streams.judged, observation.least_bytes)
    ignored = {id(defect.stream) for defect in background}
    judged = [stream for stream in streams.judged if id(stream) not in ignored]
    other = [*streams.other, *(stream for stream in streams.judged if id(stream) in ignored)]
    defects = [defect for defect in defects if id(defect.stream) not in ignored]
    # An older connection between the hosts could have carried the VM too.
    older = (stream for stream in other if stream.between_hosts and not stream.fresh)
    defects = _downgrade_unproven(defects, [*judged, *older], observation.least_bytes)
    defects += _third_party_defects(streams.other, observation.least_bytes)
    if any(defect.kind is Defect.WEAK for defect in defects):
        # The verdict is already `weak`, so doubt about other weak streams changes nothing.
        defects = [defect for defect in defects if defect.kind is not Defect.WEAK_BESIDE]
    defects += [*_outcome_defects(observation), *_capture_defects(observation, judged)]
    defects.sort(key=lambda defect: defect.kind.value)
    return Judgement(defects, judged, sorted(other, key=lambda stream: -stream.bytes))


def _background_defects(
    defects: Sequence[SeenDefect], judged: Sequence[Stream], least_bytes: Mapping[str, float]
) -> list[SeenDefect]:
    """Picks the defects of background traffic, which do not count against the migration."""
    background = [defect for defect in defects if defect.stream and is_routine(defect.stream)]
    # An unencrypted service would expose the markers, but a weak cipher hides them. So weak traffic
    # that could hold the VM is ignored only if libvirt's native TLS carried the whole VM.
    weak = [defect for defect in background if defect.kind is Defect.WEAK]
    weak_streams = (defect.stream for defect in weak if defect.stream)
    weak_bytes = sum(stream.bytes for stream in weak_streams if stream.outgoing)
    native = list(filter(is_native_tls, judged))
    disk_seen = DISK not in least_bytes or any(stream.protocol == "NBD" for stream in native)
    native_carried_vm = disk_seen and _carried_enough(native, least_bytes)
    if weak_bytes >= least_bytes.get(MEMORY, 0) and not native_carried_vm:
        weak = []
    return weak + [defect for defect in background if defect.kind is Defect.UNRECOGNIZED]


def _downgrade_unproven(
    defects: Sequence[SeenDefect], candidates: Sequence[Stream], least_bytes: Mapping[str, float]
) -> list[SeenDefect]:
    """Turns `WEAK` into `WEAK_BESIDE` where the stream may not belong to this migration."""
    defective = {id(defect.stream) for defect in defects}
    others = [stream for stream in candidates if id(stream) not in defective]
    others_suffice = _carried_enough(others, least_bytes)

    def is_the_migration(stream: Stream) -> bool:
        if is_native_tls(stream):
            return True
        if stream.bytes < BULK_BYTES:
            return is_control(stream) and not stream.usual_bytes
        return stream.outgoing and not others_suffice and not is_routine(stream)

    return [
        replace(defect, kind=Defect.WEAK_BESIDE)
        if defect.kind is Defect.WEAK and defect.stream and not is_the_migration(defect.stream)
        else defect
        for defect in defects
    ]


def _third_party_defects(
    other: Sequence[Stream], least_bytes: Mapping[str, float]
) -> Iterator[SeenDefect]:
    """Flags large new streams to other hosts whose weak cipher could hide a copy of the VM."""
    for stream in other:
        is_new = stream.fresh and stream.usual_bytes is None and not stream.between_hosts
        if is_new and stream.encrypted and stream.bytes >= least_bytes.get(MEMORY, 0):
            weaknesses = _weaknesses(stream, Policy.DEFAULT, needs_credential=False)
            if weakness := next(filter(None, weaknesses), None):
                yield SeenDefect(Defect.WEAK_BESIDE, stream, weakness)


def _carried_enough(streams: Sequence[Stream], least_bytes: Mapping[str, float]) -> bool:
    """Whether these streams sent the destination at least `least_bytes` of memory and disk."""
    sent = [stream for stream in streams if stream.outgoing]
    memory_bytes = sum(stream.bytes for stream in sent if stream.protocol != "NBD")
    holds_all = sum(stream.bytes for stream in sent) >= max(1, sum(least_bytes.values()))
    return holds_all and memory_bytes >= least_bytes.get(MEMORY, 0)


def _outcome_defects(observation: AuditObservation) -> Iterator[SeenDefect]:
    if observation.exit_status != 0:
        yield SeenDefect(Defect.COMMAND_FAILED)
    if observation.vm_on is not HostRole.DESTINATION:
        yield SeenDefect(Defect.STAYED if observation.vm_on else Defect.NOT_LOCATED)
    for place, intact in observation.intact.items():
        if not intact:
            kind = Defect.FILE_UNREAD if intact is None else Defect.FILE_CHANGED
            yield SeenDefect(kind, place=place)


def _capture_defects(
    observation: AuditObservation, judged: Sequence[Stream]
) -> Iterator[SeenDefect]:
    if None in observation.traffic.values():
        yield SeenDefect(Defect.CAPTURE_BROKE)
        return
    # One host's capture covers a small gap in the other's.
    losses = [traffic.lost_bytes for traffic in observation.traffic.values() if traffic]
    if all(losses) or any(lost is None or lost >= BULK_BYTES for lost in losses):
        yield SeenDefect(Defect.PACKETS_LOST)
    if not _carried_enough(judged, observation.least_bytes):
        yield SeenDefect(Defect.TOO_LITTLE)


def _stream_defect(stream: Stream, streams: Attribution, policy: Policy) -> SeenDefect | None:
    if stream.markers:
        return SeenDefect(Defect.MARKERS, stream)
    if stream.earlier_markers:
        return SeenDefect(Defect.STORAGE_MARKERS, stream)
    if stream.migration_calls or (stream.protocol == "libvirt" and not is_routine(stream)):
        return SeenDefect(Defect.CONTROL_IN_CLEAR, stream)
    if stream.encrypted is False:
        unsure = stream.aborted or (streams.other_vm_in_clear and stream.protocol == "NBD")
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
