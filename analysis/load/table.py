"""Parses a hand-made or exported CSV file. Any row left out gets a warning with its line number."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TypeVar

from secmig.analysis.load.formulas import unguard
from secmig.records import units
from secmig.records.errors import InputError, located
from secmig.records.factors import squash

MOST_BYTES, MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 256 * units.MIB, 500_000, 1000, 30_000_000
SUMMARIES = ("total", "totals", "grand_total", "sum", "average", "avg", "mean")
#: What people write, in any case, for a number that was not measured.
BLANK = ("", "-", "–", "\u2014", "na", "n/a", "#n/a", "null", "none")

#: The first bytes of files that people give in place of a CSV file.
_OTHER_FORMATS = {
    (b"[{", b"[\n", b"[]", b"{"): "JSON: give a run folder, or a CSV file",
    (b"PK\3\4", b"\xd0\xcf\x11\xe0"): "an Excel workbook, or another spreadsheet or zip file: "
    "save the sheet that you need as 'CSV UTF-8'",
    (b"\x1f\x8b", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd"): "compressed: unpack it first",
}
_HEADER_WITHIN = 40
#: Marks the end of the file. Unicode reserves it, so no text contains it.
_END = "\uffff"
#: A prefix with a space before its unit, as in `Mi B/s`.
_SPLIT_PREFIX = re.compile(r"(?i)(?<![^\W_])([kmgt]i?)[\s_](?=b(?:its?|ytes?|ps)?(?![^\W_]))")
_CLOCK_HEADING = re.compile(r"(?i)[\s_(\[]+(h+[:_])?m+[:_]s+[)\]]?$")

T = TypeVar("T")
#: The line on which a row starts, and its cells.
Record = tuple[int, list[str]]


def snake(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.lower().replace("%", " pct").replace("/", " per ")))


@dataclass(frozen=True)
class TableColumn:
    #: The heading as the file has it: `Speed (MiB/s)`.
    heading: str
    #: The heading without its unit, in snake case: `speed`.
    stem: str
    #: The unit that the heading gives to bare numbers: `MiB/s`.
    spelling: str | None
    cells: Sequence[str]

    @property
    def texts(self) -> list[str | None]:
        return [unguard(cell) or None for cell in self.cells]


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    #: The line of the file on which each row starts.
    lines: list[int]
    columns: list[TableColumn]
    #: A warning for each line or column that was left out.
    warnings: list[str]
    #: The rows below the header that were left out for holding a single cell.
    lone_cells: list[str]

    @cached_property
    def notation(self) -> units.Notation:
        """Infers the file's decimal mark from its figures, and not from versions or names."""
        figures = (
            cell
            for column in self.columns
            if not re.search(r"(version|seen|reason|run|vm|host|name|trial)$", column.stem)
            for cell in set(column.cells)
        )
        return units.Notation.of(figures, self.separator)

    def quantities(
        self,
        column: TableColumn,
        unit: str,
        bare: str | None = None,
        words: dict[str, float | None] | None = None,
        signed: bool = False,
        counted: bool = False,
    ) -> list[float | None]:
        """Returns a column's cells in `unit`, with null for a blank.

        `bare` is the unit assumed when neither the cell nor the heading gives one.
        `words` maps non-numeric cells, such as "unlimited", to their values.
        """
        bare = column.spelling or bare
        known: dict[str, float | None] = {**dict.fromkeys(BLANK), **(words or {})}

        def parse(cell: str) -> float | None:
            if cell.lower() in known:
                return known[cell.lower()]
            whole = counted or (bare == unit == "bytes" and not units.spelling_in(cell))
            notation = units.COUNTED if whole else self.notation
            return units.quantity(cell, unit, bare, notation, signed)

        return self.parsed(column, parse)

    def parsed(self, column: TableColumn, parse: Callable[[str], T]) -> list[T | None]:
        """Parses each distinct cell once. An empty cell is null, and an error names its line."""
        values: dict[str, T | None] = {"": None}
        for line, cell in zip(self.lines, column.cells, strict=True):
            try:
                if cell not in values:
                    values[cell] = parse(cell)
            except InputError as error:
                place = f"{self.path}, line {line}, column {column.heading}"
                raise InputError(f"{place}: {error}") from None
        return [values[cell] for cell in column.cells]

    def gaps(self, column: TableColumn) -> str | None:
        """Names the lines on which a column is empty, if it is filled on others."""
        empty = [line for line, cell in zip(self.lines, column.cells, strict=True) if not cell]
        if len(empty) in (0, len(self.lines)):
            return None
        lines = ", ".join(map(str, empty[:8])) + (" and more" if len(empty) > 8 else "")
        return (
            f"{self.path}, {'lines' if empty[1:] else 'line'} {lines}: {column.heading} is empty, "
            "as a spreadsheet leaves merged cells"
        )

    def refuse_gaps(self, column: TableColumn) -> None:
        if gaps := self.gaps(column):
            raise InputError(f"{gaps}. Give it on every row")


def read(
    path: Path, known: Collection[str], noun: str = "trial", summaries: Collection[str] = SUMMARIES
) -> Table:
    """Reads a CSV file with one `noun` per row, skipping rows labelled with one of `summaries`.

    `known` lists the expected headings, without units, to tell the header row from a title.
    """
    content = _content(path)
    try:
        separator, start = _find_header(path, content, {squash(name) for name in known})
        records = _records(content, separator)
        *above, (_, header) = islice(records, start + 1)
        with located(str(path)):
            return _table(path, separator, header, above, records, noun, summaries)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}") from None


