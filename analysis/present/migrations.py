"""Lays out the report on live migration."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.load.sources import Sources
from secmig.analysis.present import figures, labels, overview, proofs, sweeps, tables, timelines
from secmig.analysis.present.blocks import Exhibit, Part, Sections, number
from secmig.analysis.present.figures import Palette
from secmig.analysis.present.labels import WORDING, title
from secmig.analysis.stats import bottleneck, costs
from secmig.analysis.stats.cells import (
    ATTEMPTED,
    MEASURED,
    Cells,
    faulted,
    flagged,
    holds,
    measured,
    naming,
    only,
    ordinary,
    several_guests,
    tuned,
    values,
    varying,
    where,
    with_disk,
)
from secmig.analysis.stats.comparison import Comparison, Contrast, compare
from secmig.analysis.stats.costs import NEVER_POOLED
from secmig.analysis.stats.derived import WINDOWS
from secmig.analysis.stats.levels import DOWNTIME, ENDS, RATE, TIME, UNLIMITED, UNTUNED, WRITE_RATE
from secmig.records.display.blocks import Entry, TextTable
from secmig.records.display.text import NOTHING
from secmig.records.factors import Scalar
from secmig.records.proofs import MEMORY, WRITES
from secmig.records.tunnel import tunnel_name

VARIANTS = ("tunnel", *UNTUNED, "storage", "disk_tunnel")

_ROWS = ("mode", "hypervisor", "route", "workload", "working_set_bytes")
_INNER = ("route", "tunnel")
_PRINCIPAL = (TIME, DOWNTIME, RATE)
_DOWNTIMES = (
    *("downtime_expected_ms", "downtime_reported_ms", DOWNTIME),
    *("downtime_round_trip_ms", "workload_stall_ms"),
)
_PAGES = ("pages_dirtied", "dirty_pages", "pages_sent", "network_faults")
_LOST = ("workload_slowdown_pct", "work_lost_s")
_CPU = tuple(f"{end}_cpu_per_gib_s" for end in ENDS)
#: A service is overloaded if its median latency exceeds this percentage of the request interval.
_BEHIND_PCT = 300
#: With fewer requests than this, p99 is simply the slowest request.
_FEWEST = 100


def part(sources: Sources, everything: pd.DataFrame, palette: Palette) -> Part:
    more = {"Worst downtime (ms)": tables.worst(DOWNTIME)}
    for metric in measured(everything, ["pages_dirtied", "dirty_pages"]):
        more[title(metric)] = tables.mean_count(metric)
    layout = overview.Layout((*NEVER_POOLED, "storage"), VARIANTS, "tunnel", TIME, TIME, more)
    trials = everything[~faulted(everything)]
    usual = trials[ordinary(trials)]

    def dots(name: str, metrics: Sequence[str]) -> Exhibit | None:
        return figures.of_metrics(name, trials, metrics, palette, _ROWS)

    def means(name: str, metrics: Sequence[str]) -> Exhibit | None:
        return tables.of_means(name, trials, _INNER, metrics)

    def swept(name: str, metric: str) -> Exhibit | None:
        return sweeps.by_condition(
            f"{name}-by-working-set", trials, "working_set_bytes", metric, palette
        )

    rates = [f"throughput_{window}_bytes_per_s" for window in WINDOWS]
    pages = tables.means(trials, [*_PAGES, "zero_pages", "rounds", "destination_minor_faults"])
    if (reason := "pages_dirtied_reason") in trials:
        pages[labels.heading(reason)] = tables.distinct(reason)
    sections: Sections = {
        "Disks": _disks(trials),
        "Services": _services(sources, everything, palette),
        "Tuning": _tuning(trials[~several_guests(trials)]),
        "Drain": _drain(sources, trials),
        "Faults": [_faults(everything)],
        "Time": [
            dots("total-time", [TIME, RATE]),
            swept("time", TIME),
            swept("bandwidth", RATE),
            sweeps.by_condition("time-by-write-rate", trials, WRITE_RATE, TIME, palette),
            tables.of_ratios("tunnel-ratios", tunnel_ratios(usual, _PRINCIPAL), usual),
            tables.of_ratios("hypervisor-ratios", ratios(usual, "hypervisor", _PRINCIPAL), usual),
        ],
        "Downtime": [
            dots("downtime", _DOWNTIMES[1:]),
            swept("reported-downtime", "downtime_reported_ms"),
            swept("downtime", DOWNTIME),
            means("downtimes", [*_DOWNTIMES, "probe_noise_ms"]),
        ],
        "Memory": [
            dots("pages", _PAGES),
            swept("pages", "pages_sent"),
            swept("network-faults", "network_faults"),
            swept("minor-faults", "destination_minor_faults"),
            timelines.remaining(sources, trials, palette),
            tables.of_cells("memory", only(trials, MEASURED), _INNER, pages),
        ],
        "Workload": [
            timelines.netperf(sources, trials, palette),
            timelines.progress(sources, trials, palette),
            means("workload", [*_LOST, *(f"build_{window}_s" for window in WINDOWS)]),
            dots("crypto-throughput", rates),
            tables.of_means(
                "crypto-in-flight",
                where(trials, workload="crypto"),
                _INNER,
                [*rates, *(f"workload_cpu_{window}_pct" for window in WINDOWS)],
            ),
        ],
        "CPU and bottleneck": [dots("cpu", _CPU), _bottlenecks(only(trials, MEASURED))],
        "Every cell": [
            tables.every_cell(everything, _INNER, [TIME, "total_time_reported_s", *_PRINCIPAL[1:]])
        ],
    }
    return Part("Live migration", *overview.first_screen(everything, layout, palette), sections)


def ratios(
    trials: pd.DataFrame,
    by: str,
    metrics: Sequence[str],
    apart: Sequence[str] = NEVER_POOLED,
    baseline: Scalar = None,
) -> list[Comparison]:
    """Compares each level of `by` with the baseline, separately for each level of `apart`."""
    baseline = baseline or costs.baseline_of(trials, by)
    if baseline is None or by not in varying(trials):
        return []
    levels = len(Cells(trials, [by]))
    per = [name for name in apart if len(Cells(trials, [by, name])) > levels]
    return compare(trials, Contrast(by, baseline, metrics, per))


def tunnel_ratios(
    trials: pd.DataFrame, metrics: Sequence[str], apart: Sequence[str] = NEVER_POOLED
) -> list[Comparison]:
    """Compares tunnels with a plaintext baseline; `command:` tunnels get their own baseline."""
    by_command = holds(trials, ["tunnel"], lambda cell: tunnel_name(cell["tunnel"]).is_command)
    command = costs.baseline_of(trials, "tunnel", commands=True)
    of_commands = ratios(trials[by_command], "tunnel", metrics, apart, command) if command else []
    return ratios(trials[~by_command], "tunnel", metrics, apart) + of_commands


def _against(others: pd.DataFrame, varied: Sequence[str], metric: str) -> tables.Column:
    return lambda cells: map(tables.multiple, costs.against(cells, others, varied, metric))


def _bottlenecks(trials: pd.DataFrame) -> TextTable | None:
    if not measured(trials, [*_CPU, RATE]):
        return None
    columns = {title(metric): tables.mean_of_all(metric) for metric in measured(trials, _CPU)}
    columns["Link used (%)"] = lambda cells: (
        number(100 * share or None, 2) for share in bottleneck.share(cells, RATE, "link_mbit_s")
    )
    return tables.of_cells("bottlenecks", trials, _INNER, columns | {"Bottleneck": tables.limits()})


def _disks(trials: pd.DataFrame) -> list[Exhibit | None]:
    if (moved := trials[with_disk(trials)]).empty:
        return []
    usual, metrics = trials[ordinary(trials)], [TIME, "host_cpu_s", "guest_cpu_s"]
    disks = usual[with_disk(usual)]
    # Measure disk copy and tunnel costs on unencrypted storage, if the study has such cells.
    plain = where(disks, storage="plain") if flagged(disks, "storage", "plain").any() else disks
    apart = [name for name in (*NEVER_POOLED, "tunnel") if name in varying(disks)]
    per = [name for name in apart if name != "disk_bytes"]
    both = pd.concat([plain, usual[~with_disk(usual)]])
    layers = compare(both, Contrast("disk_bytes", None, metrics, per))
    layers += tunnel_ratios(plain, metrics) + ratios(disks, "storage", metrics)
    copied = [TIME, "disk_time_s", "disk_bytes_sent", "bytes_sent"]
    return [
        tables.of_ratios("disk-ratios", layers, disks),
        tables.of_means("disk-copies", moved, ["tunnel"], copied),
    ]


def _total(metric: str) -> tables.Column:
    """Builds a column of each cell's total count, a lower bound if some trial lacks the count."""

    def texts(cells: Cells) -> Iterable[Entry]:
        counts = values(cells.trials, metric, ATTEMPTED)
        for total, lacking in zip(cells.total(counts), cells.count(np.isnan(counts)), strict=True):
            yield "unknown" if lacking and not total else number(round(total), at_least=lacking > 0)

    return texts


