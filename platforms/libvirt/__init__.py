"""libvirt, driven with virsh."""

from secmig.platforms.contract import Abilities
from secmig.platforms.libvirt.log import JobInfoReader
from secmig.platforms.libvirt.settings import read_settings
from secmig.platforms.switchover import SwitchoverRules


class Libvirt:
    name = "libvirt"
    abilities = Abilities(
        ("tls", "libvirt"),
        "tls:aes256-gcm",
        usual_fixed_s=(1, 0.5, 6),
        compressions=("zstd", "zlib-0", "xbzrle"),
        postcopy="give virsh --postcopy --postcopy-after-precopy in place of --auto-converge, and "
        "no --parallel before QEMU 10.1",
    )
    read_settings = staticmethod(read_settings)
    switchover = staticmethod(SwitchoverRules.of_qemu)
    log_reader = staticmethod(JobInfoReader)
