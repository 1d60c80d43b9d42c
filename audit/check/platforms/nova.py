"""Judges how Nova asks libvirt to migrate, and how it reaches the destination."""

import re

from secmig.audit.check.observations import CheckedHost
from secmig.audit.check.platforms import libvirt
from secmig.platforms.libvirt.credentials import QEMU
from secmig.platforms.nova.settings import NovaSettings
from secmig.records.check import Rule, RuleStatus
from secmig.records.rollout import RolloutStage


def judge(host: CheckedHost, settings: NovaSettings) -> None:
    libvirt.judge(host, settings)
    if not (options := settings.options):
        return
    # libvirt takes the names of a URI's parameters in any case.
    scheme, uri = options.transport, (options.uri or "").lower()
    facts = {"origins": options.origins, "scheme": scheme}
    rule, due = Rule.ENCRYPTION_REQUIRED, RolloutStage.TLS
    if options.native_tls and options.tunnelled:
        host.note(rule, RuleStatus.FAIL, "nova.both", due, **facts)
    elif options.native_tls:
        host.note(rule, RuleStatus.PASS, "nova.native", **facts)
        if QEMU in settings.unused:
            host.note(Rule.CERTIFICATE_VALID, RuleStatus.FAIL, "nova.no-certificates")
    elif options.tunnelled and scheme == "tls":
        host.note(rule, RuleStatus.WARN, "nova.tunnelled", **facts)
    elif options.tunnelled and scheme != "tcp":
        host.note(Rule.CIPHER_POLICY, RuleStatus.UNKNOWN, "nova.tunnelled", due, **facts)
    else:
        host.note(rule, RuleStatus.FAIL, "nova.plain", due, **facts)
    if re.search(r"[?&](no_verify=[-+]?0*[1-9]|known_hosts_verify=ignore)", uri):
        host.note(Rule.PEER_VERIFIED, RuleStatus.FAIL, "nova.no-verify", due, **facts)
    if re.search("[?&]pkipath=", uri):
        host.note(Rule.PEERS_TRUSTED, RuleStatus.UNKNOWN, "nova.not-read", due, **facts)
    if settings.listening is None:
        return
    if scheme == "tcp" and not any(map(libvirt.uses_kerberos, settings.ports)):
        host.note(Rule.CONTROL_CHANNEL, RuleStatus.FAIL, "nova.tcp", due, **facts)
    elif scheme == "tls" and "tls" not in settings.transports:
        host.note(Rule.PEERS_TRUSTED, RuleStatus.FAIL, "nova.no-listener", **facts)
    elif scheme in ("tcp", "tls"):
        host.note(Rule.CONTROL_CHANNEL, RuleStatus.PASS, "nova.control", **facts)
    else:
        # SSH always encrypts. Another transport, such as ext, can be anything.
        status = RuleStatus.WARN if scheme in ("ssh", "libssh", "libssh2") else RuleStatus.UNKNOWN
        for rule in (Rule.CONTROL_CHANNEL, Rule.PEERS_TRUSTED):
            host.note(rule, status, "nova.not-read", due, **facts)