def _service_cautions(cells: Cells) -> Iterable[str]:
    guests = np.nan_to_num(values(cells.trials, "concurrent", MEASURED), nan=1)
    doubts = {
        "behind": values(cells.trials, "latency_to_interval_pct", MEASURED) > _BEHIND_PCT,
        "few": values(cells.trials, "requests_during", MEASURED) / guests < _FEWEST,
    }
    for counts in zip(*map(cells.count, doubts.values()), strict=True):
        cautions = (WORDING["services"][name] for name, n in zip(doubts, counts, strict=True) if n)
        yield ", ".join(cautions) or NOTHING


def _services(sources: Sources, trials: pd.DataFrame, palette: Palette) -> list[Exhibit | None]:
    served = only(trials[flagged(trials, "workload", "redis", "postgres")], ATTEMPTED)
    if served.empty:
        return []
    latencies = [f"request_p{share}{when}_ms" for share in (50, 99) for when in ("_before", "")]
    counts = ("requests_failed", "connections_dropped", "writes_lost", "writes_acknowledged")
    columns = {title(metric): tables.mean_of_all(metric) for metric in latencies}
    columns[title("request_max_ms")] = tables.worst("request_max_ms")
    columns |= {title(metric): _total(metric) for metric in counts}
    columns |= {"Writes checked": proofs.state(WRITES), "Caution": _service_cautions}
    table = tables.of_cells("services", served, ["tunnel"], columns)
    return [table, timelines.latency(sources, served, palette)]


