"""What a capture saw. It holds no payload."""

from collections.abc import Mapping
from dataclasses import dataclass, field

#: This is the usual limit of an offloaded segment.
SEGMENT_BYTES = 64 << 10


@dataclass(frozen=True)
class Stream:
    #: QEMU, multifd, NBD, Xen, libvirt, TLS, SSH, ESP or WireGuard; otherwise TCP, UDP and so on.
    protocol: str
    #: This is the server's port. Of a connection whose start was not seen, it is the lower port.
    port: int | None
    #: This counts each byte of payload once, in both directions, since the command began.
    bytes: int
    #: These give how often each marker was seen, since the command began and before it.
    markers: Mapping[str, int] = field(default_factory=dict)
    earlier_markers: Mapping[str, int] = field(default_factory=dict)
    version: str | None = None
    cipher: str | None = None
    return_cipher: str | None = None
    key_exchange: str | None = None
    sender_credential: str | None = None
    anonymous: bool = False
    #: This is what its protocol says, or None where the traffic does not show it.
    encrypted: bool | None = None
    #: Most bytes went from the sender to the receiver. `ports` has theirs, in that order.
    sender: str = ""
    receiver: str = ""
    ports: tuple[int, int] = (0, 0)
    #: The opening TCP sequence number tells apart two connections that used the same ports.
    first_number: int | None = None
    #: Most bytes left the host that captured it.
    outgoing: bool = False
    between_hosts: bool = True
    #: It opened after the command began.
    fresh: bool = True
    datagrams: bool = False
    #: It is a migration in the clear that closed before its end.
    aborted: bool = False
    #: TCP's sequence numbers account for these bytes, and the capture did not see them.
    missed_bytes: int = 0
    #: This runs from its first large packet to its last.
    duration_s: float = 0.0


@dataclass(frozen=True)
class Traffic:
    streams: tuple[Stream, ...]
    #: The kernel dropped these because the capture lagged. None means that it did not say.
    dropped_packets: int | None = 0
    largest_packet_bytes: int = 0
    #: These crossed the same cards since the command began, and are in none of the streams.
    other_bytes: int = 0
    interfaces: tuple[str, ...] = ()

    @property
    def lost_bytes(self) -> int | None:
        """Gives the most that can have passed unseen, or None if there is no bound."""
        if self.dropped_packets is None:
            return None
        missed = sum(
            each.missed_bytes for each in self.streams if each.fresh and each.between_hosts
        )
        return max(missed, self.dropped_packets * max(self.largest_packet_bytes, SEGMENT_BYTES))
