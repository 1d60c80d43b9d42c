"""Xen's `xl`, which has no settings of its own for encryption: it pipes a migration into ssh."""

from dataclasses import dataclass

from secmig.platforms.reading import ssh
from secmig.platforms.reading.host import HostReader
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import Rule

#: Programs with which sites put `xl migrate-receive` on a plain TCP port.
_RELAYS = ("socat", "nc", "ncat")


@dataclass
class XenSettings(HostSettings):
    #: The command line of each relay that waits for a migration. None if that was not read.
    receivers: dict[str, str] | None = None


def read_settings(host: HostReader) -> XenSettings | None:
    if not host.locate("xl") or not host.lines("/proc/xen/capabilities", "control_d"):
        return None
    settings = XenSettings()
    with settings.reading(Rule.ENCRYPTION_REQUIRED):
        settings.receivers = {
            relay: line
            for relay in _RELAYS
            for process in host.processes(relay)
            if "migrate-receive" in (line := " ".join(process.arguments))
        }
    ssh.read(host, settings, {peer: [f"root@{peer}"] for peer in host.peers})
    return settings
