"""Draws a metric against one factor, with a line for each tunnel or hypervisor."""

import math
import textwrap
from collections.abc import Sequence
from itertools import chain, product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from secmig.analysis.load.frames import Row
from secmig.analysis.present import figures, labels
from secmig.analysis.present.blocks import title_and_note
from secmig.analysis.present.figures import INK, Palette
from secmig.analysis.stats.cells import (
    MEASURED,
    STOPPED,
    Cells,
    Floats,
    ended,
    levels_of,
    measured,
    naming,
    only,
    values,
)
from secmig.records.display.blocks import Chart
from secmig.records.units import GIB, KIB, MIB

_MOST_PANELS = 12
#: The width of a figure, in digits of a tick label.
_DIGITS_ACROSS = 110
#: Where cells that did not finish are marked, as a share of the panel's height.
_UNFINISHED_AT = 0.94

#: The levels that are constant within a panel, and its trials.
Condition = tuple[Row, pd.DataFrame]


def by_condition(
    name: str, trials: pd.DataFrame, swept: str, metric: str, palette: Palette
) -> Chart | None:
    """Plots `metric` against `swept`, with a panel for each combination of the other factors."""
    trials = trials[~np.isnan(values(trials, swept, MEASURED))]
    held = [
        factor for factor in naming(trials) if factor not in (swept, palette.factor, "fill_bytes")
    ]
    narrow = trials.filter([*held, swept, metric, palette.factor, "outcome", "emulated"])
    conditions = [
        (levels, group)
        for levels, group in Cells(narrow, held)
        if len(levels_of(group, swept)) > 1 and measured(group, [metric])
    ]
    return chart(name, conditions, swept, [metric], palette)


def chart(
    name: str, conditions: Sequence[Condition], swept: str, metrics: Sequence[str], palette: Palette
) -> Chart | None:
    """Plots `metrics` against `swept`: a panel per condition, or a row of them if several."""
    if not (conditions and metrics):
        return None
    shown = conditions[:_MOST_PANELS]
    trials = pd.concat([group for _, group in shown])

    def draw(figure: Figure) -> None:
        headings = [labels.label(levels) for levels, _ in shown]
        if len(metrics) > 1:
            across = len(metrics)
            all_axes = [*chain(*figures.panel_rows(figure, headings, across))]
        else:
            across = 2 if len(shown) == 4 else min(len(shown), 3)
            down = math.ceil(len(shown) / across)
            figure.set_size_inches(figures.WIDTH_IN, 0.9 + 2.4 * down)
            all_axes = [
                figure.add_subplot(down, across, place, title=textwrap.fill(heading, 100 // across))
                for place, heading in enumerate(headings, 1)
            ]
        for axes, ((_, group), metric) in zip(all_axes, product(shown, metrics), strict=True):
            _panel(axes, group, swept, metric, palette, _DIGITS_ACROSS / across - 8)
        keys = palette.keys(levels_of(trials, palette.factor), mfc="none")
        if ended(trials, STOPPED).any():
            keys["stopped in one repeat or more"] = Line2D([], [], color=INK, marker="x", ls="")
        figures.legend(figure, keys)

    title, caption = title_and_note(name, trials)
    if len(conditions) > len(shown):
        caption += " " + labels.WORDING["first_rows"].format(len(shown), len(conditions))
    return Chart(name, title, f"{caption} {labels.WORDING['range']}".strip(), draw)


def _panel(
    axes: Axes, trials: pd.DataFrame, swept: str, metric: str, palette: Palette, digits: float
) -> None:
    """Plots mean and range against `swept`. A cell with a stopped repeat gets an x, not a mean."""
    trials = only(trials, MEASURED)
    levels = np.unique(values(trials, swept, MEASURED))
    places = _x_axis(axes, levels, swept, digits)
    lines, highest = Cells(trials, [palette.factor]), 0.0
    for order, (line, group) in enumerate(lines):
        cells, style = Cells(group, [swept]), palette.style(line[palette.factor])
        at = places[np.searchsorted(levels, cells.least(values(group, swept, MEASURED)))]
        # Markers are hollow, and markers and bars shrink with each line, so none hides another.
        share = 1 - order / len(lines)
        style |= {"markersize": 2.5 + 6 * share, "markerfacecolor": "none", "linewidth": 1.2}
        stopped = cells.any(ended(group, STOPPED))
        done = np.where(stopped[cells.ids], np.nan, values(group, metric) / labels.scale(metric))
        axes.plot(at, cells.mean(done), clip_on=False, **style)
        axes.vlines(
            at, cells.least(done), cells.most(done), style["color"], alpha=0.35, lw=5 * share
        )
        highest = np.nanmax(done, initial=highest)
        if stopped.any():
            at += (order - (len(lines) - 1) / 2) * 1.2 / digits * np.ptp(places)
            top = np.full(stopped.sum(), _UNFINISHED_AT)
            by_height = axes.get_xaxis_transform()
            axes.plot(at[stopped], top, "x", color=style["color"], mew=1.5, transform=by_height)
    highest = 1.1 * highest or 1
    steps = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, highest)
    ticks = {step: figures.tick(step) for step in steps if step <= 0.96 * highest}
    if ended(trials, STOPPED).any():
        # The band of stopped cells lies above the scale, so that no value can be read off it.
        band = 2 * _UNFINISHED_AT - 1
        axes.fill_between([0, 1], band, 1, color="#f0f2f4", transform=axes.transAxes)
        highest /= band
        ticks[_UNFINISHED_AT * highest] = "stopped"
    axes.set_yticks(list(ticks), ticks.values())
    axes.set(ylabel=textwrap.fill(labels.title(metric), 24), ylim=(0, highest))


def _x_axis(axes: Axes, levels: Floats, swept: str, digits: float) -> Floats:
    """Sets up the x axis, which is `digits` characters wide, and returns each level's position.

    The axis is linear if the levels are close, and otherwise logarithmic, with zero and
    "unlimited" one step beyond its ends.
    """
    places, finite = levels.copy(), (levels > 0) & np.isfinite(levels)
    if not (finite.all() and levels[-1] <= 16 * levels[0]):
        logs = np.log2(levels[finite]) if finite.any() else np.zeros(1)
        step = max(1, np.ptp(logs) / 4)
        places = np.where(levels > 0, logs.max() + step, logs.min() - step)
        places[finite] = logs
    title, scale = labels.title(swept), labels.scale(swept)
    if labels.unit(swept) == "MiB" and not MIB <= levels[0] <= levels[-1] < GIB:
        unit, scale = ("KiB", KIB) if levels[0] < MIB else ("GiB", GIB)
        title = f"{labels.heading(swept)} ({unit})"
    margin, names, free = 0.14 * np.ptp(places), [], -np.inf
    digit = (np.ptp(places) + 2 * margin) / digits
    for place, level in zip(places, levels / scale, strict=True):
        name = (
            "max"
            if np.isinf(level)
            else f"{round(level) if level >= 100 else float(f'{level:.3g}'):g}"
        )
        # A label that would touch the one before it is left out.
        fits = place - len(name) * digit / 2 >= free
        names.append(name if fits else "")
        free = place + (len(name) / 2 + 0.7) * digit if fits else free
    axes.set_xticks(places, names)
    axes.set(xlabel=title, xlim=(places[0] - margin, places[-1] + margin))
    return places
