"""Declares an exported column. Its unit and heading follow from its name unless they are given."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

_RATES = ("bytes_per_s", "mbit_s", "per_s")
#: The units that can end a name, with each before any that it ends in.
UNITS = (*_RATES, "bytes", "pct", "ms", "s")


class Role(StrEnum):
    #: Set by the study. Trials pair when their factors match.
    FACTOR = "factor"
    #: A measured number.
    METRIC = "metric"
    #: Any other fact about a trial. It is never averaged.
    NOTE = "note"


class Value(StrEnum):
    NUMBER = "number"
    FLAG = "flag"
    #: One of secmig's own words, in lower case.
    WORD = "word"
    #: A name that the user chose.
    NAME = "name"
    TEXT = "text"


class Better(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    NEITHER = "neither"


class Join(StrEnum):
    """How the values of guests that migrate at once are combined into one for the trial."""

    SUM = "sum"
    #: The least where higher is better, and otherwise the greatest.
    WORST = "worst"
    #: The same for all guests, so the first value is used.
    SAME = "same"


class Trials(StrEnum):
    MIGRATION = "migration"
    IN_GUEST = "in-guest"


@dataclass(frozen=True)
class Column:
    name: str
    #: One of `UNITS`, or what is counted (`pages`), or empty.
    unit: str
    role: Role
    value: Value
    better: Better
    #: Without the unit.
    heading: str
    meaning: str
    #: Set only for the results of a migration.
    join: Join | None = None
    #: Whether a null level means "no limit".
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
    #: The level that changes nothing, which a trial has if its study leaves the factor unset.
    neutral: str | float | None = None


def unit_in(name: str) -> str:
    return next((unit for unit in UNITS if name.endswith(f"_{unit}")), "")


def factor(name: str, value: Value, meaning: str, **fields: Any) -> Column:
    return _column(name, role=Role.FACTOR, value=value, meaning=meaning, **fields)


def metric(name: str, meaning: str, join: Join | None = None, **fields: Any) -> Column:
    """Unless `better` is given, higher is better for a rate, and lower for anything else."""
    fields.setdefault("better", Better.HIGHER if unit_in(name) in _RATES else Better.LOWER)
    return _column(name, role=Role.METRIC, value=Value.NUMBER, meaning=meaning, join=join, **fields)


def note(name: str, value: Value, meaning: str, join: Join | None = None, **fields: Any) -> Column:
    return _column(name, role=Role.NOTE, value=value, meaning=meaning, join=join, **fields)


def _column(name: str, **fields: Any) -> Column:
    unit = unit_in(name)
    heading = name.removesuffix(f"_{unit}" if unit else "").replace("_", " ").capitalize()
    fields = {"unit": unit, "heading": heading, "better": Better.NEITHER} | fields
    return Column(name, **fields)
