"""Parses quantities, for options, study files, cells and headings.

A `unit` is one that ends a column's name, such as `ms` or `mbit_s`. A `spelling` is what someone
wrote after a number, such as `GiB` or `Gb/s`. Bytes are binary and bits are decimal.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from secmig.records.errors import InputError

KIB, MIB, GIB, TIB = 1 << 10, 1 << 20, 1 << 30, 1 << 40
PAGE_BYTES = 4096

_BINARY = {"k": KIB, "m": MIB, "g": GIB, "t": TIB}
_DECIMAL = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "msec": 1e-3}
_SECONDS |= dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1)
_SECONDS |= dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60)
_SECONDS |= dict.fromkeys(("h", "hour", "hours"), 3600)
_SECONDS |= dict.fromkeys(("d", "day", "days"), 86400)
_SECONDS |= dict.fromkeys(("w", "week", "weeks"), 7 * 86400)
_BYTES: dict[str, float] = {"b": 1, "bytes": 1} | {
    prefix + tail: size for prefix, size in _BINARY.items() for tail in ("", "b", "ib", "bytes")
}
_BYTE_RATES = {f"{spelling}/s": size for spelling, size in _BYTES.items()}
_BIT_RATES = {"bit/s": 1, "bits/s": 1, "gige": 1e9} | {
    prefix + tail: size
    for prefix, size in (_DECIMAL | {f"{k}i": size for k, size in _BINARY.items()}).items()
    for tail in ("bit", "bits", "bit/s", "bits/s", "bps", "be")
}
#: Each unit's spellings, in lower case, with their sizes in that unit.
_SCALES: dict[str, dict[str, float]] = {
    "s": _SECONDS,
    "ms": {spelling: size * 1000 for spelling, size in _SECONDS.items()},
    "bytes": _BYTES,
    # A network is sold in bits, so `Gb/s` can mean nothing else in the speed of one.
    "mbit_s": {spelling: size * 8e-6 for spelling, size in _BYTE_RATES.items() if len(spelling) > 4}
    | {spelling: size / 1e6 for spelling, size in _BIT_RATES.items()}
    | {f"{prefix}b/s": size / 1e6 for prefix, size in _DECIMAL.items()},
    "bytes_per_s": _BYTE_RATES | {spelling: size / 8 for spelling, size in _BIT_RATES.items()},
    "pct": {"%": 1, "pct": 1, "percent": 1},
    "per_s": {"/s": 1},
}
_BITS_OR_BYTES = {
    "bytes": re.compile(r"[KMGT]ib"),
    "bytes_per_s": re.compile(r"[KMGT]ib/s|[kKmMgGtT](b/s|Bps)"),
    "mbit_s": re.compile(r"[KMGT]ib/s|[kKmMgGtT]B(ps|/s)"),
}
_EXAMPLES = {
    "s": ("time", "300ms"),
    "ms": ("time", "300ms"),
    "bytes": ("size", "256MiB"),
    "mbit_s": ("link speed", "1Gbit"),
    "bytes_per_s": ("rate", "20MiB/s"),
    "pct": ("percentage", "40%"),
    "per_s": ("frequency", "100/s"),
    "": ("number", "2.5"),
}
#: No quantity is this large in its unit, and sums of such numbers stay finite.
_ABSURD = 1e18

_GAPS = " '\u2019\u00a0\u202f"
_DIGITS = rf"(?:\d+(?:[.,]\d+|[{_GAPS}]\d{{3}})*[.,]?|[.,]\d+)"
_QUANTITY = re.compile(rf"([-+−]?{_DIGITS}(?:[eE][-+]?\d+)?)\s*([^\d\s.,:][^\d]*)?")
_CLOCK = re.compile(r"(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")
_COMPOUND = re.compile(
    r"(?i)(?=\d+\s*[hm].*\d)(?:(\d{1,9})\s*h\s*)?(?:(\d{1,9})\s*m(?:in)?\s*)?"
    r"(?:(\d{1,9}(?:[.,]\d+)?)\s*s)?"
)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_OTHER = {".": ",", ",": "."}
#: Small units, in which `1.000` in a cell could mean a thousand.
_SMALL = re.compile(r"(?i)(?!min|m$)[kmbuµn].*")


@dataclass(frozen=True)
class Notation:
    """What the mark in a number like 1,234 means. A mark in neither field is ambiguous."""

    decimal: str = ""
    grouping: str = ""

    @classmethod
    def of(cls, cells: Iterable[str], separator: str) -> "Notation":
        """Returns the notation that a file's numbers show, or else that its separator suggests."""
        numbers = (match[1] for cell in cells if (match := _QUANTITY.fullmatch(cell)))
        shown = {mark for text in numbers if (mark := _decimal_mark(text))}
        if len(shown) == 1:
            return cls(mark := shown.pop(), _OTHER[mark])
        return cls("" if shown else "," if separator == ";" else ".")

    def number(self, text: str) -> int | float:
        digits = re.sub(f"[{_GAPS}]", "", text).replace("−", "-")
        mark = _decimal_mark(digits)
        if not mark and (lone := next((sign for sign in ".," if sign in digits), None)):
            if lone not in self.decimal + self.grouping:
                raise InputError(
                    f"in {text!r}, {lone!r} could mark decimals or thousands: write "
                    f"{digits.replace(lone, '')} or {digits}0"
                )
            mark = lone if lone in self.decimal else _OTHER[lone]
        if mark:
            whole, _, fraction = digits.partition(mark)
            if _OTHER[mark] in whole and not _GROUPED[_OTHER[mark]].fullmatch(whole):
                raise InputError(f"{text!r} is not a number")
            digits = whole.replace(_OTHER[mark], "") + (f".{fraction}" if fraction else "")
        try:
            value = float(digits)
        except ValueError:
            raise InputError(f"{text!r} is not a number") from None
        return int(value) if digits.lstrip("+-").isdecimal() and abs(value) < 2**53 else value


