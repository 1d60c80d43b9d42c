"""Memory: the four kernels of STREAM."""

from pathlib import Path

from secmig.hosts.images.programs import Program
from secmig.records.errors import SecmigError, UnsupportedError
from secmig.records.units import show_size
from secmig.workloads.contract import Site
from secmig.workloads.reports import ProgramReport, report

PROGRAM = Program("secmig-stream", Path(__file__).with_suffix(".c"))
ARRAYS = 3
COLUMNS = {kernel: f"stream_{kernel}_bytes_per_s" for kernel in ("copy", "scale", "add", "triad")}


class Room(ProgramReport):
    #: All levels that one core can use, as the site's kernel reports them.
    cache_bytes: int
    available_bytes: int


class _StreamReport(ProgramReport):
    wrong_elements: int
    bytes_per_s: dict[str, float]


def room(site: Site, timeout_s: float) -> Room:
    return report(Room, site, [site.programs / PROGRAM.name, "room"], timeout_s)


def measure(site: Site, array_bytes: int, timeout_s: float) -> dict[str, float]:
    _require_fit(site.shell.name, array_bytes, room(site, timeout_s))
    result = report(_StreamReport, site, [site.programs / PROGRAM.name, array_bytes], timeout_s)
    if result.wrong_elements:
        raise SecmigError(
            f"on {site.shell.name}, STREAM left {result.wrong_elements} elements with wrong values"
        )
    return {column: result.bytes_per_s[kernel] for kernel, column in COLUMNS.items()}


def _require_fit(where: str, array_bytes: int, room: Room) -> None:
    # The smallest kernel goes over two arrays, which must be four times the caches together.
    if array_bytes < (least_bytes := 2 * room.cache_bytes):
        raise UnsupportedError(
            f"too much of an array of {show_size(array_bytes)} fits in the "
            f"{show_size(room.cache_bytes)} of cache on {where}, so STREAM would not measure "
            f"memory: raise `array` to {show_size(least_bytes)} or more"
        )
    if ARRAYS * array_bytes > room.available_bytes:
        raise UnsupportedError(
            f"three arrays of {show_size(array_bytes)} do not fit in the "
            f"{show_size(room.available_bytes)} that is free on {where}: "
            "lower `array`, or give it more memory"
        )
