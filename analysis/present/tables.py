"""Builds the tables that every kind of study has: cells, ratios and unfinished trials."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.present import labels
from secmig.analysis.present.blocks import number, table_of
from secmig.analysis.present.labels import WORDING, figure, label
from secmig.analysis.stats import bottleneck, intervals
from secmig.analysis.stats.cells import (
    BOUNDED,
    COMPLETED,
    MEASURED,
    STOPPED,
    Cells,
    ended,
    interleaved,
    levels_of,
    measured,
    naming,
    only,
    values,
)
from secmig.analysis.stats.claims import repeated
from secmig.analysis.stats.comparison import Comparison
from secmig.analysis.stats.intervals import Estimate
from secmig.analysis.stats.ratios import Ratio
from secmig.records.display.blocks import Entry, Number, Rows, TextTable
from secmig.records.display.text import NOTHING, listing
from secmig.records.trial import Outcome

#: A table column, as a function that returns an entry for each cell (group of trials).
Column = Callable[[Cells], Iterable[Entry]]


def of_groups(
    name: str,
    trials: pd.DataFrame,
    outer: Sequence[str],
    inner: Sequence[str],
    columns: Mapping[str, Column],
) -> TextTable:
    """Builds a table with a row per level of `inner`, under a heading per level of `outer`."""
    cells = Cells(trials, [*outer, *inner])
    groups: dict[str, Rows] = {}
    texts = zip(cells.levels, *(column(cells) for column in columns.values()), strict=True)
    for levels, *row in texts:
        heading = label(levels, outer)
        if "disk_bytes" in outer and "tunnel" in levels and levels["disk_bytes"] is None:
            heading = listing([heading, labels.phrase("disk_bytes", None)])
        groups.setdefault(heading, []).append([label(levels, inner) or "all", *row])
    first = labels.heading(inner[0]) if inner and inner[0] in ("tunnel", "algorithm") else ""
    return table_of(name, [first, *columns], groups, trials, labels.footnotes(cells.levels))


def of_cells(
    name: str, trials: pd.DataFrame, inner: Sequence[str], columns: Mapping[str, Column]
) -> TextTable | None:
    """Builds a table with a row per cell, labelled by `inner` and grouped by the other factors."""
    if trials.empty or not columns:
        return None
    names = naming(trials)
    named, outer = [n for n in inner if n in names], [n for n in names if n not in inner]
    if not named:
        named, outer = outer or [factor for factor in inner if factor in trials], []
    return of_groups(name, trials, outer, named, columns)


def of_means(
    name: str, trials: pd.DataFrame, inner: Sequence[str], metrics: Sequence[str]
) -> TextTable | None:
    columns = means(trials, metrics)
    return of_cells(name, only(trials, MEASURED), inner, columns) if columns else None


def means(trials: pd.DataFrame, metrics: Sequence[str]) -> dict[str, Column]:
    return {labels.title(metric): averaged(metric) for metric in measured(trials, metrics)}


def averaged(metric: str) -> Column:
    """Builds a column of means with 95% intervals, or lower bounds where no repeat completed."""

    def texts(cells: Cells) -> Iterable[Entry]:
        done = values(cells.trials, metric) / labels.scale(metric)
        bounds = values(cells.trials, metric, STOPPED if metric in BOUNDED else ())
        whole = labels.scale(metric) == 1 and frames.column(cells.trials, metric).dtype.kind == "i"
        rounds = interleaved(cells.trials)
        summaries = zip(
            cells.mean(done), cells.deviation(done), cells.count(~np.isnan(done)), strict=True
        )
        for summary, bound in zip(summaries, cells.mean(bounds), strict=True):
            tail = intervals.tail_after(summary[2], rounds)
            if not (mean := intervals.of_summary(*summary, tail)):
                yield number(bound / labels.scale(metric), at_least=True)
            elif mean.high is None or not summary[1] > 1e-12 * abs(mean.value):
                # Identical repeats are copies of one measurement, and give no interval.
                yield number(round(mean.value) if whole else mean.value)
            else:
                decimals = len(figure(mean.value).partition(".")[2])
                # The margin is rounded up, so that it never reads as narrower than it is.
                half = math.ceil((mean.high - mean.value) * 10**decimals) / 10**decimals
                yield Number(figure(mean.value), f"±{half:,.{decimals}f}")

    return texts


def mean_of_all(metric: str) -> Column:
    """Builds a column of a metric's means over both completed and stopped migrations."""
    return lambda cells: map(
        number, cells.mean(values(cells.trials, metric, MEASURED)) / labels.scale(metric)
    )


def mean_count(metric: str) -> Column:
    """Builds a column of mean counts, marked as lower bounds where a migration was stopped."""

    def texts(cells: Cells) -> Iterable[Entry]:
        stopped = cells.any(~np.isnan(values(cells.trials, metric, STOPPED)))
        means = cells.mean(values(cells.trials, metric, MEASURED))
        for mean, at_least in zip(means, stopped, strict=True):
            yield NOTHING if np.isnan(mean) else number(round(mean), at_least=at_least)

    return texts


def worst(metric: str) -> Column:
    return lambda cells: map(number, cells.most(values(cells.trials, metric, MEASURED)))


def distinct(name: str) -> Column:
    def texts(cells: Cells) -> Iterable[str]:
        for levels in cells.split(frames.column(cells.trials, name).astype(object)):
            shown = sorted(labels.level(name, level) for level in {*levels} if not pd.isna(level))
            yield listing(shown) or NOTHING

    return texts


