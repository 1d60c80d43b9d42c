"""Every transport, and a tunnel: a transport with its cipher, if it takes one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from secmig.hosts.route import Route, StreamPath
from secmig.records.errors import InputError
from secmig.records.factors import choice
from secmig.records.tunnel import TunnelName, tunnel_name
from secmig.tunnels.contract import CIPHERS, Transport, TunnelRequest
from secmig.tunnels.ipsec import Ipsec
from secmig.tunnels.native import LibvirtTunnel, QemuTls
from secmig.tunnels.openssh import VENDOR_SUFFIX, OpenSsh
from secmig.tunnels.plain import Direct, Relay
from secmig.tunnels.stunnel import Stunnel
from secmig.tunnels.wireguard import WireGuard

TRANSPORTS: dict[str, Transport] = {
    "none": Direct(),
    "relay": Relay(),
    "ssh": OpenSsh(),
    "stunnel": Stunnel(),
    "tls": QemuTls(),
    "libvirt": LibvirtTunnel(),
    "ipsec": Ipsec(),
    "wireguard": WireGuard(),
}


@dataclass(frozen=True)
class Tunnel:
    parts: TunnelName
    transport: Transport

    @property
    def name(self) -> str:
        return str(self.parts)

    @property
    def cipher(self) -> str | None:
        return self.parts.cipher

    def refusal(self) -> str | None:
        return self.transport.lacks.get(self.cipher or "")

    @contextmanager
    def open(
        self, route: Route, connections: int = 1, wrong_key: bool = False, port: int | None = None
    ) -> Iterator[StreamPath]:
        port = port or route.destination.free_port()
        request = TunnelRequest(self.cipher, port, connections, wrong_key)
        with self.transport.open(route, request) as path:
            yield replace(path, port=port, in_kernel=self.transport.in_kernel)


def tunnel(value: object, custom: Mapping[str, Transport] = {}) -> Tunnel:
    """`custom` holds the study's own tunnels, by their level."""
    written = tunnel_name(str(value).lower())
    if str(written) in custom:
        return Tunnel(written, custom[str(written)])
    name = choice(*TRANSPORTS)(written.transport)
    transport = TRANSPORTS[name]
    if not transport.takes_cipher:
        if written.suffix:
            raise InputError(f"{value!r} has a cipher, and {name} takes none")
        return Tunnel(TunnelName(name), transport)
    if not written.suffix:
        raise InputError(f"{value!r} needs a cipher, as in '{name}:aes256-gcm'")
    cipher = choice(*CIPHERS)(written.suffix.strip().removesuffix(VENDOR_SUFFIX))
    return Tunnel(TunnelName(name, cipher), transport)
