"""libvirt, driven with virsh."""

from secmig.platforms.contract import Abilities


class Libvirt:
    name = "libvirt"
    abilities = Abilities(("tls", "libvirt"), "tls:aes256-gcm", ("zstd", "xbzrle"))
