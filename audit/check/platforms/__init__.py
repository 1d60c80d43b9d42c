"""Judges the settings that are particular to each platform."""

from collections.abc import Callable
from typing import Any

from secmig.audit.check.observations import CheckedHost
from secmig.audit.check.platforms import libvirt, nova, over_ssh

#: The judge function for each platform. It takes the settings that the platform's reader returned.
JUDGES: dict[str, Callable[[CheckedHost, Any], None]] = {
    "libvirt": libvirt.judge,
    "nova": nova.judge,
    "proxmox": over_ssh.judge_proxmox,
    "xen": over_ssh.judge_xen,
}
