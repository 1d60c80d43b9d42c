"""Boot, save and restore PVH guests with xl."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.profiles import Virtualization
from secmig.hosts.route import Carrier, StreamPath
from secmig.hypervisors import cpu_flags
from secmig.hypervisors.console import BOOT_TIMEOUT_S, Console
from secmig.hypervisors.contract import (
    HOST_CPU,
    HOST_CPU_WITHOUT_AES,
    Guest,
    Hypervisor,
    Machine,
    Move,
    MoveSettings,
)
from secmig.hypervisors.xen.domain import XenDomain, reserve
from secmig.hypervisors.xen.move import METER, xl_move


class XenDriver(Hypervisor):
    name, driver = "xen", "xl"
    virtualization = Virtualization.XEN
    host_programs = ("xen", "socat", "python")
    usual_nic = "xen"
    needs_bridge = True
    programs = (METER,)
    takes_downtime_limit = False

    def machine_refusal(self, cpu_model: str, nic: str | None, encrypts_disk: bool) -> str | None:
        if cpu_flags.split(cpu_model)[0] not in (HOST_CPU, HOST_CPU_WITHOUT_AES):
            return f"Xen has no named CPU models: use {HOST_CPU} or {HOST_CPU_WITHOUT_AES}"
        if nic not in (None, "xen"):
            return f"a PVH guest has no emulated devices, so no {nic} card"
        return "Xen's disk backend does not open LUKS images" if encrypts_disk else None

    def mirror_refusal(self, carrier: Carrier, disk_carrier: Carrier) -> str | None:
        return "xl cannot copy a disk: it moves only memory, and needs shared storage"

    def move_refusal(
        self, settings: MoveSettings, carrier: Carrier, cipher: str | None
    ) -> str | None:
        if settings.postcopy:
            return "Xen has no post-copy migration"
        if settings.multifd or settings.compression or settings.auto_converge:
            return "xl has no parallel channels, compression or auto-converge"
        return None if carrier is Carrier.STREAM else f"Xen does not migrate over {carrier.value}"

    @contextmanager
    def boot(self, host: Host, machine: Machine, timeout_s: float | None = None) -> Iterator[Guest]:
        timeout_s = timeout_s or BOOT_TIMEOUT_S * host.time_scale
        with reserve(host, machine, _new_name()) as domain:
            # -e leaves no daemon behind to watch the domain.
            host.run(["xl", "create", "-e", "-p", domain.config], timeout_s)
            domain.bypass_cache()
            with domain.console() as shell:
                guest = XenGuest(domain, machine, shell)
                guest.resume()
                shell.await_boot(timeout_s)
                yield guest

    @contextmanager
    def restore(self, host: Host, machine: Machine, saved: PurePosixPath) -> Iterator[Guest]:
        with reserve(host, machine, _new_name()) as domain:
            timeout_s = host.copy_timeout_s(machine.memory_bytes)
            host.run(["xl", "restore", "-e", domain.config, saved], timeout_s)
            with domain.console() as shell:
                yield XenGuest(domain, machine, shell)


class XenGuest(Guest):
    cpu_step_s = 0.1

    def __init__(self, domain: XenDomain, machine: Machine, shell: Console) -> None:
        self._domain = domain
        self.host, self.machine, self.shell = domain.host, machine, shell
        self.disks = [f"/dev/xvd{disk.letter}" for disk in domain.disks[1:]]

    def cpu_s(self) -> float:
        """Without the I/O that dom0 does for it, which Xen charges to dom0."""
        return float(self.host.run(["xl", "list", self._domain.name]).split()[-1])

    def pause(self) -> None:
        self.host.run(["xl", "pause", self._domain.name])

    def resume(self) -> None:
        self.host.run(["xl", "unpause", self._domain.name])

    def save(self, path: PurePosixPath) -> None:
        timeout_s = self.host.copy_timeout_s(self.machine.memory_bytes)
        self.host.run(["xl", "save", self._domain.name, path], timeout_s)

    def moving(
        self,
        destination: Host,
        path: StreamPath,
        settings: MoveSettings,
        disk_path: StreamPath | None = None,
    ) -> AbstractContextManager[Move]:
        return xl_move(self._domain, self.machine, destination, path, settings)


def _new_name() -> str:
    return f"secmig-{secrets.token_hex(6)}"