def _tuning(trials: pd.DataFrame) -> list[Exhibit | None]:
    with_tuning, untuned = only(trials[tuned(trials)], MEASURED), trials[~tuned(trials)]
    columns = {
        f"{labels.heading(metric)} ÷ untuned": _against(untuned, [*UNTUNED], metric)
        for metric in (TIME, DOWNTIME)
    }
    apart = [name for name in NEVER_POOLED if name in varying(trials)]
    # Compression lowers the rate on the wire, which then says nothing of the transport's limit.
    free = flagged(trials, "link_mbit_s", UNLIMITED) & flagged(trials, "compression", None, "none")
    ceilings = tables.means(trials[free], [RATE]) | {"Bottleneck": tables.limits()}
    return [
        None
        if with_tuning.empty
        else tables.of_groups("tuning", with_tuning, apart, VARIANTS, columns),
        tables.of_cells("ceilings", only(trials[free], MEASURED), VARIANTS, ceilings),
    ]


def _drain(sources: Sources, trials: pd.DataFrame) -> list[Exhibit | None]:
    if (several := only(trials[several_guests(trials)], MEASURED)).empty:
        return []
    single = trials[~several_guests(trials)]
    columns = tables.means(several, [TIME, RATE])
    columns |= {
        "÷ one guest": _against(single, ["concurrent"], TIME),
        "Bottleneck": tables.limits(),
    }
    names = [*dict.fromkeys(["tunnel", *naming(several), "concurrent"])]
    guests = pd.DataFrame(
        guest
        | {name: row.get(name) for name in (*names, "outcome", "emulated")}
        | {"number": place}
        for row in frames.rows(several)
        if (series := sources.series(row))
        for place, guest in enumerate(series.guests, 1)
    )
    blocks: list[Exhibit | None] = [
        tables.of_groups("drain", several, names[1:], ["tunnel"], columns)
    ]
    if not guests.empty:
        users = [f"{end}_{user}_cpu_s" for end in ENDS for user in ("tunnel", "migration", "vcpu")]
        means = tables.means(guests, [TIME, DOWNTIME, *users])
        blocks.append(tables.of_groups("guests", guests, names, ["number"], means))
    return blocks


def _fates(cells: Cells) -> Iterable[str]:
    for fates in cells.split(frames.column(cells.trials, "guest_fate").astype(object).fillna("")):
        tally = sorted(Counter(fates).items())
        yield ", ".join(f"{WORDING['fates'].get(fate, fate)} {n}/{len(fates)}" for fate, n in tally)


def _faults(trials: pd.DataFrame) -> TextTable | None:
    columns = {"Guest": _fates, "Memory checked": proofs.state(MEMORY)}
    columns[title(DOWNTIME)] = tables.averaged(DOWNTIME)
    columns["÷ uncut"] = _against(trials[~faulted(trials)], ["fault"], DOWNTIME)
    return tables.of_cells("faults", only(trials[faulted(trials)], ATTEMPTED), ["tunnel"], columns)
