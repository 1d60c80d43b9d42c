"""The platforms by name."""

from secmig.platforms.contract import Platform
from secmig.platforms.kubevirt import LauncherLogReader
from secmig.platforms.libvirt import Libvirt
from secmig.platforms.nova import Nova
from secmig.platforms.proxmox import Proxmox
from secmig.platforms.qemu_log import MonitorReader
from secmig.platforms.reading.settings import SettingsReader
from secmig.platforms.xen import Xen

_ALL: tuple[Platform, ...] = (Libvirt(), Nova(), Proxmox())
PLATFORMS = {platform.name: platform for platform in _ALL}
#: The check takes the first that a host runs, so a platform precedes one that it builds on.
READERS: tuple[SettingsReader, ...] = (Xen(), *reversed(_ALL))
LOG_READERS = (*(platform.log_reader for platform in _ALL), LauncherLogReader, MonitorReader)
