"""Defines the pieces of a report, apart from the page, Markdown or terminal that shows them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pandas as pd

from secmig.analysis.present import labels
from secmig.analysis.present.labels import WORDING
from secmig.analysis.stats.cells import MEASURED, ended, flagged

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rows = list[list[str]]
_FIGURE = re.compile(r"([-+≥<±–/\d\s.,()\[\]e]|to|of means|[KMG]?i?B)+")


@dataclass(frozen=True)
class ReportTable:
    #: This is the table's key in wording.toml.
    name: str
    title: str
    columns: Sequence[str]
    #: Rows stand under their headings. A table without headings has one group, named "".
    groups: dict[str, Rows]
    note: str = ""

    def __len__(self) -> int:
        return sum(map(len, self.groups.values()))

    @property
    def rows(self) -> Rows:
        return [row for rows in self.groups.values() for row in rows]

    @property
    def numeric(self) -> list[bool]:
        """Tells which columns hold figures, and so align right."""
        figures = (
            [cell for cell in cells if cell not in ("", labels.NOTHING, "baseline", "unknown")]
            for _, *cells in zip(self.columns, *self.rows, strict=True)
        )
        return [
            index > 0 and bool(cells) and all(map(_FIGURE.fullmatch, cells))
            for index, cells in enumerate(figures)
        ]

    @property
    def notes(self) -> list[str]:
        shown = [self.title, *self.groups, *(cell for row in self.rows for cell in row)]
        return [*filter(None, [self.note]), *labels.footnotes(shown)]

    def first(self, most: int) -> "ReportTable":
        if len(self) <= most:
            return self
        groups, left = {}, most
        for heading, rows in self.groups.items():
            if left > 0:
                groups[heading] = rows[:left]
                left -= len(rows)
        more = WORDING["more_rows"].format(labels.count(len(self) - most, "more row"))
        return replace(self, groups=groups, note=f"{more} {self.note}".strip())


@dataclass(frozen=True)
class Chart:
    #: This names the figure's files, so it never holds a user's text.
    name: str
    title: str
    caption: str
    draw: Callable[["Figure"], None]


Block = ReportTable | Chart
#: Each section's title maps to its blocks, of which those with nothing to show are null or empty.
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
class Report:
    title: str
    descriptions: list[str]
    #: This counts the trials by outcome, and against the plan if a run is unfinished.
    tally: str
    badges: list[str]
    parts: list[Part]
    closing: Sections
    commands: list[str] = field(default_factory=list)
    #: Every figure carries this, since it may be shown without the page.
    stamp: str = ""

    @property
    def blocks(self) -> list[Block]:
        first = [block for part in self.parts for block in (part.table, part.chart)]
        groups = [*(part.sections for part in self.parts), self.closing]
        rest = [block for sections in groups for blocks in sections.values() for block in blocks]
        return [block for block in first + rest if block]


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
    name: str, columns: Sequence[str], groups: dict[str, Rows], trials: pd.DataFrame | None = None
) -> ReportTable:
    title, note = worded(name, trials)
    return ReportTable(name, title, columns, groups, note)
