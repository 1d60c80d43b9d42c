"""libvirt's effective settings, with the defaults of `qemu_conf.c` and `remote_daemon.c`."""

import re
from enum import StrEnum

from secmig.platforms.libvirt import credentials
from secmig.platforms.libvirt.conf import LibvirtConf
from secmig.platforms.libvirt.credentials import QEMU
from secmig.platforms.reading import files, tls
from secmig.platforms.reading.host import HostProcess, HostReader, UnreadableError
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import Rule, RuleStatus
from secmig.records.rollout import RolloutStage

_QEMU_RULES = (Rule.ENCRYPTION_REQUIRED, Rule.PEER_VERIFIED)
_QEMU_LINES = "^[^#]*(default_tls_|migrate_tls_|migration_host|user|group)"
#: This version brought migrate_tls_force, and began to verify senders by default.
_FORCE_SINCE = (6, 10)
_PRIORITY_SINCE = (11, 6)
_USUAL_PORTS = {"tcp": "16509", "tls": "16514"}
_QEMU_PROCESSES = "qemu-system-.*|qemu-kvm|kvm"


class ControlPort(StrEnum):
    TLS = "tls"
    KERBEROS = "kerberos"
    PLAIN = "plain"


def is_installed(host: HostReader) -> bool:
    daemons = ("libvirtd", "virtqemud")
    return any(host.locate(daemon) or host.processes(daemon) for daemon in daemons)


def read(host: HostReader, settings: HostSettings) -> set[ControlPort] | None:
    """Returns the kinds of control port that are open, or None if that cannot be told."""
    ports, settings.default_name = None, host.full_name
    with settings.reading(*Rule):
        daemon = _qemu_daemon(host)
        with settings.reading(*Rule):
            ports = _all_control_ports(host, settings)
        with settings.reading(Rule.ENCRYPTION_REQUIRED, *tls.RULES, Rule.SETTINGS_IN_EFFECT):
            _read_qemu(host, settings, daemon, can_tunnel=ControlPort.TLS in (ports or ()))
    return ports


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


def _read_qemu(host: HostReader, settings: HostSettings, daemon: str, can_tunnel: bool) -> None:
    version = credentials.version_of(host, daemon)
    release = ".".join(map(str, version))
    conf = LibvirtConf(host, "/etc/libvirt/qemu.conf", _QEMU_LINES)
    rule, due = Rule.ENCRYPTION_REQUIRED, RolloutStage.REQUIRED
    if version < _FORCE_SINCE:
        settings.note(rule, RuleStatus.FAIL, "libvirt.too-old", due, version=release)
    elif conf.flag("migrate_tls_force"):
        settings.note(rule, RuleStatus.PASS, "libvirt.forced", path=conf.path)
    else:
        settings.note(rule, RuleStatus.FAIL, "libvirt.not-forced", due, path=conf.path)

    verify = conf.first_set("migrate_tls_x509_verify", "default_tls_x509_verify")
    verifies = conf.flag(verify) if verify else version >= _FORCE_SINCE
    facts = {"path": conf.path, "name": verify}
    if verifies:
        settings.note(Rule.PEER_VERIFIED, RuleStatus.PASS, "libvirt.verified", **facts)
    else:
        settings.note(Rule.PEER_VERIFIED, RuleStatus.FAIL, "libvirt.not-verified", **facts)

    _note_loaded(host, settings, daemon, [conf.path], _QEMU_RULES)
    if migration_host := conf.text("migration_host"):
        settings.dialled[QEMU] = migration_host.strip("[]")
    with settings.reading(Rule.PEER_VERIFIED):
        files.note_writers(host, settings, [conf.path], [])
    # A host that only tunnels migration through its daemon needs no certificates for QEMU.
    if can_tunnel and not host.status(credentials.qemu_folder(host, conf)):
        settings.unused.add(QEMU)
        return
    priority = conf.text("migrate_tls_priority") or conf.text("default_tls_priority")
    if priority and version < _PRIORITY_SINCE:
        facts, priority = {"path": conf.path, "version": release}, None
        settings.note(Rule.CIPHER_POLICY, RuleStatus.WARN, "libvirt.priority-ignored", **facts)
    endpoint = credentials.read_qemu(host, settings, conf, verifies, priority)
    for path in endpoint.policy_files:
        _note_older_vms(host, settings, path)


def _note_older_vms(host: HostReader, settings: HostSettings, path: str) -> None:
    """QEMU reads its certificates for each migration, but GnuTLS's settings only at its start."""
    changed_at = status.changed_at if (status := host.status(path)) else 0
    names = [
        name[1]
        for process in host.processes(_QEMU_PROCESSES)
        if process.started_at < changed_at and not process.in_container
        if (name := re.search(r"-name guest=([^,]+)", " ".join(process.arguments)))
    ]
    if names:
        levels = {Rule.SETTINGS_IN_EFFECT: RuleStatus.FAIL, Rule.CIPHER_POLICY: RuleStatus.UNKNOWN}
        for rule, level in levels.items():
            settings.note(
                rule, level, "libvirt.older-vms", RolloutStage.REQUIRED, path=path, vms=names
            )


