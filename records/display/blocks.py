"""The blocks of a document and the cells of a table. They hold plain text, which renderers escape.

A renderer skips a block that is None or empty.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING

from secmig.records.display.text import count

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Number:
    """A right-aligned cell. A line may break only between its value and its spread."""

    value: str
    #: An interval, a margin or a deviation.
    spread: str = ""
    #: The entry that this cell needs in its table's legend.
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
    """A cell with a verdict, which a page colours by its tone."""

    text: str
    tone: Tone
    legend: str = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Captioned:
    """A cell whose caption starts a new line in the terminal."""

    text: str
    caption: str

    def __str__(self) -> str:
        return f"{self.text}: {self.caption}"


Entry = str | Number | Badge | Captioned
Rows = list[list[Entry]]


@dataclass(frozen=True)
class TextTable:
    columns: Sequence[str]
    #: The rows under each heading. A table without headings has one group, named "".
    groups: dict[str, Rows]
    title: str = ""
    notes: Sequence[str] = ()
    #: The table's CSS class, so never a user's text.
    name: str = ""

    def __len__(self) -> int:
        return sum(map(len, self.groups.values()))

    @property
    def rows(self) -> Rows:
        return [row for rows in self.groups.values() for row in rows]

    @property
    def numeric(self) -> list[bool]:
        columns = zip(self.columns, *self.rows, strict=True)
        return [any(isinstance(entry, Number) for entry in column) for column in columns]

    def shortened(self, most: int = 200, rest_in: str = "The page") -> "TextTable":
        """Keeps the first `most` rows, with a note that says where the others are."""
        if len(self) <= most:
            return self
        groups, left = {}, most
        for heading, rows in self.groups.items():
            if left > 0:
                groups[heading] = rows[:left]
                left -= len(rows)
        more = f"{rest_in} has {count(len(self) - most, 'more row')}."
        return replace(self, groups=groups, notes=[more, *self.notes])


@dataclass(frozen=True)
class Chart:
    #: The stem of the figure's files, so never a user's text.
    name: str
    title: str
    caption: str
    draw: Callable[["Figure"], None]


@dataclass(frozen=True)
class Title:
    text: str
    subtitle: str
    badges: Sequence[str] = ()
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Paragraph:
    lines: Sequence[str]
    title: str = ""
    bullets: bool = False
    strong: bool = False
    #: Breaks lines between words. Otherwise the terminal folds them, and they can be copied whole.
    wrapped: bool = False

    def __len__(self) -> int:
        return len(self.lines)


@dataclass(frozen=True)
class Code:
    """Commands or settings, which no renderer wraps."""

    text: str
    title: str = ""


Block = Title | Paragraph | TextTable | Chart | Code
