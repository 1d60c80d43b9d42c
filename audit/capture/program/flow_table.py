"""Sorts packets into flows, and reports each flow as a stream."""

from __future__ import annotations

import socket
import struct
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from .flows import ACK, LARGE_BYTES, LIBVIRT_RPC, SYN, Connection, Datagrams
from .links import Link, LinkRole
from .locator import Locator
from .packets import ESP, ETHERTYPES, ICMP, TCP, UDP, Datagram, datagram, innermost, packed
from .sequence import Markers
from .services import Service, services_of

#: A stream is bulk once it has carried this much.
BULK_BYTES = 1 << 20
#: Limits on the memory that is spent on traffic which is not between the hosts' own addresses.
MOST_THIRD_PARTY_FLOWS, MOST_GUEST_ADDRESSES = 2000, 100_000

_TCP = struct.Struct("!HHIIBB")
_PORTS = struct.Struct("!HH")
_Key = tuple[int, bytes, bytes, int, int]


class FlowTable:
    """Searches all NIC traffic for the planted markers, and tracks possible migration flows.

    With `port`, only the connections to that port are tracked, whatever their addresses.
    """

    def __init__(
        self,
        own: Iterable[str],
        peers: Iterable[str],
        markers: Mapping[str, str],
        port: int | None = None,
        in_use: Iterable[Service] = (),
    ) -> None:
        self._in_use = set(in_use)
        self._own, self._peers = set(map(packed, own)), set(map(packed, peers))
        self._markers, self._port = Markers(markers), port
        self._flows: list[Connection | Datagrams] = []
        self._connections: dict[_Key, tuple[Connection, int]] = {}
        self._datagrams: dict[_Key, tuple[Datagrams, int]] = {}
        self._latest_ports: dict[tuple[bytes, bytes], tuple[int, int]] = {}
        self._unparsed = Datagrams((b"", b""), (0, 0), 0)
        self._guests: set[bytes] = set()
        self._begun = False
        self._third_party_flows = self._esp_bytes = 0
        self.locator = Locator()
        #: When a flow that could be the migration last carried a large packet.
        self.moving_at = 0.0
        #: Bytes that crossed a NIC since the command began, outside the reported flows.
        self.other_bytes = 0
        self.largest_packet = 0

    def begin(self) -> None:
        """Marks the start of the migration command. Traffic seen so far becomes the baseline."""
        self._begun, self.other_bytes = True, 0
        for flow in (*self._flows, self._unparsed):
            flow.earlier_bytes, flow.earlier_markers = list(flow.sent), flow.markers.copy()
            flow.migration_calls = False

    def add_packet(
        self, data: bytearray, size: int, ethertype: int, link: Link, outgoing: bool, time: float
    ) -> bool:
        """Counts a packet (link header stripped), and returns whether its flow is tracked."""
        role = link.role
        packet = datagram(data, 0, size) if ethertype in ETHERTYPES else None
        if role is not LinkRole.CARD:
            if packet and role not in (LinkRole.STACKED, LinkRole.LOOPBACK):
                self._locate(data, packet, link, outgoing)
            return False
        if size > self.largest_packet:
            self.largest_packet = size
        if packet is None:
            self.other_bytes += size
            self._markers.count(self._unparsed.markers, data, 0, size)
            return False
        if packet.protocol != TCP:
            packet = innermost(data, packet)
        self.locator.add_packet(data, packet, link, False)
        if packet.protocol == TCP and not packet.continued and packet.end - packet.start >= 20:
            followed = self._add_segment(data, packet, outgoing, time)
        else:
            followed = self._add_datagram(data, packet, link.number, outgoing, time)
        if not followed:
            self.other_bytes += size
        return followed

    def streams(self) -> list[dict[str, Any]]:
        """Describes each relevant flow as a `Stream` dict, and adds the rest to `other_bytes`."""
        bulk = {frozenset(flow.addresses) for flow in self._flows if sum(flow.sent) >= BULK_BYTES}
        streams, decrypted_bytes, usual_bytes = [], 0, self._usual_bytes()
        for flow in self._flows:
            size = sum(flow.sent)
            is_relevant = flow.between or flow.markers or (flow.is_libvirt and not flow.forwarded)
            # Linux shows what an IPsec tunnel delivers a second time, decrypted, on the same
            # card. Such a connection has no packet going out, as its replies leave as ESP.
            incoming = isinstance(flow, Connection) and not any(flow.outgoing)
            if incoming and decrypted_bytes + size < self._esp_bytes:
                decrypted_bytes += size
            elif is_relevant or self._port or frozenset(flow.addresses) in bulk:
                if size or flow.missed:
                    streams.append(_stream(flow, usual_bytes))
            else:
                self.other_bytes += size
        if self._unparsed.markers:
            streams.append({**_stream(self._unparsed, {}), "protocol": "not IP"})
        return streams

    def _usual_bytes(self) -> dict[Service, int]:
        """Returns the size of each service's largest flow opened before the migration command."""
        sizes = dict.fromkeys(self._in_use, 0)
        for flow in (flow for flow in self._flows if not flow.fresh):
            for service in services_of(flow.addresses, flow.ports):
                sizes[service] = max(sizes.get(service, 0), sum(flow.sent))
        return sizes

    def _locate(self, data: bytearray, packet: Datagram, link: Link, outgoing: bool) -> None:
        is_macvtap = link.role is LinkRole.MACVTAP
        from_guest = link.role is not LinkRole.TUNNEL and outgoing == is_macvtap
        self.locator.add_packet(data, packet, link, from_guest)
        is_vm = from_guest and link.role is not LinkRole.POD
        if is_vm and len(self._guests) < MOST_GUEST_ADDRESSES:
            self._guests.add(packet.source)

    def _is_between(self, packet: Datagram) -> bool:
        ends = (packet.source, packet.destination)
        return any(one in self._own and other in self._peers for one, other in (ends, ends[::-1]))

    def _has_marker(self, data: bytearray, packet: Datagram) -> bool:
        counts: Counter[str] = Counter()
        self._markers.count(counts, data, packet.start, packet.end)
        return bool(counts)

    def _add_segment(self, data: bytearray, packet: Datagram, outgoing: bool, time: float) -> bool:
        source, destination = packet.source, packet.destination
        here, there, number, acknowledged, words, flags = _TCP.unpack_from(data, packet.start)
        key, opens = (TCP, source, destination, here, there), flags & (SYN | ACK) == SYN
        known, start = self._connections.get(key), packet.start + 4 * (words >> 4)
        if not known or (opens and known[0].replaced_by(known[1], number)):
            is_libvirt = data.startswith(LIBVIRT_RPC, start + 4, packet.end)
            if not self._should_follow(data, packet, (here, there), opens, is_libvirt):
                return False
            opened = Connection((source, destination), (here, there), self._markers)
            self._add_flow(opened, packet, fresh=bool(flags & SYN))
            self._connections[TCP, destination, source, there, here] = opened, 1
            known = self._connections[key] = opened, 0
        flow, side = known
        flow.outgoing[side] |= outgoing
        flow.add_flags(side, flags, number, acknowledged)
        if start < packet.end:
            new = flow.add(side, number + bool(flags & SYN), data, start, packet.end)
            self._add_activity(flow, new, time)
        return True

    def _should_follow(
        self, data: bytearray, packet: Datagram, ports: tuple[int, int], opens: bool, libvirt: bool
    ) -> bool:
        if self._port:
            return self._port in ports
        if self._is_between(packet) or self._has_marker(data, packet):
            return True
        # libvirt's control connection can come from anywhere, and be older than the command.
        if libvirt and not self._own.isdisjoint((packet.source, packet.destination)):
            return True
        # A platform may migrate between addresses that neither host lists, such as its pods'.
        is_guest_traffic = packet.source in self._guests or packet.destination in self._guests
        if not (opens and self._begun) or is_guest_traffic:
            return False
        self._third_party_flows += 1
        return self._third_party_flows <= MOST_THIRD_PARTY_FLOWS

    def _add_datagram(
        self, data: bytearray, packet: Datagram, interface: int, outgoing: bool, time: float
    ) -> bool:
        source, destination, protocol = packet[:3]
        between, ports = self._is_between(packet), (0, 0)
        has_header = protocol == UDP and not packet.continued and packet.end - packet.start >= 8
        if has_header:
            ports = _PORTS.unpack_from(data, packet.start)
            if between:
                self._latest_ports[source, destination] = ports
        elif protocol == ESP and not packet.continued and packet.end - packet.start >= 8:
            # The lab's own ESP has its port in both halves of the SPI.
            halves = _PORTS.unpack_from(data, packet.start)
            ports = halves if halves[0] == halves[1] else ports
        elif protocol == UDP:
            ports = self._latest_ports.get((source, destination), ports)
        if not outgoing and (protocol == ESP or Datagrams.IPSEC_PORT in ports):
            self._esp_bytes += packet.end - packet.start
        key = (protocol, source, destination, *ports)
        if key not in self._datagrams:
            wanted = (between and protocol not in ICMP) or self._port in ports
            if not (wanted or self._has_marker(data, packet)):
                return False
            opened = Datagrams((source, destination), ports, protocol)
            self._add_flow(opened, packet, fresh=True)
            self._datagrams[protocol, destination, source, ports[1], ports[0]] = opened, 1
            self._datagrams[key] = opened, 0
        flow, side = self._datagrams[key]
        flow.outgoing[side] |= outgoing
        start = packet.start + 8 * has_header
        if new := flow.add(side, interface, packet.end - start):
            self._markers.count(flow.markers, data, start, packet.end)
            if not packet.continued:
                flow.inspect(data, start, packet.end)
            self._add_activity(flow, new, time)
        return True

    def _add_flow(self, flow: Connection | Datagrams, packet: Datagram, fresh: bool) -> None:
        flow.fresh, flow.between = fresh and self._begun, self._is_between(packet)
        flow.forwarded = self._own.isdisjoint(flow.addresses)
        self._flows.append(flow)

    def _add_activity(self, flow: Connection | Datagrams, new_bytes: int, time: float) -> None:
        if new_bytes < LARGE_BYTES:
            return
        flow.first_time, flow.last_time = flow.first_time or time, time
        flow.large_bytes += new_bytes
        could_be_migration = (flow.fresh or flow.is_tunnel) and (flow.between or flow.forwarded)
        if self._begun and flow.large_bytes >= BULK_BYTES and (could_be_migration or flow.markers):
            self.moving_at = time


