"""Draws dot plots, and holds the colours, grid and legend that all figures share."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from secmig.analysis.present import labels
from secmig.analysis.present.blocks import title_and_note
from secmig.analysis.stats.cells import (
    BOUNDED,
    COMPLETED,
    MEASURED,
    STOPPED,
    Cells,
    ended,
    levels_of,
    measured,
    naming,
    only,
    splitting,
    values,
)
from secmig.analysis.stats.intervals import Estimate
from secmig.records.display.blocks import Chart
from secmig.records.display.text import listing
from secmig.records.factors import Scalar

INK = "#1f2933"
WIDTH_IN = 9
#: Grey, then Okabe-Ito colours, which suit colour blindness. The markers differ for print.
_COLOURS = ("#52606d", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "osD^vPX*"
_DASHES = ("-", "--", ":", "-.")
_MOST_ROWS = 30
_AT_LEAST = {"at least this": Line2D([], [], color=INK, marker=">", ls="", mfc="white")}


@dataclass(frozen=True)
class Palette:
    """Gives each level of one factor the same colour, marker and dashes in every figure."""

    factor: str
    levels: Sequence[Scalar]

    @classmethod
    def of(cls, trials: pd.DataFrame, factor: str) -> "Palette":
        return cls(factor, levels_of(trials, factor))

    def style(self, level: Scalar) -> dict[str, Any]:
        place = self.levels.index(level)
        looks = {"color": _COLOURS, "marker": _MARKERS, "linestyle": _DASHES}
        return {name: choices[place % len(choices)] for name, choices in looks.items()}

    def keys(self, shown: Sequence[Scalar], **look: Any) -> dict[str, Line2D]:
        levels = (level for level in self.levels if level in shown and level is not None)
        return {
            labels.phrase(self.factor, level): Line2D([], [], **self.style(level) | look)
            for level in levels
        }


@dataclass(frozen=True)
class Mark:
    row: str
    level: Scalar
    estimate: Estimate
    at_least: bool = False


def panel_rows(figure: Figure, headings: Sequence[str], across: int) -> list[list[Axes]]:
    """Returns a row of axes under each heading."""
    figure.set_size_inches(WIDTH_IN, 0.8 + 1.8 * len(headings))
    strips = figure.subfigures(len(headings), 1, squeeze=False)[:, 0]
    for strip, heading in zip(strips, headings, strict=True):
        strip.suptitle(textwrap.shorten(heading, 120, placeholder=" …"), x=0.01, ha="left", size=9)
    return [list(strip.subplots(1, across, squeeze=False)[0]) for strip in strips]


def legend(figure: Figure, keys: Mapping[str, Line2D]) -> None:
    widths = sorted((len(name) + 8 for name in keys), reverse=True)
    if keys:
        columns = max(1, sum(total <= 125 for total in accumulate(widths)))
        figure.legend(list(keys.values()), list(keys), loc="outside lower center", ncols=columns)


def logarithmic(axis: Axis, low: float, high: float, most: int = 6) -> None:
    """Labels a logarithmic axis with plain numbers, in the finest steps that fit."""
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = [power * step for power in powers for step in steps if low <= power * step <= high]
        if len(ticks) <= most:
            break
    axis.set_major_locator(FixedLocator(ticks, most) if ticks[1:] else MaxNLocator(most - 1))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(tick)


def tick(value: float, _: object = None) -> str:
    if 0 < abs(value) < 1:
        return np.format_float_positional(value, 10, trim="-")
    return f"{value / 1000:,.10g}k" if abs(value) >= 100_000 else f"{value:,.10g}"


def dots(
    name: str,
    trials: pd.DataFrame,
    panels: Mapping[str, Sequence[Mark]],
    palette: Palette,
    ratios: bool = False,
    shared: bool = False,
) -> Chart | None:
    """Builds a dot plot with one panel per entry of `panels`, whose key labels the x axis."""
    panels = {heading: marks for heading, marks in panels.items() if marks}
    everything = [
        mark for marks in sorted(panels.values(), key=len, reverse=True) for mark in marks
    ]
    if not everything:
        return None
    all_rows = list(dict.fromkeys(mark.row for mark in everything))
    rows, shown = all_rows[:_MOST_ROWS], [mark.level for mark in everything]
    names = [
        textwrap.wrap(row, 46 if len(panels) < 3 else 32, break_on_hyphens=False) for row in rows
    ]
    # Each level in a row has a line of its own, so that no mark hides another.
    present = {(mark.row, mark.level) for mark in everything}
    heights: dict[tuple[str, Scalar], float] = {}
    edges = [0.0]
    for row, lines in zip(rows, names, strict=True):
        levels = [level for level in palette.levels if (row, level) in present]
        size = max(len(levels), 1.7 * len(lines)) + 1
        first = edges[-1] + (size - len(levels) + 1) / 2
        heights |= {(row, level): first + place for place, level in enumerate(levels)}
        edges.append(edges[-1] + size)

    def draw(figure: Figure) -> None:
        figure.set_size_inches(WIDTH_IN, 1.5 + 0.09 * edges[-1])
        all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
        for axes, (heading, marks) in zip(all_axes, panels.items(), strict=True):
            _dot_panel(axes, [mark for mark in marks if mark.row in rows], heights, palette)
            across = axes.get_yaxis_transform()
            axes.hlines(edges, 0, 1, "#e4e7eb", linewidth=0.8, transform=across)
            axes.set(yticks=[], ylim=(edges[-1], 0))
            _dot_scale(axes, everything if shared else marks, ratios)
            axes.set_xlabel(textwrap.fill(heading, 76 // len(panels)))
        centres = [(top + bottom) / 2 for top, bottom in pairwise(edges)]
        all_axes[0].set_yticks(centres, map("\n".join, names))
        stopped = _AT_LEAST if any(mark.at_least for mark in everything) else {}
        legend(figure, palette.keys(shown, linestyle="") | stopped)

    title, caption = title_and_note(name, trials)
    if len(all_rows) > len(rows):
        caption += " " + labels.WORDING["first_rows"].format(len(rows), len(all_rows))
    return Chart(name, title, caption, draw)


def _dot_panel(
    axes: Axes, marks: Sequence[Mark], heights: Mapping[tuple[str, Scalar], float], palette: Palette
) -> None:
    for level in palette.levels:
        style: dict[str, Any] = palette.style(level) | {"linestyle": ""}
        for at_least, look in ((False, style), (True, style | {"marker": ">", "mfc": "white"})):
            if drawn := [
                mark for mark in marks if (mark.level, mark.at_least) == (level, at_least)
            ]:
                value, low, high = np.array([astuple(mark.estimate) for mark in drawn], float).T
                places = [heights[mark.row, level] for mark in drawn]
                axes.hlines(places, low, high, style["color"])
                axes.plot(value, places, clip_on=False, **look)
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
        axes.xaxis.set_major_formatter(tick)
    if ratios:
        axes.axvline(1, color=INK, linewidth=0.9)


def of_metrics(
    name: str, trials: pd.DataFrame, metrics: Sequence[str], palette: Palette, rows: Sequence[str]
) -> Chart | None:
    """Plots each metric's mean and range, split by as many factors as fit, `rows` factors first."""
    if not (metrics := measured(trials, metrics)):
        return None
    names = [column for column in naming(trials) if column != palette.factor]
    trials = only(
        trials.filter([*names, palette.factor, "outcome", "emulated", *metrics]), MEASURED
    )
    factors: list[str] = []
    for factor in dict.fromkeys([*(column for column in rows if column in names), *names]):
        fits = not factors or len(Cells(trials, [*factors, factor])) <= _MOST_ROWS * 0.6
        if fits and splitting(trials, [palette.factor, *factors], [factor]):
            factors.append(factor)
    pooled = splitting(trials, [palette.factor, *factors], names)
    cells = Cells(trials, [*factors, palette.factor])
    panels = {labels.title(metric): _marks(cells, metric, pooled, palette) for metric in metrics}
    one_unit = len({*map(labels.unit, metrics)}) == 1 and bool(labels.unit(metrics[0]))
    chart = dots(name, trials, panels, palette, shared=one_unit)
    settings = listing(labels.heading(factor).lower() for factor in pooled)
    caption = labels.WORDING["range_over" if pooled else "range"].format(settings)
    if ended(trials, STOPPED).any():
        caption += " " + labels.WORDING["only_finished"]
    return chart and replace(chart, caption=f"{chart.caption} {caption}".strip())


def _marks(cells: Cells, metric: str, pooled: Sequence[str], palette: Palette) -> list[Mark]:
    """Returns a mark per cell: its mean, and the range of its repeats or pooled settings."""
    trials, bounded = cells.trials, metric in BOUNDED
    figures = values(trials, metric, MEASURED if bounded else COMPLETED) / labels.scale(metric)
    if pooled:
        settings = Cells(trials, [*cells.factors, *pooled])
        means, figures = settings.mean(figures), np.full(len(trials), np.nan)
        figures[settings.firsts] = means
    stopped = cells.any(ended(trials, STOPPED)) & bounded
    ranges = zip(cells.mean(figures), cells.least(figures), cells.most(figures), strict=True)
    rows = [name for name in cells.factors if name != palette.factor]
    marks = []
    for levels, (mean, low, high), at_least in zip(cells.levels, ranges, stopped, strict=True):
        if not np.isnan(mean):
            estimate = Estimate(mean) if at_least else Estimate(mean, low, high)
            marks.append(
                Mark(labels.label(levels, rows), levels[palette.factor], estimate, at_least)
            )
    return marks
