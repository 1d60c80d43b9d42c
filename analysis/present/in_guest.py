"""Lays out the reports of in-guest benchmarks, and of CSV files of an unknown kind."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from secmig.analysis.load.sources import Sources
from secmig.analysis.present import figures, labels, models, overview, sweeps, tables
from secmig.analysis.present.blocks import Exhibit, Part, Sections, number, table_of
from secmig.analysis.present.figures import Palette
from secmig.analysis.present.labels import WORDING, label
from secmig.analysis.present.migrations import ratios
from secmig.analysis.stats import factorial, intervals
from secmig.analysis.stats.cells import (
    COMPLETED,
    MEASURED,
    Cells,
    flagged,
    levels_of,
    measured,
    naming,
    only,
    splitting,
    values,
    varying,
)
from secmig.analysis.stats.comparison import metrics_in
from secmig.analysis.stats.scaling import doubling
from secmig.records.columns import FACTORS, METRICS
from secmig.records.display.blocks import Rows, TextTable
from secmig.records.display.text import NOTHING, listing
from secmig.records.errors import InputError

TIMES = ("encrypt_time_s", "decrypt_time_s")
_LOADS = ("encrypt_cpu_pct", "decrypt_cpu_pct")
_WORK = (*TIMES, *_LOADS)
_SPEED = "encrypt_throughput_bytes_per_s"
_CIPHER = ("algorithm", "key_bits", "cipher_mode", "library", "threads", "size_bytes")
_MACHINE = ("execution", "recorded_in")
#: The preferred baseline level of each factor in the "Other choices" section.
_CHOICES = {"library": "pycryptodome", "cipher_mode": "cbc", "storage": "plain"}
_CHOICES |= {"cpu_model": "host", "data_kind": "random"}
_DOUBLED = ("size_bytes", "key_bits", "vcpus", "threads")
_HELD = ("cipher_mode", "library", "storage", "cpu_model", "host", *_MACHINE)
_DESIGN = ("algorithm", "key_bits", "clients", "requests")
_BASELINES = {"pi": "pi_time_s", "stream": "stream_triad_bytes_per_s"}
_BASELINES |= {"iperf": "iperf_received_mbit_s"}
_RPC_CONFIDENCE = 0.9
_MOST_PLOTS, _MOST_ALGORITHMS = 4, 12


def crypto(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Part:
    shown = _SPEED if _SPEED in trials else TIMES[0]
    named = ("algorithm", "key_bits", "cipher_mode", "library", "storage", "cpu_model")
    rows = ("size_bytes", "vcpus", "threads", *named[2:], "execution")
    more = {labels.title(metric): tables.mean_of_all(metric) for metric in measured(trials, _WORK)}
    more.pop(labels.title(shown), None)
    layout = overview.Layout(("recorded_in", *named[:2]), rows, "hypervisor", shown, TIMES[0], more)
    speeds = [_SPEED, "decrypt_throughput_bytes_per_s"] if _SPEED in trials else TIMES
    choices = []
    for factor, usual in _CHOICES.items():
        chosen = trials[~flagged(trials, factor, None)]
        if levels := levels_of(only(chosen, COMPLETED), factor):
            baseline = usual if usual in levels else levels[0]
            choices += ratios(chosen, factor, TIMES[:1], ["algorithm"], baseline)
    hypervisors = ratios(trials, "hypervisor", _WORK, [])
    hypervisors += ratios(trials, "hypervisor", TIMES, ["algorithm"])
    sections: Sections = {
        "Size, key and cores": [
            _sweep(only(trials, COMPLETED), name, palette) for name in _DOUBLED
        ],
        "Each algorithm": [
            *_each_algorithm(only(trials, COMPLETED), palette),
            _algorithms(only(trials, COMPLETED)),
            _doubling(only(trials, COMPLETED)),
        ],
        "Hypervisors": [
            tables.of_ratios("hypervisor-ratios", hypervisors, trials),
            _correlations(trials),
        ],
        "Other choices": [tables.of_ratios("choices", choices, trials)],
        "Every cell": [tables.every_cell(trials, _CIPHER, METRICS["crypto"])],
    }
    chart = figures.of_metrics("cipher-speed", trials, speeds, palette, named)
    return Part(
        "Ciphers in the guest", overview.first_screen(trials, layout, palette)[0], chart, sections
    )


def _sweep(trials: pd.DataFrame, swept: str, palette: Palette) -> Exhibit | None:
    """Plots time and CPU load against `swept`, for each algorithm at its best-covered setting."""
    conditions = []
    for _, group in Cells(trials[~np.isnan(values(trials, swept))], ["algorithm"]):
        held = [name for name in ("algorithm", *_DOUBLED) if name != swept]
        # A factor whose level follows from the others is not held constant.
        others = [name for name in naming(group) if name in FACTORS]
        held += splitting(group, [*held, swept, palette.factor], others)
        best = max(
            Cells(group, held), key=lambda pair: len(Cells(pair[1], [swept, palette.factor]))
        )
        if len(levels_of(best[1], swept)) > 1:
            conditions.append(best)
    return sweeps.chart(f"cipher-by-{swept}", conditions, swept, measured(trials, _WORK), palette)


def _each_algorithm(trials: pd.DataFrame, palette: Palette) -> Iterable[Exhibit]:
    algorithms = islice(Cells(trials, ["algorithm"]), _MOST_ALGORITHMS)
    for count, (levels, group) in enumerate(algorithms, 1):
        if chart := figures.of_metrics("cipher-cells", group, _WORK, palette, _DOUBLED):
            yield replace(chart, name=f"cipher-{count}", title=f"{label(levels)}: {chart.title}")


def _algorithms(trials: pd.DataFrame) -> TextTable:
    """Tabulates each algorithm's mean time and CPU load, and the encrypt/decrypt correlations."""
    cells = Cells(trials, varying(trials))
    means = trials.take(cells.firsts).filter(["algorithm", "hypervisor"])
    means = means.assign(**{metric: cells.mean(values(trials, metric)) for metric in _WORK})
    rows: Rows = [
        [
            label(levels) or "all",
            *(models.with_deviation(group[name].mean(), group[name].std()) for name in _WORK),
            *(
                number(intervals.pearson(group[encrypt], group[decrypt]))
                for encrypt, decrypt in (TIMES, _LOADS)
            ),
        ]
        for levels, group in Cells(means, ["algorithm", "hypervisor"])
    ]
    columns = ["Algorithm", *map(labels.title, _WORK), "Time (r)", "CPU (r)"]
    return table_of("algorithms", columns, {"": rows}, trials)


