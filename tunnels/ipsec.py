"""IPsec: the kernel's ESP in tunnel mode, with keys that secmig sets and no IKE daemon."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from secmig.records.tunnel import DEFAULT, NULL
from secmig.tunnels.contract import TunnelRequest
from secmig.tunnels.kernel import KernelTunnel, TunnelEnd, configured


class EspCipher(NamedTuple):
    #: `aead` authenticates by itself, and `enc` needs an HMAC.
    kind: str
    kernel_name: str
    #: The key of a counter mode ends in a salt of 32 bits.
    key_bits: int


_CIPHERS = {
    "aes128-gcm": EspCipher("aead", "rfc4106(gcm(aes))", 160),
    "aes256-gcm": EspCipher("aead", "rfc4106(gcm(aes))", 288),
    "chacha20-poly1305": EspCipher("aead", "rfc7539esp(chacha20,poly1305)", 288),
    "aes128-cbc": EspCipher("enc", "cbc(aes)", 128),
    "aes256-cbc": EspCipher("enc", "cbc(aes)", 256),
    "aes128-ctr": EspCipher("enc", "rfc3686(ctr(aes))", 160),
    "aes256-ctr": EspCipher("enc", "rfc3686(ctr(aes))", 288),
    "3des-cbc": EspCipher("enc", "cbc(des3_ede)", 192),
    NULL: EspCipher("enc", "ecb(cipher_null)", 0),
}
_LACKS = {DEFAULT: "secmig sets ESP's keys itself, so nothing negotiates a cipher: name one"}


class Ipsec(KernelTunnel):
    lacks = _LACKS

    @contextmanager
    def joined(
        self, source: TunnelEnd, destination: TunnelEnd, request: TunnelRequest
    ) -> Iterator[None]:
        there, back, stranger = (_algorithms(request) for _ in range(3))
        sent = stranger if request.wrong_key else there
        with (
            configured(
                destination.host, "ESP", *_batches(destination, source, request, back, there)
            ),
            configured(source.host, "ESP", *_batches(source, destination, request, sent, back)),
        ):
            yield

    def cipher_seen(self, source: TunnelEnd, request: TunnelRequest) -> str | None:
        # The keys are cut on the host, so that they reach no log.
        listing = 'ip -s xfrm state list src "$0" spi "$1" | sed -E "s/0x[0-9a-f]{16,}//"'
        return cipher_in(source.host.run(["sh", "-c", listing, source.host.address, _spi(request)]))


def cipher_in(state: str) -> str | None:
    """Reads `ip -s xfrm state`."""
    algorithm = re.search(r"(?m)^\s*(aead|enc) (\S+)(?: +\((\d+) bits\))?", state)
    if not (algorithm and re.search(r"lifetime current:\s*[1-9]", state)):
        return None
    seen = EspCipher(algorithm[1], algorithm[2], int(algorithm[3] or 0))
    return next((name for name, cipher in _CIPHERS.items() if cipher == seen), seen.kernel_name)


def _spi(request: TunnelRequest) -> str:
    """ESP hides the ports, so both halves of the SPI hold the port, for the capture to read."""
    return hex(request.port << 16 | request.port)


def _algorithms(request: TunnelRequest) -> str:
    kind, name, key_bits = _CIPHERS[request.cipher or ""]
    key = f"0x{secrets.token_hex(key_bits // 8)}" if key_bits else '""'
    hmac = "" if kind == "aead" else f"auth-trunc hmac(sha256) 0x{secrets.token_hex(32)}"
    return f"{kind} {name} {key} {hmac} 128"


def _batches(
    own: TunnelEnd, peer: TunnelEnd, request: TunnelRequest, outward: str, inward: str
) -> tuple[str, str]:
    """Returns the `ip` commands that set one end up, and those that take it down."""
    tunnel = f"mode tunnel reqid {request.port}"
    additions = {}
    for way, sender, receiver, algorithms in (
        ("out", own, peer, outward),
        ("in", peer, own, inward),
    ):
        outside = f"src {sender.host.address} dst {receiver.host.address} proto esp"
        state = f"xfrm state {{}} {outside} spi {_spi(request)}"
        policy = f"xfrm policy {{}} src {sender.address} dst {receiver.address} dir {way}"
        additions[state] = f"{tunnel} replay-window 1024 {algorithms}"
        additions[policy] = f"tmpl {outside} {tunnel}"
    additions[f"address {{}} {own.address}/32 dev lo"] = ""
    additions[f"route {{}} {peer.address}"] = f"via {peer.host.address} src {own.address}"
    return (
        "".join(f"{what.format('add')} {how}\n" for what, how in additions.items()),
        "".join(f"{what.format('delete')}\n" for what in reversed(additions)),
    )
