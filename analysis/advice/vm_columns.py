"""The headings and cells of a VM list, read into bytes and seconds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from secmig.analysis.advice.vm import MOST_BYTES, is_unlimited
from secmig.analysis.load.formulas import unguard
from secmig.analysis.sheets import grid
from secmig.analysis.sheets.headings import SCALES, snake
from secmig.analysis.sheets.quantities import BITS_OR_BYTES, QUANTITY, Notation
from secmig.records import units
from secmig.records.errors import InputError
from secmig.records.factors import nearest, squash

_TEXTS = {"vm": "vm", "vmname": "vm", "host": "host", "hostname": "host", "reason": "reason"}
_TEXTS["localdisks"] = "local_disks"
#: Each figure's heading without its unit, and the unit that it is read into.
_FIGURES = dict.fromkeys(
    ("memory", "used", "local_disk", "dirty", "dirty_step", "working_set"), "bytes"
) | {"window": "s", "dirty_rate": "bytes_per_s"}
_STEMS = {squash(name): name for name in _FIGURES}
_SCALES = SCALES | {
    "bytes_per_s": SCALES["bytes_per_s"]
    | {name: scale * 1e6 / 8 for name, scale in SCALES["mbit_s"].items() if name.endswith("s")}
}
_PARSERS = {"bytes": units.size_bytes, "s": units.time_s, "bytes_per_s": units.rate_bytes_per_s}
_EXAMPLES = {"bytes": "8GiB", "s": "2s", "bytes_per_s": "40MiB/s"}
_USUAL = ("vm", "host", "memory_bytes", "used_bytes", "local_disk_bytes", "window_s", "dirty_bytes")
_BLANK = {"", "-", "–", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"}
_WINDOWS_S = (0.001, 86400)


@dataclass(frozen=True)
class Line:
    number: int
    vm: str | None
    host: str | None
    reason: str | None
    #: The cells that are filled, by their heading without its unit.
    figures: Mapping[str, float]


def read(path: Path) -> tuple[list[Line], list[str]]:
    """The rows, and what was left out."""
    try:
        table = grid.read(path, "VM", summaries=())
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    warnings = list(table.warnings)
    columns: dict[str, tuple[str, str | None, list[str]]] = {}
    for text, cells in table.columns:
        name, written_in = _heading(path, text)
        if name is None:
            warnings.append(f"{path}: left out the column {text!r}; {nearest(snake(text), _USUAL)}")
        elif name in columns:
            raise InputError(f"{path} has two columns that mean {name}: remove or rename one")
        else:
            columns[name] = text, written_in, cells
    for needed, wanted in (
        ({"vm"}, "vm"),
        ({"memory", "used"}, "memory_bytes, or memory with a unit in each cell"),
        ({"dirty", "dirty_rate"}, "window_s and dirty_bytes, or dirty_rate"),
    ):
        if not needed & columns.keys():
            found = ", ".join(repr(text) for text, _ in table.columns)
            raise InputError(f"{path} lacks the column {wanted}. It has {found}")
    numeric = {name: column for name, column in columns.items() if name in _FIGURES}
    notation = Notation.of((x for _, _, cells in numeric.values() for x in cells), table.separator)
    figure = cache(partial(_figure, notation))
    lines = []
    for index, number in enumerate(table.lines):
        figures = {}
        for name, (text, written_in, cells) in numeric.items():
            if cells[index].lower() not in _BLANK:
                try:
                    figures[name] = figure(name, written_in, cells[index])
                except InputError as error:
                    raise InputError(f"{path}, line {number}, column {text}: {error}") from None
        vm, host, reason = (
            unguard(columns[name][2][index]) or None if name in columns else None
            for name in ("vm", "host", "reason")
        )
        lines.append(Line(number, vm, host, reason, figures))
    return _without_totals(path, lines, warnings), warnings


def _without_totals(path: Path, lines: list[Line], warnings: list[str]) -> list[Line]:
    """A VM may be named `total` or `mean`. A row of totals lacks something that a VM has."""
    hosted = any(line.host for line in lines)
    kept: list[Line] = []
    for line in lines:
        name = line.vm or line.host or ""
        if snake(name) in grid.SUMMARIES and not line.reason:
            where = f"{path}, line {line.number}"
            dirties = {"dirty", "dirty_rate"} & line.figures.keys()
            if not (line.vm and dirties and (line.host or not hosted)):
                warnings.append(f"{where}: left out {name!r}, as not a VM")
                continue
            if all(each.vm != name for each in kept):
                warnings.append(f"{where}: {name!r} counts as a VM. If it sums others, remove it.")
        kept.append(line)
    return kept


def _heading(path: Path, text: str) -> tuple[str | None, str | None]:
    """What a column holds, and the unit of its bare numbers."""
    if squash(snake(text)) in _TEXTS:
        return _TEXTS[squash(snake(text))], None
    for stem, name in _STEMS.items():
        for unit in ("", *_SCALES[_FIGURES[name]]):
            if squash(snake(text)) == stem + squash(unit):
                if BITS_OR_BYTES.search(text):
                    raise InputError(f"{path}: the heading {text!r} could be bits or bytes")
                return name, unit or None
    return None, None


def _figure(notation: Notation, name: str, written_in: str | None, cell: str) -> float:
    unit = _FIGURES[name]
    if name == "dirty_rate" and is_unlimited(cell):
        return math.inf
    if not (match := QUANTITY.fullmatch(cell)):
        raise InputError(f"{cell!r} is not a number; leave a cell empty if it was not measured")
    # A count of bytes has no fraction, so the point in 1.024 separates thousands.
    whole = written_in == "bytes" and not match[2]
    value: float = (Notation("", ".,") if whole else notation).number(match[1])
    if value < 0:
        raise InputError(f"{cell!r} is negative")
    if value > MOST_BYTES:
        raise InputError(f"{cell[:40]!r} is more than any VM has")
    if match[2]:
        value = _PARSERS[unit](f"{value:.12f}".rstrip("0").rstrip(".") + match[2].replace(" ", ""))
    elif written_in:
        value *= _SCALES[unit][written_in]
    elif value:
        raise InputError(f"{cell!r} has no unit; write it like {_EXAMPLES[unit]!r}")
    if value > MOST_BYTES:
        raise InputError(f"{cell!r} is more than any VM has")
    if name == "window" and not _WINDOWS_S[0] <= value <= _WINDOWS_S[1]:
        raise InputError(f"{cell!r} is not a window from 1 ms to a day")
    return value
