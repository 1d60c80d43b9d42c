"""Identifies a TCP connection's protocol by each end's first bytes, never by its port."""

from __future__ import annotations

from . import ssh, tls
from .identity import Identity

_MULTIFD = b"\x11\x22\x33\x44"
# xl's two banners, libxl's header and libxc's. A toolstack may put words of its own first.
_XEN = (b"Xen saved domain, xl format", b"xl migration receiver ready", b"LibxlFmt")
_LIBXC = b"\xff" * 8 + b"XENF"
_LIBVIRT_PROGRAMS = (b"\x20\x00\x80\x86", b"\x20\x00\x80\x87", b"keep")
_NBD_STARTTLS = b"IHAVEOPT\0\0\0\x05\0\0\0\0"
_NBD_STARTTLS_ACCEPTED = b"\x00\x03\xe8\x89\x04\x55\x65\xa9\0\0\0\x05\0\0\0\x01\0\0\0\0"
_NBD_REQUESTS = (b"\x25\x60\x95\x13", b"\x21\xe4\x1c\x71")


def identify(client: bytes, server: bytes) -> Identity:
    # Either end of a migration may be the one that connects.
    for data in (client, server):
        if data.startswith(b"QEVM"):
            return Identity("QEMU", False)
        if data.startswith(_MULTIFD):
            return Identity("multifd", False)
    if server.startswith(b"NBDMAGIC"):
        return _nbd(client, server)
    if tls.begins(client) or tls.begins(server):
        return tls.identify(client, server)
    if ssh.begins(client) or ssh.begins(server):
        return ssh.identify(client, server)
    if client[4:8] in _LIBVIRT_PROGRAMS:
        # SASL may encrypt what follows the first calls.
        return Identity("libvirt")
    if any(magic in data for magic in (*_XEN, _LIBXC) for data in (client, server)):
        return Identity("Xen", False)
    return Identity("TCP")


def identify_midway(*directions: bytes) -> Identity:
    """Identifies a connection whose handshake was missed, and whose cipher is thus unknown."""
    return Identity("TLS" if any(map(tls.continues, directions)) else "TCP")


def _nbd(client: bytes, server: bytes) -> Identity:
    """Identifies NBD, which is encrypted if STARTTLS comes before any request."""
    options, asked, hello = client.partition(_NBD_STARTTLS)
    _, accepted, handshake = server.partition(_NBD_STARTTLS_ACCEPTED)
    clear = options if asked and accepted else client
    if any(magic in clear for magic in _NBD_REQUESTS):
        return Identity("NBD", False)
    return tls.identify(hello, handshake)._replace(protocol="NBD")