def _correlations(trials: pd.DataFrame) -> TextTable:
    groups: dict[str, Rows] = {}
    for comparison in ratios(trials, "hypervisor", _WORK, ["algorithm"]):
        if len(comparison.ratio.cells) > 1 and comparison.ratio.correlation is not None:
            heading = (
                f"{labels.heading(comparison.ratio.metric)} with that of {comparison.baseline}"
            )
            row = [tables.subject(comparison), number(comparison.ratio.correlation)]
            groups.setdefault(heading, []).append(row)
    return table_of("correlations", ["", "r"], groups, trials)


def _doubling(trials: pd.DataFrame) -> TextTable:
    groups: dict[str, Rows] = {}
    for levels, group in Cells(trials, ["algorithm", "hypervisor"]):
        for metric in measured(group, _WORK):
            if estimates := doubling(group, metric, _DOUBLED, _HELD):
                row = [label(levels), *(tables.interval(estimates.get(name)) for name in _DOUBLED)]
                groups.setdefault(labels.heading(metric), []).append(row)
    return table_of("doubling", ["", *map(labels.heading, _DOUBLED)], groups, trials)


def disk(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Part:
    ways = ("storage", "disk_cipher", "sector_size_bytes")
    loads = [name for name in varying(trials) if name not in ways]
    more = {labels.title("latency_p99_ms"): tables.mean_of_all("latency_p99_ms")}
    layout = overview.Layout(loads, ways, "storage", "iops", "iops", more)
    costs = ratios(trials, "storage", METRICS["disk"], [*loads, *ways[1:]])
    sections: Sections = {
        "Cost of encryption": [tables.of_ratios("storage-ratios", costs, trials)],
        "Every cell": [tables.every_cell(trials, ways, METRICS["disk"])],
    }
    return Part("Disk encryption", *overview.first_screen(trials, layout, palette), sections)


def rpc(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Part:
    apart = ("phase", "recorded_in")
    layout = overview.Layout(
        apart, (*_DESIGN, "execution"), "hypervisor", "overall_ms", "overall_ms"
    )
    place = [name for name in naming(trials) if name not in _DESIGN]
    sections: Sections = {}
    for count, (levels, phase) in enumerate(Cells(only(trials, MEASURED), place), 1):
        plot = f"rpc-residuals-{count}" if count <= _MOST_PLOTS else None
        times = tables.of_means("times", phase, _DESIGN, METRICS["rpc"])
        sections[f"Phase: {label(levels) or 'all'}"] = [times, *_effects(phase, plot)]
    return Part("A secured service", *overview.first_screen(trials, layout, palette), sections)


def _effects(trials: pd.DataFrame, plot: str | None) -> list[Exhibit]:
    """Tabulates factorial effects on log10 of each RPC time. `plot` names the residuals chart."""
    factors = factorial.crossed_factors(trials, _DESIGN)
    try:
        fitted = {
            metric: factorial.fit(trials, metric, factors, True, _RPC_CONFIDENCE)
            for metric in measured(only(trials, COMPLETED), METRICS["rpc"] if factors else ())
            if np.nanmin(values(trials, metric)) > 0
        }
    except InputError as error:
        return [table_of("no-effects", ["Reason"], {"": [[str(error)]]})]
    if not fitted:
        return []
    groups = {labels.heading(name): models.table(model).rows for name, model in fitted.items()}
    table = replace(models.table(next(iter(fitted.values())), "log10 time"), groups=groups)
    overall = fitted.get("overall_ms")
    if plot and overall and overall.repeated:
        return [table, models.residuals(plot, overall)]
    return [table]


def platform(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Part:
    groups: dict[str, Rows] = {}
    sections: Sections = {}
    principal = {}
    for benchmark, metric in _BASELINES.items():
        named = flagged(trials, "benchmark", benchmark)
        if (group := trials[named | ~np.isnan(values(trials, metric, MEASURED))]).empty:
            continue
        layout = overview.Layout(
            ("recorded_in",), ("hypervisor", "nic", "execution"), "hypervisor", metric, metric
        )
        table = overview.first_screen(group, layout, palette)[0]
        for heading, rows in table.groups.items():
            # A row has no cost column if only one hypervisor ran, so a blank one is inserted.
            padded = [row if len(row) == 5 else [*row[:2], NOTHING, *row[2:]] for row in rows]
            groups[listing([labels.title(metric), heading])] = padded
        metrics = [name for name in METRICS["platform"] if name.startswith(benchmark)]
        principal[metric] = table.notes
        sections[WORDING["benchmarks"][benchmark]] = [
            tables.every_cell(group, ("hypervisor", "nic"), metrics),
            tables.of_ratios(
                "hypervisor-ratios", ratios(group, "hypervisor", metrics, ["nic"]), group
            ),
        ]
    table = table_of("overview", WORDING["columns"]["platform"], groups, trials)
    chart = figures.of_metrics("first", trials, [*principal], palette, ["nic"])
    notes = dict.fromkeys(note for notes in principal.values() for note in notes)
    return Part("Platform baselines", replace(table, notes=[*notes]), chart, sections)


def general(sources: Sources, trials: pd.DataFrame, palette: Palette) -> Part:
    metrics = measured(trials, metrics_in(trials))
    few = (name for name in varying(trials) if len(levels_of(trials, name)) <= 8)
    chart = figures.of_metrics(
        "first", trials, metrics[:3], Palette.of(trials, next(few, "kind")), ()
    )
    table = tables.every_cell(trials, (), metrics)
    assert table
    return Part(
        "Measurements",
        table if metrics else replace(table, notes=[WORDING["no_metric"]]),
        chart,
        {},
    )
