"""CPU time of a host's processes, threads and kernel, from /proc."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from secmig.hosts.host import Host
from secmig.hosts.lab.host import read_under

#: USER_HZ, which is 100 on every x86 Linux.
TICK_S = 0.01
_PF_KTHREAD = 0x200000


@dataclass(frozen=True)
class Task:
    pid: int
    name: str
    parent: int
    minor_faults: int
    #: A process's time includes that of its threads, the ended ones too.
    cpu_s: float
    reaped_cpu_s: float
    is_kernel_thread: bool = False


def parse_tasks(stat_lines: str) -> list[Task]:
    tasks = []
    for pid, name, rest in re.findall(r"^(\d+) \((.*)\) (.*)$", stat_lines, re.MULTILINE):
        fields = rest.split()
        user, system, reaped_user, reaped_system = map(int, fields[11:15])
        own_s, reaped_s = (user + system) * TICK_S, (reaped_user + reaped_system) * TICK_S
        of_kernel = bool(int(fields[6]) & _PF_KTHREAD)
        tasks.append(
            Task(int(pid), name, int(fields[1]), int(fields[7]), own_s, reaped_s, of_kernel)
        )
    return tasks


def family_cpu_s(host: Host, pid: int) -> float | None:
    """CPU time of a process and all its descendants, living or reaped; null if it has gone."""
    tasks = parse_tasks(host.read("/proc/[0-9]*/stat"))
    family = [task for task in tasks if task.pid == pid]
    for member in family:
        family.extend(task for task in tasks if task.parent == member.pid)
    return sum(task.cpu_s + task.reaped_cpu_s for task in family) if family else None


class KernelTimes(NamedTuple):
    """Running totals over all the CPUs of one kernel."""

    busy_s: float
    #: The part of it in kernel mode, and the part of that in interrupts.
    system_s: float
    interrupts_s: float
    #: Linux charges an interrupt to the process that it interrupts, so this holds some of them.
    processes_s: float

    def since(self, before: "KernelTimes") -> tuple[float, float]:
        """Returns the kernel's time, and the share of processes' time that was really theirs."""
        busy_s, system_s, interrupts_s, processes_s = (
            now - then for now, then in zip(self, before, strict=True)
        )
        # A container does not see its neighbours' processes, whose user time must not count.
        kernel_s = max(interrupts_s, min(busy_s - processes_s, system_s))
        return kernel_s, min((busy_s - kernel_s) / processes_s, 1) if processes_s > 0 else 1


def kernel_times(host: Host) -> KernelTimes:
    files = ("/proc/stat", "/proc/[0-9]*/stat")
    # A lab host sees only its own processes, and shares its kernel with all the others.
    text = read_under(Path("/"), *files) if host.shares_kernel else host.read(*files)
    user, nice, system, _, _, hard, soft = map(int, text.split(maxsplit=8)[1:8])
    processes = (task for task in parse_tasks(text) if not task.is_kernel_thread)
    return KernelTimes(
        (user + nice + system + hard + soft) * TICK_S,
        (system + hard + soft) * TICK_S,
        (hard + soft) * TICK_S,
        sum(task.cpu_s + task.reaped_cpu_s for task in processes),
    )
