"""What a TLS handshake negotiated, and what credential its client showed."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from dpkt import dpkt, ssl

from .identity import NULL_CIPHER, Identity

_ALERT, _HANDSHAKE, _APPLICATION_DATA = 21, 22, 23
_CLIENT_HELLO, _SERVER_HELLO, _CERTIFICATE = 1, 2, 11
_SERVER_KEY_EXCHANGE, _CLIENT_KEY_EXCHANGE = 12, 16
_PRE_SHARED_KEY, _SUPPORTED_VERSIONS, _KEY_SHARE = 41, 43, 51
#: The sizes of encrypted TLS 1.3 records: an empty Certificate, a Finished with SHA-256
#: or SHA-384, and the two in one record. Any real certificate is larger than all of them.
_EMPTY_CERTIFICATE, _FINISHED, _EMPTY_AND_FINISHED = 25, (53, 69), (61, 77)
_NAMED_CURVE = b"\x03"
_RETRY_RANDOM = hashlib.sha256(b"HelloRetryRequest").digest()
_VERSIONS = {0x300: "SSL 3.0", 0x301: "TLS 1.0", 0x302: "TLS 1.1", 0x303: "TLS 1.2"}
_VERSIONS[0x304] = "TLS 1.3"
#: RFC 9150's suites, which authenticate and do not encrypt. dpkt does not list them.
_INTEGRITY_ONLY = (0xC0B4, 0xC0B5)
_GROUPS = {
    23: "secp256r1",
    24: "secp384r1",
    25: "secp521r1",
    29: "x25519",
    30: "x448",
    **{256 + index: f"ffdhe{bits}" for index, bits in enumerate((2048, 3072, 4096, 6144, 8192))},
    0x11EB: "secp256r1mlkem768",
    0x11EC: "x25519mlkem768",
    0x11ED: "secp384r1mlkem1024",
}


def begins(data: bytes) -> bool:
    return data[:2] == b"\x16\x03"


def continues(data: bytes) -> bool:
    """Whether mid-connection bytes look like TLS: two application-data records in a row."""
    header = b"\x17\x03\x03"
    at = data.find(header)
    while at >= 0:
        if data.startswith(header, at + 5 + int.from_bytes(data[at + 3 : at + 5], "big")):
            return True
        at = data.find(header, at + 1)
    return False


def identify(client: bytes, server: bytes) -> Identity:
    messages = list(_messages(server))
    with suppress(dpkt.Error, struct.error):
        hellos = [ssl.TLSServerHello(body) for kind, body in messages if kind == _SERVER_HELLO]
        if hello := next((hello for hello in hellos if hello.random != _RETRY_RANDOM), None):
            identity = _negotiated(hello, dict(messages).get(_SERVER_KEY_EXCHANGE, b""))
            credential = _credential_13 if identity.version == "TLS 1.3" else _credential_12
            with suppress(dpkt.Error, struct.error, KeyError):
                identity = identity._replace(sender_credential=credential(client, hello))
            return identity
    return Identity("TLS")


def _credential_12(client: bytes, hello: Any) -> str | None:
    """Returns a TLS 1.2 client's credential type, or None if unseen, as in a resumed session."""
    messages = dict(_messages(client))
    if _CLIENT_KEY_EXCHANGE not in messages:
        return None
    if "PSK" in hello.ciphersuite.name:
        return "psk"
    return "certificate" if len(messages.get(_CERTIFICATE, b"")) > 3 else "none"


def _credential_13(client: bytes, hello: Any) -> str | None:
    """Infers from record sizes whether a TLS 1.3 client sent its encrypted certificate."""
    if _PRE_SHARED_KEY in dict(getattr(hello, "extensions", ())):
        offer = dict(ssl.TLSClientHello(dict(_messages(client))[_CLIENT_HELLO]).extensions)
        _, end = ssl.parse_variable_array(offer[_PRE_SHARED_KEY][2:], 2)
        # A resumption ticket has a nonzero age field, and an external PSK has zero.
        return None if any(offer[_PRE_SHARED_KEY][2 + end : 6 + end]) else "psk"
    sizes = [len(body) for kind, body in _records(client) if kind == _APPLICATION_DATA][:3]
    if sizes and sizes[0] in (_EMPTY_CERTIFICATE, *_FINISHED, *_EMPTY_AND_FINISHED):
        return "none"
    return "certificate" if len(sizes) == 3 and sizes[2] in _FINISHED else None


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    with suppress(dpkt.Error):
        while record := ssl.TLSRecord(data):
            yield record.type, record.data
            data = data[5 + len(record.data) :]


def _messages(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the handshake messages, which may share a record or span several."""
    clear = takewhile(lambda record: record[0] not in (_ALERT, _APPLICATION_DATA), _records(data))
    joined = b"".join(body for kind, body in clear if kind == _HANDSHAKE)
    while len(joined) >= (end := 4 + int.from_bytes(joined[1:4], "big")):
        yield joined[0], joined[4:end]
        joined = joined[end:]


def _negotiated(hello: Any, server_key_exchange: bytes) -> Identity:
    extensions = dict(getattr(hello, "extensions", ()))
    number = int.from_bytes(extensions.get(_SUPPORTED_VERSIONS, b""), "big") or hello.version
    version, suite = _VERSIONS.get(number, f"TLS 0x{number:04x}"), hello.ciphersuite
    exchange: str | None
    if _KEY_SHARE in extensions:
        exchange = _group(extensions[_KEY_SHARE][:2])
    elif version == "TLS 1.3":
        exchange = "psk"
    elif suite.kx == "ECDHE" and server_key_exchange.startswith(_NAMED_CURVE):
        exchange = _group(server_key_exchange[1:3])
    elif suite.kx == "DHE" and suite.auth != "PSK" and server_key_exchange:
        exchange = f"dhe{8 * int.from_bytes(server_key_exchange[:2], 'big')}"
    else:
        exchange = suite.kx.lower() or None
    if suite.cipher == "NULL" or suite.code in _INTEGRITY_ONLY:
        return Identity("TLS", False, version, NULL_CIPHER, exchange)
    if not suite.cipher:
        return Identity("TLS", None, version, f"TLS suite 0x{suite.code:04x}", exchange)
    name = suite.cipher.removesuffix("_EDE").replace("_", "")
    cipher = "-".join(filter(None, [name, suite.mode])).lower()
    return Identity("TLS", True, version, cipher, exchange, anonymous=suite.anonymous)


def _group(field: bytes) -> str:
    number = int.from_bytes(field, "big")
    return _GROUPS.get(number, f"group 0x{number:04x}")
