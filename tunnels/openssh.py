"""OpenSSH: a private sshd on the destination, and a client that forwards one Unix socket."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from secmig.hosts.host import Host
from secmig.hosts.route import Route, StreamPath
from secmig.hosts.shell import Command
from secmig.hosts.ssh_keys import new_key_pair
from secmig.hosts.templates import render, script
from secmig.records.errors import CommandError, UnsupportedError
from secmig.records.tunnel import DEFAULT, NULL
from secmig.tunnels.contract import (
    SOCKET,
    KeyRefusedError,
    Library,
    Transport,
    TunnelRequest,
)

SSHD_CONFIG = Path(__file__).parent / "templates" / "sshd_config"
LANES = SSHD_CONFIG.with_name("ssh-lanes.sh")
VENDOR_SUFFIX = "@openssh.com"
_LACKS = {NULL: "OpenSSH has no null cipher; `relay` and `stunnel:null` play that part"}


class OpenSsh(Transport):
    has_processes = True
    host_programs = ("openssh",)
    lacks = _LACKS

    def library(self, cipher: str) -> Library | None:
        # OpenSSH has a Poly1305 of its own, which is most of that cipher's cost.
        return None if cipher.endswith("poly1305") else Library.OPENSSL

    def require_channels(self, source: Host) -> None:
        source.locate("socat", "socat")
        said = source.run([source.locate("ssh", "the OpenSSH client"), "-V"])
        match = re.search(r"OpenSSH_(\d+)\.(\d+)", said)
        if not match or (int(match[1]), int(match[2])) < (9, 4):
            raise UnsupportedError(
                f"a connection for each channel needs OpenSSH 9.4 or later on {source.name}"
            )

    @contextmanager
    def open(self, route: Route, request: TunnelRequest) -> Iterator[StreamPath]:
        source, destination = route.source, route.destination
        sshd = destination.locate("sshd", "the OpenSSH server")
        ssh = source.locate("ssh", "the OpenSSH client")
        host_key, user_key = new_key_pair(), new_key_pair()
        client_key = new_key_pair() if request.wrong_key else user_key
        user = destination.run(["id", "-un"])
        port = request.port
        name = _openssh_name(request.cipher)
        server_files = {"host_key": host_key.private, "authorized_keys": user_key.public}
        client_files = {"key": client_key.private, "known_hosts": f"secmig {host_key.public}"}
        with source.workspace(client_files) as near, destination.workspace(server_files) as far:
            config = render(
                SSHD_CONFIG,
                address=destination.address,
                port=port,
                folder=far,
                cipher=name,
                pam=user == "root" and not destination.owned,
            )
            destination.write(far / "config", config)
            settings = {
                "BatchMode": "yes",
                "ExitOnForwardFailure": "yes",
                "GlobalKnownHostsFile": "none",
                "HostKeyAlias": "secmig",
                "IdentityAgent": "none",
                "StrictHostKeyChecking": "yes",
                "UserKnownHostsFile": near / "known_hosts",
                "User": user,
            }
            client_command = [
                *(ssh, "-F", "none", "-v", "-N", "-i", str(near / "key"), "-p", str(port)),
                *(("-c", name) if name else ()),
                *(f"-o{key}={value}" for key, value in settings.items()),
                destination.address,
            ]
            if request.connections == 1:
                client_command += ["-L", f"{near / SOCKET}:{far / SOCKET}"]
            else:
                self.require_channels(source)
                lanes = script(LANES, near, far, request.connections, *client_command)
                client_command = list(map(str, lanes))
            with ExitStack() as stack:
                serve: Command = [sshd, "-D", "-e", "-f", far / "config"]
                server = stack.enter_context(destination.listening(serve, port))
                try:
                    client = stack.enter_context(source.listening(client_command, near / SOCKET))
                except CommandError:
                    if not request.wrong_key:
                        raise
                    source.write(near / "key", user_key.private)
                    stack.enter_context(source.listening(client_command, near / SOCKET))
                    raise KeyRefusedError(f"sshd on {destination.name} refused the key") from None
                yield StreamPath(
                    near / SOCKET,
                    far / SOCKET,
                    source_process=client,
                    destination_process=server,
                    cipher_seen=lambda: negotiated(client.output),
                    login_seen=lambda: login(client.output),
                )


def negotiated(client_log: str) -> str | None:
    """The result of the key exchange, for the direction that the guest's memory takes."""
    match = re.search(r"kex: client->server cipher: (\S+)", client_log)
    return match[1].removesuffix(VENDOR_SUFFIX) if match else None


def login(client_log: str) -> tuple[str, str] | None:
    version = re.search(r"Remote protocol version (\d+\.\d+)", client_log)
    exchange = re.search(r"kex: algorithm: (\S+)", client_log)
    return (f"SSH {version[1]}", exchange[1]) if version and exchange else None


def _openssh_name(cipher: str | None) -> str | None:
    if cipher is None or cipher == DEFAULT:
        return None
    return cipher + VENDOR_SUFFIX if cipher.endswith(("-gcm", "-poly1305")) else cipher
