"""Defines how an exported column is declared."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any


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


class Trials(StrEnum):
    MIGRATION = "migration"
    IN_GUEST = "in-guest"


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
    #: The factors whose level can follow from this one's, as the driver does from the hypervisor.
    #: Pairing leaves one out of the match only if the data shows that it did.
    determines: tuple[str, ...] = ()
    #: The factors that only some levels of this one have, as only encrypted storage has a cipher.
    #: A baseline that lacks them is compared with each of their levels in turn.
    details: tuple[str, ...] = ()
    #: The trials in which a cell can differ from its baseline in this factor. They share a shard.
    compared_in: tuple[Trials, ...] = ()
    #: Describes the machine, and not the work, so a guest's control on the host may differ in it.
    describes_machine: bool = False


def factor(
    name: str, value: Value, heading: str, meaning: str, unit: str = "", **traits: Any
) -> Column:
    return Column(name, unit, Role.FACTOR, value, Better.NEITHER, heading, meaning, **traits)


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
