"""Formats columns, levels and numbers. `secmig plan` uses it too, so it imports no pandas."""

import math
import re
import tomllib
from collections.abc import Iterable, Sequence
from importlib.resources import files

from secmig.analysis.stats.levels import ORDINARY, UNLIMITED, Levels, unfit
from secmig.records.columns import Value, describe
from secmig.records.display.text import NOTHING, count, printable
from secmig.records.factors import Scalar
from secmig.records.units import MIB, show_size

WORDING = tomllib.loads((files(__package__) / "templates/wording.toml").read_text("utf-8"))

_UNITS = {"bytes": "MiB", "bytes_per_s": "MiB/s", "mbit_s": "Mbit/s", "per_s": "1/s", "pct": "%"}
_UNITS |= {"ms": "ms", "s": "s"}
#: Default levels, which a label leaves out unless it has nothing else.
_DEFAULT_LEVELS = (
    *(("storage", "plain"), ("cpu_model", "host"), ("data_kind", "random"), ("execution", "real")),
    *(("disk_tunnel", "same"), ("postcopy_after_rounds", 0), *ORDINARY.items()),
)


def figure(value: float | None, digits: int = 3) -> str:
    """Formats a number to `digits` significant digits, but never rounds off integer digits."""
    if value is None or math.isnan(value):
        return NOTHING
    if value == 0 or isinstance(value, int) or math.isinf(value):
        return f"{value:,.0f}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:,.{max(decimals, 0)}f}" if decimals < 9 else f"{value:.1e}"


def footnotes(cells: Iterable[Levels]) -> list[str]:
    """Returns the footnotes that these cells need, such as the † for a cipher unfit for new use."""
    cells, notes = list(cells), []
    if any(map(unfit, cells)):
        notes.append(WORDING["footnotes"]["unfit"])
    if any(cell.get("tunnel") == "ssh:default" for cell in cells):
        notes.append(WORDING["footnotes"]["ssh_default"])
    return notes


def level(factor: str, value: Scalar) -> str:
    if value is None or value == UNLIMITED:
        return NOTHING if value is None else "unlimited"
    if isinstance(value, str | bool):
        return printable(value)
    unit = describe(factor).unit
    if unit.startswith("bytes"):
        return show_size(value) + ("/s" if unit.endswith("per_s") else "")
    return f"{value:.10g} {_UNITS.get(unit, '')}".strip()


def phrase(factor: str, value: Scalar) -> str:
    """Formats a level so that it is clear without a column heading."""
    if named := WORDING["levels"].get(factor, {}).get(str(value).lower()):
        return str(named)
    if factor in WORDING["counted"] and isinstance(value, int | float):
        return count(int(value), WORDING["counted"][factor])
    column = describe(factor)
    # A level of an undeclared column may mean nothing without the column's name.
    bare = column.meaning and column.value in (Value.WORD, Value.NAME)
    pattern = "{}" if bare else factor.removesuffix(f"_{column.unit}").replace("_", " ") + " {}"
    text = str(WORDING["phrases"].get(factor, pattern)).replace("{}", level(factor, value))
    return printable(f"{text}†" if unfit({factor: value}) else text)


def label(cell: Levels, factors: Sequence[str] | None = None) -> str:
    """Names a cell by its levels. Default levels are left out unless there are no others."""
    names = [name for name in (cell if factors is None else factors) if name in cell]
    shown = [name for name in names if cell[name] is not None]
    distinctive = [name for name in shown if (name, cell[name]) not in _DEFAULT_LEVELS] or shown
    parts = {name: phrase(name, cell[name]) for name in distinctive}
    if "key_bits" in parts and unfit(cell) and not unfit({**cell, "key_bits": None}):
        parts["key_bits"] += "†"
    return ", ".join(parts.values())


def heading(column: str) -> str:
    guessed = printable(WORDING["headings"].get(column) or describe(column).heading)
    return re.sub(r"\b[Cc]pu\b", "CPU", guessed)


def unit(metric: str) -> str:
    return _UNITS.get(describe(metric).unit, "")


def scale(metric: str) -> float:
    """Returns the divisor that converts a metric to its display unit, such as bytes to MiB."""
    return MIB if unit(metric).startswith("MiB") else 1


def title(metric: str) -> str:
    return f"{heading(metric)} ({unit(metric)})" if unit(metric) else heading(metric)
