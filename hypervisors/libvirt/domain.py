"""A place for one transient domain on a host: its daemon, its QEMU process, and its end."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from secmig.hosts.cpu import parse_tasks
from secmig.hosts.host import Host
from secmig.hosts.route import Tcp
from secmig.hosts.templates import render
from secmig.hypervisors.console import Console, console
from secmig.hypervisors.contract import Machine, Usage
from secmig.hypervisors.hardware import Disk, make_disks
from secmig.hypervisors.libvirt.bindings import bindings
from secmig.hypervisors.libvirt.daemon import FOLDER, Libvirtd, daemon, explained
from secmig.hypervisors.qemu import options

SECRET = Path(__file__).parent / "secret.xml"


@dataclass(frozen=True)
class LibvirtDomain:
    host: Host
    libvirtd: Libvirtd
    name: str
    disks: list[Disk]

    @property
    def connection(self) -> Any:
        return self.libvirtd.connection

    def handle(self) -> Any:
        return self.connection.lookupByName(self.name)

    def console(self) -> AbstractContextManager[Console]:
        def kernel_log() -> str:
            return self.host.read(f"{self.host.folder}/{self.name}.log")

        return console(self.host, self.host.folder / f"{self.name}.console", kernel_log)

    def process_id(self) -> int | None:
        """Null while the domain has no QEMU here."""
        pid = self.host.read(f"/run/libvirt/qemu/{self.name}.pid").strip()
        return int(pid) if pid else None

    def usage(self) -> Usage | None:
        pid = self.process_id()
        return options.usage(self.host, pid) if pid else None

    def daemon_cpu_s(self) -> float | None:
        """Returns this domain's share of the CPU time of libvirtd, without its children."""
        pid = self.host.read(str(self.libvirtd.pid_file)).strip()
        tasks = parse_tasks(self.host.read(f"/proc/{pid}/stat")) if pid else []
        return tasks[0].cpu_s / self.libvirtd.users if tasks else None


def secret_uuid(name: str) -> uuid.UUID:
    """The same on each host, as the domain's description names it. Its value is not."""
    return uuid.uuid5(uuid.NAMESPACE_DNS, name)


@contextmanager
def reserve(host: Host, machine: Machine, tunnel: Tcp | None = None) -> Iterator[LibvirtDomain]:
    """With its disks, at paths that are the same on every host."""
    # A saved domain keeps its name. Guests that run side by side differ in their card.
    name = "secmig-" + hashlib.sha256(repr(machine.nic).encode()).hexdigest()[:8]
    with daemon(host, tunnel) as libvirtd, ExitStack() as stack:
        if machine.blank_bytes:
            folder = stack.enter_context(host.workspace())
            host.run(["ln", "-sfn", folder, FOLDER / name])
        domain = LibvirtDomain(host, libvirtd, name, make_disks(host, machine, FOLDER / name))
        for passphrase in filter(None, (disk.secret for disk in domain.disks)):
            with explained(host, "keep the disk's passphrase"):
                secret = libvirtd.connection.secretDefineXML(render(SECRET, uuid=secret_uuid(name)))
                secret.setValue(host.read(str(folder / passphrase.name)).encode())
        try:
            yield domain
        finally:
            with suppress(bindings().libvirtError):
                domain.handle().destroy()
