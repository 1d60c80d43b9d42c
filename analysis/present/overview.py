"""Builds the summary of one kind of study: a table, a figure and up to three sentences."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.load.sources import Sources
from secmig.analysis.present import figures, labels, proofs, tables
from secmig.analysis.present.blocks import number
from secmig.analysis.present.figures import Mark, Palette
from secmig.analysis.present.labels import WORDING, label
from secmig.analysis.present.wording import sentences
from secmig.analysis.stats import costs, evidence
from secmig.analysis.stats.cells import (
    MEASURED,
    Cells,
    flagged,
    levels_of,
    naming,
    only,
    splitting,
    varying,
    where,
)
from secmig.analysis.stats.claims import repeated
from secmig.analysis.stats.costs import Cost
from secmig.analysis.stats.intervals import Estimate
from secmig.analysis.stats.trust import trust
from secmig.records.display.blocks import Badge, Chart, Entry, Number, TextTable
from secmig.records.display.text import NOTHING, listing
from secmig.records.proofs import State
from secmig.records.tunnel import tunnel_name


@dataclass(frozen=True)
class Layout:
    """Defines the summary table of one kind of study. Factors not named here are averaged over."""

    #: The factors that split the table into groups, each with its own heading and baseline.
    apart: Sequence[str]
    #: The factors whose levels each get a row.
    named: Sequence[str]
    #: The factor whose levels are compared with its baseline.
    by: str
    #: The metric in the first column.
    shown: str
    #: The metric whose ratio is the cost.
    divided: str
    more: Mapping[str, tables.Column] = field(default_factory=dict)


def first_screen(
    trials: pd.DataFrame, layout: Layout, palette: Palette
) -> tuple[TextTable, Chart | None]:
    names = varying(trials)
    apart = [name for name in layout.apart if name in names or name in ("mode", "algorithm")]
    candidates = dict.fromkeys([*layout.named, layout.by])
    named = [name for name in candidates if name in (*names, layout.named[0]) and name not in apart]
    groups = Cells(trials, [*apart, *named])
    group_costs = costs.costs(groups, apart, layout.by, layout.divided)
    baselines = {labels.phrase(layout.by, cost.baseline) for cost in group_costs if cost}
    baseline = baselines.pop() if len(baselines) == 1 else "baseline"
    ratio_heading = WORDING["ratio_headings"].get(layout.divided, "Cost ÷ {}").format(baseline)
    columns: dict[str, tables.Column] = {labels.title(layout.shown): _typical(layout.shown)}
    if layout.by == "tunnel" or any(cost and cost.ratio for cost in group_costs):
        columns[ratio_heading] = lambda _: map(_cost, group_costs)
    columns |= {**layout.more, WORDING["unfinished"]: tables.unfinished, "Proved": proofs.summaries}
    table = tables.of_groups("overview", trials, apart, named, columns)
    ran = only(trials, MEASURED)
    pooled = [labels.heading(name).lower() for name in splitting(ran, groups.factors, naming(ran))]
    entries = (entry for row in table.rows for entry in row if isinstance(entry, Number | Badge))
    notes = sorted({entry.legend for entry in entries} - {""})
    if pooled:
        notes.append(WORDING["pooled"].format(listing(pooled, 6)))
    marks = [
        _mark(
            label(levels, [n for n in groups.factors if n != palette.factor]), levels, cost, palette
        )
        for levels, cost in zip(groups.levels, group_costs, strict=True)
        if cost and cost.ratio
    ]
    panels = {ratio_heading: [mark for mark in marks if mark]}
    chart = figures.dots(f"{layout.by}-cost", trials, panels, palette, ratios=True)
    chart = chart or figures.of_metrics("first", trials, [layout.shown], palette, groups.factors)
    return replace(table, notes=[*notes, *table.notes]), chart


def remarks(sources: Sources, trials: pd.DataFrame, metrics: Sequence[str]) -> list[str]:
    """Returns the summary's caveats, about proofs, failed trials, and noise and emulation."""
    failed, unknown = (evidence.doubts(trials, state) for state in (State.FAILED, State.UNKNOWN))
    state, doubts = (State.FAILED, failed) if failed else (State.UNKNOWN, unknown)
    doubted = trials.loc[evidence.holding(trials, state)].filter(["tunnel"])
    broken = {name: where(trials, outcome=name) for name in ("failed", "unsupported")}
    reasons = Counter(frames.column(pd.concat(broken.values()), "reason").dropna())
    built_in_tunnels = [
        not tunnel_name(name).is_command for name in levels_of(trials, "tunnel") if name
    ]
    leaks = where(trials.filter(["tunnel", "plaintext_seen"]), plaintext_seen=True)
    return sentences(
        "remarks",
        size=len(trials),
        state=state,
        doubts=doubts,
        doubted=len(doubted),
        tunnels=[label(levels) for levels in Cells(doubted, ["tunnel"]).levels],
        broken={name: len(group) for name, group in broken.items() if len(group)},
        reason=min(reasons, key=lambda reason: (-reasons[reason], reason), default=None),
        trust=trust(sources, trials, metrics),
        leaking=[name for name in levels_of(leaks, "tunnel") if tunnel_name(name).is_users],
        unfair=flagged(trials, "storage", "dm-crypt")[flagged(trials, "emulated", True)].any(),
        private=any(built_in_tunnels) and "plaintext_seen" in trials,
    )


def _typical(metric: str) -> tables.Column:
    def texts(groups: Cells) -> Iterable[Entry]:
        for value, bounded in zip(*costs.typical(groups, metric), strict=True):
            yield number(value / labels.scale(metric), at_least=bounded)

    return texts


def _cost(cost: Cost | None) -> Entry:
    if cost is None:
        return NOTHING
    return tables.multiple(cost.ratio) if cost.ratio else "baseline"


def _mark(row: str, levels: frames.Row, cost: Cost, palette: Palette) -> Mark | None:
    assert cost.ratio
    level, estimate = levels.get(palette.factor), repeated(cost.ratio)
    if bound := cost.ratio.at_least:
        return Mark(row, level, Estimate(bound), at_least=True)
    return Mark(row, level, estimate) if estimate else None
