"""Puts a report together from the kinds of study that its sources hold."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.load.sources import Run, Sources
from secmig.analysis.present import (
    answers,
    ceilings,
    in_guest,
    labels,
    migrations,
    overview,
    proofs,
    repeat,
    tables,
)
from secmig.analysis.present.blocks import Part, Report, Sections, table_of
from secmig.analysis.present.figures import Palette
from secmig.analysis.present.labels import WORDING
from secmig.analysis.present.wording import sentences
from secmig.analysis.stats import claims, evidence, trust
from secmig.analysis.stats.cells import ATTEMPTED, flagged, levels_of, only, prepared
from secmig.analysis.stats.claims import Agreement, Claim, ClaimResult, Paper
from secmig.analysis.stats.comparison import metrics_in
from secmig.analysis.stats.derived import with_derived
from secmig.analysis.stats.levels import RATE, TIME, WRITE_RATE
from secmig.analysis.stats.papers import PAPERS
from secmig.records.columns import METRICS
from secmig.records.display.blocks import Badge, Entry, Rows, TextTable, Tone
from secmig.records.display.text import NOTHING, count, listing, printable
from secmig.records.factors import Scalar
from secmig.records.proofs import State
from secmig.records.run_folder import Provenance
from secmig.records.units import show_size

_Layout = Callable[[Sources, pd.DataFrame, Palette], Part]
#: For each kind of study: its layout, the factor that picks colours, and the metrics for noise.
_KINDS: dict[Scalar, tuple[_Layout, str, Sequence[str]]] = {
    "migration": (migrations.part, "tunnel", [TIME]),
    "convergence": (ceilings.convergence, "tunnel", [ceilings.LIMIT]),
    "throughput": (ceilings.throughput, "tunnel", [RATE]),
    "crypto": (in_guest.crypto, "hypervisor", in_guest.TIMES),
    "disk": (in_guest.disk, "storage", ["iops"]),
    "rpc": (in_guest.rpc, "hypervisor", ["overall_ms"]),
    "platform": (in_guest.platform, "hypervisor", METRICS["platform"]),
    None: (in_guest.general, "kind", []),
}
_TONES = {
    Agreement.REPRODUCED: Tone.GOOD,
    Agreement.SMALLER: Tone.DOUBTFUL,
    Agreement.LARGER: Tone.DOUBTFUL,
    Agreement.NOT_REPRODUCED: Tone.BAD,
    Agreement.CONTRADICTED: Tone.BAD,
}


def compose(sources: Sources) -> Report:
    trials = evidence.judged(prepared(sources.trials))
    known = flagged(trials, "kind", *filter(None, _KINDS))
    kinds, parts = {}, []
    for kind, (layout, coloured, noise) in _KINDS.items():
        if (group := trials[flagged(trials, "kind", kind) if kind else ~known]).empty:
            continue
        group = kinds[kind] = with_derived(
            trust.kept_apart(sources, group.dropna(axis=1, how="all"))
        )
        part = layout(sources, group, Palette.of(trials, coloured))
        sections: Sections = {"Proofs": proofs.section(group), "Reasons": [tables.troubles(group)]}
        sections |= part.sections
        if kind is None:
            noise = metrics_in(group)
        parts.append(
            replace(part, sections=sections, remarks=overview.remarks(sources, group, noise))
        )
    names = [run.manifest.study for run in sources.runs] + [path.name for path in sources.sheets]
    descriptions = {run.manifest.description.rstrip(". "): None for run in sources.runs}
    outcomes = Counter(trials["outcome"].sort_values()).most_common()
    stamp = f"unfinished: {sources.shortfall}" if sources.short else ""
    badges = {
        stamp: stamp,
        "proofs failed": evidence.holding(trials, State.FAILED).any(),
        "emulated": flagged(trials, "emulated", True).any(),
    }
    leading, closing = _findings(kinds, {run.manifest.study for run in sources.runs})
    return Report(
        title=printable(listing(names, 3)),
        descriptions=[text for text in descriptions if text and len(descriptions) <= 2],
        tally=sentences("tally", size=len(trials), outcomes=outcomes)[0],
        badges=[text for text, applies in badges.items() if applies],
        builds=answers.builds(trials),
        conclusions=answers.conclusions(sources, trials),
        findings=leading,
        parts=parts,
        closing={"Published findings": closing, "Provenance": _provenance(sources, kinds)},
        commands=list(dict.fromkeys(map(repeat.command, sources.runs))),
        stamp=listing([answers.versions(trials), stamp]),
    )


def _findings(
    kinds: dict[Scalar, pd.DataFrame], studies: set[str]
) -> tuple[list[TextTable], list[TextTable]]:
    """Builds a table of verdicts for each published paper, for the report's top or its end.

    A table goes on top if the study that reproduces the paper ran, or most findings were tested.
    """
    leading, closing = [], []
    for paper in (paper for paper in PAPERS if paper.kind in kinds):
        trials = only(kinds[paper.kind], ATTEMPTED)
        results = claims.judge(paper, trials)
        groups: dict[str, Rows] = {}
        for claim in paper.claims:
            groups.setdefault(_scope(claim), []).append(_finding(paper, claim, results[claim.name]))
        tested = sum(result.verdict is not Agreement.NOT_TESTED for result in results.values())
        columns, title = WORDING["columns"]["findings"], WORDING["papers"][paper.study]
        notes = [WORDING["other_clock"]]
        if not any(claim.other_clock for claim in paper.claims):
            columns, notes = [name for name in columns if name != "Other clock"], []
        table = table_of(
            "findings", columns, groups, trials if tested else None, notes, paper=title
        )
        if paper.study in studies or 2 * tested > len(results):
            leading.append(table)
        else:
            closing.append(table)
    return leading, closing


def _scope(claim: Claim) -> str:
    """Names the mode, route and workload on which a claim is judged."""
    return " · ".join(
        ", ".join(labels.phrase(name, level) for level in claim.about[name])
        for name in ("mode", "route", "workload")
        if name in claim.about
    )


def _finding(paper: Paper, claim: Claim, result: ClaimResult) -> list[Entry]:
    finding, published, what = WORDING["claims"][claim.name]
    rates = [labels.level(WRITE_RATE, rate) for rate in result.rates_bytes_per_s if rate]
    (measured,) = sentences("finding", result=result, study=paper.study, what=what, rates=rates)
    row = [finding, published, measured, tables.interval(result.estimate)]
    if any(claim.other_clock for claim in paper.claims):
        row.append(tables.interval(result.other_clock))
    return [*row, Badge(result.verdict.value, _TONES.get(result.verdict, Tone.NEUTRAL))]


def _provenance(sources: Sources, kinds: dict[Scalar, pd.DataFrame]) -> list[TextTable]:
    runs: Rows = [_run(run) for run in sources.runs]
    runs += [[sheet.name, "a file", NOTHING, NOTHING, NOTHING] for sheet in sources.sheets]
    hosts: dict[str, Rows] = {}
    for run in sources.runs:
        rows = hosts.setdefault(f"run {run.manifest.run}" if len(sources.runs) > 1 else "", [])
        rows += [row for row in map(_host, run.hosts) if row not in rows]
    levels: dict[str, Rows] = {
        str(kind or ""): [
            [
                labels.heading(name),
                listing(
                    (
                        labels.level(name, level)
                        for level in levels_of(group, name)
                        if level is not None
                    ),
                    12,
                ),
            ]
            for name in (
                *frames.factors(group),
                *group.filter(regex="(_version|flags_seen)$").columns,
            )
            if name not in ("kind", "qemu_version")
        ]
        for kind, group in kinds.items()
    }
    blocks = {"sources": {"": runs}, "hosts": hosts, "factors": levels}
    return [table_of(name, WORDING["columns"][name], groups) for name, groups in blocks.items()]


def _run(run: Run) -> list[Entry]:
    manifest, (shard, shards) = run.manifest, run.manifest.shard
    name = f"{manifest.run} (shard {shard}/{shards})" if shards > 1 else manifest.run
    held = f"{run.recorded:,} of {run.planned:,}"
    return [name, manifest.study, manifest.started, manifest.secmig_version, held]


def _host(host: Provenance) -> list[Entry]:
    versions = (f"{program} {version}" for program, version in host.versions.items())
    return [
        f"{host.host} ({host.type})",
        f"{host.cpu}, {count(host.cores, 'core')}, {show_size(host.memory_bytes)}",
        ", ".join(sentences("host_limits", limits=host.limits)) or NOTHING,
        ", ".join([f"Linux {host.kernel}", *versions]),
    ]
