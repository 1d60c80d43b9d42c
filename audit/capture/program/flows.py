"""The state that the capture keeps for each TCP connection or datagram flow."""

from __future__ import annotations

import zlib
from collections import Counter

from .identity import Identity
from .packets import ESP, TCP, UDP
from .sequence import Markers, Sequence

#: Keystrokes, heartbeats and acknowledgements are smaller than this. A migration's packets are not.
LARGE_BYTES = 512
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10

_SAMPLE_BYTES = 256 << 10
_WIREGUARD_HANDSHAKES = {1: 148, 2: 92, 3: 64}
_WIREGUARD_DATA = 4
#: A complete migration stream ends in QEMU's JSON device description, or xl's unpause request.
_STREAM_ENDINGS = (b"}]}", b"to unpause\0")
#: The program number and version in a libvirt RPC header, between the length and the procedure.
LIBVIRT_RPC = b"\x20\x00\x80\x86\0\0\0\x01"
#: The RPC procedure numbers of all migration calls, from libvirt's remote_protocol.x.
_MIGRATION_PROCEDURES = frozenset([61, 62, 63, 108, 109, 148, *range(213, 219), *range(302, 308)])


class Flow:
    """A two-way flow. Side 0 sent the first captured packet, and side 1 received it."""

    #: The flow opened after the command began.
    fresh = False
    #: The flow runs between the source's and the destination's own addresses.
    between = False
    #: Neither endpoint of the flow is an address of this host.
    forwarded = False
    is_tunnel = False
    #: Whether the flow carried unencrypted libvirt RPC, and whether that included migration calls.
    is_libvirt = migration_calls = False
    #: The side that opened the flow, or None if its start was not seen.
    client: int | None = None
    first_number: int | None = None

    def __init__(self, addresses: tuple[bytes, bytes], ports: tuple[int, int]) -> None:
        self.addresses, self.ports = addresses, ports
        self.markers: Counter[str] = Counter()
        self.earlier_bytes, self.earlier_markers = [0, 0], Counter[str]()
        self.large_bytes = 0
        self.first_time = self.last_time = 0.0
        #: For each side, whether any of its packets left the host.
        self.outgoing = [False, False]


class Connection(Flow):
    def __init__(
        self, addresses: tuple[bytes, bytes], ports: tuple[int, int], markers: Markers
    ) -> None:
        super().__init__(addresses, ports)
        self._search = markers
        self._sides: list[Sequence | None] = [None, None]
        self._closed = False

    @property
    def port(self) -> int:
        return min(self.ports) if self.client is None else self.ports[1 - self.client]

    @property
    def sent(self) -> list[int]:
        return [side.seen if side else 0 for side in self._sides]

    @property
    def missed(self) -> int:
        return sum(side.missed for side in self._sides if side)

    @property
    def closed_early(self) -> bool:
        """Whether the connection closed without the trailer that ends a QEMU or xl migration."""
        whole = any(side.ending.endswith(_STREAM_ENDINGS) for side in self._sides if side)
        return self._closed and not whole

    def replaced_by(self, side: int, number: int) -> bool:
        """Whether a SYN with this sequence number opens a new connection on the same ports."""
        known = self._sides[side]
        return known is not None and known.first != (number + 1) % (1 << 32)

    def add_flags(self, side: int, flags: int, number: int, acknowledged: int) -> None:
        self._closed |= bool(flags & (FIN | RST))
        if flags & SYN:
            self.client = 1 - side if flags & ACK else side
            self.first_number = (acknowledged - 1) % (1 << 32) if flags & ACK else number
            self._side(side, number + 1)
        if flags & ACK and not flags & RST:
            self._side(1 - side, acknowledged).acknowledge(acknowledged)

    def add(self, side: int, number: int, data: bytearray, start: int, end: int) -> int:
        if data.startswith(LIBVIRT_RPC, start + 4, end):
            procedure = int.from_bytes(data[start + 12 : start + 16], "big")
            self.is_libvirt = True
            self.migration_calls |= procedure in _MIGRATION_PROCEDURES
        return self._side(side, number).add(number, data, start, end)

    def identity(self) -> Identity:
        # Importing dpkt takes time that the start of a capture cannot spare.
        from . import protocols

        openings = [side.opening if side else b"" for side in self._sides]
        if self.client is None:
            return Identity("libvirt") if self.is_libvirt else protocols.identify_midway(*openings)
        return protocols.identify(openings[self.client], openings[1 - self.client])

    def _side(self, side: int, first: int) -> Sequence:
        known = self._sides[side] or Sequence(first, self._search, self.markers)
        self._sides[side] = known
        return known


class Datagrams(Flow):
    """A UDP or ESP flow. A packet can show on several interfaces, so only the busiest counts."""

    IPSEC_PORT = 4500
    client = 0
    missed = 0
    closed_early = False

    def __init__(
        self, addresses: tuple[bytes, bytes], ports: tuple[int, int], protocol: int
    ) -> None:
        super().__init__(addresses, ports)
        self.sent = [0, 0]
        self._protocol = protocol
        self._by_interface: Counter[tuple[int, int]] = Counter()
        self._like_wireguard = protocol == UDP
        self._is_ipsec = protocol == ESP or (protocol == UDP and self.IPSEC_PORT in ports)
        self._sample = bytearray()

    @property
    def port(self) -> int | None:
        return self.IPSEC_PORT if self.IPSEC_PORT in self.ports else min(self.ports) or None

    def add(self, side: int, interface: int, size: int) -> int:
        """Counts a datagram, and returns how many of its bytes are new."""
        self._by_interface[side, interface] += size
        new = max(0, self._by_interface[side, interface] - self.sent[side])
        self.sent[side] += new
        return new

    def inspect(self, data: bytearray, start: int, end: int) -> None:
        size = end - start
        if self._like_wireguard:
            kind = int.from_bytes(data[start : start + 4], "little")
            is_data = kind == _WIREGUARD_DATA and size >= 32
            self._like_wireguard = is_data or _WIREGUARD_HANDSHAKES.get(kind) == size
        self.is_tunnel = self._is_ipsec or self._like_wireguard
        if size >= LARGE_BYTES and len(self._sample) < _SAMPLE_BYTES:
            self._sample += data[start + 16 : min(end, start + 1024)]

    def identity(self) -> Identity:
        # ESP does not show its cipher, which may be null. Ciphertext does not compress.
        random = len(zlib.compress(self._sample, 1)) > 0.98 * len(self._sample)
        if self._like_wireguard and random:
            return Identity("WireGuard", True, None, "chacha20-poly1305", "x25519")
        if self._is_ipsec:
            return Identity("ESP", True if random else None)
        names = {UDP: "UDP", TCP: "TCP"}
        return Identity(names.get(self._protocol, f"IP protocol {self._protocol}"))
