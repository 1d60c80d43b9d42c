"""Lays out the reports of throughput studies and convergence studies."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.load.sources import Sources
from secmig.analysis.present import figures, labels, overview, sweeps, tables
from secmig.analysis.present.blocks import Part, Sections, number, table_of
from secmig.analysis.present.figures import Mark, Palette
from secmig.analysis.present.labels import WORDING, figure, label
from secmig.analysis.present.migrations import VARIANTS, tunnel_ratios
from secmig.analysis.stats import streams
from secmig.analysis.stats.cells import (
    ATTEMPTED,
    COMPLETED,
    MEASURED,
    Cells,
    Floats,
    ended,
    naming,
    only,
    values,
)
from secmig.analysis.stats.costs import never_pooled
from secmig.analysis.stats.intervals import Estimate
from secmig.analysis.stats.levels import ENDS, RATE, TIME
from secmig.records.display.blocks import Entry, Number, Rows, TextTable
from secmig.records.display.text import NOTHING
from secmig.records.trial import Series
from secmig.records.units import MIB

LIMIT = "dirty_limit_bytes_per_s"
_CPU = "cpu_per_gib_s"
_INNER = ("tunnel", "channels")


def throughput(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Part:
    apart = never_pooled("throughput")
    more = {"CPU (s/GiB)": tables.mean_of_all(_CPU)}
    layout = overview.Layout(apart, ("tunnel", "compression"), "tunnel", RATE, TIME, more)
    table, chart = overview.first_screen(trials, layout, palette)
    one_machine = all(host.type != "ssh" for host in sources.hosts(trials))
    limits = tables.means(trials, [TIME, RATE]) | {"Bottleneck": tables.limits(one_machine)}
    split = [_CPU, "cipher_cpu_per_gib_s", "other_cpu_per_gib_s"]
    alone = [*(f"{end}_cipher_bytes_per_s" for end in ENDS), "zero_scan_bytes_per_s"]
    parts = tables.means(trials, [*split, "cipher_share_pct", *alone])
    if "cipher_share_reason" in trials:
        parts[labels.heading("cipher_share_reason")] = tables.distinct("cipher_share_reason")
    like_for_like = [name for name in naming(trials) if name != "tunnel"]
    sections: Sections = {
        "Long streams": [_long_streams(trials)],
        "Rates and limits": [
            _knees(trials),
            tables.of_cells("stream-limits", only(trials, MEASURED), _INNER, limits),
        ],
        "CPU": [
            figures.of_metrics("stream-cpu", trials, split, palette, ["mode", "channels"]),
            tables.of_cells("stream-parts", only(trials, MEASURED), _INNER, parts),
            tables.of_ratios(
                "tunnel-ratios", tunnel_ratios(trials, [RATE, _CPU], like_for_like), trials
            ),
        ],
    }
    by_channels = sweeps.by_condition("stream-rate", trials, "channels", RATE, palette)
    return Part("Throughput with no guest", table, by_channels or chart, sections)


def _knees(trials: pd.DataFrame) -> TextTable:
    apart = [name for name in naming(trials) if name not in _INNER]
    groups: dict[str, Rows] = {}
    for levels, group in Cells(trials, [*apart, "tunnel"]):
        if knee := streams.knee(group):
            cautions = {"last": knee.last, "uncertain": knee.uncertain}
            caution = ", ".join(WORDING["knees"][name] for name in cautions if cautions[name])
            row = [label(levels, ["tunnel"]), number(knee.channels), number(knee.rate_mbit_s)]
            groups.setdefault(label(levels, apart), []).append([*row, caution or NOTHING])
    return table_of("knees", WORDING["columns"]["knees"], groups)


def _long_streams(trials: pd.DataFrame) -> TextTable | None:
    if (long := streams.long_streams(trials)).empty:
        return None
    columns: dict[str, tables.Column] = {
        "Fate": lambda cells: (WORDING["stream_fates"][levels["fate"]] for levels in cells.levels),
        "Trials": lambda cells: map(number, np.bincount(cells.ids).tolist()),
        "Least sent on a channel (GB)": lambda cells: map(
            number, cells.least(values(cells.trials, "sent_on_a_channel_bytes", ATTEMPTED)) / 1e9
        ),
        "Page requests": tables.distinct("network_faults"),
        "Reason": tables.distinct("reason"),
    }
    return tables.of_groups("long-streams", long, ["mode", "fate"], _INNER, columns)


def convergence(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Part:
    apart = [name for name in naming(trials) if name not in VARIANTS]
    layout = overview.Layout(
        apart, VARIANTS, "tunnel", LIMIT, LIMIT, {"Bracket (MiB/s)": _brackets}
    )
    cells = Cells(trials, [*naming(trials), "tunnel"])
    others = [name for name in cells.factors if name != "tunnel"]
    rows = [label(levels, others) for levels in cells.levels]
    marks = [
        Mark(row, levels["tunnel"], Estimate(low), at_least=True)
        if np.isnan(high)
        else Mark(row, levels["tunnel"], Estimate((low * high) ** 0.5, low, high))
        for row, levels, low, high in zip(rows, cells.levels, *_bracket_mib_s(cells), strict=True)
        if low > 0
    ]
    chart = figures.dots("convergence", trials, {"Dirty rate (MiB/s)": marks}, palette)
    every_cell = tables.every_cell(trials, ["tunnel"], [LIMIT, RATE, "migrations"])
    sections: Sections = {"The search": [_steps(sources, trials), every_cell]}
    return Part("Convergence", overview.first_screen(trials, layout, palette)[0], chart, sections)


def _bracket_mib_s(cells: Cells) -> tuple[Floats, Floats]:
    """Returns each cell's bounds on the dirty-rate limit, or NaN where any repeat found none."""
    low, high = (values(cells.trials, f"{end}_at_bytes_per_s") for end in ("converges", "diverges"))
    completed = ended(cells.trials, COMPLETED)
    return (
        np.where(cells.count(completed & np.isnan(low)), np.nan, cells.least(low) / MIB),
        np.where(cells.count(completed & np.isnan(high)), np.nan, cells.most(high) / MIB),
    )


def _brackets(cells: Cells) -> Iterable[Entry]:
    for low, high in zip(*_bracket_mib_s(cells), strict=True):
        if np.isnan(high):
            yield number(low, at_least=True)
        elif np.isnan(low):
            yield Number(f"< {figure(high)}")
        else:
            yield Number(figure(low), f"to {figure(high)}")


def _steps(sources: Sources, trials: pd.DataFrame) -> TextTable:
    completed, shown = only(trials, COMPLETED), ("dirty_rate_bytes_per_s", "outcome")
    cells = Cells(completed, naming(completed) or ["tunnel"])
    groups: dict[str, Rows] = {}
    for levels, row in zip(cells.levels, frames.rows(completed.take(cells.firsts)), strict=True):
        for step in (sources.series(row) or Series()).steps:
            rate, outcome = (labels.level(name, step.get(name)) for name in shown)
            reported = {} if outcome == "failed" else step
            measures = [reported.get(name) for name in (TIME, "rounds", RATE)]
            texts = [
                number(value if isinstance(value, int | float) else None) for value in measures
            ]
            named = "unlimited" if rate == NOTHING else rate
            groups.setdefault(label(levels), []).append([named, outcome, *texts])
    return table_of("steps", WORDING["columns"]["steps"], groups, trials)
