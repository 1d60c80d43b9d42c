"""A CSV file as trials, typed as those of a run folder are."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from secmig.analysis.load.formulas import unguard
from secmig.analysis.sheets import grid
from secmig.analysis.sheets.headings import SCALES, TIMES, Heading, heading
from secmig.analysis.sheets.quantities import BITS_OR_BYTES, QUANTITY, Notation, carries_unit
from secmig.records import columns
from secmig.records.columns import Role, Value, describe
from secmig.records.errors import InputError
from secmig.records.factors import Scalar, choice, squash
from secmig.records.trial import Outcome

Parser = Callable[[str], Scalar]

_BLANK = {"", "-", "–", "\u2014", "na", "n/a", "#n/a", "nan"}
_NO_NUMBER = _BLANK | {"null", "none"}
_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0"), False)
#: Words that papers hyphenate and secmig does not: Hyper-V, CAST-128, pre-copy.
_SQUASHED = {"hyperv", "cast128", "3des", "chacha20", "salsa20", "precopy", "postcopy"}
_COUNTS = ("key_bits", "clients", "requests", "digits", "bytes_sent", "pages_sent", "repeat")
_outcome = choice(*(outcome.value for outcome in Outcome))


@dataclass(frozen=True)
class Sheet:
    rows: list[dict[str, Scalar]]
    warnings: list[str]


def read(path: Path, run: str, time_unit: str | None) -> Sheet:
    """`run` names the trials of a file that has no such column."""
    if time_unit is not None:
        time_unit = time_unit.lower()
        if time_unit not in SCALES["s"]:
            raise InputError(f"--time-unit {time_unit!r} is not one of us, ms, s, min or h")
    table = grid.read(path)
    headed = [(heading(text), cells) for text, cells in table.columns]
    for text, _ in table.columns:
        if heading(text).written_in and BITS_OR_BYTES.search(text):
            raise InputError(f"{path}: the heading {text!r} could be bits or bytes")
    figures = (cell for head, cells in headed if not _is_text(head.column) for cell in cells)
    notation = Notation.of(figures, table.separator)
    rows: list[dict[str, Scalar]] = [{} for _ in table.lines]
    names = set()
    for head, cells in headed:
        name, parse = _parser(head, set(cells), notation, time_unit)
        if name in names:
            raise InputError(f"{path} has two columns that mean {name}: remove or rename one")
        names.add(name)
        if head.unit in TIMES and _reads_as_time_of_day(cells):
            raise InputError(
                f"{path}, column {head.plain}: every time ends in :00, as when a spreadsheet takes "
                "m:ss for hours and minutes. Write them like 2:42 or 162 s"
            )
        parsed: dict[str, Scalar] = {}
        for row, line, cell in zip(rows, table.lines, cells, strict=True):
            if cell not in parsed:
                try:
                    parsed[cell] = parse(cell)
                except InputError as error:
                    raise InputError(f"{path}, line {line}, column {head.plain}: {error}") from None
            row[name] = parsed[cell]
    shared = {kind: size for kind, own in columns.METRICS.items() if (size := len(names & {*own}))}
    kind = max(shared, key=shared.__getitem__, default=None)
    return Sheet([_completed(row, kind, run) for row in rows], table.warnings)


def _completed(row: dict[str, Scalar], kind: str | None, run: str) -> dict[str, Scalar]:
    """With what a table typed by hand leaves unsaid, so that the analysis need read no names."""
    implied: dict[str, Scalar] = {
        "kind": kind,
        "run": run,
        "emulated": True if row.get("hypervisor") == "tcg" and "emulated" not in row else None,
        "outcome": Outcome.COMPLETED.value,
    }
    if row.get("hypervisor") == "xen" and row.get("tunnel"):
        implied["downtime_limit_ms"] = None
    return row | {name: value for name, value in implied.items() if row.get(name) is None}


def _is_text(column: str) -> bool:
    known = columns.declared(column) or describe(column).role is Role.NOTE
    return bool(known) and describe(column).value not in (Value.NUMBER, Value.FLAG)


def _parser(
    head: Heading, cells: set[str], notation: Notation, time_unit: str | None
) -> tuple[str, Parser]:
    """The column's name, which depends on whether its cells are quantities, and how to read one."""
    name, column = head.column, describe(head.column)
    if name == "outcome":
        return name, lambda cell: _outcome(cell) if cell else None
    if column.role is Role.FACTOR and column.value is Value.WORD:
        return name, _word
    if name == "route":
        return name, lambda cell: re.sub(r"\s*(->|→)\s*", "->", unguard(cell)) or None
    if _is_text(name):
        return name, lambda cell: unguard(cell) or None
    filled = [cell for cell in cells if cell.lower() not in _NO_NUMBER]
    truths = filled and {cell.lower() for cell in filled} <= {"true", "false"}
    if truths or column.value is Value.FLAG:
        return name, _flag
    bare = [bool((match := QUANTITY.fullmatch(cell)) and not match[2]) for cell in filled]
    unit, written_in = head.unit, head.written_in
    if unit and written_in is None:
        written_in = time_unit if unit in TIMES else "pct" if unit == "pct" else None
        timed = unit in TIMES and "time" in head.plain
        needs_unit = (any(bare) or not filled) and (timed or written_in)
        limitless = column.null_is_unlimited and "unlimited" in map(str.lower, filled)
        if not (needs_unit or limitless or any(carries_unit(cell, unit) for cell in filled)):
            name, unit = head.plain, ""
    if (
        describe(name).role is Role.METRIC
        or name in (*columns.NUMBER_FACTORS, "repeat")
        or (filled and all(bare))
    ):
        return name, lambda cell: _quantity(cell, name, notation, unit, written_in)
    spellings: dict[str, str] = {}
    return name, lambda cell: spellings.setdefault(cell.casefold(), unguard(cell)) or None


def _quantity(cell: str, name: str, notation: Notation, unit: str, written: str | None) -> Scalar:
    if cell.lower() in _NO_NUMBER or (
        describe(name).null_is_unlimited and cell.lower() == "unlimited"
    ):
        return None
    # A count has no decimals, so 1.024 of them can only be a thousand and more.
    counted = name in _COUNTS or (written == "bytes" and not carries_unit(cell, unit))
    value = (Notation("", ".,") if counted else notation).quantity(cell, unit, written)
    if value < 0 and name.endswith(("_time_s", "_bytes")):
        raise InputError(f"{cell!r} is negative; leave a cell empty if it was not measured")
    return value


def _word(cell: str) -> Scalar:
    if cell.lower() in _BLANK:
        return None
    return squash(cell) if squash(cell) in _SQUASHED else unguard(cell).lower()


def _flag(cell: str) -> Scalar:
    if cell.lower() in _NO_NUMBER:
        return None
    if cell.lower() not in _TRUTH:
        raise InputError(f"{cell!r} is neither true nor false")
    return _TRUTH[cell.lower()]


def _reads_as_time_of_day(cells: list[str]) -> bool:
    filled = {cell for cell in cells if cell}
    return len(filled) > 2 and all(re.fullmatch(r"\d+:\d\d:00", cell) for cell in filled)
