"""Compares every level of one factor with a baseline level."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.load.frames import Row
from secmig.analysis.stats.cells import (
    ATTEMPTED,
    COMPLETED,
    Cells,
    ended,
    flagged,
    levels_of,
    measured,
    narrowed,
    only,
    where,
)
from secmig.analysis.stats.levels import UNLIMITED
from secmig.analysis.stats.pairing import obstacles, pair
from secmig.analysis.stats.ratios import Ratio, ratio
from secmig.records import units
from secmig.records.columns import METRICS, Role, describe, split_unit
from secmig.records.errors import InputError
from secmig.records.factors import Scalar, nearest, squash

_PRINCIPAL = (
    *("total_time_s", "downtime_observed_ms", "bandwidth_mbit_s", "dirty_limit_bytes_per_s"),
    *("request_p99_ms", "cpu_per_gib_s"),
    *("encrypt_time_s", "decrypt_time_s", "encrypt_cpu_pct", "decrypt_cpu_pct"),
    *("rt1_ms", "rt2_ms", "rt3_ms", "overall_ms"),
    *METRICS["platform"],
)


@dataclass(frozen=True)
class Contrast:
    """What to compare, with columns and levels spelled as in the records."""

    by: str
    baseline: Scalar
    metrics: Sequence[str]
    per: Sequence[str] = ()
    ignore: Sequence[str] = ()


@dataclass(frozen=True)
class Comparison:
    by: str
    level: Scalar
    baseline: Scalar
    per: Row
    ratio: Ratio


def ask(
    trials: pd.DataFrame,
    by: str,
    baseline: str,
    metrics: Sequence[str] = (),
    per: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> Contrast:
    """Resolves the column names and the baseline level that a user typed."""
    if trials.empty:
        raise InputError("no pairs: the sources hold no trials")
    by, *per = (frames.resolve(trials, name) for name in (by, *per))
    metrics = [*dict.fromkeys(frames.resolve_metric(trials, name) for name in metrics)]
    metrics = metrics or _principal_metrics(trials)
    if by in (*per, *metrics):
        raise InputError(f"{by} is given to --by, so it cannot be in --per or --metric too")
    ignore = [*(frames.resolve(trials, name) for name in ignore), *metrics]
    base = _find_level(trials, by, baseline)
    # Never pool pre-copy with post-copy, or the levels of a sub-option that the baseline lacks.
    plain = where(trials, **{by: base})
    apart = ["mode", *(name for name in describe(by).details if levels_of(plain, name) == [None])]
    per += [
        name
        for name in apart
        if name not in (by, *per, *ignore)
        and len({*levels_of(only(trials, ATTEMPTED), name)} - {None}) > 1
    ]
    return Contrast(by, base, metrics, per, ignore)


def compare(trials: pd.DataFrame, contrast: Contrast) -> list[Comparison]:
    by, baseline, metrics = contrast.by, contrast.baseline, contrast.metrics
    trials = only(narrowed(trials, [by, *contrast.per, *metrics]), ATTEMPTED)
    plain = where(trials, **{by: baseline})
    details = dict.fromkeys(name for name in contrast.per if name in describe(by).details)
    comparisons = []
    for levels, ours in Cells(trials[~flagged(trials, by, baseline)], [*contrast.per, by]):
        per = {name: levels[name] for name in contrast.per}
        theirs = where(plain, **per)
        if theirs.empty and details:
            theirs = where(plain, **per | details)
        pairing = pair(ours, theirs, by, contrast.ignore)
        if levels[by] is None and not pairing.shared.any():
            continue
        # A side that only failed has no figures, but still gets a row.
        troubled = not ended(pairing.trials, COMPLETED).all()
        for metric in measured(pairing.trials, metrics) or (metrics[:1] if troubled else []):
            comparisons.append(Comparison(by, levels[by], baseline, per, ratio(pairing, metric)))
    return comparisons


def require_pairs(
    trials: pd.DataFrame, contrast: Contrast, comparisons: Sequence[Comparison]
) -> None:
    """Raises InputError if nothing pairs, unless cells matched but their trials did not finish."""
    for comparison in comparisons:
        pairing = comparison.ratio.pairing
        troubled = pairing.cells.count(~ended(pairing.trials, COMPLETED)) > 0
        if comparison.ratio.cells or (troubled & pairing.shared).any():
            return
    trials, by = only(trials, ATTEMPTED), contrast.by
    in_baseline = flagged(trials, by, contrast.baseline)
    plain, others, named = trials[in_baseline], trials[~in_baseline], f"{by} {contrast.baseline}"
    if plain.empty:
        raise InputError(f"no pairs: every trial with {named} is unsupported")
    if others.empty:
        raise InputError(
            f"no pairs: every trial that ran has {named}, so there is nothing to compare it with"
        )
    if not measured(plain, measured(others, contrast.metrics)):
        raise InputError(f"no pairs: {', '.join(contrast.metrics)} was not measured on both sides")
    blamed = obstacles(others, plain, by, contrast.ignore)
    cause = f"they differ in {', '.join(blamed)}" if blamed else "check --per and the factors"
    raise InputError(
        f"no pairs: no trial matches one with {named} in every other factor; {cause}. "
        "--ignore leaves a factor out of the match"
    )


def metrics_in(trials: pd.DataFrame) -> list[str]:
    return [name for name in trials.columns if frames.describe(trials, name).role is Role.METRIC]


def _principal_metrics(trials: pd.DataFrame) -> list[str]:
    if not (metrics := metrics_in(trials)):
        raise InputError(
            "no column is known to be a metric: give --metric, or end its name in a unit, as in _s"
        )
    filled = measured(trials, metrics) or metrics
    return [name for name in _PRINCIPAL if name in filled] or filled


def _find_level(trials: pd.DataFrame, factor: str, typed: str) -> Scalar:
    levels, unit = levels_of(trials, factor), split_unit(factor)[1]
    wanted: list[Scalar] = [typed]
    with suppress(InputError):
        wanted.append(units.quantity(typed, "", None, units.PRINTED, signed=True))
    with suppress(InputError):
        wanted.append(units.quantity(typed, unit))
    if typed.lower() in ("unlimited", "null", "none"):
        wanted += [UNLIMITED, None]
    exact = [level for value in wanted for level in levels if level == value]
    loose = [level for level in levels if squash(typed) == squash(str(level))]
    if not exact and len(loose) != 1:
        shown = (str(level) for level in levels if level is not None)
        raise InputError(f"no trial has {factor} {typed!r}; {nearest(typed, shown)}")
    return (exact or loose)[0]
