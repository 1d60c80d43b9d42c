"""What QEMU's two drivers share: the accelerator, the guest's hardware, and CPU accounting."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from secmig.hosts import qemu
from secmig.hosts.cpu import parse_tasks
from secmig.hosts.host import Host
from secmig.hosts.profiles import Virtualization
from secmig.hypervisors import cpu_flags
from secmig.hypervisors.contract import (
    HOST_CPU,
    HOST_CPU_WITHOUT_AES,
    Hypervisor,
    Machine,
    MoveSettings,
    Usage,
)
from secmig.hypervisors.hardware import kernel_arguments
from secmig.hypervisors.qemu import cpu_models
from secmig.hypervisors.qemu.gaps import OWN_VERSION, gap
from secmig.records.errors import UnsupportedError
from secmig.records.units import PAGE_BYTES

#: QEMU otherwise caps a migration at 128 MiB/s, and says nothing.
UNCAPPED_MBIT_S = 1_000_000


@dataclass(frozen=True)
class Cpu:
    model: str
    #: Whether each is added or hidden.
    flags: Mapping[str, bool]


class QemuBased(Hypervisor):
    host_programs = ("qemu",)
    usual_nic = "virtio"
    caps_loosely = True

    def __init__(self, accelerator: str) -> None:
        self.name = self.accelerator = accelerator
        self.emulates = accelerator == "tcg"
        self.virtualization = Virtualization.PLAIN if self.emulates else Virtualization.KVM

    def machine_refusal(self, cpu_model: str, nic: str | None, encrypts_disk: bool) -> str | None:
        return "QEMU has no Xen network card" if nic == "xen" else None

    def own_host_refusal(self, cpu_model: str, settings: MoveSettings) -> str | None:
        unknown = cpu_models.refusal(cpu_model, cpu_models.on_own_hosts(), cpu_models.own_flags())
        return unknown or gap(OWN_VERSION, settings, relayed=False)

    def cpu(self, host: Host, machine: Machine) -> Cpu:
        model, asked = cpu_flags.split(machine.cpu_model)
        if asked or model not in (HOST_CPU, HOST_CPU_WITHOUT_AES):
            known = cpu_models.flags_on(host)
            models = cpu_models.on(host)
            if reason := cpu_models.refusal(machine.cpu_model, models, known):
                raise UnsupportedError(f"on {host.name}, {reason}")
            asked = {cpu_models.spelled(flag, known) or flag: on for flag, on in asked.items()}
        if model not in (HOST_CPU, HOST_CPU_WITHOUT_AES):
            return Cpu(model, asked)
        hidden = list(cpu_flags.AES) if model == HOST_CPU_WITHOUT_AES else []
        if self.emulates:
            # TCG runs a fifth level of page tables slowly, and `rep movsb` a byte at a time.
            hidden += ["la57", "erms", "fsrm"]
        return Cpu("max" if self.emulates else "host", dict.fromkeys(hidden, False) | asked)

    def kernel_arguments(self, host: Host, machine: Machine) -> str:
        return kernel_arguments(
            machine,
            emulated=self.emulates or host.emulated,
            console="ttyS0",
            root="vda",
            disk_driver="virtio_blk",
            nic_driver="e1000" if machine.nic and machine.nic.model == "e1000" else "virtio_net",
        )


def machine_type(host: Host, moves_to: Sequence[Host]) -> str:
    """The newest board that every host of the guest has: their QEMUs may differ."""
    for board in _boards(host):
        if all(board in _boards(other) for other in moves_to):
            return board
    raise UnsupportedError(f"QEMU on {host.name} shares no q35 machine type with its destination")


@cache
def _boards(host: Host) -> list[str]:
    listing = host.run([*qemu.command(host), "-machine", "help"])
    boards = re.findall(r"^pc-q35-\S+", listing, re.MULTILINE)
    # QEMU lists them as text, with 10.0 below 2.4.
    return sorted(boards, key=lambda name: list(map(int, re.findall(r"\d+", name))), reverse=True)


def usage(host: Host, pid: int) -> Usage | None:
    """Null once the process has gone. Migration threads end, so they count by subtraction."""
    tasks = parse_tasks(host.read(f"/proc/{pid}/task/*/stat", f"/proc/{pid}/stat"))
    if [task.pid for task in tasks].count(pid) < 2:
        return None
    *threads, process = tasks
    vcpu_s = sum(thread.cpu_s for thread in threads if "CPU" in thread.name)
    return Usage(process.cpu_s - vcpu_s, vcpu_s, process.minor_faults)


def dirty_pages(pages_sent: int, remaining_bytes: int, total_bytes: int) -> int:
    """Each page is sent once, and again for each time that it was found dirty after that."""
    return max(pages_sent + (remaining_bytes - total_bytes) // PAGE_BYTES, 0)


def passes(bitmap_syncs: int, stopped: bool) -> int:
    """The last look at the dirty bitmap, with the guest stopped, only adds to the final pass."""
    return max(bitmap_syncs - stopped, 1)
