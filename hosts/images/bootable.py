"""Images that boot: a root disk (`disk.img`), its kernel (`vmlinuz`, `vmlinux`) and `initrd`."""

from functools import cache
from pathlib import Path, PurePosixPath

from secmig.hosts.images.cache import Image
from secmig.hosts.images.roots import guest_root, nested_root
from secmig.hosts.images.steps import root_step
from secmig.hosts.templates import script

SCRIPTS = Path(__file__).parent / "scripts"

#: Where a guest has secmig's programs.
GUEST_PROGRAMS = PurePosixPath("/opt/secmig")


@cache
def guest_image(programs: Image, packages: tuple[str, ...]) -> Image:
    return bootable("guest", guest_root(packages), SCRIPTS / "guest-init.sh", programs)


@cache
def nested_image(packages: tuple[str, ...] = ()) -> Image:
    """It also holds `xen`, the hypervisor."""
    return bootable("nested", nested_root(packages), SCRIPTS / "nested-init.sh", None)


def bootable(name: str, root: Image, init: Path, programs: Image | None) -> Image:
    """`init` is the script that the kernel starts."""
    pack, early_init = SCRIPTS / "pack.sh", SCRIPTS / "early-init.sh"
    extras = [programs] if programs else []

    def build(folder: Path) -> None:
        paths = [extra.path for extra in extras]
        root_step(script(pack, root.path / "root", folder, early_init, init, *paths))

    return Image(name, [root, pack, early_init, init, *extras], build)
