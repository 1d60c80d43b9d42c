"""Joins what the two captures saw, and tells the move's streams from other traffic."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from secmig.audit.capture.program.flow_table import BULK_BYTES
from secmig.audit.capture.traffic import Stream
from secmig.audit.observation import DISK, MEMORY, HostRole, MoveObservation

#: A name lookup, a time request, or the start of a handshake is smaller than this.
CHATTER_BYTES = 4096
#: A connection is a service's usual traffic up to this many times the size of an earlier one.
USUAL_GROWTH = 4
#: A health check is smaller than this, so it needs no earlier size to compare with.
HEALTH_CHECK_BYTES = 16 << 10
_LIBVIRT_MIGRATION_PORTS, _LIBVIRT_TLS_PORT = range(49152, 49216), 16514
_MEMORY_PROTOCOLS = ("QEMU", "multifd", "Xen")
_TUNNEL_PROTOCOLS = ("WireGuard", "ESP")


@dataclass(frozen=True)
class Attribution:
    """Each list has the largest stream first. `outgoing` means from source to destination."""

    judged: list[Stream]
    other: list[Stream]
    #: Another VM moved in the clear in the same direction, so a disk's stream may be its own.
    beside_plain_move: bool


def attribute(observation: MoveObservation) -> Attribution:
    sent, received = (_seen_from(role, observation) for role in HostRole)
    paths = set(_other_paths(sent, received, observation.least_bytes.get(MEMORY, 0)))
    judged, other, beside_plain_move = [], [], False
    for stream in _merged([*sent, *received]):
        on_the_path = stream.between_hosts or frozenset((stream.sender, stream.receiver)) in paths
        leaked = stream.markers or (stream.earlier_markers and DISK in observation.least_bytes)
        if leaked or stream.migration_calls or (stream.protocol == "libvirt" and stream.fresh):
            judged.append(stream)
        elif not (on_the_path and _began_with_the_move(stream)) or _is_chatter(stream):
            other.append(stream)
        elif _is_of_another_vm(stream):
            other.append(stream)
            beside_plain_move |= stream.outgoing and stream.protocol in _MEMORY_PROTOCOLS
        else:
            judged.append(stream)
    # The first channel of a multifd move holds no page, though its others show the markers.
    leaking = {(stream.receiver, stream.port) for stream in judged if stream.markers}
    siblings = [
        stream for stream in other if stream.fresh and (stream.receiver, stream.port) in leaking
    ]
    judged = sorted(judged + siblings, key=lambda stream: -stream.bytes)
    return Attribution(
        judged, [stream for stream in other if stream not in siblings], beside_plain_move
    )


def is_usual(stream: Stream) -> bool:
    """Whether its client used the service before the command, and sends it nothing unusual now."""
    if stream.usual_bytes is None or stream.protocol == "NBD":
        return False
    if is_native_tls(stream) or can_be_control(stream):
        return False
    return stream.bytes <= max(USUAL_GROWTH * stream.usual_bytes, HEALTH_CHECK_BYTES)


def is_native_tls(stream: Stream) -> bool:
    """Whether it is a disk's copy in TLS, or TLS on a port that libvirt keeps for migrations."""
    on_migration_port = stream.port in _LIBVIRT_MIGRATION_PORTS
    return bool(stream.encrypted) and (stream.protocol == "NBD" or on_migration_port)


def can_be_control(stream: Stream) -> bool:
    """Platforms start a move, and some tunnel it, through sshd or libvirt's TLS port."""
    return stream.protocol == "SSH" or stream.port == _LIBVIRT_TLS_PORT


def _seen_from(role: HostRole, observation: MoveObservation) -> list[Stream]:
    traffic, reverse = observation.traffic.get(role), role is HostRole.DESTINATION
    streams = traffic.streams if traffic else ()
    return [dataclasses.replace(stream, outgoing=stream.outgoing != reverse) for stream in streams]


def _merged(streams: list[Stream]) -> list[Stream]:
    """Takes the fuller account of a stream that both hosts saw, with the markers of either."""
    merged: dict[object, Stream] = {}
    for stream in streams:
        ends = frozenset(zip((stream.sender, stream.receiver), stream.ports, strict=True))
        key = (ends, stream.datagrams, stream.first_number)
        known = merged.get(key, stream)
        usual = [size for size in (known.usual_bytes, stream.usual_bytes) if size is not None]
        merged[key] = dataclasses.replace(
            max(known, stream, key=lambda stream: (stream.encrypted is not None, stream.bytes)),
            usual_bytes=max(usual, default=None),
            migration_calls=known.migration_calls or stream.migration_calls,
            markers=dict(Counter(known.markers) | Counter(stream.markers)),
            earlier_markers=dict(Counter(known.earlier_markers) | Counter(stream.earlier_markers)),
        )
    return sorted(merged.values(), key=lambda stream: -stream.bytes)


def _other_paths(
    sent: list[Stream], received: list[Stream], memory_bytes: float
) -> Iterator[frozenset[str]]:
    """Yields the pairs of addresses, other than the hosts' own, that link the two hosts."""
    for out, into in product(_carriers(sent, memory_bytes), _carriers(received, memory_bytes)):
        between_pods, relayed = out == into, out[1] == into[0]
        if between_pods or relayed:
            yield from map(frozenset, (out, into))


def _carriers(streams: list[Stream], memory_bytes: float) -> list[tuple[str, str]]:
    """Lists the senders and receivers whose encrypted streams could hold the VM's memory."""
    totals: Counter[tuple[str, str]] = Counter()
    for stream in streams:
        if stream.fresh and stream.outgoing and stream.encrypted:
            totals[stream.sender, stream.receiver] += stream.bytes
    return [addresses for addresses, size in totals.items() if size >= memory_bytes]


def _began_with_the_move(stream: Stream) -> bool:
    """A network tunnel is older than the move, whose connections open unseen inside it."""
    return stream.fresh or stream.protocol in _TUNNEL_PROTOCOLS


def _is_chatter(stream: Stream) -> bool:
    unfinished_handshake = stream.protocol in ("TLS", "SSH") and not stream.cipher
    return stream.bytes < CHATTER_BYTES and (stream.datagrams or unfinished_handshake)


def _is_of_another_vm(stream: Stream) -> bool:
    """This VM's memory would show markers in the clear, and its data flows one way."""
    if stream.aborted and stream.outgoing:
        # It may have been this VM, cut off before the pages that hold the markers.
        return False
    carries_data = stream.bytes >= BULK_BYTES or stream.protocol == "NBD"
    backward = carries_data and not stream.outgoing and stream.protocol not in _TUNNEL_PROTOCOLS
    return backward or stream.protocol in _MEMORY_PROTOCOLS
