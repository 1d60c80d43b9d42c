"""What every tunnel does: carry a migration stream from source to destination."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

from secmig.hosts.host import Host
from secmig.hosts.route import Carrier, Route, StreamPath
from secmig.records.errors import SecmigError
from secmig.records.tunnel import DEFAULT, NULL

#: One spelling for every transport. `default` is whatever the two ends negotiate.
CIPHERS = (
    "aes128-cbc",
    "aes256-cbc",
    "aes128-ctr",
    "aes256-ctr",
    "aes128-gcm",
    "aes256-gcm",
    "chacha20-poly1305",
    "3des-cbc",
    NULL,
    DEFAULT,
)

#: The name of a tunnel's plaintext socket at both ends, each in a private folder.
SOCKET = "stream"


class Library(Enum):
    GNUTLS = "gnutls"
    OPENSSL = "openssl"


class KeyRefusedError(SecmigError):
    """The server gave no connection to the wrong key, and then gave one to the right key."""


@dataclass(frozen=True)
class TunnelRequest:
    cipher: str | None
    #: A free port of the destination, on which the stream is to cross the wire.
    port: int
    #: How many connections the hypervisor will make.
    connections: int = 1
    #: Give the client a key that the server does not know, to see it turned away.
    wrong_key: bool = False


class Transport(ABC):
    carrier = Carrier.STREAM
    #: What a host must have installed, as a host's provenance names it.
    host_programs: tuple[str, ...] = ()
    #: Its name ends in a cipher.
    takes_cipher = True
    #: Only the handshake on the wire shows its cipher.
    cipher_on_wire = False
    #: The kernel encrypts, so no process uses its CPU time and no limit on processes binds it.
    in_kernel = False
    #: The stream passes through programs that secmig starts.
    has_processes = False
    #: The ciphers that it does not have, each with the reason.
    lacks: ClassVar[Mapping[str, str]] = {}

    def library(self, cipher: str) -> Library | None:
        """What runs the cipher. Null where that is the transport's own code."""
        return Library.OPENSSL

    def require_channels(self, source: Host) -> None:
        """Raise UnsupportedError if it cannot carry several connections from this host."""
        return

    @abstractmethod
    def open(self, route: Route, request: TunnelRequest) -> AbstractContextManager[StreamPath]:
        """Start both ends, with keys that last only as long as they do.

        One that logs in before the stream starts raises KeyRefusedError for a wrong key.
        """
