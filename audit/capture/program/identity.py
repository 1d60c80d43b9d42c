"""A stream's protocol and encryption, as its first bytes show them."""

from __future__ import annotations

from typing import NamedTuple

NULL_CIPHER = "null"


class Identity(NamedTuple):
    protocol: str
    #: Whether the stream is encrypted, or None if the captured bytes do not show that.
    encrypted: bool | None = None
    version: str | None = None
    cipher: str | None = None
    key_exchange: str | None = None
    #: How the TLS client authenticated: `certificate`, `psk` or `none`. None if unknown.
    sender_credential: str | None = None
    #: The TLS cipher suite is anonymous: it authenticates neither end.
    anonymous: bool = False
    #: SSH can use another cipher from the server to the client.
    return_cipher: str | None = None
    #: The MAC of each direction, for an SSH cipher that needs one.
    mac: str | None = None
    return_mac: str | None = None
