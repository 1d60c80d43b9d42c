"""Formats text for any kind of output."""

from collections.abc import Iterable

#: Stands in a table cell that has no value.
NOTHING = "–"


def printable(value: object) -> str:
    """Replaces control characters, so that foreign text cannot steer a terminal or add a line."""
    return "".join(
        letter if letter.isprintable() else " " if letter.isspace() else "\ufffd"
        for letter in str(value)
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[str], most: int = 4, separator: str = ", ") -> str:
    """Joins the first `most` distinct items, and counts the rest."""
    distinct = list(dict.fromkeys(filter(None, items)))
    more = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return separator.join(distinct[:most]) + more
