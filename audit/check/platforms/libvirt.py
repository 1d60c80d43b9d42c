"""Judges libvirt's control ports and its settings for QEMU."""

from secmig.audit.check.observations import CheckedHost
from secmig.platforms.libvirt.settings import FORCE_SINCE, QEMU_CONF, ControlPort, LibvirtSettings
from secmig.records.check import Rule, RuleStatus
from secmig.records.rollout import RolloutStage

_CONTROL = Rule.CONTROL_CHANNEL


def judge(host: CheckedHost, settings: LibvirtSettings) -> None:
    for port in settings.ports:
        _note_port(host, port)
    if settings.listening is not None:
        _note_other_listeners(host, settings.transports, settings.listening)
    _note_qemu(host, settings)


def uses_kerberos(port: ControlPort) -> bool:
    """Tells whether a plain TCP port allows only gssapi, SASL's one sound encryption."""
    return port.transport == "tcp" and port.mechanisms == ["gssapi"]


def _note_port(host: CheckedHost, port: ControlPort) -> None:
    facts = {"daemon": port.daemon, "path": port.conf_path, "mechanisms": port.mechanisms}
    if uses_kerberos(port):
        host.note(_CONTROL, RuleStatus.PASS, "libvirt.kerberos", **facts)
    elif port.transport == "tcp":
        # migrate_tls_force lets a tunnelled migration through, whatever connection carries it.
        for rule in (_CONTROL, Rule.ENCRYPTION_REQUIRED):
            host.note(rule, RuleStatus.FAIL, "libvirt.tcp-port", RolloutStage.REQUIRED, **facts)
    elif port.mechanisms in (["certificate"], ["sasl"]):
        host.note(_CONTROL, RuleStatus.PASS, "libvirt.tls-port", **facts)
    else:
        for rule in (_CONTROL, Rule.PEER_VERIFIED):
            host.note(rule, RuleStatus.FAIL, "libvirt.tls-port-open", **facts)


def _note_other_listeners(host: CheckedHost, known: set[str], listening: dict[str, str]) -> None:
    if "tcp" in listening and "tcp" not in known:
        host.cannot_tell([_CONTROL], "libvirt.port-owner", port=listening["tcp"])
    elif "tls" in listening and not known:
        host.cannot_tell([_CONTROL], "libvirt.port-owner", port=listening["tls"])
    elif not known:
        host.note(_CONTROL, RuleStatus.PASS, "libvirt.no-port")


def _note_qemu(host: CheckedHost, settings: LibvirtSettings) -> None:
    version, due = ".".join(map(str, settings.version)), RolloutStage.REQUIRED
    facts = {"path": QEMU_CONF, "version": version, "name": settings.verify_name}
    if settings.forces_tls:
        host.note(Rule.ENCRYPTION_REQUIRED, RuleStatus.PASS, "libvirt.forced", **facts)
    elif settings.forces_tls is not None:
        topic = "libvirt.too-old" if settings.version < FORCE_SINCE else "libvirt.not-forced"
        host.note(Rule.ENCRYPTION_REQUIRED, RuleStatus.FAIL, topic, due, **facts)
    if settings.verifies_senders:
        host.note(Rule.PEER_VERIFIED, RuleStatus.PASS, "libvirt.verified", **facts)
    elif settings.verifies_senders is not None:
        host.note(Rule.PEER_VERIFIED, RuleStatus.FAIL, "libvirt.not-verified", **facts)
    if settings.ignores_priority:
        host.note(Rule.CIPHER_POLICY, RuleStatus.WARN, "libvirt.priority-ignored", **facts)
    # QEMU reads its certificates for each migration, but GnuTLS's settings only at its start.
    statuses = {Rule.SETTINGS_IN_EFFECT: RuleStatus.FAIL, Rule.CIPHER_POLICY: RuleStatus.UNKNOWN}
    for path in filter(settings.older_vms.get, settings.older_vms):
        for rule, status in statuses.items():
            vms = settings.older_vms[path]
            host.note(rule, status, "libvirt.older-vms", due, path=path, vms=vms)
