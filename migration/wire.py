"""Captures a study's migration traffic, to find plaintext markers and the negotiated cipher."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from secmig.audit import wording
from secmig.audit.capture.traffic import Stream, Traffic
from secmig.audit.capture.watch import CaptureError, capturing, handshake
from secmig.audit.observation import DISK, MEMORY, AuditObservation, HostRole
from secmig.audit.verdict import Defect, judge
from secmig.hosts.route import Route, StreamPath
from secmig.migration.result import Audit, GuestResult
from secmig.records.tunnel import NULL
from secmig.tunnels.table import Tunnel

#: The share of a stream that the capture must see before a marker counts as absent.
ENOUGH = 0.9
NO_CIPHER_SEEN = "no marker showed, but neither did a protocol with a cipher, such as TLS or SSH"
_BLIND = (Defect.PACKETS_LOST, Defect.TOO_LITTLE)


@contextmanager
def opened(
    tunnel: Tunnel, route: Route, connections: int = 1, wrong_key: bool = False
) -> Iterator[StreamPath]:
    """Opens a tunnel, and captures its handshake if only that shows the negotiated cipher."""

    @cache
    def first_stream() -> Stream | None:
        with suppress(CaptureError):
            return first_handshake() if first_handshake else None
        return None

    def login_seen() -> tuple[str, str] | None:
        stream = first_stream()
        return (
            (stream.version, stream.key_exchange)
            if stream and stream.version and stream.key_exchange
            else None
        )

    port, first_handshake = route.destination.free_port(), None
    with ExitStack() as stack:
        # Where the user may not capture, the cipher stays unknown.
        with suppress(CaptureError):
            if tunnel.transport.cipher_on_wire:
                first_handshake = stack.enter_context(handshake(route.destination, port))
        path = stack.enter_context(tunnel.open(route, connections, wrong_key, port))
        if first_handshake:
            path = dataclasses.replace(
                path,
                cipher_seen=lambda: stream.cipher if (stream := first_stream()) else None,
                login_seen=login_seen,
            )
        yield path


class Wire:
    def __init__(self, route: Route, untrusted: Collection[str] = ()) -> None:
        """`untrusted` lists the streams (`memory`, `disk`) that use a user-defined tunnel."""
        self._route, self._untrusted = route, untrusted
        self._traffic: Traffic | None = None
        self._unwatched = Audit(audit_reason="the wire was not watched")

    @contextmanager
    def watching(self, markers: Mapping[str, str]) -> Iterator[None]:
        """Captures the traffic. If the capture fails, the migration still runs for other proofs."""
        source, destination = self._route.source, self._route.destination
        with ExitStack() as stack:
            try:
                capture = stack.enter_context(capturing(destination, [source.address], markers))
                capture.begin()
            except CaptureError as error:
                capture = None
                self._unwatched = Audit(audit_reason=str(error), final=not destination.owned)
            yield
            if capture:
                self._traffic = capture.finish()

    def audit(self, guests: Sequence[GuestResult]) -> Audit:
        if not self._traffic:
            return self._unwatched
        statuses = [guest.ending.status for guest in guests]
        sent_bytes = sum(status.bytes_sent for status in statuses)
        traffic = _with_earlier_handshakes(self._traffic, guests)
        if ports := [guest.disk.port for guest in guests if guest.disk]:
            disk_bytes = sum(status.disk.bytes_sent for status in statuses if status.disk)
            audit = evidence_by_stream(traffic, ports, sent_bytes, disk_bytes, self._untrusted)
        else:
            audit = evidence(traffic, sent_bytes, MEMORY, self._untrusted)
        logins = [guest.login_seen for guest in guests if guest.login_seen]
        if logins and not audit.plaintext_seen:
            protocol, exchange = logins[0]
            return dataclasses.replace(audit, protocol_seen=protocol, key_exchange_seen=exchange)
        return audit


def _with_earlier_handshakes(traffic: Traffic, guests: Sequence[GuestResult]) -> Traffic:
    """Marks a connection that predates the capture as encrypted, if its handshake was seen."""
    ciphers = {guest.port: guest.cipher_seen for guest in guests}
    ciphers |= {guest.disk.port: guest.disk.cipher_seen for guest in guests if guest.disk}
    streams = (
        dataclasses.replace(stream, encrypted=True)
        if not stream.fresh and any(ciphers.get(port) not in (None, NULL) for port in stream.ports)
        else stream
        for stream in traffic.streams
    )
    return dataclasses.replace(traffic, streams=tuple(streams))


def evidence_by_stream(
    traffic: Traffic,
    disk_ports: Collection[int | None],
    memory_bytes: int,
    disk_bytes: int,
    untrusted: Collection[str] = (),
) -> Audit:
    """Judges memory and disk streams apart, by port, as guest RAM also caches disk markers."""
    ports = set(filter(None, disk_ports))

    def only(disks: bool) -> Traffic:
        streams = (stream for stream in traffic.streams if ports.isdisjoint(stream.ports) != disks)
        return dataclasses.replace(traffic, streams=tuple(streams))

    memory = evidence(only(False), memory_bytes, MEMORY, untrusted)
    disk = evidence(only(True), disk_bytes, DISK, untrusted)
    return dataclasses.replace(
        memory,
        disk_plaintext_seen=disk.plaintext_seen,
        disk_audit_bytes=disk.audit_bytes,
        disk_audit_markers=disk.audit_markers,
        audit_reason=memory.audit_reason or disk.audit_reason,
        final=memory.final and disk.final,
    )


def evidence(
    traffic: Traffic, sent_bytes: int, place: str = MEMORY, untrusted: Collection[str] = ()
) -> Audit:
    """Judges a capture by `place`'s markers. Old streams count too, as tunnels open before it."""
    streams = tuple(
        dataclasses.replace(
            stream,
            fresh=True,
            usual_bytes=None,
            markers={name: count for name, count in stream.markers.items() if name == place},
            earlier_markers={},
        )
        for stream in traffic.streams
    )
    observation = AuditObservation(
        {HostRole.DESTINATION: dataclasses.replace(traffic, streams=streams)},
        {place: ENOUGH * sent_bytes},
    )
    judgement = judge(observation)
    leaked = Defect.MARKERS in judgement.kinds
    gap = next((defect for defect in judgement.defects if defect.kind in _BLIND), None)
    reason = wording.sentence(gap, judgement, observation) if gap and not leaked else None
    weakness = None
    if place in untrusted and not (leaked or gap):
        weakness = next(filter(None, (defect.weakness for defect in judgement.defects)), None)
        # Compression hides markers too, so the user's own tunnel must also show a cipher.
        if sum(stream.bytes for stream in streams if stream.encrypted) < ENOUGH * sent_bytes:
            reason = NO_CIPHER_SEEN
    largest = judgement.judged[0] if judgement.judged else None
    return Audit(
        plaintext_seen=None if reason else leaked,
        audit_bytes=sum(stream.bytes for stream in streams),
        audit_markers=sum(stream.markers.get(place, 0) for stream in streams),
        protocol_seen=(largest.version or largest.protocol) if largest else None,
        key_exchange_seen=largest.key_exchange if largest else None,
        weakness_seen=weakness and weakness.value,
        audit_reason=reason,
        final=leaked or not gap,
    )
