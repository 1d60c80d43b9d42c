"""libvirt's effective settings, with the defaults of `qemu_conf.c` and `remote_daemon.c`."""

import re
from enum import StrEnum

from secmig.platforms.libvirt.conf import LibvirtConf
from secmig.platforms.reading import files, tls
from secmig.platforms.reading.host import HostProcess, HostReader, UnreadableError
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import Rule, RuleStatus
from secmig.records.rollout import RolloutStage

QEMU, DAEMON = "QEMU", "libvirt"
_QEMU_RULES = (Rule.ENCRYPTION_REQUIRED, Rule.PEER_VERIFIED)
_QEMU_LINES = "^[^#]*(default_tls_|migrate_tls_|migration_host|user)"
#: This version brought migrate_tls_force, and began to verify senders by default.
_FORCE_SINCE = (6, 10)
_PRIORITY_SINCE = (11, 6)
_USUAL_PORTS = {"tcp": "16509", "tls": "16514"}
#: The package chooses QEMU's account: the first on Debian, and the second elsewhere.
_QEMU_ACCOUNTS = ("libvirt-qemu", "qemu")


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
        with settings.reading(*_QEMU_RULES, *tls.RULES, Rule.SETTINGS_IN_EFFECT):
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
    monolithic = _process(host, "libvirtd") or host.locate("libvirtd")
    modular = _process(host, "virtqemud") or _is_active(host, "virtqemud.socket")
    return "libvirtd" if monolithic and not modular else "virtqemud"


def _read_qemu(host: HostReader, settings: HostSettings, daemon: str, can_tunnel: bool) -> None:
    release = re.findall(r"(\d+)\.(\d+)", host.output(daemon, "--version"))[-1]
    version = (int(release[0]), int(release[1]))
    conf = LibvirtConf(host, "/etc/libvirt/qemu.conf", _QEMU_LINES)
    rule, due = Rule.ENCRYPTION_REQUIRED, RolloutStage.REQUIRED
    if version < _FORCE_SINCE:
        settings.note(rule, RuleStatus.FAIL, "libvirt.too-old", due, version=".".join(release))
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
    folder = _certificate_folder(host, conf)
    # A host that only tunnels migration through its daemon needs no certificates for QEMU.
    if can_tunnel and not host.status(folder):
        settings.unused.add(QEMU)
        return
    priority = conf.text("migrate_tls_priority") or conf.text("default_tls_priority")
    options = tls.TlsOptions(
        program=QEMU,
        user=_qemu_user(host, conf),
        service_accounts=_QEMU_ACCOUNTS,
        authority=f"{folder}/ca-cert.pem",
        revocations=f"{folder}/ca-crl.pem",
        server=(f"{folder}/server-cert.pem", f"{folder}/server-key.pem"),
        client=(f"{folder}/client-cert.pem", f"{folder}/client-key.pem"),
        verifies_clients=verifies,
        priority=priority if version >= _PRIORITY_SINCE else None,
        key_has_passphrase=bool(
            conf.first_set("migrate_tls_x509_secret_uuid", "default_tls_x509_secret_uuid")
        ),
    )
    if priority and version < _PRIORITY_SINCE:
        facts = {"path": conf.path, "version": ".".join(release)}
        settings.note(Rule.CIPHER_POLICY, RuleStatus.WARN, "libvirt.priority-ignored", **facts)
    tls.read(host, settings, options)


def _certificate_folder(host: HostReader, conf: LibvirtConf) -> str:
    if chosen := conf.text("migrate_tls_x509_cert_dir"):
        return chosen
    if host.status("/etc/pki/libvirt-migrate"):
        return "/etc/pki/libvirt-migrate"
    return conf.text("default_tls_x509_cert_dir") or "/etc/pki/qemu"


def _qemu_user(host: HostReader, conf: LibvirtConf) -> str:
    chosen = conf.text("user")
    names = [chosen.removeprefix("+")] if chosen else list(_QEMU_ACCOUNTS)
    return next((account.name for account in map(host.account, names) if account), "root")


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
    for kind, default in _USUAL_PORTS.items():
        # Without systemd's sockets, only --listen makes the daemon heed these settings.
        is_wanted = {"-l", "--listen"} & set(arguments) and conf.flag(
            f"listen_{kind}", kind == "tls"
        )
        if is_wanted and (conf.text(f"{kind}_port") or default) in host.listening_ports:
            kinds.add(kind)
    ports, loaded = set(), [conf.path]
    if "tcp" in kinds:
        ports.add(_note_tcp(host, settings, daemon, conf))
    if "tls" in kinds:
        ports.add(ControlPort.TLS)
        options = _daemon_tls(settings, daemon, conf)
        tls.read(host, settings, options)
        # QEMU reads its certificates for each migration, but the daemon reads its own only once.
        loaded += [options.authority, options.revocations, *options.server, *tls.SYSTEM_POLICIES]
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


def _daemon_tls(settings: HostSettings, daemon: str, conf: LibvirtConf) -> tls.TlsOptions:
    verifies = not conf.flag("tls_no_verify_certificate")
    facts = {"daemon": daemon, "path": conf.path}
    if verifies or conf.text("auth_tls") == "sasl":
        settings.note(Rule.CONTROL_CHANNEL, RuleStatus.PASS, "libvirt.tls-port", **facts)
    else:
        for rule in (Rule.CONTROL_CHANNEL, Rule.PEER_VERIFIED):
            settings.note(rule, RuleStatus.FAIL, "libvirt.tls-port-open", **facts)
    return tls.TlsOptions(
        program=DAEMON,
        user="root",
        authority=conf.text("ca_file") or "/etc/pki/CA/cacert.pem",
        revocations=conf.text("crl_file") or "/etc/pki/CA/cacrl.pem",
        server=(
            conf.text("cert_file") or "/etc/pki/libvirt/servercert.pem",
            conf.text("key_file") or "/etc/pki/libvirt/private/serverkey.pem",
        ),
        client=("/etc/pki/libvirt/clientcert.pem", "/etc/pki/libvirt/private/clientkey.pem"),
        verifies_clients=verifies,
        priority=conf.text("tls_priority"),
        allowed_subjects=conf.texts("tls_allowed_dn_list"),
    )


def read_settings(host: HostReader) -> HostSettings | None:
    if not is_installed(host):
        return None
    read(host, settings := HostSettings())
    return settings
