"""Draws dot plots and sweeps on matplotlib's Axes."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from secmig.analysis.present import labels
from secmig.analysis.present.blocks import Chart, worded
from secmig.analysis.stats.cells import (
    BOUNDED,
    MEASURED,
    STOPPED,
    Cells,
    levels_of,
    measured,
    naming,
    only,
    values,
)
from secmig.analysis.stats.intervals import Estimate
from secmig.records.factors import Scalar

INK = "#1f2933"
WIDTH_IN = 9
#: Okabe and Ito's colours can be told apart with colour blindness, and the markers in print.
_COLOURS = ("#52606d", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "osD^vPX*"
_MOST_ROWS, _MOST_PANELS = 30, 12
AT_LEAST = {"at least this": Line2D([], [], color=INK, marker=">", ls="", mfc="white")}


@dataclass(frozen=True)
class Palette:
    """Gives each level of one factor the same colour and marker in every figure."""

    factor: str
    levels: Sequence[Scalar]

    @classmethod
    def of(cls, trials: pd.DataFrame, factor: str) -> "Palette":
        return cls(factor, levels_of(trials, factor))

    def style(self, level: Scalar) -> dict[str, Any]:
        place = self.levels.index(level)
        return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}

    def keys(self, shown: Sequence[Scalar]) -> dict[str, Line2D]:
        levels = (level for level in self.levels if level in shown and level is not None)
        return {
            labels.phrase(self.factor, each): Line2D([], [], **self.style(each)) for each in levels
        }


@dataclass(frozen=True)
class Mark:
    row: str
    level: Scalar
    estimate: Estimate
    at_least: bool = False


def grid(figure: Figure, size: int, height_in: float) -> list[Axes]:
    """Returns this many axes, at most three abreast."""
    across = 2 if size == 4 else min(size, 3)
    down = -(-size // across)
    figure.set_size_inches(WIDTH_IN, 0.9 + down * height_in)
    return [figure.add_subplot(down, across, place + 1) for place in range(size)]


def legend(figure: Figure, keys: Mapping[str, Line2D]) -> None:
    if keys:
        figure.legend(list(keys.values()), list(keys), loc="outside lower center", ncols=5)


def logarithmic(axis: Axis, low: float, high: float, most: int = 6) -> None:
    """Labels a logarithmic axis with plain numbers, in the finest steps that fit."""
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = [power * step for power in powers for step in steps if low <= power * step <= high]
        if len(ticks) <= most:
            break
    axis.set_major_locator(FixedLocator(ticks, most) if ticks[1:] else MaxNLocator(most - 1))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(_tick))


def _tick(value: float, _: object) -> str:
    return f"{value / 1000:,.10g}k" if abs(value) >= 10_000 else f"{value:,.10g}"


def dots(
    name: str,
    trials: pd.DataFrame,
    panels: Mapping[str, Sequence[Mark]],
    palette: Palette,
    ratios: bool = False,
    shared: bool = False,
) -> Chart | None:
    """Draws a panel for each axis label, with the same rows in all."""
    panels = {heading: marks for heading, marks in panels.items() if marks}
    everything = [mark for marks in panels.values() for mark in marks]
    if not everything:
        return None
    all_rows = list(dict.fromkeys(mark.row for mark in everything))
    rows, shown = all_rows[:_MOST_ROWS], [mark.level for mark in everything]
    levels = [level for level in palette.levels if level in shown]

    def draw(figure: Figure) -> None:
        figure.set_size_inches(WIDTH_IN, 1.5 + len(rows) * min(0.24 + 0.03 * len(levels), 0.36))
        all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
        for axes, (heading, marks) in zip(all_axes, panels.items(), strict=True):
            _dot_panel(axes, [mark for mark in marks if mark.row in rows], rows, levels, palette)
            _dot_scale(axes, everything if shared else marks, ratios)
            axes.set_xlabel(textwrap.fill(heading, 76 // len(panels)))
        all_axes[0].set_yticks(
            range(len(rows)), [textwrap.fill(row, 46 if len(panels) < 3 else 26) for row in rows]
        )
        stopped = AT_LEAST if any(mark.at_least for mark in everything) else {}
        legend(figure, palette.keys(shown) | stopped)

    title, caption = worded(name, trials)
    if len(all_rows) > len(rows):
        caption += " " + labels.WORDING["first_rows"].format(len(rows), len(all_rows))
    return Chart(name, title, caption, draw)


def _dot_panel(
    axes: Axes,
    marks: Sequence[Mark],
    rows: Sequence[str],
    levels: Sequence[Scalar],
    palette: Palette,
) -> None:
    for place, level in enumerate(levels):
        offset, style = (place - (len(levels) - 1) / 2) * 0.6 / len(levels), palette.style(level)
        for at_least, look in ((False, style), (True, style | {"marker": ">", "mfc": "white"})):
            own = [mark for mark in marks if (mark.level, mark.at_least) == (level, at_least)]
            if own:
                value, low, high = np.array([astuple(mark.estimate) for mark in own], float).T
                heights = [rows.index(mark.row) + offset for mark in own]
                axes.hlines(heights, low, high, style["color"])
                axes.plot(value, heights, linestyle="", **look)
    across = axes.get_yaxis_transform()
    axes.hlines(np.arange(len(rows)) - 0.5, 0, 1, "#e4e7eb", linewidth=0.8, transform=across)
    axes.set(yticks=[], ylim=(len(rows) - 0.5, -0.5))
    axes.grid(False, axis="y")
    axes.tick_params(axis="y", length=0)


def _dot_scale(axes: Axes, marks: Sequence[Mark], ratios: bool) -> None:
    most = {1: 8, 2: 5}.get(len(axes.figure.axes), 3)
    centres = [mark.estimate.value for mark in marks] + ([1] if ratios else [])
    ends = [end for mark in marks for end in astuple(mark.estimate) if end is not None] + centres
    if min(centres) > 0 and (ratios or max(centres) > 30 * min(centres)):
        # A very wide interval must not squeeze the marks together.
        low, high = max(min(ends), min(centres) / 3), min(max(ends), max(centres) * 3)
        margin = 1.05 * (high / low) ** 0.04
        axes.set(xscale="log", xlim=(low / margin, high * margin))
        logarithmic(axes.xaxis, low / margin, high * margin, most)
    else:
        axes.set_xlim(min(0, *ends) * 1.05, max(0, *ends) * 1.05 or 1)
        axes.xaxis.set_major_locator(MaxNLocator(most))
        axes.xaxis.set_major_formatter(FuncFormatter(_tick))
    if ratios:
        axes.axvline(1, color=INK, linewidth=0.9)


def of_metrics(
    name: str, trials: pd.DataFrame, metrics: Sequence[str], palette: Palette, rows: Sequence[str]
) -> Chart | None:
    """Draws each metric's mean and range. The first `rows` that fit name a row."""
    if not (metrics := measured(trials, metrics)):
        return None
    names = [each for each in naming(trials) if each != palette.factor]
    trials = only(
        trials.filter([*names, palette.factor, "outcome", "emulated", *metrics]), MEASURED
    )
    factors: list[str] = []
    for factor in dict.fromkeys([*(each for each in rows if each in names), *names]):
        if not factors or len(Cells(trials, [*factors, factor])) <= _MOST_ROWS * 0.6:
            factors.append(factor)
    cells = Cells(trials, [*factors, palette.factor])
    panels = {labels.title(metric): _marks(cells, metric, factors, palette) for metric in metrics}
    one_unit = len({*map(labels.unit, metrics)}) == 1 and bool(labels.unit(metrics[0]))
    chart = dots(name, trials, panels, palette, shared=one_unit)
    pooled = labels.listing(labels.heading(each).lower() for each in names if each not in factors)
    caption = labels.WORDING["range_over" if pooled else "range"].format(pooled)
    return chart and Chart(name, chart.title, f"{chart.caption} {caption}".strip(), chart.draw)


