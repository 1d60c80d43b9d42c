"""Every transport, and a tunnel's name: a transport, with its cipher if it takes one."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from secmig.hosts.route import Route, StreamPath
from secmig.records.errors import InputError
from secmig.records.factors import choice
from secmig.tunnels.contract import CIPHERS, NULL, Transport, TunnelRequest
from secmig.tunnels.native import LibvirtTunnel, QemuTls
from secmig.tunnels.openssh import VENDOR_SUFFIX, OpenSsh
from secmig.tunnels.plain import Direct, Relay
from secmig.tunnels.stunnel import Stunnel

TRANSPORTS: dict[str, Transport] = {
    "none": Direct(),
    "relay": Relay(),
    "ssh": OpenSsh(),
    "stunnel": Stunnel(),
    "tls": QemuTls(),
    "libvirt": LibvirtTunnel(),
}


@dataclass(frozen=True)
class Tunnel:
    name: str
    transport: Transport
    cipher: str | None

    def refusal(self) -> str | None:
        return self.transport.lacks.get(self.cipher or "")

    @property
    def hides(self) -> bool:
        """It claims to keep the stream secret."""
        return self.cipher not in (None, NULL)

    def open(
        self, route: Route, connections: int = 1, wrong_key: bool = False
    ) -> AbstractContextManager[StreamPath]:
        return self.transport.open(route, TunnelRequest(self.cipher, connections, wrong_key))


def tunnel(value: object) -> Tunnel:
    written, _, written_cipher = str(value).lower().partition(":")
    name = choice(*TRANSPORTS)(written)
    transport = TRANSPORTS[name]
    if not transport.encrypts:
        if written_cipher:
            raise InputError(f"{value!r} has a cipher, and {name} takes none")
        return Tunnel(name, transport, None)
    if not written_cipher:
        raise InputError(f"{value!r} needs a cipher, as in '{name}:aes256-gcm' or '{name}:default'")
    cipher = choice(*CIPHERS)(written_cipher.strip().removesuffix(VENDOR_SUFFIX))
    return Tunnel(f"{name}:{cipher}", transport, cipher)