def unfinished(cells: Cells) -> Iterable[str]:
    for outcomes in cells.split(cells.trials["outcome"]):
        tally = sorted(Counter(outcomes[outcomes != "completed"]).items())
        shares = (
            f"{size}/{len(outcomes)} {WORDING['outcomes'][outcome]}" for outcome, size in tally
        )
        yield ", ".join(shares) or NOTHING


def limits(one_machine: bool | None = None) -> Column:
    def texts(cells: Cells) -> Iterable[str]:
        for limit in bottleneck.bottlenecks(cells, one_machine):
            text = WORDING["bottlenecks"][limit.resource].format(end=limit.end)
            yield f"{text}: {WORDING['cpu_users'][limit.user]}" if limit.user else text

    return texts


def interval(estimate: Estimate | None, spec: str = "") -> Entry:
    if estimate is None:
        return NOTHING
    spec = spec or (",.2f" if estimate.value < 10 else ",.1f")
    if estimate.low is None:
        return Number(f"{estimate.value:{spec}}")
    bounds = f"[{estimate.low:{spec}}, {estimate.high:{spec}}]"
    return Number(f"{estimate.value:{spec}}", bounds, WORDING["legend"]["interval"])


def multiple(ratio: Ratio) -> Entry:
    if bound := ratio.at_least:
        return Number(f"≥ {bound:,.{2 if bound < 10 else 1}f}", legend=WORDING["legend"]["bound"])
    return interval(repeated(ratio))


def verdict(ratio: Ratio) -> str:
    estimate, texts = ratio.estimate, WORDING["readings"]
    if estimate is None:
        return str(texts["no_ratio" if ratio.cells else "no_pair"])
    if estimate.low is None:
        return str(texts["one_sample"])
    if not estimate.excludes(1):
        return str(texts["no_difference" if ratio.noise_known else "unknown_noise"])
    size = f"{abs(estimate.value - 1):.1%} {'higher' if estimate.value > 1 else 'lower'}"
    if estimate.value >= 2:
        size = f"{estimate.value:.1f} times as high"
    return size if ratio.noise_known else str(texts["unrepeated"].format(size))


def reading(ratio: Ratio) -> str:
    """Describes a ratio in words, such as "12.0% higher", and counts the trials it leaves out."""
    bound = f" at ≥ {figure(ratio.stopped_at_least)}×" if ratio.stopped_at_least else ""
    left_out = {
        f"stopped{bound}": ratio.count(*STOPPED),
        "failed": ratio.count(Outcome.FAILED),
        "of the baseline stopped": ratio.count(*STOPPED, baseline=True),
        "of the baseline failed": ratio.count(Outcome.FAILED, baseline=True),
        "unpaired": ratio.unpaired,
    }
    return "; ".join([verdict(ratio), *(f"{n} {what}" for what, n in left_out.items() if n)])


def subject(comparison: Comparison) -> str:
    within = label(comparison.per)
    return labels.phrase(comparison.by, comparison.level) + (f" ({within})" if within else "")


def footnotes(comparisons: Sequence[Comparison]) -> list[str]:
    return labels.footnotes(
        compared.per | {compared.by: compared.level} for compared in comparisons
    )


def of_ratios(name: str, comparisons: Sequence[Comparison], trials: pd.DataFrame) -> TextTable:
    groups: dict[str, Rows] = {}
    for comparison in comparisons:
        ratio, baseline = comparison.ratio, labels.phrase(comparison.by, comparison.baseline)
        if ratio.pairing.shared.any():
            figures = [number(len(ratio.cells)), interval(repeated(ratio), ".3f")]
            row = [subject(comparison), *figures, number(ratio.of_means, 4), reading(ratio)]
            groups.setdefault(f"{labels.heading(ratio.metric)} ÷ {baseline}", []).append(row)
    return table_of(name, WORDING["columns"]["ratios"], groups, trials, footnotes(comparisons))


def named_cells(trials: pd.DataFrame, names: Sequence[str]) -> str:
    return listing(map(label, Cells(trials, names).levels), 3, "; ") or "all"


def troubles(trials: pd.DataFrame) -> TextTable:
    """Tabulates why trials failed or stopped, merging reasons that differ only in their numbers."""
    names = naming(trials)
    noted = ~ended(trials, COMPLETED) | frames.column(trials, "reason").notna().to_numpy()
    trials = trials.filter([*names, "outcome", "reason"])[noted]
    reasons = frames.column(trials, "reason").astype("string")
    trials = trials.assign(reason_kind=reasons.str.replace(r"\b\d[\w.,]*", "", regex=True))
    groups: dict[str, Rows] = {}
    for levels, alike in Cells(trials, ["outcome", "reason_kind"]):
        first, *others = (labels.level("", reason) for reason in levels_of(alike, "reason"))
        reason = WORDING["example"].format(first) if others else first
        row = [reason, named_cells(alike, names), number(len(alike))]
        groups.setdefault(str(levels["outcome"]), []).append(row)
    return table_of("troubles", WORDING["columns"]["troubles"], groups)


def every_cell(
    trials: pd.DataFrame, inner: Sequence[str], metrics: Sequence[str]
) -> TextTable | None:
    columns = means(trials, metrics) | {WORDING["unfinished"]: unfinished}
    return of_cells("cells", trials, inner, columns)
