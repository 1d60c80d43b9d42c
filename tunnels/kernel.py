"""What the kernel's tunnels share: addresses of their own, and a ping that tries their keys."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from ipaddress import IPv4Address

from secmig.hosts.host import Host
from secmig.hosts.link import round_trip_ms, run_needing
from secmig.hosts.route import Route, StreamPath, Tcp
from secmig.records.errors import SecmigError
from secmig.tunnels.contract import KeyRefusedError, Library, Transport, TunnelRequest

#: The upper half of the range that RFC 2544 sets aside. The lab has the lower half.
_INSIDE = IPv4Address("198.19.0.0")
#: A wrong key gets no answer at all. WireGuard repeats a lost handshake only after 5 s.
REFUSAL_WAIT_S, ANSWER_WAIT_S = 6, 60


@dataclass(frozen=True)
class TunnelEnd:
    host: Host
    #: Its address inside the tunnel.
    address: str


class KernelTunnel(Transport):
    in_kernel = True

    def library(self, cipher: str) -> Library | None:
        return None

    @abstractmethod
    def joined(
        self, source: TunnelEnd, destination: TunnelEnd, request: TunnelRequest
    ) -> AbstractContextManager[object]:
        """Sets both ends up with new keys, and takes them down on leaving."""

    @abstractmethod
    def cipher_seen(self, source: TunnelEnd, request: TunnelRequest) -> str | None:
        """Asks the source's kernel. Returns None if no packet has gone through."""

    @contextmanager
    def open(self, route: Route, request: TunnelRequest) -> Iterator[StreamPath]:
        # Each open tunnel has a port of its own, and so addresses of its own.
        first = _INSIDE + request.port % 16384 * 4
        source = TunnelEnd(route.source, str(first + 1))
        destination = TunnelEnd(route.destination, str(first + 2))
        with self.joined(source, destination, request):
            if _answers(source, destination, request):
                endpoint = Tcp(destination.address, request.port)
                yield StreamPath(
                    endpoint,
                    endpoint,
                    cipher_seen=lambda: self.cipher_seen(source, request),
                    source_address=source.address,
                )
                return
        if request.wrong_key:
            # Silence is a refusal only if the same tunnel works with the right key.
            with self.open(route, replace(request, wrong_key=False)):
                raise KeyRefusedError(f"the kernel of {route.destination.name} refused the key")
        raise SecmigError(f"{route.destination.name} does not answer through the tunnel")


def _answers(source: TunnelEnd, destination: TunnelEnd, request: TunnelRequest) -> bool:
    wait_s = REFUSAL_WAIT_S if request.wrong_key else ANSWER_WAIT_S
    return round_trip_ms(source.host, destination.address, wait_s) is not None


@contextmanager
def configured(host: Host, what: str, set_up: str, take_down: str) -> Iterator[None]:
    """Runs two batches of `ip` commands, which keeps their keys out of arguments and logs."""
    with host.workspace({"up": set_up, "down": take_down}) as folder:
        try:
            run_needing(host, what, ["ip", "-batch", folder / "up"])
            yield
        finally:
            with suppress(SecmigError):
                host.run(["ip", "-force", "-batch", folder / "down"])
