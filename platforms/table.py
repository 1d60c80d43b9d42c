"""The platforms by name."""

from secmig.platforms.contract import Platform
from secmig.platforms.libvirt import Libvirt
from secmig.platforms.nova import Nova
from secmig.platforms.proxmox import Proxmox

_ALL: tuple[Platform, ...] = (Libvirt(), Nova(), Proxmox())
PLATFORMS = {platform.name: platform for platform in _ALL}
