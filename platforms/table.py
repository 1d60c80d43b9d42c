"""The platforms by name."""

from secmig.platforms import xen
from secmig.platforms.kubevirt import LauncherLogReader
from secmig.platforms.libvirt import LIBVIRT
from secmig.platforms.nova import NOVA
from secmig.platforms.proxmox import PROXMOX
from secmig.platforms.qemu_log import MonitorReader

_ALL = (LIBVIRT, NOVA, PROXMOX)
PLATFORMS = {platform.name: platform for platform in _ALL}
#: The check takes the first that a host runs, so a platform precedes one that it builds on.
READERS = [
    ("xen", xen.read_settings),
    *((known.name, known.read_settings) for known in reversed(_ALL)),
]
LOG_READERS = (*(platform.log_reader for platform in _ALL), LauncherLogReader, MonitorReader)
