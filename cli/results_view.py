"""Prints a report's blocks in the terminal."""

from collections.abc import Sequence
from textwrap import TextWrapper

from rich.align import VerticalAlignMethod
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as Grid
from rich.text import Text

from secmig.analysis.present.blocks import Entry, Number, Report, ReportTable
from secmig.analysis.present.labels import NOTHING, listing
from secmig.cli.terminal import plain_console

_GAP = 2
_MOST_OPEN = 12
#: Sentences are not squeezed into a narrower column than this.
_NARROWEST_TEXT = 12


def show_report(report: Report) -> None:
    """Prints a paper's findings, and the first table of each kind of study."""
    console = plain_console()
    badges = f" ({', '.join(report.badges)})" if report.badges else ""
    console.print(Text.assemble((f"{report.title}{badges}", "bold"), f": {report.tally}"))
    for build in report.builds:
        console.print(build, style="dim", soft_wrap=True)
    for table in report.findings:
        console.print(f"\n{table.title}", style="bold")
        _show(console, table)
    for part in report.parts:
        titled = report.findings or report.parts[1:]
        console.print(f"\n{part.title}" if titled else "", style="bold")
        _show(console, part.table.shortened())
        console.print()
        for line in Text("\n".join(part.remarks)).wrap(console, console.width):
            console.print(line.plain.rstrip())
    for conclusion in report.conclusions:
        # A long list of what is open would push the results off the screen.
        if conclusion.table and (conclusion.leads or len(conclusion.table) <= _MOST_OPEN):
            console.print(f"\n{conclusion.table.title}", style="bold")
            _show(console, conclusion.table.shortened())
        elif conclusion.table:
            names = (str(row[0]) for row in conclusion.table.rows)
            console.print(f"\n{conclusion.table.title}: {listing(names, 3, '; ')}, in the report.")
        console.print("", *conclusion.lines, sep="\n", soft_wrap=True)


def show_tables(tables: Sequence[ReportTable], shortfall: str) -> None:
    console = plain_console()
    for table in tables:
        title = f"{table.title}, unfinished: {shortfall}" if shortfall else table.title
        console.print(title, style="bold")
        _show(console, table)
        console.print()


def _show(console: Console, table: ReportTable) -> None:
    """A column that does not fit goes below each row, or below the table if it never varies."""
    indent = "" if set(table.groups) == {""} else " "
    widths, numeric = _widths(table, console.width - len(indent)), table.numeric
    names = TextWrapper(widths[0] + len(indent), indent, f"{indent}  ", break_on_hyphens=False)
    widths[0] += len(indent)

    def show(row: Sequence[Entry], vertical: VerticalAlignMethod = "top") -> None:
        grid = Grid.grid(padding=(0, _GAP))
        for column, width in widths.items():
            justify: JustifyMethod = "right" if numeric[column] else "left"
            grid.add_column(width=width, justify=justify, vertical=vertical, overflow="fold")
        grid.add_row(*(_fitted(row[column], width) for column, width in widths.items()))
        console.print(grid)

    overflow = [column for column in range(len(table.columns)) if column not in widths]
    constant = [at for at in overflow if len({row[at] for row in table.rows}) == 1]

    def show_below(row: Sequence[Entry], columns: Sequence[int], start: str) -> None:
        entries = [(table.columns[at], row[at]) for at in columns if row[at] not in ("", NOTHING)]
        line = start + " · ".join(f"{name}: {entry}" for name, entry in entries)
        if entries and cell_len(line) <= console.width:
            console.print(line)
            return
        for name, entry in entries:
            line = f"{start}{name}: {entry}"
            if isinstance(entry, Number) and cell_len(line) > console.width:
                line = f"{start}{name}:\n{_fitted(entry, console.width)}"
            console.print(line)

    show(table.columns, "bottom")
    console.print("".ljust(_total(widths), "─"), style="dim")
    for heading, rows in table.groups.items():
        if heading:
            console.print(heading, style="bold")
        for row in rows:
            show(["\n".join(map(names.fill, str(row[0]).split("\n"))), *row[1:]])
            show_below(row, [at for at in overflow if at not in constant], f"{indent}  ")
    for row in table.rows[:1]:
        show_below(row, constant, "In every row, ")
    if table.notes:
        console.print(" · ".join(table.notes), style="dim")


def _fitted(entry: Entry, width: int) -> str:
    if isinstance(entry, Number) and cell_len(str(entry)) > width:
        return f"{entry.value}\n{entry.spread}"
    return str(entry)


def _narrowest(entry: Entry) -> int:
    if isinstance(entry, Number):
        return max(cell_len(entry.value), cell_len(entry.spread))
    return max(map(cell_len, str(entry).split()), default=0)


def _total(widths: dict[int, int]) -> int:
    return sum(widths.values()) + _GAP * (len(widths) - 1)


def _widths(table: ReportTable, room: int) -> dict[int, int]:
    """Returns the width of each column that fits, by its index."""
    widths, least, blanks = {}, {}, {}
    for column, (name, *entries) in enumerate(zip(table.columns, *table.rows, strict=True)):
        lines = [line for entry in entries for line in str(entry).split("\n")]
        widths[column] = max(map(cell_len, [*str(name).split(), *lines]), default=0)
        least[column] = max(map(_narrowest, [name, *entries]))
        if not any(isinstance(entry, Number) for entry in entries):
            # A name's later lines are indented by two.
            text = max(least[column] + (2 if column == 0 else 0), _NARROWEST_TEXT)
            least[column] = min(text, widths[column], room)
        blanks[column] = sum(entry in ("", NOTHING) for entry in entries)
    for column in sorted(range(1, len(widths)), key=lambda at: (blanks[at], at), reverse=True):
        if _total(widths if blanks[column] == len(table) else least) > room:
            del widths[column], least[column]
    while _total(widths) > room:
        widths[max(widths, key=lambda at: widths[at] - least[at])] -= 1
    # Spare room goes to the headings, until each fits on two lines.
    for column in widths:
        wanted = len(table.columns[column]) // 2 + 3 - widths[column]
        widths[column] += max(0, min(room - _total(widths), wanted))
    return widths
