"""Find the addresses and the payload in a packet, without copying it.

dpkt copies a packet once for each layer, which a migration outruns, so the few header fields
that are needed are read in place.
"""

from __future__ import annotations

import socket
import struct
from typing import NamedTuple

TCP, UDP, ESP = 6, 17, 50
ICMP = (1, 58)
ETHERTYPES = frozenset([0x0800, 0x86DD, 0x8100, 0x88A8])

_IPV4 = struct.Struct("!BxH2xHxB2x4s4s")
_IPV6 = struct.Struct("!4xHBx16s16s")
_SHORT = struct.Struct("!H")
_IPV6_OPTIONS, _IPV6_FRAGMENT, _AUTHENTICATION = (0, 43, 60), 44, 51
_VXLAN_PORTS, _GENEVE_PORT = (4789, 8472), 6081
_GRE, _IP_IN_IP, _BRIDGED_ETHERNET = 47, (4, 41), 0x6558


class Datagram(NamedTuple):
    source: bytes
    destination: bytes
    protocol: int
    #: Buffer offsets of the start of the transport header and the end of the payload.
    start: int
    end: int
    #: A fragment after the first, which has no transport header.
    continued: bool


def datagram(data: bytearray, start: int, end: int) -> Datagram | None:
    """Parses the IP header at `start`, skipping any VLAN tags. Returns None if there is none.

    Kernels differ in which tags they strip and which type they then report, so the bytes decide.
    """
    while end - start >= _IPV4.size:
        version = data[start] >> 4
        packet = _ipv4(data, start, end) if version == 4 else None
        packet = _ipv6(data, start, end) if version == 6 else packet
        like_a_tag = _SHORT.unpack_from(data, start + 2)[0] in ETHERTYPES
        if not like_a_tag or (packet and packet.end == end):
            return packet
        start += 4
    return None


def innermost(data: bytearray, packet: Datagram) -> Datagram:
    """Unwraps VXLAN, Geneve, GRE and IP in IP, none of which encrypts."""
    start, end = packet.start, packet.end
    if packet.continued or end - start < 20:
        return packet
    inner = frame = None
    if packet.protocol == UDP:
        port = _SHORT.unpack_from(data, start + 2)[0]
        if port in _VXLAN_PORTS:
            frame = start + 16
        elif port == _GENEVE_PORT:
            frame = start + 16 + 4 * (data[start + 8] & 0x3F)
    elif packet.protocol == _GRE:
        # A checksum, a key and a sequence number each add four bytes.
        body = start + 4 + 4 * bin(data[start] & 0xB0).count("1")
        if _SHORT.unpack_from(data, start + 2)[0] == _BRIDGED_ETHERNET:
            frame = body
        else:
            inner = datagram(data, body, end)
    elif packet.protocol in _IP_IN_IP:
        inner = datagram(data, start, end)
    if frame and frame + 14 <= end and _SHORT.unpack_from(data, frame + 12)[0] in ETHERTYPES:
        inner = datagram(data, frame + 14, end)
    return inner or packet


def packed(address: str) -> bytes:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.inet_pton(family, address.partition("%")[0])


def _ipv4(data: bytearray, start: int, end: int) -> Datagram | None:
    first, length, fragment, protocol, source, destination = _IPV4.unpack_from(data, start)
    header = 4 * (first & 15)
    # An offloaded segment of more than 64 KiB gives its length as 0.
    length = length or end - start
    if not _IPV4.size <= header <= length <= end - start:
        return None
    packet = Datagram(
        source, destination, protocol, start + header, start + length, bool(fragment & 0x1FFF)
    )
    return _past_extensions(data, packet, ()) if protocol == _AUTHENTICATION else packet


def _ipv6(data: bytearray, start: int, end: int) -> Datagram | None:
    body = start + _IPV6.size
    if body > end:
        return None
    length, protocol, source, destination = _IPV6.unpack_from(data, start)
    if body + length > end or not (length or end - body > 0xFFFF):
        return None
    packet = Datagram(source, destination, protocol, body, body + length if length else end, False)
    if protocol in (TCP, UDP, ESP):
        return packet
    return _past_extensions(data, packet, (*_IPV6_OPTIONS, _IPV6_FRAGMENT))


def _past_extensions(data: bytearray, packet: Datagram, kinds: tuple[int, ...]) -> Datagram:
    protocol, at, continued = packet.protocol, packet.start, packet.continued
    while protocol in (*kinds, _AUTHENTICATION) and at + 8 <= packet.end and not continued:
        if protocol == _IPV6_FRAGMENT:
            size, continued = 8, _SHORT.unpack_from(data, at + 2)[0] >= 8
        elif protocol == _AUTHENTICATION:
            size = 4 * (data[at + 1] + 2)
        else:
            size = 8 * (data[at + 1] + 1)
        protocol, at = data[at], min(at + size, packet.end)
    return packet._replace(protocol=protocol, start=at, continued=continued)
