"""A nested host: a QEMU machine in the lab that boots Xen with a dom0, or Linux with KVM."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from secmig.hosts.images.bootable import nested_image
from secmig.hosts.images.cache import Image
from secmig.hosts.lab.host import CACHE, LabHost
from secmig.hosts.profiles import NESTED_DISK_BYTES, NestedProfile, SshProfile, Virtualization
from secmig.hosts.shell import Command
from secmig.hosts.ssh import SshHost
from secmig.hosts.ssh_keys import new_key_pair
from secmig.hosts.templates import SCRIPTS, render
from secmig.records.factors import Scalar
from secmig.records.units import MIB

BOOT_TIMEOUT_S = 60
CONTROL_PORT = 2222
DOM0_MIB = 1024
# TCG's `max` crashes dom0, or with fewer features its guests.
EMULATED_CPU = "qemu64,+svm,+npt,+aes,+ssse3,+sse4.1,+sse4.2,+pclmulqdq,+popcnt,+rdrand"


def nesting_enabled() -> bool:
    settings = Path("/sys/module").glob("kvm_*/parameters/nested")
    return any(setting.read_text().strip() in ("1", "Y") for setting in settings)


class NestedHost(SshHost):
    """`outer` is the lab host that runs the machine, and whose port is this host's link."""

    type = "nested"
    owned = True
    standing_guests = 6
    standing_bytes = 1536 * MIB

    def __init__(
        self,
        name: str,
        programs: Image | None,
        profile: NestedProfile,
        outer: LabHost,
        emulated: bool,
    ) -> None:
        self._size, self._outer, self.emulated = profile, outer, emulated
        self.image = nested_image(profile.packages)
        self._keys = outer.folder / "keys"
        proxy = outer.wrap(["socat", "-", f"TCP4:127.0.0.1:{CONTROL_PORT},nodelay"])
        settings = [
            f"ProxyCommand={shlex.join(map(str, proxy))}",
            f"IdentityFile={outer.folder / 'key'}",
            f"UserKnownHostsFile={outer.folder / 'known_hosts'}",
            "IdentityAgent=none",
            "StrictHostKeyChecking=yes",
        ]
        # The outer host's number, moved up a hundred, gives the machine an address of its own.
        network, number = outer.address.rsplit(".", 1)
        self._number = int(number) + 100
        login = SshProfile("root@nested", Path("none"), f"{network}.{self._number}", "br0")
        super().__init__(name, programs, login, settings)

    @contextmanager
    def running(self, virtualization: Virtualization, scratch: Path) -> Iterator[None]:
        outer, host_key, user_key = self._outer, new_key_pair(), new_key_pair()
        outer.run(["mkdir", self._keys])
        outer.write(self._keys / "host_key", host_key.private)
        outer.write(self._keys / "authorized_keys", user_key.public)
        outer.write(self._keys / "sshd_config", render(SCRIPTS / "nested-sshd_config"))
        outer.write(outer.folder / "key", user_key.private)
        outer.write(outer.folder / "known_hosts", f"nested {host_key.public}")
        outer.run(["truncate", "--size", NESTED_DISK_BYTES, outer.folder / "scratch.img"])
        with outer.spawn(self._machine(virtualization)) as machine:
            machine.expect("Server listening on", BOOT_TIMEOUT_S * self.time_scale)
            with self.connected(scratch):
                yield

    def stage(self, image: Image) -> PurePosixPath:
        return self._outer.stage(image)

    @property
    def port_owner(self) -> LabHost:
        return self._outer

    def limit_link(self, mbit_s: float | None) -> None:
        self._outer.limit_link(mbit_s)

    def limits(self) -> dict[str, Scalar]:
        return {"cpus": self._size.cpus, "outer_accelerator": "tcg" if self.emulated else "kvm"}

    def _machine(self, virtualization: Virtualization) -> Command:
        image, folder = self._outer.stage(self.image), self._outer.folder
        mac = f"02:00:00:00:00:{self._number:02x}"
        linux = "loglevel=1 panic=-1 ipv6.disable=1 cryptomgr.notests"
        linux += " root_disk=/dev/vda drivers=virtio_blk"
        linux += f" address={self._profile.address}/24 mac={mac} name=nested{self._number}"
        linux += " mitigations=off" if self.emulated else ""
        if virtualization is Virtualization.XEN:
            xen = f"console=com1 dom0_mem={DOM0_MIB}M,max:{DOM0_MIB}M noreboot bootscrub=0"
            xen += " spec-ctrl=no" if self.emulated else ""
            modules = f"{image}/vmlinux console=hvc0 {linux},{image}/initrd"
            boot = ["-kernel", f"{image}/xen", "-append", xen, "-initrd", modules]
        else:
            boot = ["-kernel", f"{image}/vmlinuz", "-initrd", f"{image}/initrd"]
            boot += ["-append", f"console=ttyS0 no_timer_check {linux}"]
        control = f"user,id=control,restrict=on,hostfwd=tcp:127.0.0.1:{CONTROL_PORT}-:22"
        share = "local,security_model=none,readonly=on,multidevs=remap"
        return [
            *("env", f"TMPDIR={folder}", "qemu-system-x86_64", "-nodefaults", "-no-reboot"),
            *("-display", "none", "-serial", "stdio", "-machine", "q35,sata=off"),
            *("-accel", "tcg" if self.emulated else "kvm"),
            *("-cpu", EMULATED_CPU if self.emulated else "host"),
            *("-smp", str(self._size.cpus), "-m", f"{self._size.memory_bytes // MIB}M", *boot),
            *("-drive", f"file={image}/disk.img,format=raw,if=virtio,snapshot=on"),
            *("-drive", f"file={folder}/scratch.img,format=raw,if=virtio,cache=unsafe"),
            *("-netdev", "bridge,id=link,br=br0", "-netdev", control),
            *("-device", f"virtio-net-pci,netdev=link,mac={mac},romfile="),
            *("-device", "virtio-net-pci,netdev=control,romfile="),
            *("-virtfs", f"{share},mount_tag=cache,path={CACHE}"),
            *("-virtfs", f"{share},mount_tag=keys,path={self._keys}"),
        ]
