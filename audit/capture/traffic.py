"""The result of a packet capture: counts and metadata for each stream, and no payload."""

from collections.abc import Mapping
from dataclasses import dataclass, field

#: The usual maximum size of a TSO/GRO segment.
SEGMENT_BYTES = 64 << 10


@dataclass(frozen=True)
class Stream:
    #: QEMU, multifd, NBD, Xen, libvirt, TLS, SSH, ESP or WireGuard; otherwise TCP, UDP and so on.
    protocol: str
    #: The server's port, or the lower port if the start of the connection was not seen.
    port: int | None
    #: Payload in both directions since the command began, without retransmissions.
    bytes: int
    #: How often each marker was seen, since the command began and before it.
    markers: Mapping[str, int] = field(default_factory=dict)
    earlier_markers: Mapping[str, int] = field(default_factory=dict)
    version: str | None = None
    cipher: str | None = None
    return_cipher: str | None = None
    key_exchange: str | None = None
    mac: str | None = None
    return_mac: str | None = None
    sender_credential: str | None = None
    anonymous: bool = False
    #: Whether the protocol encrypts, or None if the traffic does not show that.
    encrypted: bool | None = None
    #: The sender is the end that sent more. `ports` has the sender's port, then the receiver's.
    sender: str = ""
    receiver: str = ""
    ports: tuple[int, int] = (0, 0)
    #: The opening TCP sequence number tells apart two connections that used the same ports.
    first_number: int | None = None
    #: The host that captured the stream is its sender.
    outgoing: bool = False
    between_hosts: bool = True
    #: The stream opened after the command began.
    fresh: bool = True
    #: The size of this client's largest earlier connection to this service. 0 if only the host's
    #: socket table showed one, and None if the service was not in use before the command.
    usual_bytes: int | None = None
    #: The stream carried libvirt's migration RPCs unencrypted.
    migration_calls: bool = False
    datagrams: bool = False
    #: The stream is an unencrypted migration that closed before it finished.
    aborted: bool = False
    #: Bytes that TCP's sequence numbers account for, and that the capture did not see.
    missed_bytes: int = 0
    #: The time from the stream's first large packet to its last.
    duration_s: float = 0.0


@dataclass(frozen=True)
class Traffic:
    streams: tuple[Stream, ...]
    #: Packets that the kernel dropped because the capture lagged, or None if not reported.
    dropped_packets: int | None = 0
    largest_packet_bytes: int = 0
    #: Bytes on the captured NICs since the command began that belong to none of the streams.
    other_bytes: int = 0
    interfaces: tuple[str, ...] = ()

    @property
    def lost_bytes(self) -> int | None:
        """An upper bound on the bytes that the capture missed, or None if drops are unknown."""
        if self.dropped_packets is None:
            return None
        missed = sum(
            stream.missed_bytes for stream in self.streams if stream.fresh and stream.between_hosts
        )
        return max(missed, self.dropped_packets * max(self.largest_packet_bytes, SEGMENT_BYTES))