#: How programs print numbers, as in a log.
PRINTED = Notation(".", ",")
#: A count has no decimals, so 1.024 of them can only be a thousand and more.
COUNTED = Notation("", ".,")


def quantity(
    value: object,
    unit: str,
    bare: str | None = None,
    notation: Notation | None = None,
    signed: bool = False,
) -> int | float:
    """Returns the value in `unit`, which is "" for a plain number.

    `bare` is the spelling that a heading gives to a number without one. `notation` is that of the
    spreadsheet. It is left out for an option or a study, where a point always marks decimals.
    """
    text, (what, example) = str(value).strip(), _EXAMPLES[unit]
    shown = repr(text[:40])
    if unit in ("s", "ms") and (clock := _CLOCK.fullmatch(text) or _COMPOUND.fullmatch(text)):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return (hours * 3600 + minutes * 60 + seconds) * _SCALES[unit]["s"]
    if not (match := _QUANTITY.fullmatch(text)) or (match[2] and not unit):
        raise InputError(f"{shown} is not a {what}; write it like {example!r}")
    digits, spelling = match[1], match[2] or bare
    if unit and not spelling:
        raise InputError(f"{shown} has no unit; write a {what} like {example!r}")
    size = scale(spelling, unit) if unit and spelling else 1
    if size is None:
        raise InputError(f"{shown} is not a {what}; write it like {example!r}")
    small = match[2] and _SMALL.fullmatch(match[2])
    if notation and small and not notation.grouping and digits[-4:] in (".000", ",000"):
        notation = Notation()
    number = (notation or Notation(".")).number(digits)
    if number < 0 and not signed:
        raise InputError(f"{shown} is not a {what}, as it is negative")
    if abs(number * size) > _ABSURD:
        raise InputError(f"{shown} is too large for a {what}")
    if size == 1:
        return number
    # Twelve digits, so that 300 ms and 0.3 s are the same level.
    return round(number * size) if unit == "bytes" else float(f"{number * size:.12g}")


def scale(spelling: str, unit: str) -> float | None:
    """Returns the size of a spelling in `unit`, or null if it measures something else."""
    spelling = _tidy(spelling)
    if unit in _BITS_OR_BYTES and _BITS_OR_BYTES[unit].fullmatch(spelling):
        raise InputError(
            f"{spelling!r} could be bits or bytes; write bits as 'Mbit/s', and bytes as 'MiB' "
            "or 'MiB/s'"
        )
    return _SCALES[unit].get(spelling.lower())


def unit_of(spelling: str) -> str | None:
    """Returns the unit that suits a spelling, or null if it is no unit."""
    tidy = _tidy(spelling)
    if tidy.lower() in _BIT_RATES or re.fullmatch(r"[kKMGT]b/s", tidy):
        return "mbit_s"
    if tidy.lower() in ("ms", "msec"):
        return "ms"
    return next((u for u in _SCALES if u != "mbit_s" and tidy.lower() in _SCALES[u]), None)


def spelling_in(text: str) -> str | None:
    """Returns the spelling after a number: "" if it is bare, and null if there is no number."""
    if _CLOCK.fullmatch(text) or _COMPOUND.fullmatch(text):
        return "s"
    match = _QUANTITY.fullmatch(text)
    return match[2] or "" if match else None


def _tidy(spelling: str) -> str:
    return re.sub(r"(?i)\s*(/|\bper\b)\s*s(ec(ond)?)?$", "/s", spelling.strip())


def _decimal_mark(number: str) -> str | None:
    """Returns the decimal mark that a number shows its writer to use, if it shows one."""
    marks = [letter for letter in number if letter in ".,"]
    if not marks:
        return None
    if _GROUPED[marks[0]].fullmatch(number):
        return _OTHER[marks[0]] if len(marks) > 1 else None
    return marks[-1]


def size_bytes(value: object) -> int:
    return round(quantity(value, "bytes"))


def time_s(value: object) -> float:
    return float(quantity(value, "s"))


def link_mbit_s(value: object) -> float:
    return float(quantity(value, "mbit_s"))


def rate_bytes_per_s(value: object) -> int:
    return round(quantity(value, "bytes_per_s"))


def percent(value: object) -> float:
    return float(quantity(value, "pct"))


def show_size(size: float) -> str:
    # In a spreadsheet, three decimals of a small unit could be read as thousands.
    for spelling, unit, decimals in (("GiB", GIB, 3), ("MiB", MIB, 2), ("KiB", KIB, 2)):
        if size >= unit:
            return f"{round(float(f'{size / unit:.4g}'), decimals):g}{spelling}"
    return f"{round(size, 2):g}B"


def show_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size_between(lowest: int, highest: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        size = size_bytes(value)
        if not lowest <= size <= highest:
            raise InputError(f"{value!r} is not from {show_size(lowest)} to {show_size(highest)}")
        return size

    return parse
