"""Defines factors, which a study can vary, and cells, which combine their levels."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from secmig.records.errors import InputError

Scalar = str | int | float | bool | None
Parser = Callable[[object], Scalar]


@dataclass(frozen=True)
class Factor:
    """Describes a key of a study's matrix.

    `default` is written as in a study file; None leaves the factor null until it is set.
    `unit` is what the exported column adds to the name, as in `memory_bytes`.
    """

    name: str
    default: Scalar
    parse: Parser
    unit: str = ""

    @property
    def column(self) -> str:
        return f"{self.name}_{self.unit}" if self.unit else self.name


class Cell(Mapping[str, Scalar]):
    """Holds one level of each factor, by exported column name. It is immutable and hashable."""

    def __init__(self, levels: Mapping[str, Scalar]) -> None:
        self._levels = dict(levels)

    def __getitem__(self, column: str) -> Scalar:
        return self._levels[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._levels)

    def __len__(self) -> int:
        return len(self._levels)

    def __hash__(self) -> int:
        return hash(frozenset(self._levels.items()))

    def __repr__(self) -> str:
        return f"Cell({self._levels})"

    def but(self, **levels: Scalar) -> "Cell":
        return Cell(self._levels | levels)

    def text(self, column: str) -> str:
        level = self[column]
        assert isinstance(level, str), f"{column} is {level!r}"
        return level

    def number(self, column: str) -> float:
        level = self[column]
        assert isinstance(level, int | float), f"{column} is {level!r}"
        return level

    def optional(self, column: str) -> float | None:
        return None if self[column] is None else self.number(column)

    def integer(self, column: str) -> int:
        return int(self.number(column))


def nearest(word: str, valid: Iterable[str]) -> str:
    """Ends a message about a wrong name with the nearest valid name, and then all of them."""
    names = list(valid)
    guesses = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.5)
    guess = f"did you mean {guesses[0]!r}? " if guesses else ""
    return f"{guess}Valid: {', '.join(names)}"


def squash(name: str) -> str:
    """Removes from a name the case and punctuation in which people differ."""
    return "".join(letter for letter in name.lower() if letter not in "-_ ")


def choice(*names: str) -> Callable[[object], str]:
    by_squashed = {squash(name): name for name in names}

    def parse(value: object) -> str:
        if squash(str(value)) not in by_squashed:
            raise InputError(f"{value!r} is not known; {nearest(str(value), names)}")
        return by_squashed[squash(str(value))]

    return parse


def whole(lowest: int, highest: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        digits = str(value).strip()
        if not digits.isdecimal() or not lowest <= int(digits) <= highest:
            raise InputError(f"{value!r} is not a whole number from {lowest} to {highest}")
        return int(digits)

    return parse


def flag(value: object) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise InputError(f"{value!r} is neither true nor false")
    return str(value).lower() == "true"
