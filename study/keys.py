"""Reads one table of a study file, so that each error names its key, its value and a fix."""

from collections.abc import Callable, Mapping
from typing import Any

from secmig.records.errors import InputError, located
from secmig.records.factors import nearest, squash


def as_table(value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise InputError(f"must be a table of keys, and is {value!r}")
    return value


def read_table(table: object, parsers: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    """Parses a TOML table with each key's parser. Normalizes keys, and rejects unknown ones."""
    names = {squash(name): name for name in parsers}
    parsed: dict[str, Any] = {}
    for key, value in as_table(table).items():
        if squash(key) not in names:
            raise InputError(f"unknown key {key!r} (set to {value!r}); {nearest(key, parsers)}")
        name = names[squash(key)]
        if name in parsed:
            raise InputError(f"{name} is set twice")
        with located(name):
            parsed[name] = parsers[name](value)
    return parsed


def text(value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{value!r} must be text, in quotes")
    return value.strip()


def within(
    parse: Callable[[object], float], lowest: str, highest: str
) -> Callable[[object], float]:
    def check(value: object) -> float:
        if not parse(lowest) <= (number := parse(value)) <= parse(highest):
            raise InputError(f"{value!r} is not between {lowest} and {highest}")
        return number

    return check
