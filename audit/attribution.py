"""Merges the two hosts' captures, and separates the migration's streams from other traffic."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from secmig.audit.capture.program.flow_table import BULK_BYTES
from secmig.audit.capture.traffic import Stream
from secmig.audit.observation import DISK, MEMORY, AuditObservation, HostRole

#: A name lookup, a time request, or the start of a handshake is smaller than this.
CHATTER_BYTES = 4096
#: A connection counts as routine traffic up to this many times the size of an earlier one.
ROUTINE_GROWTH = 4
#: A connection up to this size, such as a health check, is never too large to count as routine.
HEALTH_CHECK_BYTES = 16 << 10
_LIBVIRT_MIGRATION_PORTS, _LIBVIRT_TLS_PORT = range(49152, 49216), 16514
_MEMORY_PROTOCOLS = ("QEMU", "multifd", "Xen")
_TUNNEL_PROTOCOLS = ("WireGuard", "ESP")


@dataclass(frozen=True)
class Attribution:
    """The migration's streams and all others, largest first. `outgoing` is from the source."""

    judged: list[Stream]
    other: list[Stream]
    #: Another VM migrated unencrypted in the same direction, and may own a plain NBD stream.
    other_vm_in_clear: bool


def attribute(observation: AuditObservation) -> Attribution:
    sent, received = (_streams_at(role, observation) for role in HostRole)
    paths = set(_indirect_paths(sent, received, observation.least_bytes.get(MEMORY, 0)))
    judged, other, other_vm_in_clear = [], [], False
    for stream in _merged([*sent, *received]):
        on_the_path = stream.between_hosts or frozenset((stream.sender, stream.receiver)) in paths
        leaked = stream.markers or (stream.earlier_markers and DISK in observation.least_bytes)
        if leaked or stream.migration_calls or (stream.protocol == "libvirt" and stream.fresh):
            judged.append(stream)
        elif not (on_the_path and _could_carry_migration(stream)) or _is_chatter(stream):
            other.append(stream)
        elif _belongs_to_another_vm(stream):
            other.append(stream)
            other_vm_in_clear |= stream.outgoing and stream.protocol in _MEMORY_PROTOCOLS
        else:
            judged.append(stream)
    # multifd's main channel carries no pages, so it is judged with the channels that leaked.
    leaking = {(stream.receiver, stream.port) for stream in judged if stream.markers}
    siblings = [
        stream for stream in other if stream.fresh and (stream.receiver, stream.port) in leaking
    ]
    judged = sorted(judged + siblings, key=lambda stream: -stream.bytes)
    return Attribution(
        judged, [stream for stream in other if stream not in siblings], other_vm_in_clear
    )


def is_routine(stream: Stream) -> bool:
    """Whether the client used this service before the command, and sends a similar amount now."""
    if stream.usual_bytes is None or stream.protocol == "NBD":
        return False
    if is_native_tls(stream) or is_control(stream):
        return False
    return stream.bytes <= max(ROUTINE_GROWTH * stream.usual_bytes, HEALTH_CHECK_BYTES)


def is_native_tls(stream: Stream) -> bool:
    """Whether the stream is NBD over TLS, or is encrypted on one of libvirt's migration ports."""
    on_migration_port = stream.port in _LIBVIRT_MIGRATION_PORTS
    return bool(stream.encrypted) and (stream.protocol == "NBD" or on_migration_port)


def is_control(stream: Stream) -> bool:
    """Whether the stream is SSH or on libvirt's TLS port, the usual control channels."""
    return stream.protocol == "SSH" or stream.port == _LIBVIRT_TLS_PORT


def _streams_at(role: HostRole, observation: AuditObservation) -> list[Stream]:
    traffic, reverse = observation.traffic.get(role), role is HostRole.DESTINATION
    streams = traffic.streams if traffic else ()
    return [dataclasses.replace(stream, outgoing=stream.outgoing != reverse) for stream in streams]


def _merged(streams: list[Stream]) -> list[Stream]:
    """Keeps the more complete copy of a stream that both hosts saw, with the markers of both."""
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


def _indirect_paths(
    sent: list[Stream], received: list[Stream], memory_bytes: float
) -> Iterator[frozenset[str]]:
    """Yields the address pairs that may carry the migration between pods or through a relay."""
    for out, into in product(
        _large_encrypted_pairs(sent, memory_bytes), _large_encrypted_pairs(received, memory_bytes)
    ):
        between_pods, relayed = out == into, out[1] == into[0]
        if between_pods or relayed:
            yield from map(frozenset, (out, into))


def _large_encrypted_pairs(streams: list[Stream], memory_bytes: float) -> list[tuple[str, str]]:
    """Lists host pairs that sent `memory_bytes` or more, encrypted, on newly opened streams."""
    totals: Counter[tuple[str, str]] = Counter()
    for stream in streams:
        if stream.fresh and stream.outgoing and stream.encrypted:
            totals[stream.sender, stream.receiver] += stream.bytes
    return [addresses for addresses, size in totals.items() if size >= memory_bytes]


def _could_carry_migration(stream: Stream) -> bool:
    """Whether the stream is new, or is a VPN, which hides the new connections inside it."""
    return stream.fresh or stream.protocol in _TUNNEL_PROTOCOLS


def _is_chatter(stream: Stream) -> bool:
    unfinished_handshake = stream.protocol in ("TLS", "SSH") and not stream.cipher
    return stream.bytes < CHATTER_BYTES and (stream.datagrams or unfinished_handshake)


def _belongs_to_another_vm(stream: Stream) -> bool:
    """Spots another VM's stream: it flows the wrong way, or is plaintext without our markers."""
    if stream.aborted and stream.outgoing:
        # It may have been this VM, cut off before the pages that hold the markers.
        return False
    carries_data = stream.bytes >= BULK_BYTES or stream.protocol == "NBD"
    backward = carries_data and not stream.outgoing and stream.protocol not in _TUNNEL_PROTOCOLS
    return backward or stream.protocol in _MEMORY_PROTOCOLS
