"""Validates a cell of a migration study, and turns it into a typed description."""

from ipaddress import IPv4Interface

from secmig.hosts.images.bootable import guest_image
from secmig.hosts.images.cache import Image
from secmig.hosts.lab.lab import GUEST_ADDRESS
from secmig.hosts.link import Distance
from secmig.hosts.profiles import Virtualization
from secmig.hosts.route import Route
from secmig.hypervisors.contract import MoveSettings, QemuSettings
from secmig.migration import memory
from secmig.migration.description import (
    Content,
    Limits,
    LocalDisk,
    Method,
    Migration,
    Testbed,
    Windows,
)
from secmig.records.errors import InputError
from secmig.records.factors import Cell
from secmig.records.proofs import disk_tunnel
from secmig.records.units import PAGE_BYTES, percent, show_size
from secmig.study.images import PROGRAMS
from secmig.study.kinds import builds, guests
from secmig.study.kinds.migration.factors import LOAD_FACTORS
from secmig.study.kinds.typed import typed, with_levels
from secmig.study.rig import Rig
from secmig.study.study import Study
from secmig.tunnels.table import tunnel
from secmig.workloads.load import Load, room_bytes
from secmig.workloads.table import LOADS

DEFAULT_TIMEOUT_S = 120


def host_names(cell: Cell) -> tuple[str, ...]:
    return tuple(cell.text("route").split("->"))


def settle(cell: Cell, study: Study) -> Cell:
    load = load_of(cell).settled()
    memory_bytes, fill = cell.integer("memory_bytes"), cell["fill_bytes"]
    if isinstance(fill, str):
        fill = int(memory_bytes * percent(fill) / 100) // PAGE_BYTES * PAGE_BYTES
    after_rounds = cell["postcopy_after_rounds"] if cell["mode"] == "postcopy" else None
    hypervisor = guests.hypervisor_of(cell)
    limited = hypervisor.takes_downtime_limit and after_rounds != 0
    preempt = cell["postcopy_preempt"] or hypervisor.always_preempts
    cell = with_levels(cell.but(**dict.fromkeys(LOAD_FACTORS)), load).but(
        driver=hypervisor.driver,
        postcopy_after_rounds=after_rounds,
        downtime_limit_ms=cell["downtime_limit_ms"] if limited else None,
        auto_converge=cell["auto_converge"] if after_rounds != 0 else None,
        postcopy_preempt=None if after_rounds is None else preempt,
        fill_bytes=fill,
    )
    if cell["disk_bytes"] is None:
        cell = cell.but(storage=None, disk_tunnel=None)
    room = room_bytes(memory_bytes)
    for key, size in (("working_set", load.held_bytes), ("fill", cell.integer("fill_bytes"))):
        if size > room:
            raise InputError(
                f"a {key} of {show_size(size)} does not fit a guest with "
                f"{show_size(memory_bytes)} of memory, where the system leaves {show_size(room)}"
            )
    guests.check_fit(cell, study, host_names(cell))
    return cell


def fill_bytes(cell: Cell) -> int:
    """Returns the bytes of guest memory to fill: at least the working set and minimum pattern."""
    return max(cell.integer("fill_bytes"), load_of(cell).held_bytes, memory.SMALLEST_BYTES)


def method_of(cell: Cell, study: Study) -> Method:
    after_rounds, settings = cell.optional("postcopy_after_rounds"), study.settings
    load = study.parts.workloads.get(cell.text("workload")) or load_of(cell)
    return Method(
        hypervisor=guests.hypervisor_of(cell),
        tunnel=tunnel(cell["tunnel"], study.parts.tunnels),
        settings=MoveSettings(
            postcopy_after_rounds=None if after_rounds is None else int(after_rounds),
            downtime_limit_ms=cell.optional("downtime_limit_ms"),
            channels=cell.integer("channels"),
            compression=None if cell["compression"] == "none" else cell.text("compression"),
            auto_converge=bool(cell["auto_converge"]),
            preempt=bool(cell["postcopy_preempt"]),
            qemu=qemu_settings_of(cell, study),
        ),
        link_mbit_s=cell.optional("link_mbit_s"),
        memory_bytes=cell.integer("memory_bytes"),
        vcpus=cell.integer("vcpus"),
        cpu_model=cell.text("cpu_model"),
        content=Content(load, fill_bytes(cell), cell.text("fill_kind")),
        limits=Limits(settings.timeout_s or _usual_timeout_s(cell), settings.patience_s),
        windows=Windows(settings.window_before_s, settings.window_after_s),
        concurrent=cell.integer("concurrent"),
        cut=cell["fault"] == "cut",
        disk=_disk_of(cell, study),
        distance=distance_of(cell),
    )


def distance_of(cell: Cell) -> Distance:
    return Distance(cell.optional("latency_ms") or 0, cell.optional("loss_pct") or 0)


def qemu_settings_of(cell: Cell, study: Study) -> QemuSettings:
    return study.parts.qemu_settings.get(str(cell["qemu_settings"]), QemuSettings())


def _usual_timeout_s(cell: Cell) -> float:
    """Returns the default timeout: 120 s plus twice the disk's copy time at up to 1 Gbit/s."""
    disk_mbit = (cell.optional("disk_bytes") or 0) * 8e-6
    return DEFAULT_TIMEOUT_S + round(2 * disk_mbit / min(cell.optional("link_mbit_s") or 1e3, 1e3))


def _disk_of(cell: Cell, study: Study) -> LocalDisk | None:
    if cell["disk_bytes"] is None:
        return None
    disk_path = tunnel(disk_tunnel(cell), study.parts.tunnels)
    return LocalDisk(cell.integer("disk_bytes"), cell.text("storage"), disk_path)


def migration_of(cell: Cell, rig: Rig) -> Migration:
    """Starts the cell's hosts, and returns its migration."""
    method, settings = method_of(cell, rig.study), rig.study.settings
    source, destination = (
        rig.fleet.host(name, method.hypervisor.virtualization, end, builds.of(cell)[end])
        for end, name in enumerate(host_names(cell))
    )
    client, address = None, GUEST_ADDRESS
    if source.owned:
        (client,) = rig.fleet.peers(1)
    else:
        address = settings.guest_address or address
        if source.bridge and settings.client:
            client = rig.fleet.host(settings.client, Virtualization.PLAIN, 2)
    route = Route(source, destination)
    return Migration(method, Testbed(route, client, IPv4Interface(address), image_of(method)))


def image_of(method: Method) -> Image:
    return guest_image(PROGRAMS, method.content.load.guest_packages)


def load_of(cell: Cell) -> Load:
    """Returns the cell's workload. A custom one has no factors, and is treated as idle here."""
    return typed(LOADS.get(cell.text("workload"), Load), cell)
