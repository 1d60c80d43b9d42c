"""libvirt, driven with virsh."""

from secmig.platforms.contract import Abilities
from secmig.platforms.libvirt.settings import read_settings


class Libvirt:
    name = "libvirt"
    abilities = Abilities(("tls", "libvirt"), "tls:aes256-gcm", ("zstd", "xbzrle"))
    read_settings = staticmethod(read_settings)
