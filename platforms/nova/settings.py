"""Nova's effective settings, from the node's own oslo.config."""

import ast
import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from secmig.hosts.templates import source
from secmig.platforms.libvirt import settings as libvirt
from secmig.platforms.libvirt.credentials import DAEMON, QEMU
from secmig.platforms.libvirt.settings import LibvirtSettings
from secmig.platforms.reading import files
from secmig.platforms.reading.host import HostProcess, HostReader, UnreadableError
from secmig.platforms.reading.settings import DaemonState
from secmig.records.check import Rule

_DAEMON = "nova-compute"
_RULES = (Rule.ENCRYPTION_REQUIRED, Rule.CONTROL_CHANNEL, Rule.PEERS_TRUSTED)
#: Nova's default for `my_ip` is the source address of the route to this one. Nothing is sent.
_ANY_REMOTE_ADDRESS = "192.0.2.0"


class NovaOptions(BaseModel):
    """What `oslo_probe.py` prints."""

    scheme: str | None = Field(alias="live_migration_scheme")
    uri: str | None = Field(alias="live_migration_uri")
    inbound_address: str | None = Field(alias="live_migration_inbound_addr")
    tunnelled: bool = Field(alias="live_migration_tunnelled")
    native_tls: bool = Field(alias="live_migration_with_native_tls")
    #: For each option, the file or variable that set it. None or empty for a default.
    origins: dict[str, str | None]
    host: str
    files: list[str]
    folders: list[str]

    @property
    def transport(self) -> str:
        """libvirt takes a transport's name in any case, and dials TLS where a URI names none."""
        if self.uri:
            return self.uri.lower().partition(":")[0].partition("+")[2] or "tls"
        return (self.scheme or "tcp").lower()


@dataclass
class NovaSettings(LibvirtSettings):
    options: NovaOptions | None = None


def read_settings(host: HostReader) -> NovaSettings | None:
    # Any account can name a process so, and the service's own goes first.
    nova = host.account("nova")
    owners = (0, nova.uid if nova else 0)
    processes = sorted(host.processes(_DAEMON), key=lambda process: process.uid not in owners)
    if not processes and not (host.locate(_DAEMON) and libvirt.is_installed(host)):
        return None
    libvirt.read(host, settings := NovaSettings())
    with settings.reading(*_RULES, Rule.PEER_VERIFIED, Rule.SETTINGS_IN_EFFECT):
        process = processes[0] if processes else None
        if process and process.in_container:
            raise UnreadableError("in-container", daemon=_DAEMON)
        settings.options = options = _ask_oslo(host, process)
        _read_dialled(settings, options)
        state = DaemonState(_DAEMON)
        if process:
            # A folder's own time shows that a file was removed.
            paths = [*options.files, *options.folders]
            paths += [file for folder in options.folders for file in host.conf_files(folder)]
            changed_at = files.change_times(host, paths)
            state = DaemonState(_DAEMON, _RULES[:2], process.started_at, changed_at)
        settings.daemons.append(state)
    return settings


def _ask_oslo(host: HostReader, process: HostProcess | None) -> NovaOptions:
    if process:
        words, uid, gid = process.arguments, process.uid, process.gid
    else:
        words = (host.lines(str(host.locate(_DAEMON)), "^#!") or "").removeprefix("#!").split()
        uid, gid = (nova.uid, nova.gid) if (nova := host.account("nova")) else (0, 0)
    # Nova may live in a virtual environment, which only its own interpreter sees.
    python = words[0] if words and "python" in words[0] else "python3"
    arguments = re.findall(r"\0(--config-(?:file|dir))[\0=]([^\0]+)", "\0".join(words))
    _, *statements = ast.parse(source(Path(__file__).with_name("oslo_probe.py"))).body
    program = "; ".join(map(ast.unparse, statements))
    command = host.as_account(uid, gid, python, "-IBc", program, *map("=".join, arguments))
    my_ip = host.source_address(_ANY_REMOTE_ADDRESS)
    reply = host.attempt(*command, as_root=True, text=json.dumps([process and process.pid, my_ip]))
    if reply.status:
        raise UnreadableError("nova.no-answer", python=python, error=reply.error)
    return NovaOptions.model_validate_json(reply.output)


def _read_dialled(settings: NovaSettings, options: NovaOptions) -> None:
    destination = options.inbound_address or options.host
    if options.uri and ":" not in destination:
        destination = urlsplit(options.uri.replace("%s", destination)).hostname or destination
    if options.transport == "tls":
        settings.dialled[DAEMON] = destination
    if options.inbound_address:
        settings.dialled[QEMU] = options.inbound_address
    elif options.native_tls and settings.default_name:
        settings.dialled.setdefault(QEMU, settings.default_name)
