"""Renders blocks in the terminal. A table fits its width, and never splits a number."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from secmig.records.display.blocks import (
    Block,
    Captioned,
    Code,
    Entry,
    Number,
    Paragraph,
    TextTable,
    Title,
)
from secmig.records.display.text import NOTHING, printable

_GAP = _INDENT = "  "
#: A column of sentences is at least this wide.
_NARROWEST_TEXT = 12


def plain_console(stderr: bool = False) -> Console:
    """Turns markup off, since a user's text may hold [brackets] and :colons:."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def show(*blocks: Block | None) -> None:
    console = plain_console()
    for position, block in enumerate(filter(None, blocks)):
        if position:
            console.print()
        match block:
            case Title():
                badges = f" ({', '.join(block.badges)})" if block.badges else ""
                console.print(printable(f"{block.text}{badges}: {block.subtitle}"), style="bold")
                _print(console, block.details, "dim")
            case Paragraph():
                _print(console, filter(None, [block.title]), "bold")
                lines = [f"- {line}" for line in block.lines] if block.bullets else block.lines
                _print(console, lines, "bold" if block.strong else "", block.wrapped)
            case TextTable():
                _print(console, filter(None, [block.title]), "bold", wrapped=True)
                _print_table(console, block)
            case Code():
                print(block.text.rstrip("\n"))


def _print(console: Console, lines: Iterable[str], style: str = "", wrapped: bool = False) -> None:
    for line in map(printable, lines):
        parts = _wrap(console, line, console.width) if wrapped else [line]
        console.print(*parts, sep="\n", style=style)


def _wrap(console: Console, entry: Entry, width: int, indent: str = "") -> list[str]:
    """Returns the lines of a cell. `indent` starts each line but the first."""
    text = printable(entry)
    if isinstance(entry, Captioned):
        caption = _wrap(console, entry.caption, width - len(indent))
        return [*_wrap(console, entry.text, width, indent), *(indent + line for line in caption)]
    if cell_len(text) <= width:
        return [text]
    if isinstance(entry, Number):
        return [printable(part) for part in (entry.value, entry.spread) if part]
    first, *rest = Text(text).wrap(console, max(width - len(indent), 2), overflow="fold")
    return [first.plain.rstrip(), *(indent + line.plain.rstrip() for line in rest)]


def _print_table(console: Console, table: TextTable) -> None:
    """A column that does not fit goes below each row, or below the table if it never varies."""
    margin = " " if any(table.groups) else ""
    widths, numeric = _widths(table, console.width - len(margin)), table.numeric
    overflow = [column for column in range(len(table.columns)) if column not in widths]
    constant = [column for column in overflow if _is_constant(table, column)]
    varying = [column for column in overflow if column not in constant]

    def side_by_side(cells: Sequence[Sequence[str]]) -> Iterator[str]:
        for texts in zip_longest(*cells, fillvalue=""):
            padded = []
            for (column, width), text in zip(widths.items(), texts, strict=True):
                padding = " " * (width - cell_len(text))
                padded.append(padding + text if numeric[column] else text + padding)
            yield _GAP.join(padded).rstrip()

    def below(row: Sequence[Entry], columns: Sequence[int], start: str) -> Iterator[str]:
        entries = [(table.columns[at], row[at]) for at in columns if not _is_blank(row[at])]
        line = start + " · ".join(f"{name}: {entry}" for name, entry in entries)
        if entries and cell_len(line) <= console.width:
            yield line
            return
        for name, entry in entries:
            line = f"{start}{name}: {entry}"
            if isinstance(entry, Number) and cell_len(line) > console.width:
                yield from (f"{start}{name}:", *_wrap(console, entry, console.width))
            else:
                yield from _wrap(console, line, console.width, _INDENT)

    # Headings are aligned at the bottom.
    headings = [_wrap(console, table.columns[at], width)[::-1] for at, width in widths.items()]
    _print(console, reversed([margin + line for line in side_by_side(headings)]))
    console.print("─" * (_total(widths) + len(margin)), style="dim")
    for heading, rows in table.groups.items():
        _print(console, filter(None, [heading]), "bold", wrapped=True)
        for row in rows:
            cells = [_wrap(console, row[at], widths[at], "" if at else _INDENT) for at in widths]
            _print(console, (margin + line for line in side_by_side(cells)))
            _print(console, below(row, varying, margin + _INDENT), wrapped=True)
    _print(console, below(table.rows[0], constant, "In every row, "), wrapped=True)
    _print(console, filter(None, [" · ".join(table.notes)]), "dim", wrapped=True)


def _is_blank(entry: Entry) -> bool:
    return str(entry) in ("", NOTHING)


def _is_constant(table: TextTable, column: int) -> bool:
    return len(table) > 1 and len({row[column] for row in table.rows}) == 1


def _natural_width(entry: Entry) -> int:
    if isinstance(entry, Captioned):
        return max(_natural_width(entry.text), _natural_width(_INDENT + entry.caption))
    return cell_len(printable(entry))


def _least_width(entry: Entry) -> int:
    parts = [entry.value, entry.spread] if isinstance(entry, Number) else printable(entry).split()
    return max(map(cell_len, parts), default=0)


def _total(widths: dict[int, int]) -> int:
    return sum(widths.values()) + len(_GAP) * (len(widths) - 1)


def _widths(table: TextTable, room: int) -> dict[int, int]:
    """Returns the width of each column that fits, by its index."""
    widths, least, blanks, numeric = {}, {}, {}, table.numeric
    for column, (name, *entries) in enumerate(zip(table.columns, *table.rows, strict=True)):
        widths[column] = max(_least_width(name), *map(_natural_width, entries))
        least[column] = max(map(_least_width, [name, *entries]))
        if not numeric[column]:
            indented = least[column] + (0 if column else len(_INDENT))
            least[column] = min(max(indented, _NARROWEST_TEXT), widths[column], room)
        blanks[column] = sum(map(_is_blank, entries))

    def dispensability(column: int) -> tuple[bool, bool, int, int]:
        return blanks[column] == len(table), _is_constant(table, column), blanks[column], column

    for column in sorted(range(1, len(widths)), key=dispensability, reverse=True):
        if _total(widths if blanks[column] == len(table) else least) > room:
            del widths[column], least[column]
    while _total(widths) > max(room, _total(least)):
        widths[max(widths, key=lambda at: widths[at] - least[at])] -= 1
    # Spare room goes to the headings, until each fits on two lines.
    for column in widths:
        wanted = len(table.columns[column]) // 2 + 3 - widths[column]
        widths[column] += max(0, min(room - _total(widths), wanted))
    return widths