def _note_loaded(
    host: HostReader, settings: HostSettings, daemon: str, paths: list[str], rules: tuple[Rule, ...]
) -> None:
    if process := _process(host, daemon):
        files.note_loaded(host, settings, daemon, process.started_at, paths, rules)
    elif any(_is_active(host, f"{daemon}{kind}.socket") for kind in ("", "-tcp", "-tls")):
        settings.note(Rule.SETTINGS_IN_EFFECT, RuleStatus.PASS, "on-demand", daemon=daemon)
    else:
        settings.note(Rule.SETTINGS_IN_EFFECT, RuleStatus.WARN, "not-running", daemon=daemon)


def _all_control_ports(host: HostReader, settings: HostSettings) -> set[ControlPort]:
    ports = _control_ports(host, settings, "libvirtd")
    ports |= _control_ports(host, settings, "virtproxyd")
    if not ports - {ControlPort.TLS} and _USUAL_PORTS["tcp"] in host.listening_ports:
        settings.cannot_tell([Rule.CONTROL_CHANNEL], "libvirt.port-owner", port=_USUAL_PORTS["tcp"])
    elif not ports and _USUAL_PORTS["tls"] in host.listening_ports:
        settings.cannot_tell([Rule.CONTROL_CHANNEL], "libvirt.port-owner", port=_USUAL_PORTS["tls"])
    elif not ports:
        settings.note(Rule.CONTROL_CHANNEL, RuleStatus.PASS, "libvirt.no-port")
    return ports


def _control_ports(host: HostReader, settings: HostSettings, daemon: str) -> set[ControlPort]:
    """Reads one of the two daemons that can listen on the network."""
    process = _process(host, daemon)
    kinds = {kind for kind in ("tcp", "tls") if _is_active(host, f"{daemon}-{kind}.socket")}
    if not process and not kinds:
        return set()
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
    ports, loaded = set(), [conf.path]
    if "tcp" in kinds:
        ports.add(_note_tcp(host, settings, daemon, conf))
    if "tls" in kinds:
        ports.add(ControlPort.TLS)
        endpoint = credentials.daemon_tls(host, daemon, conf, _note_tls(settings, daemon, conf))
        credentials.read_daemon(host, settings, endpoint)
        # QEMU reads its certificates for each migration, but the daemon reads its own only once.
        server = endpoint.sides["server"]
        loaded += [server.authority_path, server.revocations_path, *endpoint.policy_files]
        loaded += [path for pair in server.identities for path in (pair.path, pair.key_path)]
    _note_loaded(host, settings, daemon, loaded, (Rule.CONTROL_CHANNEL,))
    return ports


def _note_tcp(
    host: HostReader, settings: HostSettings, daemon: str, conf: LibvirtConf
) -> ControlPort:
    mechanisms = ["none"]
    if conf.text("auth_tcp") != "none":
        listed = host.lines("/etc/sasl2/libvirt.conf", "^mech_list") or ""
        mechanisms = listed.partition(":")[2].lower().split() or ["any"]
    if mechanisms == ["gssapi"]:
        settings.note(Rule.CONTROL_CHANNEL, RuleStatus.PASS, "libvirt.kerberos", daemon=daemon)
        return ControlPort.KERBEROS
    facts = {"daemon": daemon, "path": conf.path, "mechanisms": mechanisms}
    # migrate_tls_force lets a tunnelled migration through, whatever connection carries it.
    for rule in (Rule.CONTROL_CHANNEL, Rule.ENCRYPTION_REQUIRED):
        settings.note(rule, RuleStatus.FAIL, "libvirt.tcp-port", RolloutStage.REQUIRED, **facts)
    return ControlPort.PLAIN


def _note_tls(settings: HostSettings, daemon: str, conf: LibvirtConf) -> bool:
    """Returns whether the TLS port verifies its clients' certificates."""
    verifies = not conf.flag("tls_no_verify_certificate")
    facts = {"daemon": daemon, "path": conf.path}
    if verifies or conf.text("auth_tls") == "sasl":
        settings.note(Rule.CONTROL_CHANNEL, RuleStatus.PASS, "libvirt.tls-port", **facts)
    else:
        for rule in (Rule.CONTROL_CHANNEL, Rule.PEER_VERIFIED):
            settings.note(rule, RuleStatus.FAIL, "libvirt.tls-port-open", **facts)
    return verifies


def read_settings(host: HostReader) -> HostSettings | None:
    if not is_installed(host):
        return None
    read(host, settings := HostSettings())
    return settings
