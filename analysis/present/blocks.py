"""The structure of a report, and the titles of its tables and charts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from secmig.analysis.present import labels
from secmig.analysis.present.labels import WORDING
from secmig.analysis.stats.cells import MEASURED, ended, flagged
from secmig.records.display.blocks import (
    Block,
    Chart,
    Entry,
    Number,
    Paragraph,
    Rows,
    TextTable,
    Title,
)
from secmig.records.display.text import NOTHING, listing

#: The terminal lists undecided cells in one line, not a table, if there are more than this.
_MOST_OPEN = 12
Exhibit = TextTable | Chart
#: The tables and charts of each section, by its title. One with nothing to show is None or empty.
Sections = dict[str, Sequence[Exhibit | None]]


def number(value: float | None, digits: int = 3, at_least: bool = False) -> Entry:
    if value is None or math.isnan(value):
        return NOTHING
    if at_least:
        return Number(f"≥ {labels.figure(value, digits)}", legend=WORDING["legend"]["bound"])
    return Number(labels.figure(value, digits))


@dataclass(frozen=True)
class Part:
    """The results of one kind of study. Its table, remarks and chart go in the summary."""

    title: str
    table: TextTable
    chart: Chart | None
    sections: Sections
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class Conclusion:
    """A run's result under `--fail-over` or `--precision`, as sentences and a table."""

    lines: Sequence[str]
    table: TextTable
    #: Whether the report page shows `table` before the study's results, or else after them.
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
    #: A table of verdicts for each paper that the trials reproduce, shown before the results.
    findings: list[TextTable]
    parts: list[Part]
    closing: Sections
    #: The commands that repeat the runs.
    commands: list[str]
    #: The QEMU versions and any "unfinished" warning, added to the title of every figure.
    stamp: str

    @property
    def sections(self) -> Sections:
        """Returns the sections that have something to show, by their titles on the page."""
        sections = {
            f"{part.title}: {title}" if len(self.parts) > 1 else title: blocks
            for part in self.parts
            for title, blocks in part.sections.items()
        }
        return {title: blocks for title, blocks in (sections | self.closing).items() if any(blocks)}

    @property
    def blocks(self) -> list[Exhibit]:
        first = [block for part in self.parts for block in (part.table, part.chart)]
        rest = [block for blocks in self.sections.values() for block in blocks]
        return [block for block in (*self.findings, *first, *rest) if block]

    def _title_of(self, part: Part) -> str:
        return part.title if self.findings or len(self.parts) > 1 else ""

    def summary(self) -> Iterable[Block | None]:
        """Yields the summary blocks, which open both the HTML page and the Markdown report."""
        subtitle = " · ".join([*self.descriptions, self.tally])
        yield Title(self.title, subtitle, self.badges, self.builds)
        for conclusion in self.conclusions:
            yield Paragraph(conclusion.lines, strong=True)
            yield conclusion.table if conclusion.leads else None
        yield from self.findings
        for part in self.parts:
            yield Paragraph([" ".join(part.remarks)], self._title_of(part))
            yield replace(part.table, title="", name="overview")
            yield part.chart
        yield from (conclusion.table for conclusion in self.conclusions if not conclusion.leads)

    def terminal_summary(self) -> Iterable[Block]:
        """Yields the summary for the terminal, with conclusions last so they stay on screen."""
        yield Title(self.title, self.tally, self.badges, self.builds)
        yield from self.findings
        for part in self.parts:
            yield replace(part.table.shortened(), title=self._title_of(part))
            yield Paragraph(part.remarks, wrapped=True)
        for conclusion in self.conclusions:
            if conclusion.leads or len(conclusion.table) <= _MOST_OPEN:
                yield conclusion.table.shortened()
            else:
                names = listing((str(row[0]) for row in conclusion.table.rows), 3, "; ")
                yield Paragraph([f"{conclusion.table.title}: {names}, in the report."])
            yield Paragraph(conclusion.lines)


def title_and_note(
    name: str, trials: pd.DataFrame | None = None, **facts: object
) -> tuple[str, str]:
    """Returns a block's title and note. The title says whether the trials were emulated."""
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
) -> TextTable:
    title, note = title_and_note(name, trials, **facts)
    return TextTable(columns, groups, title, [*filter(None, [note]), *footnotes], name)
