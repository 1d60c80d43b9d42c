"""Draws single migrations over time: memory left by round, progress, and a service's latency."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from secmig.analysis.load import frames
from secmig.analysis.load.frames import Row
from secmig.analysis.load.sources import Sources
from secmig.analysis.present import figures, labels
from secmig.analysis.present.blocks import title_and_note
from secmig.analysis.present.figures import INK, Palette
from secmig.analysis.stats.cells import MEASURED, Cells, flagged, naming, only, values
from secmig.analysis.stats.levels import TIME
from secmig.records.display.blocks import Chart
from secmig.records.display.text import printable
from secmig.records.trial import Series
from secmig.records.units import MIB

_MOST_CONDITIONS, _MOST_PANELS = 6, 18
_STEPS = 100
_NETPERF = ("netperf-in", "netperf-out")
#: The resolution of stored latencies. It replaces zero, which a logarithmic axis lacks.
_LEAST_MS = 0.01

_Plot = Callable[[Axes, Row, Series, dict[str, Any]], None]


def remaining(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Chart | None:
    def usable(series: Series) -> bool:
        return sum(sample.remaining_bytes is not None for sample in series.rounds) > 1

    switches_at_once = flagged(trials, "postcopy_after_rounds", None, 0)
    copied = ~(flagged(trials, "mode", "postcopy") & switches_at_once)
    return _chart("remaining-memory", sources, trials[copied], palette, usable, _rounds)


def progress(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Chart | None:
    # kernbench counts whole builds, which give no rate from moment to moment.
    working = trials[~flagged(trials, "workload", "idle", "kernbench", *_NETPERF)]
    return _chart("workload-progress", sources, working, palette, _has_progress, _rates)


def netperf(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Chart | None:
    networked = trials[flagged(trials, "workload", *_NETPERF)]
    return _chart("netperf", sources, networked, palette, _has_progress, _rates)


def _has_progress(series: Series) -> bool:
    return len(series.progress) > 2 and series.progress[-1][0] > series.progress[0][0]


def latency(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Chart | None:
    troubles = [name for name in ("requests_failed", "request_max_ms") if name in trials]
    worst_first = trials.sort_values(troubles, ascending=False, kind="stable")
    return _chart("latency", sources, worst_first, palette, lambda s: bool(s.latency), _latencies)


def _chart(
    name: str,
    sources: Sources,
    trials: pd.DataFrame,
    palette: Palette,
    usable: Callable[[Series], bool],
    plot: _Plot,
) -> Chart | None:
    """Plots time series for the slowest conditions, picked round-robin by workload and mode."""
    if not sources.runs or "trial" not in trials:
        return None
    trials = only(trials, MEASURED)
    factors = [factor for factor in naming(trials) if factor != palette.factor]
    firsts = trials.take(Cells(trials, [*factors, palette.factor]).firsts)
    conditions = Cells(firsts, factors)
    slowness = pd.Series(-np.nan_to_num(conditions.most(values(firsts, TIME, MEASURED))))
    families = Cells(firsts, ["workload", "mode"]).ids[conditions.firsts]
    turn = slowness.groupby(families).rank("first")
    panels: dict[int, list[tuple[Row, Series]]] = {}
    for condition in np.lexsort([slowness, turn]):
        rows = frames.rows(firsts[conditions.ids == condition])
        if lines := [(row, data) for row in rows if (data := sources.series(row)) and usable(data)]:
            panels[condition] = lines
        if len(panels) == _MOST_CONDITIONS or sum(map(len, panels.values())) >= _MOST_PANELS:
            break
    if not panels:
        return None

    # Each line has a panel of its own, so that none hides another.
    across = min(max(map(len, panels.values())), 4)
    strips = [
        (labels.label(conditions.levels[at]), panels[at][start : start + across])
        for at in sorted(panels)
        for start in range(0, len(panels[at]), across)
    ]

    def draw(figure: Figure) -> None:
        axes_rows = figures.panel_rows(figure, [heading for heading, _ in strips], across)
        for all_axes, (_, lines) in zip(axes_rows, strips, strict=True):
            for axes in all_axes[len(lines) :]:
                axes.set_axis_off()
            for axes, (row, series) in zip(all_axes, lines, strict=False):
                axes.sharey(all_axes[0])
                level = row.get(palette.factor)
                dashes = "-" if row["outcome"] == "completed" else "--"
                style = {"color": palette.style(level)["color"], "ls": dashes, "lw": 1.2}
                plot(axes, row, series, style)
                axes.set_title(textwrap.fill(labels.phrase(palette.factor, level), 100 // across))
                axes.label_outer()

    title, caption = title_and_note(name, trials)
    if len(panels) < len(conditions):
        caption += " " + labels.WORDING["slowest"].format(len(panels), len(conditions))
    return Chart(name, title, caption, draw)


def _rounds(axes: Axes, row: Row, series: Series, style: dict[str, Any]) -> None:
    samples = np.array([(sample.round, sample.remaining_bytes) for sample in series.rounds], float)
    # The first round holds all of memory, and would flatten the rounds that decide the outcome.
    axes.semilogy(samples[:, 0], np.maximum(samples[:, 1] / MIB, 0.1), marker=".", **style)
    figures.logarithmic(axes.yaxis, *axes.get_ylim())
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(xlabel="Round", ylabel="Remaining (MiB)")


def _rates(axes: Axes, row: Row, series: Series, style: dict[str, Any]) -> None:
    unit = printable(row.get("workload_unit") or "units")
    unit, scale = ("MiB", MIB) if unit == "bytes" else (unit, 1)
    name = "Progress"
    if unit == "MiB" and row.get("workload") in _NETPERF:
        name, unit, scale = "netperf", "Mbit", 125_000
    times, done = np.array(series.progress, float).T
    # Progress samples come in bursts, so they are resampled to keep jitter out of the rate.
    edges = np.linspace(times[0], times[-1], min(_STEPS, max(len(times) // 3, 2)) + 1)
    rates = np.diff(np.interp(edges, times, done)) / np.diff(edges) / scale
    axes.plot((edges[1:] + edges[:-1]) / 2, rates, **style)
    axes.update_datalim([(0, 0)])
    axes.axvline(0, color=INK, linewidth=0.9)
    if series.switchover_s is not None:
        axes.axvline(series.switchover_s, color=style["color"], linestyle=":")
    axes.set(xlabel="Time since the request (s)", ylabel=f"{name}\n({unit}/s)")


def _latencies(axes: Axes, row: Row, series: Series, style: dict[str, Any]) -> None:
    times, taken_ms = np.array(series.latency, float).T
    axes.semilogy(times, np.maximum(taken_ms, _LEAST_MS), **style)
    failed = times[np.isnan(taken_ms)]
    at_top = axes.get_xaxis_transform()
    axes.plot(failed, np.full(len(failed), 0.95), "x", color=style["color"], transform=at_top)
    axes.axvline(0, color=INK, linewidth=0.9)
    if isinstance(end_s := row.get(TIME), float):
        axes.axvline(end_s, color=style["color"], linestyle=":")
    figures.logarithmic(axes.yaxis, *axes.get_ylim())
    axes.set(xlabel="Time since the request (s)", ylabel="Latency (ms)")
