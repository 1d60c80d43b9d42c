"""What an SSH connection negotiated, from both ends' KEXINIT (RFC 4253, section 7.1)."""

from __future__ import annotations

import re
import struct

from dpkt import ssl

from .identity import NULL_CIPHER, Identity

# A server may send other lines before its own version.
_BANNER = re.compile(rb"(?:[^\n]{0,255}\n){0,20}?SSH-(?:2\.0|1\.99)-[^\n]{0,255}\n")
_NAME = re.compile(rb"[\w@.+/=-]{1,64}")
_KEXINIT = b"\x14"
#: Positions among the lists of a KEXINIT. The list for what the client sends comes first.
_KEY_EXCHANGE, _CIPHERS, _MACS = 0, slice(2, 4), slice(4, 6)
_VERSION = "SSH 2.0"


def begins(data: bytes) -> bool:
    return bool(_BANNER.match(data))


def identify(client: bytes, server: bytes) -> Identity:
    # The first of the client's choices that the server has wins.
    chosen = [
        next((name.decode() for name in wanted if name in offered and _NAME.fullmatch(name)), "")
        for wanted, offered in zip(_offers(client), _offers(server))  # noqa: B905 (Python 3.9)
    ]
    if not chosen or not all(chosen[_CIPHERS]):
        return Identity("SSH", None, _VERSION)
    names = [name.partition("@")[0] for name in chosen]
    exchange, ciphers = names[_KEY_EXCHANGE] or None, names[_CIPHERS]
    if "none" in ciphers:
        return Identity("SSH", False, _VERSION, NULL_CIPHER, exchange)
    # An authenticated cipher ignores the MAC that was negotiated.
    macs = [
        None if ciphers[side].endswith(("-gcm", "-poly1305")) else names[_MACS][side]
        for side in (0, 1)
    ]
    if "" in macs:
        return Identity("SSH", None, _VERSION)
    identity = Identity("SSH", True, _VERSION, ciphers[0], exchange, mac=macs[0])
    return identity._replace(return_cipher=ciphers[1], return_mac=macs[1])


def _offers(data: bytes) -> list[list[bytes]]:
    banner = _BANNER.match(data)
    if not banner or not data.startswith(_KEXINIT, banner.end() + 5):
        return []
    # The packet's length, the padding's length, the type and a cookie come first.
    rest, offers = data[banner.end() + 22 :], []
    for _ in range(_MACS.stop):
        try:
            names, size = ssl.parse_variable_array(rest, 4)
        except struct.error:
            return []
        if size > len(rest):
            return []
        offers.append(names.split(b","))
        rest = rest[size:]
    return offers
