"""Filters trials, and groups them into cells: one per combination of factor levels, null too."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from secmig.analysis.load import frames
from secmig.analysis.load.frames import Row, among, column, numbers
from secmig.analysis.stats.levels import ORDINARY, UNLIMITED, UNTUNED, rank, tuning, with_limits
from secmig.records.columns import NEUTRAL
from secmig.records.factors import Scalar
from secmig.records.trial import Outcome

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Counts = NDArray[np.intp]

COMPLETED = (Outcome.COMPLETED,)
STOPPED = (Outcome.NOT_CONVERGED, Outcome.TIMED_OUT)
MEASURED = (*COMPLETED, *STOPPED)
ATTEMPTED = (*MEASURED, Outcome.FAILED)
#: The metrics for which a stopped migration gives a lower bound.
BOUNDED = (
    *("total_time_s", "bytes_sent", "disk_bytes_sent", "pages_sent", "rounds"),
    *("source_cpu_s", "destination_cpu_s"),
)
#: Factors that a study may derive from others, and that a cell's name can then omit.
_DERIVED = ("driver", "fill_bytes")
_FOR_PAIRING = ("outcome", "run", "repeat", "resume", "interleaved", "emulated")


class Cells:
    """Trials grouped by some factors, in the order of their levels.

    The aggregating methods take one value per trial, and return one result per cell.
    """

    def __init__(self, trials: pd.DataFrame, factors: Sequence[str]) -> None:
        self.trials, self.factors = trials, list(dict.fromkeys(factors))
        self.ids: Counts = np.zeros(len(trials), np.intp)
        self._coded: dict[str, tuple[Counts, list[Scalar]]] = {}
        for name in self.factors:
            codes, uniques = pd.factorize(column(trials, name))
            levels: list[Scalar] = [*uniques.tolist(), None]
            places = np.argsort(sorted(range(len(levels)), key=lambda code: rank(levels[code])))
            self.ids = np.unique(self.ids * len(levels) + places[codes], return_inverse=True)[1]
            self._coded[name] = codes, levels
        self.firsts: Counts = np.unique(self.ids, return_index=True)[1]

    def __len__(self) -> int:
        return len(self.firsts)

    def __iter__(self) -> Iterator[tuple[Row, pd.DataFrame]]:
        for levels, places in zip(self.levels, self.split(np.arange(len(self.ids))), strict=True):
            yield levels, self.trials.take(places)

    @cached_property
    def levels(self) -> list[Row]:
        return [
            {name: levels[codes[first]] for name, (codes, levels) in self._coded.items()}
            for first in self.firsts
        ]

    def split(self, values: ArrayLike) -> list[NDArray[Any]]:
        ordered = np.asarray(values)[np.argsort(self.ids, kind="stable")]
        return np.split(ordered, np.cumsum(np.bincount(self.ids)))[:-1]

    def count(self, flags: ArrayLike) -> Counts:
        return np.bincount(self.ids[np.asarray(flags, bool)], minlength=len(self))

    def any(self, flags: ArrayLike) -> Flags:
        return self.count(flags) > 0

    def total(self, values: Floats) -> Floats:
        return np.bincount(self.ids, np.where(np.isnan(values), 0, values), len(self)).astype(float)

    def mean(self, values: Floats) -> Floats:
        sizes = self.count(~np.isnan(values))
        return np.asarray(self.total(values) / np.where(sizes > 0, sizes, np.nan), float)

    def deviation(self, values: Floats) -> Floats:
        sizes = self.count(~np.isnan(values))
        squares = self.total((values - self.mean(values)[self.ids]) ** 2)
        return np.sqrt(squares / np.where(sizes > 1, sizes - 1, np.nan)).astype(float)

    def most(self, values: Floats) -> Floats:
        return np.asarray(pd.Series(values).groupby(self.ids).max(), float)

    def least(self, values: Floats) -> Floats:
        return -self.most(-values)


def prepared(trials: pd.DataFrame) -> pd.DataFrame:
    """Fills in default and UNLIMITED levels, and sorts the trials so input order has no effect."""
    trials = trials.assign(outcome=column(trials, "outcome").astype(object).fillna("completed"))
    for name, level in NEUTRAL.items():
        if column(trials, name).notna().any():
            unset = trials[name].isna() & column(trials, "tunnel").notna()
            trials[name] = trials[name].mask(unset, level)
    limits = [name for name in trials if frames.describe(trials, str(name)).null_is_unlimited]
    for name in map(str, limits):
        context = [factor for factor in (name, "kind", "tunnel", "workload") if factor in trials]
        cells = Cells(trials, context)
        unlimited = np.array(
            [with_limits(levels)[name] == UNLIMITED for levels in cells.levels], bool
        )
        trials[name] = (
            trials[name].astype(object).mask(unlimited[cells.ids] & stated(trials, name), UNLIMITED)
        )
    order = Cells(trials, [*varying(trials), "run", "repeat", "trial"]).ids
    return trials.take(np.argsort(order, kind="stable")).reset_index(drop=True)


def stated(trials: pd.DataFrame, name: str) -> Flags:
    return ~flagged(trials, "run", *frames.runs_without(trials, name))


def flagged(trials: pd.DataFrame, name: str, *levels: Scalar) -> Flags:
    return among(trials, name, *levels).to_numpy(bool)


def ended(trials: pd.DataFrame, outcomes: Collection[Outcome]) -> Flags:
    return trials["outcome"].isin([outcome.value for outcome in outcomes]).to_numpy()


def only(trials: pd.DataFrame, outcomes: Collection[Outcome]) -> pd.DataFrame:
    return trials[ended(trials, outcomes)]


def where(trials: pd.DataFrame, **levels: Scalar) -> pd.DataFrame:
    wanted = np.ones(len(trials), bool)
    for name, level in levels.items():
        wanted &= flagged(trials, name, level)
    return trials[wanted]


def values(trials: pd.DataFrame, metric: str, outcomes: Collection[Outcome] = COMPLETED) -> Floats:
    """Returns each trial's value of `metric`, or NaN if its outcome is not in `outcomes`."""
    return np.where(ended(trials, outcomes), numbers(trials, metric), np.nan)


