"""The factors of a migration study, with their defaults."""

import re
from collections.abc import Mapping

from secmig.hosts.profiles import Profile
from secmig.hypervisors.table import HYPERVISORS
from secmig.records.errors import InputError
from secmig.records.factors import Factor, Scalar, choice, flag, whole
from secmig.records.qemu_limits import MOST_CHANNELS
from secmig.records.tunnel import tunnel_name
from secmig.records.units import MIB, percent, size_bytes, time_s
from secmig.study import parts
from secmig.study.keys import within
from secmig.study.kinds import builds, guests
from secmig.tunnels.table import tunnel
from secmig.workloads.disk.encryption import PLAIN, STORAGES
from secmig.workloads.table import LOADS

LOAD_FACTORS = {factor.column: factor for load in LOADS.values() for factor in load.factors}


def factors(hosts: Mapping[str, Profile]) -> tuple[Factor, ...]:
    def route(value: object) -> str:
        if len(names := re.split("->|→", str(value))) != 2:
            raise InputError(f"{value!r} is not a route; write it like 'fast->slow'")
        return "->".join(choice(*hosts)(name.strip()) for name in names)

    return (
        guests.hypervisor_factor(),
        Factor("driver", "qmp", choice(*dict.fromkeys(driver for _, driver in HYPERVISORS))),
        Factor("mode", "precopy", choice("precopy", "postcopy")),
        Factor("postcopy_after_rounds", 0, whole(0, 1000)),
        Factor("tunnel", "none", parts.level(_tunnel)),
        Factor("guest", None, choice(*hosts)),
        Factor("route", "fast->fast", route),
        builds.QEMU,
        Factor("qemu_settings", None, parts.level(choice("default"))),
        guests.LINK,
        Factor("latency", None, _latency_ms, "ms"),
        Factor("loss", None, within(percent, "0%", "20%"), "pct"),
        Factor("downtime_limit", "300ms", _downtime_ms, "ms"),
        Factor("channels", 1, whole(1, MOST_CHANNELS)),
        Factor("compression", "none", choice("none", "zstd", "zlib-0", "xbzrle")),
        Factor("auto_converge", False, flag),
        Factor("postcopy_preempt", False, flag),
        Factor("concurrent", 1, whole(1, 32)),
        Factor("fault", "none", choice("none", "cut")),
        *guests.hardware_factors(memory="256MiB"),
        Factor("fill", "40%", _fill, "bytes"),
        Factor("fill_kind", "random", choice("random", "text")),
        Factor("disk", None, _disk_bytes, "bytes"),
        Factor("storage", PLAIN, choice(*STORAGES)),
        Factor("disk_tunnel", "same", choice("same", "none")),
        Factor("workload", "memory-write", parts.level(choice(*LOADS))),
        *LOAD_FACTORS.values(),
    )


def _tunnel(value: object) -> str:
    name = tunnel_name(re.sub(r"\s*:\s*", ":", str(value).lower().strip()))
    return str(name) if name.is_command else tunnel(value).name


def _latency_ms(value: object) -> float:
    return round(1000 * within(time_s, "0ms", "2s")(value), 3)


def _downtime_ms(value: object) -> int:
    return round(1000 * within(time_s, "1ms", "2000s")(value))


def _disk_bytes(value: object) -> int | None:
    if str(value).lower() == "none":
        return None
    return int(within(size_bytes, "16MiB", "64TiB")(value)) // MIB * MIB


def _fill(value: object) -> Scalar:
    """Parses `fill`. A percentage stays a string until the cell's memory is known."""
    return f"{within(percent, '0%', '100%')(value):g}%" if "%" in str(value) else size_bytes(value)