def _marks(cells: Cells, metric: str, factors: Sequence[str], palette: Palette) -> list[Mark]:
    done = values(cells.trials, metric) / labels.scale(metric)
    stopped = values(cells.trials, metric, STOPPED if metric in BOUNDED else ())
    ranges = zip(cells.mean(done), cells.least(done), cells.most(done), strict=True)
    marks = []
    for levels, (mean, low, high), bound in zip(
        cells.levels, ranges, cells.mean(stopped), strict=True
    ):
        row, level = labels.label(levels, factors), levels[palette.factor]
        if not np.isnan(mean):
            marks.append(Mark(row, level, Estimate(mean, low, high)))
        if not np.isnan(bound):
            marks.append(Mark(row, level, Estimate(bound / labels.scale(metric)), at_least=True))
    return marks


def sweep(
    name: str, trials: pd.DataFrame, swept: str, metric: str, palette: Palette, fewest: int = 3
) -> Chart | None:
    """Draws a metric against one factor: a panel for each condition, and a line for each tunnel."""
    trials = trials[np.isfinite(values(trials, swept, MEASURED) * values(trials, metric, MEASURED))]
    apart = [each for each in naming(trials) if each not in (swept, palette.factor, "fill_bytes")]
    narrow = trials.filter([*apart, swept, metric, palette.factor, "outcome"])
    conditions = [each for each in Cells(narrow, apart) if len(levels_of(each[1], swept)) >= fewest]
    if not conditions:
        return None
    panels = conditions[:_MOST_PANELS]

    def draw(figure: Figure) -> None:
        for axes, (levels, own) in zip(grid(figure, len(panels), 2.3), panels, strict=True):
            for line, repeats in Cells(own, [palette.factor]):
                _line(axes, Cells(repeats, [swept]), metric, palette.style(line[palette.factor]))
            axes.set_title(textwrap.fill(labels.label(levels), 100 // min(len(panels), 3)))
            axes.set(xlabel=labels.title(swept), ylabel=labels.title(metric), ylim=(0, None))
            if swept == "channels":
                counts = np.unique(values(own, swept, MEASURED))
                axes.set_xscale("log")
                axes.set_xticks(counts, [f"{each:g}" for each in counts])
                axes.xaxis.set_minor_locator(NullLocator())
        stopped = AT_LEAST if metric in BOUNDED and len(only(narrow, STOPPED)) else {}
        legend(figure, palette.keys(levels_of(narrow, palette.factor)) | stopped)

    title, caption = worded(name, trials)
    if len(conditions) > len(panels):
        caption += " " + labels.WORDING["first_rows"].format(len(panels), len(conditions))
    return Chart(name, title, f"{caption} {labels.WORDING['range']}".strip(), draw)


def _line(axes: Axes, cells: Cells, metric: str, style: dict[str, Any]) -> None:
    (swept,) = cells.factors
    across = cells.mean(values(cells.trials, swept, MEASURED)) / labels.scale(swept)
    done = values(cells.trials, metric) / labels.scale(metric)
    axes.plot(across, cells.mean(done), **style)
    axes.vlines(across, cells.least(done), cells.most(done), style["color"], alpha=0.4, lw=3)
    if metric in BOUNDED:
        bounds = cells.mean(values(cells.trials, metric, STOPPED)) / labels.scale(metric)
        axes.plot(across, bounds, ">", color=style["color"], mfc="white")
