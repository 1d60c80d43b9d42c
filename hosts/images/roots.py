"""Debian 13 roots, from mmdebstrap."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from secmig.hosts.images.cache import Image
from secmig.hosts.images.steps import root_step

SUITE = "trixie"
#: The later releases that a lab host can run.
NEWER_SUITES = ("forky", "testing", "sid", "unstable")
#: The releases whose QEMU a lab host can run.
QEMU_SUITES = ("bookworm", SUITE, *NEWER_SUITES)
SNAPSHOT = "SECMIG_MIRROR_IS_SNAPSHOT"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_UNUSED = ["/usr/share/doc/*", "/usr/share/man/*", "/usr/share/info/*", "/usr/share/locale/*"]

# In-guest studies also run natively, so guests and hosts share these.
_BENCHMARKS = (
    "python3 python3-pycryptodome libnettle8t64 libgmp10 python3-gmpy2 openssl "
    "openssl-provider-legacy iproute2 netperf fio e2fsprogs mount"
)
# tiny-initramfs only spares the kernel package a heavier generator; secmig packs its own.
_KERNEL = "linux-image-amd64 tiny-initramfs kmod busybox-static xz-utils zstd"
_HOST = (
    f"{_BENCHMARKS} qemu-system-x86 qemu-utils openssh-client openssh-server stunnel4 socat "
    "iperf3 gnutls-bin tini libvirt-daemon libvirt-daemon-driver-qemu "
    "libvirt-daemon-driver-secret python3-redis python3-psycopg2 wireguard-tools iputils-ping"
)


def debian_root(name: str, packages: str, suite: str = SUITE, hooks: Sequence[str] = ()) -> Image:
    """The root is the image's `root` folder. Only its owner may enter: it has setuid files."""
    options = [
        "--mode=root",
        "--variant=essential",
        "--architectures=amd64",
        f"--include={','.join(packages.split())}",
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _UNUSED),
        *(f"--customize-hook={hook}" for hook in hooks),
        '--customize-hook=rm -f "$1"/etc/ssh/ssh_host_* "$1"/etc/resolv.conf "$1"/etc/hostname',
    ]

    def build(folder: Path) -> None:
        folder.chmod(0o700)
        mirror = os.environ.get("SECMIG_MIRROR", "").split()
        trust = [f"--keyring={KEYRING}"]
        if os.environ.get(SNAPSHOT):
            # A snapshot's index has expired by design. Its signature is still checked.
            trust.append("--aptopt=Acquire::Check-Valid-Until false")
        root_step(["mmdebstrap", *options, *trust, suite, folder / "root", *mirror])

    return Image(name, [suite, *options], build)


@cache
def host_root(suite: str | None = None, extra: tuple[str, ...] = ()) -> Image:
    """A lab host's root, of the usual release or of another. `extra` are a study's packages."""
    name = f"host-root-{suite}" if suite else "host-root"
    return debian_root(name, " ".join([_HOST, *extra]), suite or SUITE)


def guest_root(extra: tuple[str, ...] = ()) -> Image:
    wanted = f"{_BENCHMARKS} {_KERNEL} stress-ng cryptsetup-bin"
    return debian_root("guest-root", " ".join([wanted, *extra]))


def nested_root(extra: tuple[str, ...] = ()) -> Image:
    wanted = f"{_HOST} {_KERNEL} xen-hypervisor-amd64 xen-utils-4.20 xenstore-utils"
    return debian_root("nested-root", " ".join([wanted, *extra]))


HOST_ROOT, GUEST_ROOT = host_root(None, ()), guest_root()


@cache
def qemu_root(suite: str) -> Image:
    """A root that holds a release's QEMU, with its libraries and firmware."""
    if suite == SUITE:
        return HOST_ROOT
    return debian_root(f"qemu-root-{suite}", "qemu-system-x86", suite)


def packages(image: Image) -> dict[str, str]:
    """The versions of Debian's packages in the cached roots that an image is made of."""
    versions: dict[str, str] = {}
    for part in image.parts:
        versions |= packages(part)
    # Only root may read a root, and an image can outlive the root that it was made of.
    with suppress(PermissionError, FileNotFoundError):
        status = (image.path / "root/var/lib/dpkg/status").read_text(encoding="utf-8")
        for name, version in re.findall(r"(?ms)^Package: (\S+)$.*?^Version: (\S+)$", status):
            versions[f"{name} in the {image.name} image"] = version
    return versions
