"""Xen's `xl`, which has no settings of its own for encryption: it pipes a migration into ssh."""

from secmig.platforms.reading import ssh
from secmig.platforms.reading.host import HostReader
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import Rule, RuleStatus

#: Programs with which sites put `xl migrate-receive` on a plain TCP port.
_RELAYS = ("socat", "nc", "ncat")


def read_settings(host: HostReader) -> HostSettings | None:
    if not host.locate("xl") or not host.lines("/proc/xen/capabilities", "control_d"):
        return None
    settings = HostSettings()
    with settings.reading(Rule.ENCRYPTION_REQUIRED):
        _note_receivers(host, settings)
    ssh.read(host, settings, {peer: [f"root@{peer}"] for peer in host.peers})
    return settings


def _note_receivers(host: HostReader, settings: HostSettings) -> None:
    rule = Rule.ENCRYPTION_REQUIRED
    commands = {
        relay: line
        for relay in _RELAYS
        for process in host.processes(relay)
        if "migrate-receive" in (line := " ".join(process.arguments))
    }
    for relay, line in commands.items():
        status = RuleStatus.UNKNOWN if "ssl" in line.lower() else RuleStatus.FAIL
        settings.note(rule, status, "xen.receiver", relay=relay)
    if not commands:
        settings.note(rule, RuleStatus.PASS, "xen.ssh")
