"""A place for one PVH domain on a dom0: its configuration, its console, and its end."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.templates import render, script
from secmig.hypervisors import cpu_flags
from secmig.hypervisors.console import Console, console
from secmig.hypervisors.contract import HOST_CPU_WITHOUT_AES, Machine
from secmig.hypervisors.hardware import Disk, kernel_arguments, make_disks
from secmig.records.errors import CommandError, UnsupportedError
from secmig.records.units import MIB

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class XenDomain:
    host: Host
    name: str
    folder: PurePosixPath
    disks: list[Disk]

    @property
    def config(self) -> PurePosixPath:
        return self.folder / "domain.cfg"

    def bypass_cache(self) -> None:
        for disk in self.disks:
            if disk.writable:
                self.host.run(script(_HERE / "direct-io.sh", disk.path))

    @contextmanager
    def console(self) -> Iterator[Console]:
        path = self.folder / "console"
        offer = script(_HERE / "console.sh", self.name, path)
        with self.host.listening(offer, path), console(self.host, path) as shell:
            yield shell


@contextmanager
def reserve(host: Host, machine: Machine, name: str) -> Iterator[XenDomain]:
    """A domain is no process's child, so a process of its own stands by to destroy it."""
    host.locate("xl", "Xen's tools")
    host.locate("socat", "socat")
    try:
        host.run(["xl", "info", "xen_version"])
    except CommandError as error:
        raise UnsupportedError(f"Xen needs root on a dom0, and {error}") from None
    with host.workspace() as folder:
        domain = XenDomain(host, name, folder, make_disks(host, machine, folder))
        host.write(domain.config, _config(domain, machine))
        with host.finally_running(script(_HERE / "destroy.sh", name)):
            yield domain


def _config(domain: XenDomain, machine: Machine) -> str:
    host, (model, asked) = domain.host, cpu_flags.split(machine.cpu_model)
    hidden = cpu_flags.AES if model == HOST_CPU_WITHOUT_AES else ()
    flags = dict.fromkeys(hidden, False) | asked
    arguments = kernel_arguments(
        machine,
        emulated=host.emulated,
        console="hvc0",
        root="xvda",
        disk_driver="xen-blkfront",
        nic_driver="xen-netfront",
    )
    return render(
        _HERE / "domain.cfg",
        name=domain.name,
        machine=machine,
        memory_mib=machine.memory_bytes // MIB,
        image=host.stage(machine.image),
        arguments=arguments,
        disks=domain.disks,
        bridge=host.bridge,
        emulated=host.emulated,
        flags=flags,
        # xl reads a quoted string as JSON does, except that it has no \u.
        quoted=lambda text: json.dumps(str(text), ensure_ascii=False),
    )
