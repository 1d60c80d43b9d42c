"""TLS that the hypervisor speaks itself. secmig supplies only the certificates and the port."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from secmig.hosts import qemu
from secmig.hosts.capture.links import CaptureError
from secmig.hosts.capture.watch import handshake
from secmig.hosts.host import Host
from secmig.hosts.route import Carrier, Route, StreamPath, Tcp
from secmig.tunnels.certificates import credentials
from secmig.tunnels.contract import CIPHERS, DEFAULT, NULL, Library, Transport, TunnelRequest
from secmig.tunnels.suites import NOT_IN_TLS, SUITES


class QemuTls(Transport):
    carrier = Carrier.NATIVE_TLS
    lacks = NOT_IN_TLS | {NULL: "QEMU negotiates TLS without a cipher, then fails the migration"}

    def library(self, cipher: str) -> Library:
        return Library.GNUTLS

    @contextmanager
    def open(self, route: Route, request: TunnelRequest) -> Iterator[StreamPath]:
        endpoint = Tcp(route.destination.address, route.destination.free_port())
        with_group = qemu.version(route.destination) < (10, 2)
        with (
            credentials(route, request.wrong_key, _priority(request.cipher), with_group) as keys,
            _watching_handshake(route.destination, endpoint.port) as cipher_seen,
        ):
            yield StreamPath(
                endpoint, endpoint, self.carrier, keys, cipher_seen=cipher_seen, port=endpoint.port
            )


class LibvirtTunnel(QemuTls):
    """The stream rides in the TLS connection between the two libvirt daemons."""

    carrier = Carrier.LIBVIRT
    lacks = dict.fromkeys(
        set(CIPHERS) - {DEFAULT}, "libvirt chooses its tunnel's cipher itself: use libvirt:default"
    )


@contextmanager
def _watching_handshake(server: Host, port: int) -> Iterator[Callable[[], str | None]]:
    """Where the user may not capture, the cipher stays unknown."""

    def cipher() -> str | None:
        with suppress(CaptureError):
            return stream.cipher if seen and (stream := seen()) else None
        return None

    seen = None
    with ExitStack() as stack:
        with suppress(CaptureError):
            seen = stack.enter_context(handshake(server, port))
        yield cipher


def _priority(cipher: str | None) -> str | None:
    if not (suite := SUITES.get(cipher or "")):
        return None
    versions = ":-VERS-ALL:+VERS-TLS1.2" if suite.needs_tls12 else ""
    return f"NORMAL{versions}:-CIPHER-ALL:+{suite.gnutls}"
