"""Nova's effective settings, from the node's own oslo.config."""

import ast
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from secmig.hosts.templates import source
from secmig.platforms.libvirt import settings as libvirt
from secmig.platforms.libvirt.credentials import DAEMON, QEMU
from secmig.platforms.libvirt.settings import ControlPort
from secmig.platforms.reading import files
from secmig.platforms.reading.host import HostProcess, HostReader, UnreadableError
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import Rule, RuleStatus
from secmig.records.rollout import RolloutStage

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


def read_settings(host: HostReader) -> HostSettings | None:
    # Any account can name a process so, and the service's own goes first.
    nova = host.account("nova")
    owners = (0, nova.uid if nova else 0)
    processes = sorted(host.processes(_DAEMON), key=lambda process: process.uid not in owners)
    if not processes and not (host.locate(_DAEMON) and libvirt.is_installed(host)):
        return None
    settings = HostSettings()
    ports = libvirt.read(host, settings)
    with settings.reading(*_RULES, Rule.PEER_VERIFIED, Rule.SETTINGS_IN_EFFECT):
        process = processes[0] if processes else None
        if process and process.in_container:
            raise UnreadableError("in-container", daemon=_DAEMON)
        options = _ask_oslo(host, process)
        _note_migration(settings, options, ports)
        if process:
            # A folder's own time shows that a file was removed.
            paths = [*options.files, *options.folders]
            paths += [file for folder in options.folders for file in host.conf_files(folder)]
            files.note_loaded(host, settings, _DAEMON, process.started_at, paths, _RULES[:2])
        else:
            settings.note(Rule.SETTINGS_IN_EFFECT, RuleStatus.WARN, "not-running", daemon=_DAEMON)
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


def _note_migration(
    settings: HostSettings, options: NovaOptions, ports: set[ControlPort] | None
) -> None:
    destination = options.inbound_address or options.host
    # libvirt takes a transport's name, and those of its parameters, in any case.
    scheme, uri = (options.scheme or "tcp").lower(), (options.uri or "").lower()
    if uri:
        # libvirt dials TLS where a URI names no transport.
        scheme = uri.partition(":")[0].partition("+")[2] or "tls"
    if options.uri and ":" not in destination:
        destination = urlsplit(options.uri.replace("%s", destination)).hostname or destination
    if scheme == "tls":
        settings.dialled[DAEMON] = destination
    if options.inbound_address:
        settings.dialled[QEMU] = options.inbound_address
    elif options.native_tls and settings.default_name:
        settings.dialled.setdefault(QEMU, settings.default_name)

    facts = {"origins": options.origins, "scheme": scheme}
    rule, due = Rule.ENCRYPTION_REQUIRED, RolloutStage.TLS
    if options.native_tls and options.tunnelled:
        settings.note(rule, RuleStatus.FAIL, "nova.both", due, **facts)
    elif options.native_tls:
        settings.note(rule, RuleStatus.PASS, "nova.native", **facts)
        if QEMU in settings.unused:
            settings.note(Rule.CERTIFICATE_VALID, RuleStatus.FAIL, "nova.no-certificates")
    elif options.tunnelled and scheme == "tls":
        settings.note(rule, RuleStatus.WARN, "nova.tunnelled", **facts)
    elif options.tunnelled and scheme != "tcp":
        settings.note(Rule.CIPHER_POLICY, RuleStatus.UNKNOWN, "nova.tunnelled", due, **facts)
    else:
        settings.note(rule, RuleStatus.FAIL, "nova.plain", due, **facts)

    if re.search(r"[?&](no_verify=[-+]?0*[1-9]|known_hosts_verify=ignore)", uri):
        settings.note(Rule.PEER_VERIFIED, RuleStatus.FAIL, "nova.no-verify", due, **facts)
    if re.search("[?&]pkipath=", uri):
        settings.note(Rule.PEERS_TRUSTED, RuleStatus.UNKNOWN, "nova.not-read", due, **facts)
    if ports is None:
        return
    if scheme == "tcp" and ControlPort.KERBEROS not in ports:
        settings.note(Rule.CONTROL_CHANNEL, RuleStatus.FAIL, "nova.tcp", due, **facts)
    elif scheme == "tls" and ControlPort.TLS not in ports:
        settings.note(Rule.PEERS_TRUSTED, RuleStatus.FAIL, "nova.no-listener", **facts)
    elif scheme in ("tcp", "tls"):
        settings.note(Rule.CONTROL_CHANNEL, RuleStatus.PASS, "nova.control", **facts)
    else:
        # SSH always encrypts. Another transport, such as ext, can be anything.
        status = RuleStatus.WARN if scheme in ("ssh", "libssh", "libssh2") else RuleStatus.UNKNOWN
        for rule in (Rule.CONTROL_CHANNEL, Rule.PEERS_TRUSTED):
            settings.note(rule, status, "nova.not-read", due, **facts)
