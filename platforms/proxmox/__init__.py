"""Proxmox VE."""

from secmig.platforms.contract import Abilities
from secmig.platforms.proxmox.log import TaskLogReader
from secmig.platforms.proxmox.settings import read_settings
from secmig.platforms.switchover import MigrationSettings, SwitchoverRules


class Proxmox:
    name = "proxmox"
    abilities = Abilities(
        ("ssh",),
        "ssh:aes128-gcm",
        usual_fixed_s=(9, 4, 12),
        compressions=("xbzrle",),
        multifd=False,
        default_limit_ms=100,
    )
    read_settings = staticmethod(read_settings)
    log_reader = staticmethod(TaskLogReader)

    def switchover(self, settings: MigrationSettings) -> SwitchoverRules:
        """Auto-converge is always on, and the limit doubles while a migration makes no progress."""
        return SwitchoverRules((settings.downtime_limit_ms,), doubling_rises=6, auto_converge=True)