def _stream(flow: Connection | Datagrams, usual_bytes: Mapping[Service, int]) -> dict[str, Any]:
    service = services_of(flow.addresses, flow.ports)[1 - (flow.client or 0)]
    sent = [flow.sent[side] - flow.earlier_bytes[side] for side in (0, 1)]
    sender = int((sent[1], flow.sent[1]) > (sent[0], flow.sent[0]))
    identity = flow.identity()
    return {
        **identity._asdict(),
        "aborted": identity.protocol in ("QEMU", "Xen") and flow.closed_early,
        "port": flow.port,
        "bytes": sum(sent),
        "markers": dict(flow.markers - flow.earlier_markers),
        "earlier_markers": dict(flow.earlier_markers),
        "sender": _text(flow.addresses[sender]),
        "receiver": _text(flow.addresses[1 - sender]),
        "ports": [flow.ports[sender], flow.ports[1 - sender]],
        "first_number": flow.first_number,
        "outgoing": flow.outgoing[sender],
        "between_hosts": flow.between,
        "fresh": flow.fresh,
        "usual_bytes": usual_bytes.get(service) if flow.fresh else None,
        "migration_calls": flow.migration_calls and not flow.forwarded,
        "datagrams": isinstance(flow, Datagrams),
        "missed_bytes": flow.missed,
        "duration_s": flow.last_time - flow.first_time,
    }


def _text(address: bytes) -> str:
    family = socket.AF_INET if len(address) == 4 else socket.AF_INET6
    return socket.inet_ntop(family, address) if address else ""
