"""Reads a CSV file of trials into the same column names and types as a run folder gives."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import pandas as pd

from secmig.analysis.load import table as tables
from secmig.analysis.load.formulas import unguard
from secmig.analysis.load.table import BLANK, Table, TableColumn, snake
from secmig.records import columns, units
from secmig.records.columns import Role, Value, describe, split_unit
from secmig.records.columns.imported import FailureCode, RecordSource
from secmig.records.errors import InputError, located
from secmig.records.factors import Scalar, choice, squash
from secmig.records.trial import Outcome

_BY_NAME = {squash(column.name): column.name for column in columns.ALL}
_BY_STEM = {squash(split_unit(name)[0]): name for name in _BY_NAME.values()}
_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0"), False)
#: Words that papers hyphenate and secmig does not: Hyper-V, CAST-128, pre-copy.
_SQUASHED = ("hyperv", "cast128", "3des", "chacha20", "salsa20", "precopy", "postcopy")
_COUNTS = ("key_bits", "clients", "requests", "digits", "pages_sent", "repeat")
#: If a file holds one kind of study, these columns must be filled on every row or on none.
_ALWAYS_SET = ("run", "tunnel", "hypervisor", "mode")
_CODES = {"outcome": Outcome, "record_source": RecordSource, "failure_code": FailureCode}
_TIMES = ("s", "ms")


def read(
    path: Path, run: str, time_unit: str | None
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """Returns the trials, the headings of the columns guessed to be metrics, and the warnings.

    If the file has no `run` column, its trials take the `run` given here.
    """
    if time_unit and not units.scale(time_unit, "s"):
        raise InputError(f"--time-unit {time_unit!r} is not one of us, ms, s, min or h")
    table = tables.read(path, _BY_STEM)
    values: dict[str, Sequence[Scalar]] = {}
    written = {}
    for column in table.columns:
        with located(f"{path}, column {column.heading}"):
            name, unit = _identify(column)
        if name in values:
            raise InputError(f"{path} has two columns that mean {name}: remove or rename one")
        values[name], written[name] = _values(table, column, name, unit, time_unit), column
    warnings = table.warnings
    if "trial" not in values:
        warnings += _merged_cells(table, written, len(set(values.get("kind", ()))) <= 1)
    frame = pd.DataFrame(values, dtype=object)
    shared = {kind: len(values.keys() & metrics) for kind, metrics in columns.METRICS.items()}
    kind = max(shared, key=shared.__getitem__) if any(shared.values()) else None
    for name, implied in {"kind": kind, "run": run, "outcome": Outcome.COMPLETED.value}.items():
        frame[name] = [level or implied for level in values.get(name, [None] * len(frame))]
    if "emulated" not in frame:
        hypervisors = values.get("hypervisor", [None] * len(frame))
        frame["emulated"] = [hypervisor == "tcg" or None for hypervisor in hypervisors]
    inferred = {
        name: column.heading
        for name, column in written.items()
        if describe(name).role is Role.METRIC
        and not (columns.declared(name) and snake(column.heading) == name)
    }
    return frame, {} if "trial" in values else inferred, warnings


def _identify(column: TableColumn) -> tuple[str, str | None]:
    """Returns a column's exported name, and its unit: "" for plain numbers, and null for text."""
    plain = snake(column.heading)
    if name := _BY_NAME.get(squash(plain)):
        return name, _declared_unit(name) if describe(name).value is Value.NUMBER else None
    filled = {cell for cell in column.cells if cell.lower() not in (*BLANK, "unlimited")}
    spellings = {units.spelling_in(cell) for cell in filled}
    cell_units = sorted(written for written in spellings if written and units.unit_of(written))
    spelling = column.spelling or next(iter(cell_units), None)
    if name := _BY_STEM.get(squash(column.stem)):
        unit = _declared_unit(name)
        if unit and spelling and units.scale(spelling, unit):
            return name, unit
        timed = unit in _TIMES and "time" in name
        if not spelling and (timed or unit == "pct" or (unit and not filled)):
            return name, unit
    if describe(plain).role is Role.NOTE:
        return plain, None
    in_seconds = units.scale(spelling, "s") if spelling else "" in spellings
    if in_seconds and column.stem.endswith("time") and not split_unit(plain)[1]:
        return f"{column.stem}_s", "s"
    # Outside brackets, `latency_min` is more likely a minimum than a time in minutes.
    minimum = plain.endswith("_min") and not column.heading.endswith((")", "]"))
    if spelling and not minimum and (column.spelling or None not in spellings):
        unit = units.unit_of(spelling) or ""
        if column.spelling or (len(spelling) > 1 or spelling in "s%"):
            return f"{column.stem}_{unit}", unit
    numeric = describe(plain).role is Role.METRIC or spellings == {""}
    return plain, "" if numeric else None