def split_heading(text: str) -> tuple[str, str | None]:
    """Splits a heading into its snake-case name and the longest unit that ends it, or None."""
    if _CLOCK_HEADING.search(text):
        return snake(_CLOCK_HEADING.sub("", text)), None
    parts = re.findall(r"[^\W_]+|%", _SPLIT_PREFIX.sub(r"\1", text).replace("/", " per "))
    for start in range(max(1, len(parts) - 3), len(parts)):
        spelling = "/".join(parts[start:]).replace("/per/", "/").replace("per/", "/")
        # One letter (but s or %) is a unit only in brackets: the b of `plan_b` is not bytes.
        plain = len(spelling) > 1 or spelling in "s%" or text.endswith((")", "]"))
        if plain and units.unit_of(spelling):
            return snake(" ".join(parts[:start])), spelling
    return snake(text), None


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size until it is read.
            content = file.read(MOST_BYTES + 1) if path.stat().st_size <= MOST_BYTES else None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if content is None or len(content) > MOST_BYTES:
        raise InputError(
            f"{path} is over the limit of {units.show_size(MOST_BYTES)} for a CSV file"
        )
    for starts, remark in _OTHER_FORMATS.items():
        if content[:100].lstrip().startswith(starts):
            raise InputError(f"{path} is {remark}")
    return content


def _records(content: bytes, separator: str) -> Iterator[Record]:
    """Yields each row with its line number, then an _END row, unless a quote is left unclosed."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")

    def lines() -> Iterator[str]:
        while line := text.readline(units.MIB):
            if len(line) == units.MIB:
                raise csv.Error("a line is over the limit of 1MiB")
            yield line

    reader = csv.reader(chain(lines(), [_END]), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            yield line, [cell.strip().lstrip("\ufeff") for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line} opens a quote that never closes, or {error}") from None


def _find_header(path: Path, content: bytes, known: set[str]) -> tuple[str, int]:
    """Returns the separator, and the index of the first row with the most column names."""
    candidates = []
    for separator in ",;\t|":
        for index, (_, row) in enumerate(islice(_records(content, separator), _HEADER_WITHIN)):
            if len(row) > MOST_COLUMNS:
                raise InputError(f"{path} is over the limit of {MOST_COLUMNS:,} columns")
            names = {cell for cell in row if cell[:1].isalpha() and len(cell) < 80}
            if len(names) > 1:
                matches = sum(squash(split_heading(name)[0]) in known for name in names)
                candidates.append(((matches, len(names)), separator, index))
    if not candidates:
        raise InputError(
            f"{path} has no header: it needs a row of column names, "
            "separated by commas, semicolons or tabs"
        )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _table(
    path: Path,
    separator: str,
    header: list[str],
    above: list[Record],
    below: Iterator[Record],
    noun: str,
    summaries: Collection[str],
) -> Table:
    headings, names = header, {cell.lower() for cell in header if cell}
    lines: list[int] = []
    rows: list[list[str]] = []
    warnings: list[str] = []
    lone_cells: list[str] = []
    titles = {line for line, _ in above}
    for line, cells in chain(above, below):
        filled = [cell for cell in cells if cell]
        if not filled or cells in ([_END], header) or filled[0].startswith("+--"):
            continue
        if any(
            _swallows_rows(cell, separator, len(header))
            for cell in filled
            if "\n" in cell or _END in cell
        ):
            raise InputError(f"line {line} opens a quote that takes in the lines below: close it")
        if sum(cell.lower() in names for cell in set(filled)) > max(
            1, min(len(filled), len(names)) / 2 - 1
        ):
            raise InputError(
                f"line {line} is another header, with other columns: give each table a file of its "
                "own, or join them under one header"
            )
        remark = len(filled) == 1 and (len(header) > 2 or len(cells) == 1)
        if line not in titles and not rows and headings is header and _are_units(filled):
            headings = [_with_unit(*pair) for pair in zip_longest(header, cells, fillvalue="")]
        elif line in titles or remark or filled[0][:2] == "# " or snake(filled[0]) in summaries:
            warnings.append(f"{path}, line {line}: left out {filled[0][:40]!r}, as not a {noun}")
            if remark and line not in titles:
                lone_cells += filled
        elif any(cells[len(header) :]) or any(header[len(cells) :]):
            raise InputError(
                f"line {line} has {len(cells)} fields and the header has {len(header)}: quote any "
                f"value that holds {separator!r}, and keep the separators of empty ones"
            )
        else:
            lines.append(line)
            rows.append(cells[: len(header)])
        if len(rows) + len(warnings) > MOST_ROWS or len(rows) * len(header) > MOST_CELLS:
            raise InputError(f"it is over the limit of {MOST_ROWS:,} rows or {MOST_CELLS:,} cells")
    columns = []
    for index, (heading, *column) in enumerate(zip_longest(headings, *rows, fillvalue=""), start=1):
        if snake(heading):
            columns.append(TableColumn(heading, *split_heading(heading), column))
        elif any(column):
            warnings.append(f"{path}: left out column {index}, which has no heading")
    return Table(path, separator, lines, columns, warnings, lone_cells)


def _swallows_rows(cell: str, separator: str, width: int) -> bool:
    return cell.endswith(_END) or cell.count(separator) >= width - 1


def _are_units(cells: list[str]) -> bool:
    return all(
        cell.strip("()[]") == "bits" or split_heading(f"x ({cell})")[0] == "x" for cell in cells
    )


def _with_unit(heading: str, unit: str) -> str:
    joined = f"{heading} ({unit.strip('()[]')})"
    return joined if split_heading(joined)[1] and not split_heading(heading)[1] else heading
