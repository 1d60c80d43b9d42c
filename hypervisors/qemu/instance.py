"""One QEMU process, paused, with its monitor and its guest's console attached."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.qemu import command as qemu_command
from secmig.hypervisors.console import Console, console
from secmig.hypervisors.contract import Machine
from secmig.hypervisors.hardware import Disk, make_disks
from secmig.hypervisors.qemu import options
from secmig.hypervisors.qemu.process import Qemu, option_text, start
from secmig.records.units import MIB

#: Another build may have no bridge helper, and lacks the lab host's permission for its bridge.
HOSTS_BRIDGE_HELPER = "nsenter --target=1 --mount /usr/lib/qemu/qemu-bridge-helper"


@dataclass(frozen=True)
class Instance(Qemu):
    console: Console
    disks: list[Disk]
    nic_socket: PurePosixPath | None


@contextmanager
def launch(
    qemu: options.QemuBased, host: Host, machine: Machine, board: str, *, incoming: bool
) -> Iterator[Instance]:
    with ExitStack() as stack:
        folder = stack.enter_context(host.workspace())
        disks = make_disks(host, machine, folder)
        nic_socket = folder / "nic" if machine.nic and not host.bridge else None
        command = [
            *qemu_command(host),
            *("-machine", f"{board},sata=off,smbus=off"),
            *_system(qemu, host, machine),
            *(word for disk in disks for word in _disk(disk)),
            *_nic(host, machine, nic_socket),
            *("-serial", "stdio", "-device", "virtio-serial-pci"),
            *("-chardev", _server("console", folder), "-device", "virtconsole,chardev=console"),
            *(("-incoming", "defer") if incoming else ("-S",)),
        ]
        started = stack.enter_context(start(host, command, folder))
        process, monitor = started.process, started.monitor
        shell = stack.enter_context(console(host, folder / "console", lambda: process.output))
        yield Instance(host, process, started.pid, monitor, shell, disks, nic_socket)


def _system(qemu: options.QemuBased, host: Host, machine: Machine) -> list[str]:
    cpu, image = qemu.cpu(host, machine), host.stage(machine.image)
    flags = (f"{flag}={'on' if wanted else 'off'}" for flag, wanted in cpu.flags.items())
    ring = ",dirty-ring-size=4096" if machine.dirty_ring and not qemu.emulates else ""
    return [
        *("-name", "secmig,debug-threads=on", "-nodefaults", "-no-user-config", "-no-reboot"),
        *("-display", "none", "-accel", qemu.accelerator + ring),
        *("-cpu", ",".join([cpu.model, *flags])),
        *("-smp", str(machine.vcpus), "-m", f"{machine.memory_bytes // MIB}M"),
        *("-kernel", str(image / "vmlinuz"), "-initrd", str(image / "initrd")),
        *("-append", qemu.kernel_arguments(host, machine)),
    ]


def _disk(disk: Disk) -> list[str]:
    name = f"disk-{disk.letter}"
    drive = f"if=none,id={name},node-name={disk.node}"
    drive += f",file.driver=file,file.filename={option_text(disk.path)}"
    # Past the host's page cache, so that a write is timed against the disk.
    drive += ",cache=none,discard=unmap" if disk.writable else ",readonly=on"
    drive += ",format=luks,key-secret=key" if disk.secret else ",format=raw"
    secret = ["-object", f"secret,id=key,file={option_text(disk.secret)}"] if disk.secret else []
    return [*secret, "-drive", drive, "-device", f"virtio-blk-pci,drive={name}"]


def _nic(host: Host, machine: Machine, nic_socket: PurePosixPath | None) -> list[str]:
    if not machine.nic:
        return []
    card = "e1000" if machine.nic.model == "e1000" else "virtio-net-pci"
    private = f"stream,server=on,addr.type=unix,addr.path={option_text(nic_socket)}"
    backend = private if nic_socket else f"bridge,br={option_text(host.bridge)}"
    if host.build:
        backend += f",helper={HOSTS_BRIDGE_HELPER}"
    return [
        "-netdev",
        f"{backend},id=net",
        "-device",
        f"{card},netdev=net,mac={machine.nic.mac},romfile=",
    ]


def _server(name: str, folder: PurePosixPath) -> str:
    return f"socket,id={name},path={option_text(folder / name)},server=on,wait=off"
