"""stunnel at both ends, each checking the other's certificate."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from secmig.hosts.route import Route, StreamPath
from secmig.hosts.templates import render
from secmig.tunnels.certificates import CLIENT_NAME, SERVER_NAME, credentials
from secmig.tunnels.contract import SOCKET, Transport, TunnelRequest
from secmig.tunnels.suites import NOT_IN_TLS, SUITES

CONFIG = Path(__file__).parent / "templates" / "stunnel.conf"


class Stunnel(Transport):
    has_processes = True
    host_programs = ("stunnel",)
    lacks = NOT_IN_TLS | {"3des-cbc": "OpenSSL, which stunnel uses, is built without 3DES suites"}

    @contextmanager
    def open(self, route: Route, request: TunnelRequest) -> Iterator[StreamPath]:
        source, destination = route.source, route.destination
        near_stunnel, far_stunnel = (
            host.locate("stunnel", "stunnel 5") for host in (source, destination)
        )
        port = request.port
        wire, suite = f"{destination.address}:{port}", SUITES.get(request.cipher or "")
        with credentials(route, request.wrong_key) as keys:
            near, far = keys.source, keys.destination
            for host, folder, side, accept, connect, peer in (
                (source, near, "client", near / SOCKET, wire, SERVER_NAME),
                (destination, far, "server", wire, far / SOCKET, CLIENT_NAME),
            ):
                config = render(
                    CONFIG,
                    folder=folder,
                    side=side,
                    accept=accept,
                    connect=connect,
                    peer=peer,
                    suite=suite,
                )
                host.write(folder / "config", config)
            with (
                destination.listening([far_stunnel, far / "config"], port) as server,
                source.listening([near_stunnel, near / "config"], near / SOCKET) as client,
            ):
                yield StreamPath(
                    near / SOCKET,
                    far / SOCKET,
                    source_process=client,
                    destination_process=server,
                    cipher_seen=lambda: negotiated(server.output),
                )


def negotiated(server_log: str) -> str | None:
    if not (match := re.search(r"ciphersuite: (\S+)", server_log)):
        return None
    return next((name for name, suite in SUITES.items() if suite.openssl == match[1]), match[1])
