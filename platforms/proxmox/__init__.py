"""Proxmox VE."""

from secmig.platforms.contract import Abilities


class Proxmox:
    name = "proxmox"
    abilities = Abilities(("ssh",), "ssh:aes128-gcm", ("xbzrle",), multifd=False)
