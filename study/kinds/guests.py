"""The factors that describe a guest, which every kind of study shares."""

import re
from collections.abc import Iterable, Mapping

from secmig.hosts.profiles import NESTED_RESERVE_BYTES, Profile, Virtualization
from secmig.hypervisors import cpu_flags, table
from secmig.hypervisors.contract import HOST_CPU, HOST_CPU_WITHOUT_AES, Hypervisor, MoveSettings
from secmig.records.errors import InputError
from secmig.records.factors import Cell, Factor, choice, squash, whole
from secmig.records.units import MIB, link_mbit_s, show_size, size_bytes
from secmig.study.keys import within
from secmig.study.kinds.contract import Crossing
from secmig.study.study import Study


def hypervisor_factor(*others: str) -> Factor:
    names = dict.fromkeys([table.AUTO, *(name for name, _ in table.HYPERVISORS), *others])
    return Factor("hypervisor", table.AUTO, choice(*names))


def hardware_factors(memory: str) -> tuple[Factor, ...]:
    return (
        Factor("memory", memory, _memory_bytes, "bytes"),
        Factor("vcpus", 1, whole(1, 64)),
        Factor("cpu_model", HOST_CPU, _cpu_model),
    )


def _memory_bytes(value: object) -> int:
    return int(within(size_bytes, "128MiB", "1TiB")(value)) // MIB * MIB


def _cpu_model(value: object) -> str:
    model, flags = cpu_flags.split(str(value))
    for name in (HOST_CPU, HOST_CPU_WITHOUT_AES):
        if squash(model) == squash(name):
            return cpu_flags.joined(name, flags)
    if not re.fullmatch(r"[A-Za-z][\w.-]*", model, re.ASCII):
        raise InputError(
            f"{value!r} is not {HOST_CPU!r}, {HOST_CPU_WITHOUT_AES!r} or a model that "
            "`qemu-system-x86_64 -cpu help` lists"
        )
    return cpu_flags.joined(model, flags)


def _link(value: object) -> float | None:
    if str(value).lower() == "unlimited":
        return None
    return float(within(link_mbit_s, "1Mbit", "800Gbit")(value))


LINK = Factor("link", "1Gbit", _link, "mbit_s")


def crossing(size_bytes: int, cell: Cell, timeout_s: float) -> Crossing | None:
    link = cell.optional("link_mbit_s")
    data = Crossing(size_bytes, link, timeout_s) if link else None
    return data if data and data.least_s > timeout_s else None


def hypervisor_of(cell: Cell) -> Hypervisor:
    """Returns the hypervisor of a cell in which secmig boots a guest."""
    hypervisor = table.find(cell.text("hypervisor"), str(cell.get("driver")))
    assert hypervisor
    return hypervisor


def check_fit(cell: Cell, study: Study, names: Iterable[str]) -> None:
    for name in names:
        room, memory = study.hosts[name].guest_room_bytes, cell.integer("memory_bytes")
        if room is not None and memory > room:
            raise InputError(
                f"a guest of {show_size(memory)} does not fit {name}, which has "
                f"{show_size(room + NESTED_RESERVE_BYTES)} and keeps "
                f"{show_size(NESTED_RESERVE_BYTES)}: "
                f"set `nested = true` and a larger `memory` under [hosts.{name}]"
            )


def host_refusal(
    hypervisor: Hypervisor, hosts: Mapping[str, Profile], cpu_model: str, settings: MoveSettings
) -> str | None:
    for name, host in hosts.items():
        if hypervisor.virtualization is Virtualization.XEN and host.shares_kernel:
            return f"{name} is a lab host, which cannot be a Xen dom0: use `nested`, or an SSH host"
        if hypervisor.needs_owned_host and not host.owned:
            return (
                f"this driver needs a daemon of its own, which secmig starts only on lab and "
                f"nested hosts; it never touches the one on {name}"
            )
        if host.software_known and (reason := hypervisor.own_host_refusal(cpu_model, settings)):
            return reason
    return None


def slowness(hosts: Iterable[Profile]) -> float:
    return max(host.slowness for host in hosts)
