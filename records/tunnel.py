"""Reads a tunnel's name, which is a level of the factor `tunnel`."""

from dataclasses import dataclass
from functools import cache

from secmig.records.factors import Scalar

DEFAULT, NULL = "default", "null"
#: These take the name of one of the study's `[commands]` or `[tunnels]` in place of a cipher.
COMMAND, CUSTOM = "command", "custom"

_KEYLESS = ("", "none", "relay")
_FIXED_CIPHERS = {"wireguard": "chacha20-poly1305"}


@dataclass(frozen=True)
class TunnelName:
    transport: str
    #: The cipher, or the name that the user gave it. Empty if the name has no colon.
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.transport}:{self.suffix}" if self.suffix else self.transport

    @property
    def is_command(self) -> bool:
        """The user's own command moves the user's own VM."""
        return self.transport == COMMAND

    @property
    def is_users(self) -> bool:
        """It is the user's own program, so only the wire shows whether it encrypts."""
        return self.transport in (COMMAND, CUSTOM)

    @property
    def cipher(self) -> str | None:
        """The cipher that it promises, which can be `default` or `null`."""
        return None if self.is_users else self.suffix or _FIXED_CIPHERS.get(self.transport)

    @property
    def has_keys(self) -> bool:
        """It promises to refuse a client with the wrong key."""
        return not (self.is_users or self.transport in _KEYLESS)

    @property
    def encrypts(self) -> bool:
        """It promises to keep the stream secret."""
        return self.has_keys and self.cipher != NULL


@cache
def tunnel_name(level: Scalar) -> TunnelName:
    """A trial with no tunnel gets an empty name."""
    transport, _, suffix = str(level or "").partition(":")
    return TunnelName(transport, suffix)