def _declared_unit(name: str) -> str:
    """Returns the unit declared for a column, or "" for a count such as `pages_sent`."""
    return unit if (unit := describe(name).unit) in columns.UNITS else ""


def _values(
    table: Table, column: TableColumn, name: str, unit: str | None, time_unit: str | None
) -> Sequence[Scalar]:
    filled = {cell.lower() for cell in column.cells} - {*BLANK}
    if describe(name).value is Value.FLAG or (filled and filled <= {"true", "false"}):
        return table.parsed(column, _flag)
    if unit is None:
        return table.parsed(column, _text_parser(name))
    bare = time_unit if unit in _TIMES else "%" if unit == "pct" else None
    if unit in _TIMES:
        _check_times(table, column, filled, bare)
    if squash(snake(column.heading)) in _BY_NAME:
        # In `cpu_per_gib_s`, only the declaration tells where the unit starts.
        heading_unit = unit.replace("per_", "").replace("_", "/") if unit != "per_s" else "/s"
        column = TableColumn(column.heading, column.stem, heading_unit or None, column.cells)
    unsigned = name.endswith(("_time_s", "_bytes")) or (
        columns.declared(name) and not name.endswith(("_pct", "work_lost_s"))
    )
    words: dict[str, float | None] = {"unlimited": None} if describe(name).null_is_unlimited else {}
    counted = name in _COUNTS and not unit
    return table.quantities(column, unit, bare, words, not unsigned, counted)


def _check_times(table: Table, column: TableColumn, filled: set[str], bare: str | None) -> None:
    if len(filled) > 2 and all(re.fullmatch(r"\d+:\d\d:00", cell) for cell in filled):
        raise InputError(
            f"{table.path}, column {column.heading}: every time ends in :00, as when a spreadsheet "
            "takes m:ss for hours and minutes. Write them like 2:42 or 162 s"
        )
    if not (bare or column.spelling):
        cells = zip(table.lines, column.cells, strict=True)
        if unitless := next((pair for pair in cells if units.spelling_in(pair[1]) == ""), None):
            raise InputError(
                f"{table.path}, line {unitless[0]}, column {column.heading}: {unitless[1]!r} has "
                "no unit: give --time-unit, such as s or min"
            )


def _text_parser(name: str) -> Callable[[str], Scalar]:
    if name in _CODES:
        return choice(*(code.value for code in _CODES[name]))
    if name == "route":
        return lambda cell: re.sub(r"\s*(->|→)\s*", "->", unguard(cell))
    if describe(name).role is Role.FACTOR and describe(name).value is Value.WORD:
        return _word
    if columns.declared(name) or describe(name).role is Role.NOTE:
        return unguard
    spellings: dict[str, str] = {}
    return lambda cell: spellings.setdefault(cell.casefold(), unguard(cell))


def _word(cell: str) -> Scalar:
    if cell.lower() in BLANK and cell.lower() not in ("none", "null"):
        return None
    return squash(cell) if squash(cell) in _SQUASHED else unguard(cell).lower()


def _flag(cell: str) -> Scalar:
    if cell.lower() not in (*_TRUTH, *BLANK):
        raise InputError(f"{cell!r} is neither true nor false")
    return _TRUTH.get(cell.lower())


def _merged_cells(table: Table, written: dict[str, TableColumn], one_kind: bool) -> list[str]:
    """Refuses gaps in a factor that every trial has, and warns of likely merged cells in others."""
    warnings = []
    for name, column in written.items():
        if name in _ALWAYS_SET and one_kind:
            table.refuse_gaps(column)
        elif describe(name).role is Role.FACTOR and (gaps := table.gaps(column)):
            repeated = any(above and above == below for above, below in pairwise(column.cells))
            if column.cells[0] and not repeated:
                warnings.append(f"{gaps}. Those rows count as having no {name}")
    return warnings
