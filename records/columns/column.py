"""Defines how an exported column is declared."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    #: The study sets a factor. Trials pair when their factors match.
    FACTOR = "factor"
    #: A metric is a measured number.
    METRIC = "metric"
    #: A note says something about a trial without being set or averaged.
    NOTE = "note"


class Value(StrEnum):
    NUMBER = "number"
    FLAG = "flag"
    #: A word is one of secmig's own, in lower case.
    WORD = "word"
    #: A name is the user's choice.
    NAME = "name"
    TEXT = "text"


class Better(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    NEITHER = "neither"


class Join(StrEnum):
    """Says how the values of guests that move at once become the value of their trial."""

    SUM = "sum"
    #: The worst is the least where higher is better, and otherwise the greatest.
    WORST = "worst"
    #: The guests share it, so the first that has a value speaks for all.
    SAME = "same"


@dataclass(frozen=True)
class Column:
    name: str
    #: The unit is spelled as in names (`mbit_s`), or is what a count counts (`pages`), or is empty.
    unit: str
    role: Role
    value: Value
    better: Better
    #: The heading leaves out the unit.
    heading: str
    meaning: str
    #: Only the results of a migration have one.
    join: Join | None = None
    #: Null is a level of this factor, and stands for no limit.
    null_is_unlimited: bool = False


def factor(
    name: str, value: Value, heading: str, meaning: str, unit: str = "", limit: bool = False
) -> Column:
    return Column(name, unit, Role.FACTOR, value, Better.NEITHER, heading, meaning, None, limit)


def metric(
    name: str, unit: str, better: Better, heading: str, meaning: str, join: Join | None = None
) -> Column:
    return Column(name, unit, Role.METRIC, Value.NUMBER, better, heading, meaning, join)


def note(
    name: str,
    value: Value,
    heading: str,
    meaning: str,
    join: Join | None = None,
    unit: str = "",
    better: Better = Better.NEITHER,
) -> Column:
    return Column(name, unit, Role.NOTE, value, better, heading, meaning, join)
