"""libvirt's effective settings, with the defaults of `qemu_conf.c` and `remote_daemon.c`."""

import re
from dataclasses import dataclass, field

from secmig.platforms.libvirt import credentials
from secmig.platforms.libvirt.conf import LibvirtConf
from secmig.platforms.libvirt.credentials import QEMU
from secmig.platforms.reading import files, tls
from secmig.platforms.reading.host import HostProcess, HostReader, UnreadableError
from secmig.platforms.reading.settings import DaemonState, HostSettings
from secmig.records.check import Rule

QEMU_CONF = "/etc/libvirt/qemu.conf"
_QEMU_RULES = (Rule.ENCRYPTION_REQUIRED, Rule.PEER_VERIFIED)
_QEMU_LINES = "^[^#]*(default_tls_|migrate_tls_|migration_host|user|group)"
#: This version brought migrate_tls_force, and began to verify senders by default.
FORCE_SINCE = (6, 10)
_PRIORITY_SINCE = (11, 6)
_USUAL_PORTS = {"tcp": "16509", "tls": "16514"}
_QEMU_PROCESSES = "qemu-system-.*|qemu-kvm|kvm"


@dataclass(frozen=True)
class ControlPort:
    daemon: str
    conf_path: str
    #: `tcp` or `tls`.
    transport: str
    #: How a client may authenticate: `none`, `certificate`, `sasl`, or SASL's own mechanisms.
    mechanisms: list[str]


@dataclass
class LibvirtSettings(HostSettings):
    """A setting that could not be read stays None."""

    ports: list[ControlPort] = field(default_factory=list)
    #: libvirt's usual ports on which anything listens, by transport. Set once `ports` is complete.
    listening: dict[str, str] | None = None
    version: tuple[int, int] = (0, 0)
    forces_tls: bool | None = None
    verifies_senders: bool | None = None
    #: The setting that decides `verifies_senders`, unless the default does.
    verify_name: str | None = None
    ignores_priority: bool = False
    #: For each file of GnuTLS's settings, the VMs that started before it last changed.
    older_vms: dict[str, list[str]] = field(default_factory=dict)

    @property
    def transports(self) -> set[str]:
        return {port.transport for port in self.ports}


def is_installed(host: HostReader) -> bool:
    daemons = ("libvirtd", "virtqemud")
    return any(host.locate(daemon) or host.processes(daemon) for daemon in daemons)


def read_settings(host: HostReader) -> LibvirtSettings | None:
    if not is_installed(host):
        return None
    read(host, settings := LibvirtSettings())
    return settings


def read(host: HostReader, settings: LibvirtSettings) -> None:
    settings.default_name = host.full_name
    with settings.reading(*Rule):
        daemon = _qemu_daemon(host)
        with settings.reading(*Rule):
            for listener in ("libvirtd", "virtproxyd"):
                _read_ports(host, settings, listener)
            settings.listening = {
                kind: port for kind, port in _USUAL_PORTS.items() if port in host.listening_ports
            }
        with settings.reading(Rule.ENCRYPTION_REQUIRED, *tls.RULES, Rule.SETTINGS_IN_EFFECT):
            _read_qemu(host, settings, daemon)


def _process(host: HostReader, daemon: str) -> HostProcess | None:
    """Finds the system's daemon, and not a user's session daemon."""
    processes = [process for process in host.processes(daemon) if process.uid == 0]
    if processes and all(process.in_container for process in processes):
        raise UnreadableError("in-container", daemon=daemon)
    return next((process for process in processes if not process.in_container), None)


def _is_active(host: HostReader, socket: str) -> bool:
    return bool(host.locate("systemctl")) and not host.ask("systemctl", "is-active", socket).status


def _qemu_daemon(host: HostReader) -> str:
    """A daemon that runs goes before one that only could. Of two, the older has older settings."""
    processes = {daemon: _process(host, daemon) for daemon in ("libvirtd", "virtqemud")}
    if running := [(process.started_at, name) for name, process in processes.items() if process]:
        return min(running)[1]
    is_modular = _is_active(host, "virtqemud.socket") or not host.locate("libvirtd")
    return "virtqemud" if is_modular else "libvirtd"


