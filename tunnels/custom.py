"""A tunnel of the user's: one command at each end."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.route import Route, StreamPath
from secmig.hosts.templates import filled
from secmig.records.custom_files import CustomFiles
from secmig.tunnels.certificates import credentials
from secmig.tunnels.contract import SOCKET, Library, Transport, TunnelRequest


@dataclass(frozen=True)
class CustomTunnel(Transport):
    source: tuple[str, ...]
    destination: tuple[str, ...]
    files: CustomFiles
    packages: tuple[str, ...]

    has_processes = cipher_on_wire = True

    def library(self, cipher: str) -> Library | None:
        return None

    @contextmanager
    def open(self, route: Route, request: TunnelRequest) -> Iterator[StreamPath]:
        wire = {"address": route.destination.address, "port": str(request.port)}
        with ExitStack() as stack:
            keys = stack.enter_context(credentials(route, wrong_key=False))

            def command(host: Host, words: tuple[str, ...], keys: PurePosixPath) -> list[str]:
                if "/" not in words[0]:
                    host.locate(words[0], "it, or name its Debian package under `packages`,")
                folder = stack.enter_context(host.workspace())
                host.feed(["tar", "-xz", "--no-same-owner", "-C", folder], self.files.archive)
                places = wire | {"socket": str(keys / SOCKET), "keys": str(keys)}
                return ["env", "-C", str(folder), *filled(words, places)]

            far = command(route.destination, self.destination, keys.destination)
            near = command(route.source, self.source, keys.source)
            dial, listen = keys.source / SOCKET, keys.destination / SOCKET
            server = stack.enter_context(route.destination.listening(far, request.port))
            client = stack.enter_context(route.source.listening(near, dial))
            yield StreamPath(dial, listen, source_process=client, destination_process=server)
