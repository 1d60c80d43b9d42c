"""The kernel's WireGuard, with an interface for each tunnel."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from secmig.tunnels.contract import TunnelRequest
from secmig.tunnels.kernel import KernelTunnel, TunnelEnd, configured


class WireGuard(KernelTunnel):
    takes_cipher = False

    @contextmanager
    def joined(
        self, source: TunnelEnd, destination: TunnelEnd, request: TunnelRequest
    ) -> Iterator[None]:
        near, far, stranger = (X25519PrivateKey.generate() for _ in range(3))
        own, wire = stranger if request.wrong_key else near, destination.host.address
        with (
            _end(destination, source, request, far, near, "listen-port {port} peer {peer}"),
            _end(source, destination, request, own, far, f"peer {{peer}} endpoint {wire}:{{port}}"),
        ):
            yield

    def cipher_seen(self, source: TunnelEnd, request: TunnelRequest) -> str | None:
        """WireGuard has one cipher, so a handshake that the kernel reports is a report of it."""
        said = source.host.run(["wg", "show", _interface(request), "latest-handshakes"])
        return request.cipher if any(word != "0" for word in said.split()[1::2]) else None


def _interface(request: TunnelRequest) -> str:
    return f"secmig{request.port}"


@contextmanager
def _end(
    own: TunnelEnd,
    peer: TunnelEnd,
    request: TunnelRequest,
    key: X25519PrivateKey,
    peer_key: X25519PrivateKey,
    settings: str,
) -> Iterator[None]:
    name, public = _interface(request), b64encode(peer_key.public_key().public_bytes_raw()).decode()
    set_up = f"link add {name} up type wireguard\n"
    set_up += f"address add {own.address} peer {peer.address} dev {name}\n"
    with configured(own.host, "WireGuard", set_up, f"link delete {name}\n"):
        words = settings.format(port=request.port, peer=public).split()
        command = ["wg", "set", name, "private-key", "/dev/stdin", *words]
        own.host.feed([*command, "allowed-ips", peer.address], b64encode(key.private_bytes_raw()))
        yield
