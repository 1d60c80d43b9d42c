"""Defines the blocks of a report, which the terminal, Markdown and HTML all render."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING

import pandas as pd

from secmig.analysis.present import labels
from secmig.analysis.present.labels import NOTHING, WORDING
from secmig.analysis.stats.cells import MEASURED, ended, flagged

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The terminal and Markdown show this many rows of a table. The page shows them all.
MOST_ROWS = 200


@dataclass(frozen=True)
class Number:
    """A table cell that aligns right. A line may break only between its value and its spread."""

    value: str
    #: An interval, a margin or a deviation.
    spread: str = ""
    #: What the first table's legend must say about this cell.
    legend: str = ""

    def __str__(self) -> str:
        return f"{self.value} {self.spread}".strip()


class Tone(StrEnum):
    GOOD = "good"
    BAD = "bad"
    DOUBTFUL = "doubtful"
    NEUTRAL = "neutral"


@dataclass(frozen=True)
class Badge:
    """A table cell that holds a verdict, which the page colours by its tone."""

    text: str
    tone: Tone
    legend: str = ""

    def __str__(self) -> str:
        return self.text


Entry = str | Number | Badge
Rows = list[list[Entry]]


def number(value: float | None, digits: int = 3, at_least: bool = False) -> Entry:
    if value is None or math.isnan(value):
        return NOTHING
    if at_least:
        return Number(f"≥ {labels.figure(value, digits)}", legend=WORDING["legend"]["bound"])
    return Number(labels.figure(value, digits))


@dataclass(frozen=True)
class ReportTable:
    #: The table's key in wording.toml.
    name: str
    title: str
    columns: Sequence[str]
    #: The rows under each heading. A table without headings has one group, named "".
    groups: dict[str, Rows]
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return sum(map(len, self.groups.values()))

    @property
    def rows(self) -> Rows:
        return [row for rows in self.groups.values() for row in rows]

    @property
    def numeric(self) -> list[bool]:
        columns = zip(self.columns, *self.rows, strict=True)
        return [any(isinstance(entry, Number) for entry in column) for column in columns]

    def shortened(self) -> "ReportTable":
        if len(self) <= MOST_ROWS:
            return self
        groups, left = {}, MOST_ROWS
        for heading, rows in self.groups.items():
            if left > 0:
                groups[heading] = rows[:left]
                left -= len(rows)
        more = WORDING["more_rows"].format(labels.count(len(self) - MOST_ROWS, "more row"))
        return replace(self, groups=groups, notes=[more, *self.notes])


@dataclass(frozen=True)
class Chart:
    #: The stem of the figure's files, so never a user's text.
    name: str
    title: str
    caption: str
    draw: Callable[["Figure"], None]


Block = ReportTable | Chart
#: The blocks of each section, by its title. A block with nothing to show is None or empty.
Sections = dict[str, Sequence[Block | None]]


@dataclass(frozen=True)
class Part:
    """Holds everything about one kind of study. The table, remarks and chart come first."""

    title: str
    table: ReportTable
    chart: Chart | None
    sections: Sections
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class Conclusion:
    """What a run has decided about its gate or its precision."""

    lines: Sequence[str]
    table: ReportTable
    #: On a page, its table stands before the results, and not after them.
    leads: bool


@dataclass(frozen=True)
class Report:
    title: str
    descriptions: list[str]
    #: The number of trials with each outcome.
    tally: str
    badges: list[str]
    #: A line for each build of QEMU.
    builds: list[str]
    conclusions: list[Conclusion]
    #: The findings of each paper that the trials set out to reproduce. They come first.
    findings: list[ReportTable]
    parts: list[Part]
    closing: Sections
    commands: list[str] = field(default_factory=list)
    #: The builds and any warning, for the title of every figure, which may be shown alone.
    stamp: str = ""

    @property
    def blocks(self) -> list[Block]:
        first = [block for part in self.parts for block in (part.table, part.chart)]
        groups = [*(part.sections for part in self.parts), self.closing]
        rest = [block for sections in groups for blocks in sections.values() for block in blocks]
        return [block for block in (*self.findings, *first, *rest) if block]


def worded(name: str, trials: pd.DataFrame | None = None, **facts: object) -> tuple[str, str]:
    """Returns a block's title and note. Every title comes from here, so none hides emulation."""
    entry = WORDING["blocks"][name]
    title, note = (str(text).format(**facts) for text in (entry[0], " ".join(entry[1:])))
    if trials is not None:
        emulated = flagged(trials, "emulated", True)[ended(trials, MEASURED)]
        if emulated.any():
            title += " (emulated)" if emulated.all() else " (partly emulated)"
    return title, note


def table_of(
    name: str,
    columns: Sequence[str],
    groups: dict[str, Rows],
    trials: pd.DataFrame | None = None,
    footnotes: Iterable[str] = (),
    **facts: object,
) -> ReportTable:
    title, note = worded(name, trials, **facts)
    return ReportTable(name, title, columns, groups, [*filter(None, [note]), *footnotes])
