"""Two hosts, and the path that a migration stream takes between them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.process import Process


@dataclass(frozen=True)
class Route:
    source: Host
    destination: Host

    @property
    def time_scale(self) -> int:
        return max(self.source.time_scale, self.destination.time_scale)

    def limit_cpu(self, limited: bool) -> None:
        for host in (self.source, self.destination):
            host.limit_cpu(limited)

    @contextmanager
    def at_full_speed(self) -> Iterator[None]:
        """Lifts both hosts' CPU limits, for work that is not timed."""
        self.limit_cpu(False)
        try:
            yield
        finally:
            self.limit_cpu(True)


@dataclass(frozen=True)
class Tcp:
    address: str
    port: int


#: A TCP address, or the path of a Unix socket.
Endpoint = Tcp | PurePosixPath


class Carrier(Enum):
    """What a tunnel asks of the hypervisor."""

    #: Only to connect to one endpoint and listen on another.
    STREAM = "a plain stream"
    NATIVE_TLS = "QEMU's own TLS"
    LIBVIRT = "libvirt's own tunnel"


@dataclass(frozen=True)
class Credentials:
    """A folder of X.509 files on each host, named as QEMU expects them."""

    source: PurePosixPath
    destination: PurePosixPath
    #: The name in the destination's certificate.
    hostname: str
    #: A GnuTLS priority string; null leaves the choice of cipher to the two ends.
    priority: str | None = None


@dataclass(frozen=True)
class StreamPath:
    """The source's hypervisor connects to `dial`; the destination's listens on `listen`."""

    dial: Endpoint
    listen: Endpoint
    carrier: Carrier = Carrier.STREAM
    #: With these the hypervisor speaks TLS itself. A tunnel that has its own TLS leaves them out.
    credentials: Credentials | None = None
    #: The tunnel's own process at each end.
    source_process: Process | None = None
    destination_process: Process | None = None
    #: The cipher that the two ends agreed on, once the stream has flowed.
    cipher_seen: Callable[[], str | None] = lambda: None
    #: Its protocol and key exchange, if it connected before the stream, and so before a capture.
    login_seen: Callable[[], tuple[str, str] | None] = lambda: None
    #: The destination's port, which tells this stream from others on the wire.
    port: int | None = None
    #: The address from which the source connects, where that is not its usual one.
    source_address: str | None = None
    #: The kernel carries it, in time that belongs to no process.
    in_kernel: bool = False
