"""OpenStack Nova, with its libvirt driver."""

from secmig.platforms.contract import Abilities


class Nova:
    name = "nova"
    abilities = Abilities(("tls",), "tls:aes256-gcm")
