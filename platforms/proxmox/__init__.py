"""Proxmox VE."""

from secmig.platforms.contract import Abilities
from secmig.platforms.proxmox.settings import read_settings


class Proxmox:
    name = "proxmox"
    abilities = Abilities(("ssh",), "ssh:aes128-gcm", ("xbzrle",), multifd=False)
    read_settings = staticmethod(read_settings)