def _read_qemu(host: HostReader, settings: LibvirtSettings, daemon: str) -> None:
    settings.version = version = credentials.version_of(host, daemon)
    conf = LibvirtConf(host, QEMU_CONF, _QEMU_LINES)
    settings.forces_tls = version >= FORCE_SINCE and conf.flag("migrate_tls_force")
    verify = conf.first_set("migrate_tls_x509_verify", "default_tls_x509_verify")
    verifies = conf.flag(verify) if verify else version >= FORCE_SINCE
    settings.verifies_senders, settings.verify_name = verifies, verify
    settings.daemons.append(_state(host, daemon, [conf.path], _QEMU_RULES))
    if migration_host := conf.text("migration_host"):
        settings.dialled[QEMU] = migration_host.strip("[]")
    with settings.reading(Rule.PEER_VERIFIED):
        files.read_writers(host, settings, [conf.path], [])
    # A host that only tunnels migration through its daemon needs no certificates for QEMU.
    if "tls" in settings.transports and not host.status(credentials.qemu_folder(host, conf)):
        settings.unused.add(QEMU)
        return
    priority = conf.text("migrate_tls_priority") or conf.text("default_tls_priority")
    if priority and version < _PRIORITY_SINCE:
        settings.ignores_priority, priority = True, None
    endpoint = credentials.read_qemu(host, settings, conf, verifies, priority)
    for path, changed_at in files.change_times(host, endpoint.policy_files).items():
        settings.older_vms[path] = [
            name[1]
            for process in host.processes(_QEMU_PROCESSES)
            if process.started_at < changed_at and not process.in_container
            if (name := re.search(r"-name guest=([^,]+)", " ".join(process.arguments)))
        ]


def _state(host: HostReader, daemon: str, paths: list[str], rules: tuple[Rule, ...]) -> DaemonState:
    if process := _process(host, daemon):
        return DaemonState(daemon, rules, process.started_at, files.change_times(host, paths))
    sockets = (f"{daemon}{kind}.socket" for kind in ("", "-tcp", "-tls"))
    return DaemonState(daemon, starts_on_demand=any(_is_active(host, name) for name in sockets))


def _read_ports(host: HostReader, settings: LibvirtSettings, daemon: str) -> None:
    """Reads one of the two daemons that can listen on the network."""
    process = _process(host, daemon)
    kinds = {kind for kind in ("tcp", "tls") if _is_active(host, f"{daemon}-{kind}.socket")}
    if not process and not kinds:
        return
    arguments = process.arguments if process else []
    chosen = re.search(r" (?:-f ?|--config[ =])(\S+)", " ".join(arguments))
    conf = LibvirtConf(host, chosen[1] if chosen else f"/etc/libvirt/{daemon}.conf")
    # Without systemd's sockets, libvirtd heeds its listen settings only with --listen.
    is_proxy = daemon == "virtproxyd"
    listens = is_proxy or any(re.fullmatch("--listen|-[dv]*l[dv]*", word) for word in arguments)
    for kind, default in _USUAL_PORTS.items():
        is_wanted = listens and conf.flag(f"listen_{kind}", kind == "tls" and not is_proxy)
        if is_wanted and (conf.text(f"{kind}_port") or default) in host.listening_ports:
            kinds.add(kind)
    loaded = [conf.path]
    if "tcp" in kinds:
        settings.ports.append(ControlPort(daemon, conf.path, "tcp", _tcp_mechanisms(host, conf)))
    if "tls" in kinds:
        verifies = not conf.flag("tls_no_verify_certificate")
        mechanism = "certificate" if verifies else conf.text("auth_tls") or "none"
        settings.ports.append(ControlPort(daemon, conf.path, "tls", [mechanism]))
        endpoint = credentials.daemon_tls(host, daemon, conf, verifies)
        credentials.read_daemon(host, settings, endpoint)
        # QEMU reads its certificates for each migration, but the daemon reads its own only once.
        server = endpoint.sides["server"]
        loaded += [server.authority_path, server.revocations_path, *endpoint.policy_files]
        loaded += [path for pair in server.identities for path in (pair.path, pair.key_path)]
    settings.daemons.append(_state(host, daemon, loaded, (Rule.CONTROL_CHANNEL,)))


def _tcp_mechanisms(host: HostReader, conf: LibvirtConf) -> list[str]:
    if conf.text("auth_tcp") == "none":
        return ["none"]
    listed = host.lines("/etc/sasl2/libvirt.conf", "^mech_list") or ""
    return listed.partition(":")[2].lower().split() or ["any"]
