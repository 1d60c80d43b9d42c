"""Finds the TCP services that were in use before the migration command started."""

from __future__ import annotations

import os
import struct
from collections import Counter
from pathlib import Path

#: The client's address, and the server's address and port.
Service = tuple[bytes, bytes, int]

_SYN_SENT, _TIME_WAIT, _LISTEN = "02", "06", "0A"
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


def services_of(addresses: tuple[bytes, bytes], ports: tuple[int, int]) -> list[Service]:
    """Returns a flow's two possible services, as either end of an old flow may be the server."""
    return [(addresses[1], addresses[0], ports[0]), (addresses[0], addresses[1], ports[1])]


def in_socket_tables() -> list[Service]:
    """Lists the services that have an open connection, or closed two in the last minute.

    One closed connection is not enough: an earlier run of the same command may have left it.
    """
    services: list[Service] = []
    closed: Counter[Service] = Counter()
    for table in (path for path in Path("/proc/net").glob("tcp*") if os.access(path, os.R_OK)):
        for line in table.read_text().splitlines()[1:]:
            local, remote, state = line.split()[1:4]
            (here, port), (there, other_port) = _endpoint(local), _endpoint(remote)
            if state == _TIME_WAIT:
                closed.update(services_of((here, there), (port, other_port)))
            elif state not in (_SYN_SENT, _LISTEN):
                services += services_of((here, there), (port, other_port))
    return services + [service for service, count in closed.items() if count > 1]


def _endpoint(text: str) -> tuple[bytes, int]:
    """Parses an address from /proc/net, which is in 32-bit words of the host's byte order."""
    address, port = text.split(":")
    words = struct.unpack(f"!{len(address) // 8}I", bytes.fromhex(address))
    packed = struct.pack(f"={len(words)}I", *words)
    return packed.removeprefix(_IPV4_IN_IPV6), int(port, 16)
