"""A stock Debian host with libvirt, and a small VM with sshd."""

from pathlib import Path

from secmig.hosts.images.bootable import bootable
from secmig.hosts.images.roots import debian_root, nested_root

FILES = Path(__file__).parent / "files"

HOST_ROOT = debian_root(
    "site-root",
    "systemd systemd-sysv udev dbus apparmor libvirt-daemon-system libvirt-clients qemu-system-x86 "
    "qemu-utils openssh-server openssh-client python3 iproute2 wireguard-tools socat tini "
    "sudo tcpdump procps openssl e2fsprogs mount python3-oslo.config "
    "linux-image-amd64 tiny-initramfs kmod busybox-static xz-utils zstd",
)
_LAB_ONLY = (
    "libvirt-daemon-system libvirt-clients qemu-system-x86 qemu-utils openssh-server "
    "openssh-client python3 iproute2 socat tini procps openssl mount"
)
#: libvirt 9.0 and QEMU 7.2.
DEBIAN_12_ROOT = debian_root("site-root-12", _LAB_ONLY, "bookworm")
#: QEMU 10.2 or later. Only the test that needs it builds it.
SID_ROOT = debian_root("site-root-sid", _LAB_ONLY, "sid")
HOST = bootable("site-host", HOST_ROOT, FILES / "host-init.sh", None)
# That root has sshd and a kernel, and is built anyway.
VM = bootable("site-vm", nested_root(), FILES / "vm-init.sh", None)

if __name__ == "__main__":
    VM.ensure()
    HOST_ROOT.ensure()
    DEBIAN_12_ROOT.ensure()
