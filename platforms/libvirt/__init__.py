"""libvirt, driven with virsh."""

from secmig.platforms.contract import Abilities, Platform
from secmig.platforms.libvirt.log import JobInfoReader
from secmig.platforms.libvirt.settings import read_settings

LIBVIRT = Platform(
    "libvirt",
    Abilities(
        ("tls", "libvirt"),
        "tls:aes256-gcm",
        usual_fixed_s=(1, 0.5, 6),
        compressions=("zstd", "zlib-0", "xbzrle"),
        postcopy="give virsh --postcopy --postcopy-after-precopy in place of --auto-converge, and "
        "no --parallel before QEMU 10.1",
    ),
    read_settings,
    JobInfoReader,
)
