"""Prints results in the terminal."""

from collections.abc import Sequence
from textwrap import TextWrapper

from rich.align import VerticalAlignMethod
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as Grid
from rich.text import Text

from secmig.analysis.present.blocks import Report, ReportTable
from secmig.cli.terminal import plain_console

_MOST_ROWS = 60
_GAP = 2


def show_report(report: Report) -> None:
    """Prints the first screen of each kind of study."""
    console = plain_console()
    badges = f" ({', '.join(report.badges)})" if report.badges else ""
    console.print(Text.assemble((f"{report.title}{badges}", "bold"), f": {report.tally}"))
    for part in report.parts:
        console.print(f"\n{part.title}" if report.parts[1:] else "", style="bold")
        _show(console, part.table.first(_MOST_ROWS))
        console.print()
        for line in Text("\n".join(part.remarks)).wrap(console, console.width):
            console.print(line.plain.rstrip())


def show_tables(tables: Sequence[ReportTable], shortfall: str) -> None:
    console = plain_console()
    for table in tables:
        title = f"{table.title}, unfinished: {shortfall}" if shortfall else table.title
        console.print(title, style="bold")
        _show(console, table)
        console.print()


def _show(console: Console, table: ReportTable) -> None:
    """Prints each group as a grid of its own, since Rich has no row that spans the columns."""
    indent = "" if set(table.groups) == {""} else " "
    widths, numeric = _widths(table, console.width - len(indent)), table.numeric
    widths[0] += len(indent)

    def show(rows: Sequence[Sequence[str]], vertical: VerticalAlignMethod = "top") -> None:
        grid = Grid.grid(padding=(0, _GAP))
        for width, right in zip(widths, numeric, strict=True):
            justify: JustifyMethod = "right" if right else "left"
            grid.add_column(width=width, justify=justify, vertical=vertical, overflow="fold")
        for row in rows:
            grid.add_row(*row)
        console.print(grid)

    def hanging(name: str) -> str:
        wrapper = TextWrapper(widths[0], indent, f"{indent}  ", break_on_hyphens=False)
        return "\n".join(map(wrapper.fill, name.split("\n")))

    show([table.columns], "bottom")
    console.print("─" * min(sum(widths) + _GAP * (len(widths) - 1), console.width), style="dim")
    for heading, rows in table.groups.items():
        if heading:
            console.print(heading, style="bold")
        show([[hanging(name), *cells] for name, *cells in rows])
    if table.notes:
        console.print(" · ".join(table.notes), style="dim")


def _widths(table: ReportTable, room: int) -> list[int]:
    """A heading may wrap and a figure may not. Words wrap only if the terminal is too narrow."""
    widths = [
        max(map(cell_len, [*name.split(), *"\n".join(cells).split("\n")]))
        for name, *cells in zip(table.columns, *table.rows, strict=True)
    ]
    spare = room - sum(widths) - _GAP * (len(widths) - 1)
    for index, name in enumerate(table.columns):
        wider = max(0, min(spare, -(-len(name) // 2) + 2 - widths[index]))
        widths[index], spare = widths[index] + wider, spare - wider
    worded = [index for index, numeric in enumerate(table.numeric) if not numeric]
    longest_word = [
        max(map(cell_len, " ".join(column).split()), default=0)
        for column in zip(table.columns, *table.rows, strict=True)
    ]
    for _ in range(-spare):
        widest = max(
            reversed(worded), key=lambda at: (widths[at] > max(longest_word[at], 8), widths[at])
        )
        widths[widest] = max(widths[widest] - 1, 8)
    return widths
