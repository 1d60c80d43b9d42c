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
from secmig.records.columns.column import UNITS as UNITS
from secmig.records.columns.column import Better as Better
from secmig.records.columns.column import Column as Column
from secmig.records.columns.column import Join as Join
from secmig.records.columns.column import Role as Role
from secmig.records.columns.column import Value as Value
from secmig.records.columns.column import factor, metric, note, unit_in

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
    """Guesses the role of a column in somebody else's CSV file from its name."""
    if name.endswith(("_seen", "_version")):
        return note(name, Value.TEXT, "")
    if unit_in(name) or name in _METRIC_STEMS or name.endswith(("_pages", "_faults")):
        return metric(name, "")
    return factor(name, Value.NAME, "")


def split_unit(name: str) -> tuple[str, str]:
    """Splits `total_time_s` into ("total_time", "s"). The unit is "" if the name lacks it."""
    unit = describe(name).unit
    spelled = unit in UNITS and name.endswith(f"_{unit}")
    return (name.removesuffix(f"_{unit}"), unit) if spelled else (name, "")


FACTORS = tuple(column.name for column in ALL if column.role is Role.FACTOR)
#: The metrics of each kind, without the load on the controller's machine.
METRICS = {
    kind: tuple(
        column.name
        for column in of_this_kind
        if column.role is Role.METRIC and column not in common.MACHINE_LOAD
    )
    for kind, of_this_kind in _RESULTS.items()
}
_METRIC_STEMS = {split_unit(column.name)[0] for column in ALL if column.role is Role.METRIC}
NEUTRAL = {column.name: column.neutral for column in ALL if column.neutral is not None}
