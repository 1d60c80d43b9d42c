"""Boot, save and restore transient libvirt domains."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.route import Carrier, StreamPath
from secmig.hosts.templates import render
from secmig.hypervisors.console import BOOT_TIMEOUT_S, Console
from secmig.hypervisors.contract import Guest, Machine, Move, MoveSettings
from secmig.hypervisors.libvirt.bindings import bindings
from secmig.hypervisors.libvirt.daemon import EMULATOR, FOLDER, explained
from secmig.hypervisors.libvirt.domain import LibvirtDomain, reserve, secret_uuid
from secmig.hypervisors.libvirt.move import libvirt_move
from secmig.hypervisors.qemu import probe
from secmig.hypervisors.qemu.options import QemuBased, machine_type
from secmig.records.errors import SecmigError

DESCRIPTION = Path(__file__).parent / "domain.xml"


class LibvirtDriver(QemuBased):
    driver = "libvirt"
    needs_owned_host = True
    # Since 10.0 libvirt turns it on wherever QEMU has it, and offers no switch.
    always_preempts = True

    def postcopy_problem(self, host: Host) -> str | None:
        return probe.postcopy_problem(host)

    def mirror_refusal(self, carrier: Carrier, disk_carrier: Carrier) -> str | None:
        if carrier is Carrier.LIBVIRT:
            return "libvirt does not copy a disk when memory takes its own tunnel"
        if carrier is not disk_carrier:
            return "libvirt's TLS is one switch for memory and disks together"
        return None

    def move_refusal(
        self, settings: MoveSettings, carrier: Carrier, cipher: str | None
    ) -> str | None:
        if carrier is Carrier.LIBVIRT and settings.postcopy:
            return "libvirt refuses post-copy through its own tunnel"
        if carrier is Carrier.LIBVIRT and settings.multifd:
            return "libvirt's own tunnel is one connection, so it has no channels, zstd or zlib"
        if carrier is Carrier.NATIVE_TLS and cipher != "default":
            return (
                "libvirt 11.3 cannot choose QEMU's cipher: tls:default records the one negotiated"
            )
        return None

    @contextmanager
    def boot(self, host: Host, machine: Machine, timeout_s: float | None = None) -> Iterator[Guest]:
        with reserve(host, machine) as domain:
            with explained(host, "start the guest"):
                description = self._describe(domain, machine)
                domain.connection.createXML(description, bindings().VIR_DOMAIN_START_PAUSED)
            with domain.console() as shell:
                guest = LibvirtGuest(domain, machine, shell)
                guest.resume()
                shell.await_boot(timeout_s or BOOT_TIMEOUT_S * host.time_scale)
                yield guest

    @contextmanager
    def restore(self, host: Host, machine: Machine, saved: PurePosixPath) -> Iterator[Guest]:
        with reserve(host, machine) as domain:
            with explained(host, "restore the guest"):
                domain.connection.restore(str(saved))
            with domain.console() as shell:
                yield LibvirtGuest(domain, machine, shell)

    def _describe(self, domain: LibvirtDomain, machine: Machine) -> str:
        host = domain.host
        return render(
            DESCRIPTION,
            accelerator=self.accelerator,
            name=domain.name,
            uuid=uuid.uuid4(),
            machine=machine,
            board=machine_type(host, machine.moves_to),
            cpu=self.cpu(host, machine),
            image=host.stage(machine.image),
            arguments=self.kernel_arguments(host, machine),
            disks=domain.disks,
            secret=secret_uuid(domain.name),
            bridge=host.bridge,
            emulator=EMULATOR,
            files=FOLDER / domain.name,
        )


class LibvirtGuest(Guest):
    def __init__(self, domain: LibvirtDomain, machine: Machine, shell: Console) -> None:
        self._domain = domain
        self.host, self.machine, self.shell = domain.host, machine, shell
        self.disks = [f"/dev/vd{disk.letter}" for disk in domain.disks[1:]]

    def cpu_s(self) -> float:
        if not (usage := self._domain.usage()):
            raise SecmigError(f"the guest on {self.host.name} is gone")
        return usage.total_s

    def pause(self) -> None:
        with explained(self.host, "pause the guest"):
            self._domain.handle().suspend()

    def resume(self) -> None:
        with explained(self.host, "resume the guest"):
            self._domain.handle().resume()

    def save(self, path: PurePosixPath) -> None:
        with explained(self.host, "save the guest"):
            self._domain.handle().save(str(path))

    def moving(
        self,
        destination: Host,
        path: StreamPath,
        settings: MoveSettings,
        disk_path: StreamPath | None = None,
    ) -> AbstractContextManager[Move]:
        return libvirt_move(self._domain, self.machine, destination, path, settings, disk_path)
