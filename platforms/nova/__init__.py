"""OpenStack Nova, with its libvirt driver."""

from secmig.platforms.contract import Abilities
from secmig.platforms.nova.settings import read_settings


class Nova:
    name = "nova"
    abilities = Abilities(("tls",), "tls:aes256-gcm")
    read_settings = staticmethod(read_settings)
