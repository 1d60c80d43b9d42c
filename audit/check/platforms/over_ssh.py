"""Judges whether Proxmox VE and Xen keep their migrations inside SSH."""

from secmig.audit.check.observations import CheckedHost
from secmig.platforms.proxmox.settings import DATACENTER, ProxmoxSettings
from secmig.platforms.xen import XenSettings
from secmig.records.check import Rule, RuleStatus

_RULE = Rule.ENCRYPTION_REQUIRED


def judge_proxmox(host: CheckedHost, settings: ProxmoxSettings) -> None:
    if settings.insecure == {}:
        host.note(_RULE, RuleStatus.PASS, "proxmox.secure", path=DATACENTER)
    for name, value in (settings.insecure or {}).items():
        facts = {"path": DATACENTER, "name": name, "value": value}
        host.note(_RULE, RuleStatus.FAIL, "proxmox.insecure", **facts)


def judge_xen(host: CheckedHost, settings: XenSettings) -> None:
    if settings.receivers == {}:
        host.note(_RULE, RuleStatus.PASS, "xen.ssh")
    for relay, line in (settings.receivers or {}).items():
        status = RuleStatus.UNKNOWN if "ssl" in line.lower() else RuleStatus.FAIL
        host.note(_RULE, status, "xen.receiver", relay=relay)
