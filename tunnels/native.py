"""TLS that the hypervisor speaks itself. secmig supplies only the certificates and the port."""

from collections.abc import Iterator
from contextlib import contextmanager

from secmig.hosts import qemu
from secmig.hosts.route import Carrier, Route, StreamPath, Tcp
from secmig.records.tunnel import DEFAULT, NULL
from secmig.tunnels.certificates import credentials
from secmig.tunnels.contract import CIPHERS, Library, Transport, TunnelRequest
from secmig.tunnels.suites import NOT_IN_TLS, SUITES


class QemuTls(Transport):
    carrier = Carrier.NATIVE_TLS
    cipher_on_wire = True
    lacks = NOT_IN_TLS | {NULL: "QEMU negotiates TLS without a cipher, then fails the migration"}

    def library(self, cipher: str) -> Library:
        return Library.GNUTLS

    @contextmanager
    def open(self, route: Route, request: TunnelRequest) -> Iterator[StreamPath]:
        endpoint = Tcp(route.destination.address, request.port)
        with_group = qemu.version(route.destination) < (10, 2)
        with credentials(route, request.wrong_key, _priority(request.cipher), with_group) as keys:
            yield StreamPath(endpoint, endpoint, self.carrier, keys)


class LibvirtTunnel(QemuTls):
    """The stream rides in the TLS connection between the two libvirt daemons."""

    carrier = Carrier.LIBVIRT
    lacks = dict.fromkeys(
        set(CIPHERS) - {DEFAULT}, "libvirt chooses its tunnel's cipher itself: use libvirt:default"
    )


def _priority(cipher: str | None) -> str | None:
    if not (suite := SUITES.get(cipher or "")):
        return None
    versions = ":-VERS-ALL:+VERS-TLS1.2" if suite.needs_tls12 else ""
    return f"NORMAL{versions}:-CIPHER-ALL:+{suite.gnutls}"
