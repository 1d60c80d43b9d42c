"""No cipher: the direct connection, and a relay that shows what a user-space hop alone costs."""

from collections.abc import Iterator
from contextlib import contextmanager

from secmig.hosts.route import Route, StreamPath, Tcp
from secmig.tunnels.contract import SOCKET, Transport, TunnelRequest

# socat's own 8 KiB would make the relay dearer than the tunnels that it is the baseline for.
BUFFER_BYTES = 256 * 1024


class Direct(Transport):
    takes_cipher = False

    @contextmanager
    def open(self, route: Route, request: TunnelRequest) -> Iterator[StreamPath]:
        endpoint = Tcp(route.destination.address, request.port)
        yield StreamPath(dial=endpoint, listen=endpoint)


class Relay(Transport):
    has_processes = True
    host_programs = ("socat",)
    takes_cipher = False

    @contextmanager
    def open(self, route: Route, request: TunnelRequest) -> Iterator[StreamPath]:
        source, destination = route.source, route.destination
        port = request.port
        near_socat, far_socat = (
            [host.locate("socat", "socat"), "-b", str(BUFFER_BYTES), "-t", "60"]
            for host in (source, destination)
        )
        accept = f"TCP4-LISTEN:{port},bind={destination.address},range={source.address}/32"
        connect = f"TCP4:{destination.address}:{port},bind={source.address},nodelay"
        with (
            source.workspace() as near,
            destination.workspace() as far,
            destination.listening(
                [*far_socat, f"{accept},fork,reuseaddr,nodelay", f"UNIX-CONNECT:{far / SOCKET}"],
                port,
            ) as server,
            source.listening(
                [*near_socat, f"UNIX-LISTEN:{near / SOCKET},fork", connect], near / SOCKET
            ) as client,
        ):
            yield StreamPath(
                near / SOCKET,
                far / SOCKET,
                source_process=client,
                destination_process=server,
            )