def measured(trials: pd.DataFrame, metrics: Sequence[str]) -> list[str]:
    """Returns those of `metrics` that at least one completed or stopped trial has a value for."""
    present = (name for name in metrics if name in trials)
    return [name for name in present if not np.isnan(values(trials, name, MEASURED)).all()]


def levels_of(trials: pd.DataFrame, name: str) -> list[Scalar]:
    return [levels[name] for levels in Cells(trials, [name]).levels]


def holds(trials: pd.DataFrame, names: Sequence[str], test: Callable[[Row], object]) -> Flags:
    """Returns a mask of trials whose levels of `names` pass `test`, called once per combination."""
    cells = Cells(trials, names)
    return np.array([bool(test(levels)) for levels in cells.levels], bool)[cells.ids]


def varying(trials: pd.DataFrame) -> list[str]:
    return [name for name in frames.factors(trials) if len(trials[name].unique()) > 1]


def naming(trials: pd.DataFrame) -> list[str]:
    """Returns the varying factors that are needed to label each cell.

    A factor that earlier ones imply is left out if it is derived or has a single level. Tuning,
    concurrency, faults and disks stay, or their cell would pass for an ordinary one.
    """
    names, levels = varying(trials), Cells(trials, varying(trials)).levels
    sizes = [len({tuple(cell.values())[:end] for cell in levels}) for end in range(len(names) + 1)]

    def needed(name: str) -> bool:
        set_levels = {cell[name] for cell in levels} - {None}
        if name in ORDINARY:
            return set_levels != {ORDINARY[name]}
        if name == "disk_bytes":
            return "tunnel" in trials
        return name not in _DERIVED and len(set_levels) > 1

    return [name for at, name in enumerate(names) if sizes[at + 1] > sizes[at] or needed(name)]


def splitting(trials: pd.DataFrame, factors: Sequence[str], others: Sequence[str]) -> list[str]:
    """Returns the factors in `others` that, added in turn, further split the cells of `factors`."""
    names = list(factors)
    for name in others:
        if len(Cells(trials, [*names, name])) > len(Cells(trials, names)):
            names.append(name)
    return names[len(factors) :]


def narrowed(trials: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Keeps only `names` and the columns needed for pairing: pandas filters wide frames slowly."""
    kept = dict.fromkeys([*varying(trials), *names, *_FOR_PAIRING])
    return trials[[name for name in kept if name in trials]]


def interleaved(trials: pd.DataFrame) -> bool:
    """Tells whether any trial is from an interleaved run, which repeats cells until decided."""
    return bool(flagged(trials, "interleaved", True).any())


def tuned(trials: pd.DataFrame) -> Flags:
    return holds(trials, [*UNTUNED, "driver"], tuning)


def several_guests(trials: pd.DataFrame) -> Flags:
    return ~flagged(trials, "concurrent", None, 1)


def faulted(trials: pd.DataFrame) -> Flags:
    return ~flagged(trials, "fault", None, "none")


def with_disk(trials: pd.DataFrame) -> Flags:
    """Tells which trials migrated a disk. Any disk column counts, as a CSV may have only one."""
    signs = trials.filter(["disk_bytes", "disk_tunnel", "disk_bytes_sent", "disk_plaintext_seen"])
    return signs.notna().any(axis=1).to_numpy(bool) & ~flagged(trials, "tunnel", None)


def ordinary(trials: pd.DataFrame) -> Flags:
    """Tells which trials migrated one guest with no tuning, injected fault or untunnelled disk."""
    outside = flagged(trials, "disk_tunnel", "none") & ~flagged(trials, "tunnel", "none")
    return ~(tuned(trials) | several_guests(trials) | faulted(trials) | outside)


def optional(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
