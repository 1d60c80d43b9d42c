"""Proxmox VE."""

from secmig.platforms.contract import Abilities, Platform
from secmig.platforms.proxmox.log import TaskLogReader
from secmig.platforms.proxmox.settings import read_settings
from secmig.platforms.switchover import MigrationSettings, SwitchoverRules


def _switchover(settings: MigrationSettings) -> SwitchoverRules:
    """Auto-converge is always on, and the limit doubles while a migration makes no progress."""
    return SwitchoverRules((settings.downtime_limit_ms,), doubling_rises=6, auto_converge=True)


PROXMOX = Platform(
    "proxmox",
    Abilities(
        ("ssh",),
        "ssh:aes128-gcm",
        usual_fixed_s=(9, 4, 12),
        compressions=("xbzrle",),
        multifd=False,
        default_limit_ms=100,
    ),
    read_settings,
    TaskLogReader,
    _switchover,
)
