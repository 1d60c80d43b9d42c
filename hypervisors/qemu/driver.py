"""Boot, save and restore guests over QMP."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.route import Carrier, StreamPath
from secmig.hypervisors.console import BOOT_TIMEOUT_S
from secmig.hypervisors.contract import CpuOffer, Guest, Machine, Move, MoveSettings
from secmig.hypervisors.qemu import probe
from secmig.hypervisors.qemu.endpoints import bytes_per_s
from secmig.hypervisors.qemu.instance import Instance, launch
from secmig.hypervisors.qemu.memory_move import set_capabilities
from secmig.hypervisors.qemu.move import QmpMove
from secmig.hypervisors.qemu.options import Cpu, QemuBased, machine_type


class Qmp(QemuBased):
    driver = "qmp"
    recovers_postcopy = takes_qemu_settings = True

    def require_control(self, host: Host) -> None:
        probe.require_monitor(host)

    def postcopy_problem(self, host: Host) -> str | None:
        return probe.postcopy_problem(host)

    def cpu_offer(self, host: Host) -> CpuOffer:
        return probe.cpu_offer(host, self.accelerator)

    def cpu(self, host: Host, machine: Machine) -> Cpu:
        """Each build has its own idea of the host's CPU, so a guest gets what both builds offer."""
        cpu = super().cpu(host, machine)
        others = [other for other in machine.moves_to if other.build != host.build]
        if not others or cpu.model not in ("max", "host"):
            return cpu
        shared = frozenset.intersection(*(self.cpu_offer(other).features for other in others))
        hidden = sorted(self.cpu_offer(host).features - shared)
        return Cpu(cpu.model, {**dict.fromkeys(hidden, False), **cpu.flags})

    def move_refusal(
        self, settings: MoveSettings, carrier: Carrier, cipher: str | None
    ) -> str | None:
        return 'libvirt\'s tunnel needs driver = "libvirt"' if carrier is Carrier.LIBVIRT else None

    @contextmanager
    def boot(self, host: Host, machine: Machine, timeout_s: float | None = None) -> Iterator[Guest]:
        board = machine_type(host, machine.moves_to)
        with launch(self, host, machine, board, incoming=False) as instance:
            instance.monitor.execute("cont")
            instance.console.await_boot(timeout_s or BOOT_TIMEOUT_S * host.time_scale)
            yield QmpGuest(self, machine, instance)

    @contextmanager
    def restore(self, host: Host, machine: Machine, saved: PurePosixPath) -> Iterator[Guest]:
        board = machine_type(host, machine.moves_to)
        with launch(self, host, machine, board, incoming=True) as instance:
            set_capabilities(instance.monitor, {"events": True})
            reads_files = instance.monitor.version() >= (8, 2)
            reader = f"file:{saved}" if reads_files else f"exec:cat {shlex.quote(str(saved))}"
            instance.monitor.execute("migrate-incoming", {"uri": reader})
            instance.monitor.await_migration("completed", host.copy_timeout_s(machine.memory_bytes))
            instance.monitor.execute("cont")
            yield QmpGuest(self, machine, instance)


class QmpGuest(Guest):
    def __init__(self, qemu: Qmp, machine: Machine, instance: Instance) -> None:
        self._qemu = qemu
        self.instance = instance
        self.machine = machine
        self.host, self.shell, self.nic_socket = (
            instance.host,
            instance.console,
            instance.nic_socket,
        )
        self.disks = [f"/dev/vd{disk.letter}" for disk in instance.disks[1:]]

    def cpu_s(self) -> float:
        return self.instance.usage().total_s

    def pause(self) -> None:
        self.instance.monitor.execute("stop")

    def resume(self) -> None:
        self.instance.monitor.execute("cont")

    def save(self, path: PurePosixPath) -> None:
        monitor = self.instance.monitor
        self.pause()
        set_capabilities(monitor, {"events": True})
        monitor.execute("migrate-set-parameters", {"max-bandwidth": bytes_per_s(None)})
        # QEMU does not wait for the writer, so the file gets its name only when it is whole.
        name = shlex.quote(str(path))
        monitor.execute("migrate", {"uri": f"exec:cat >{name}.partial && mv {name}.partial {name}"})
        monitor.await_migration("completed", self.host.copy_timeout_s(self.machine.memory_bytes))
        self.host.run(["sh", "-c", 'until [ -e "$0" ]; do sleep 0.01; done', path])

    @contextmanager
    def moving(
        self,
        destination: Host,
        path: StreamPath,
        settings: MoveSettings,
        disk_path: StreamPath | None = None,
    ) -> Iterator[Move]:
        board = machine_type(self.host, self.machine.moves_to)
        with launch(self._qemu, destination, self.machine, board, incoming=True) as receiver:
            yield QmpMove(self.instance, receiver, path, settings, disk_path)
