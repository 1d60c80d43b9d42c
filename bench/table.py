"""Keep the tables of targets as `make bench` last measured it."""

from collections.abc import Sequence
from pathlib import Path

from bench.targets import Row

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
#: The manual shows these parts, and bench/README.md the rest.
IN_MANUAL = {"matrix", "gate"}
HEADING = "| Part | What | Target | Measured | |\n|---|---|---|---|---|\n"


def page_of(part: str) -> Path:
    return PAGE if part in IN_MANUAL else Path(__file__).with_name("README.md")


def line(part: str, row: Row) -> str:
    return f"| {part} {row.markdown()}\n"


def with_rows(page: str, order: Sequence[str], part: str, rows: Sequence[Row]) -> str:
    """The page, with this part's rows in place of its earlier ones."""
    before, heading, rest = page.partition(HEADING)
    table, _, after = rest.partition("\n\n")
    lines = [f"{each}\n" for each in table.split("\n") if not each.startswith(f"| {part} |")]
    lines += [line(part, row) for row in rows]
    lines.sort(key=lambda each: order.index(each.split()[1]))
    return f"{before}{heading}{''.join(lines)}\n{after}"
