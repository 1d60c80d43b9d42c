"""Checks what a plan needs before its first trial: images, root, memory, disk and hosts."""

import shutil
from collections.abc import Collection
from contextlib import suppress

import psutil

from secmig.hosts import scratch
from secmig.hosts.host import Host
from secmig.hosts.images.cache import Image
from secmig.hosts.lab.lab import require_root
from secmig.hosts.profiles import NESTED_DISK_BYTES, Profile, Virtualization
from secmig.hypervisors.contract import Hypervisor
from secmig.migration import guest_cache
from secmig.records.errors import MachineError, UnsupportedError
from secmig.records.units import show_duration, show_size
from secmig.study.cpus import unlike_cpus
from secmig.study.images import GUEST, PROGRAMS
from secmig.study.kinds import builds
from secmig.study.plan import Plan
from secmig.study.rig import Rig

LONG_S = 2 * 3600


def hosts_of(plan: Plan) -> dict[str, Profile]:
    names = [name for cell in plan.runnable for name in cell.hosts]
    names += filter(None, [plan.study.settings.client])
    return {name: plan.study.hosts[name] for name in names}


def uses_lab(plan: Plan) -> bool:
    return any(host.owned for host in hosts_of(plan).values())


def hypervisors_on(plan: Plan, name: str) -> list[Hypervisor]:
    used = (cell.needs.hypervisor or cell.needs.driver for cell in plan.runnable_on(name))
    return list(dict.fromkeys(filter(None, used)))


def images_of(plan: Plan) -> list[Image]:
    images = [PROGRAMS] if any(not cell.needs.driver for cell in plan.runnable) else []
    images += [image for host in hosts_of(plan).values() for image in host.images]
    ends = (builds.profiles(cell.cell, plan.study, cell.hosts) for cell in plan.runnable)
    images += [image for hosts in ends for host in hosts for image in host.images]
    images += [GUEST] if any(cell.needs.hypervisor for cell in plan.runnable) else []
    images += [image for cell in plan.runnable for image in cell.needs.images]
    return list({image.digest: image for image in images}.values())


def warnings(plan: Plan) -> list[str]:
    messages = list(filter(None, [_lab_memory_problem(plan), _lab_disk_problem(plan)]))
    messages += [f"Exclude {number} matches no cell." for number in plan.idle_excludes]
    if any(cell.needs.loosely_capped for cell in plan.runnable):
        messages.append(
            "On SSH hosts `link` is QEMU's own bandwidth cap, which QEMU lifts for the last round "
            "and for the pages that post-copy asks for. The downtimes will be those of your "
            "network, and not those of a network as slow as `link`."
        )
    if late := [cell.needs.crossing for cell in plan.runnable if cell.needs.crossing]:
        worst = max(late, key=lambda crossing: crossing.least_s)
        messages.append(
            f"{len(late)} of the cells will time out: {show_size(worst.size_bytes)} needs at least "
            f"{show_duration(worst.least_s)} at {worst.link_mbit_s:g} Mbit/s, and `timeout` is "
            f"{show_duration(worst.timeout_s)}. Raise `timeout` or `link`."
        )
    if (budget_s := plan.study.settings.budget_s) and plan.expected_s > budget_s:
        messages.append(
            f"The first trial of every cell may take {show_duration(plan.expected_s)} in all, and "
            f"each runs even though the budget is {show_duration(budget_s)}."
        )
    elif plan.expected_s > LONG_S:
        messages.append(f"This study will take about {show_duration(plan.expected_s)}.")
    free = shutil.disk_usage(scratch.PARENT).free
    if plan.disk_bytes > free and uses_lab(plan) and not _lab_disk_problem(plan):
        messages.append(
            f"This study needs {show_size(plan.disk_bytes)} of disk, and {scratch.PARENT} has "
            f"{show_size(free)} free: it will fill the disk."
        )
    return messages


def check_machine(plan: Plan) -> None:
    if uses_lab(plan):
        require_root()
        guest_cache.room_bytes()
    if problem := _lab_memory_problem(plan) or _lab_disk_problem(plan):
        raise MachineError(problem)


def guest_bytes(plan: Plan, names: Collection[str]) -> int:
    """Returns the most memory that the guests of one trial take on these hosts together."""

    taken = (
        cell.needs.guest_bytes * sum(name in names for name in cell.hosts) for cell in plan.runnable
    )
    return max(taken, default=0)


def _lab_memory_problem(plan: Plan) -> str | None:
    lab = [name for name, host in plan.study.hosts.items() if host.shares_kernel]
    if (wanted := guest_bytes(plan, lab)) <= (total := psutil.virtual_memory().total):
        return None
    return (
        f"A trial takes {show_size(wanted)} of guest memory on its lab hosts, which does not fit "
        f"this machine's {show_size(total)}: lower `memory`."
    )


def _disk_problem(plan: Plan, names: Collection[str], free_bytes: int, where: str) -> str | None:
    sizes = (
        cell.needs.local_disk_bytes * sum(name in names for name in cell.hosts)
        for cell in plan.runnable
    )
    if (wanted := max(sizes, default=0)) <= free_bytes:
        return None
    return (
        f"The guests' disks of one trial take {show_size(wanted)}, which does not fit the "
        f"{show_size(free_bytes)} that {where} has free: make them smaller."
    )


def _lab_disk_problem(plan: Plan) -> str | None:
    """Checks the lab's disk space. Both ends of a migration keep their disk on this machine."""
    lab = {name: host for name, host in plan.study.hosts.items() if host.owned}
    for name in (name for name, host in lab.items() if host.boots):
        largest = max((cell.needs.local_disk_bytes for cell in plan.runnable_on(name)), default=0)
        if largest > NESTED_DISK_BYTES * 0.9:
            return (
                f"A disk of {show_size(largest)} does not fit {name}, which has "
                f"{show_size(NESTED_DISK_BYTES)} in all: make it smaller."
            )
    return _disk_problem(plan, lab, shutil.disk_usage(scratch.PARENT).free, str(scratch.PARENT))


def check_room(plan: Plan, host: Host) -> str:
    """Raises unless a trial fits the host's free memory and disk, to protect the user's VMs."""
    wanted, room = guest_bytes(plan, [host.name]), host.room_bytes()
    if wanted > room:
        raise MachineError(
            f"a trial takes {show_size(wanted)} of guest memory, which does not fit the "
            f"{show_size(room)} that {host.name} has free: lower `memory` or `concurrent`"
        )
    if any(cell.needs.local_disk_bytes for cell in plan.runnable_on(host.name)):
        problem = _disk_problem(plan, [host.name], host.free_disk_bytes(), host.name)
        if problem:
            raise MachineError(problem)
    return f"{show_size(room)} free, of {show_size(wanted)} needed"


def check_remote_hosts(plan: Plan, rig: Rig) -> None:
    for name, profile in hosts_of(plan).items():
        if not profile.owned:
            check_room(plan, host := rig.fleet.host(name, Virtualization.PLAIN))
            for hypervisor in hypervisors_on(plan, name):
                # If the hypervisor is not installed, its cells are recorded as unsupported.
                with suppress(UnsupportedError):
                    hypervisor.require_control(host)
    if problem := next(iter(unlike_cpus(plan, rig)), None):
        raise MachineError(problem)
