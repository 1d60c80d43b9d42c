"""Declares every exported column once. Records, analysis and headings all come from these."""

from functools import lru_cache

from secmig.records.columns import (
    common,
    convergence,
    crypto,
    disk,
    factors,
    imported,
    migration,
    platform,
    rpc,
    throughput,
)
from secmig.records.columns.column import Better as Better
from secmig.records.columns.column import Column as Column
from secmig.records.columns.column import Join as Join
from secmig.records.columns.column import Role as Role
from secmig.records.columns.column import Value as Value

_RESULTS: dict[str, tuple[Column, ...]] = {
    "migration": migration.RESULTS,
    "convergence": convergence.RESULTS,
    "throughput": throughput.RESULTS,
    "crypto": crypto.RESULTS,
    "rpc": rpc.RESULTS,
    "platform": platform.RESULTS,
    "disk": disk.RESULTS,
}
_DECLARED = {
    column.name: column
    for group in (factors.FACTORS, common.TRIAL, *_RESULTS.values(), imported.RESULTS)
    for column in group
}
ALL = tuple(_DECLARED.values())
KINDS = tuple(_RESULTS)

#: These units can end a name. The first that fits is taken, so the longest come first.
UNITS = ("bytes_per_s", "mbit_s", "per_s", "bytes", "pct", "ms", "s")


def results(kind: str) -> tuple[Column, ...]:
    """Returns this kind's result columns in export order. An unknown kind has none."""
    return _RESULTS.get(kind, ())


def of_kind(kind: str) -> tuple[Column, ...]:
    """Returns every column that a row of this kind can have."""
    return (*factors.FACTORS, *common.TRIAL, *results(kind))


def declared(name: str) -> Column | None:
    return _DECLARED.get(name)


def describe(name: str) -> Column:
    """Returns the column's declaration or, for a column from elsewhere, what its name suggests."""
    return declared(name) or infer_undeclared(name)


@lru_cache(maxsize=1024)
def infer_undeclared(name: str) -> Column:
    """Guesses at a column of somebody else's CSV file. No other code reads meaning into a name."""
    unit = next((unit for unit in UNITS if name.endswith(f"_{unit}")), "")
    heading = name.removesuffix(f"_{unit}" if unit else "").replace("_", " ").capitalize()
    if name.endswith(("_seen", "_version")):
        return Column(name, unit, Role.NOTE, Value.TEXT, Better.NEITHER, heading, "")
    if unit or name in _METRIC_STEMS or name.endswith(("_pages", "_faults")):
        better = Better.HIGHER if unit in ("bytes_per_s", "mbit_s", "per_s") else Better.LOWER
        return Column(name, unit, Role.METRIC, Value.NUMBER, better, heading, "")
    return Column(name, unit, Role.FACTOR, Value.NAME, Better.NEITHER, heading, "")


def split_unit(name: str) -> tuple[str, str]:
    """Splits `total_time_s` into ("total_time", "s"). The unit is "" if the name lacks it."""
    unit = describe(name).unit
    spelled = unit in UNITS and name.endswith(f"_{unit}")
    return (name.removesuffix(f"_{unit}"), unit) if spelled else (name, "")


def _names(of_role: Role, value: Value | None = None) -> tuple[str, ...]:
    return tuple(each.name for each in ALL if each.role is of_role and value in (None, each.value))


FACTORS = _names(Role.FACTOR)
NUMBER_FACTORS = _names(Role.FACTOR, Value.NUMBER)
NOTES = _names(Role.NOTE)
#: Each kind measures these of its subject. The load on the controller's machine is left out.
METRICS = {
    kind: tuple(
        each.name for each in own if each.role is Role.METRIC and each not in common.MACHINE_LOAD
    )
    for kind, own in _RESULTS.items()
}
_METRIC_STEMS = {split_unit(name)[0] for name in _names(Role.METRIC)}
