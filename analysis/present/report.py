"""Puts a report together from the kinds of study that its sources hold."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.load.sources import Run, Sources
from secmig.analysis.present import ceilings, glance, in_guest, labels, migrations, proofs, tables
from secmig.analysis.present.blocks import Part, Report, ReportTable, Rows, Sections, table_of
from secmig.analysis.present.figures import Palette
from secmig.analysis.present.labels import NOTHING, WORDING
from secmig.analysis.present.wording import sentences
from secmig.analysis.stats import claims, evidence, trust
from secmig.analysis.stats.cells import ATTEMPTED, flagged, levels_of, only, prepared
from secmig.analysis.stats.claims import Agreement, ClaimResult
from secmig.analysis.stats.comparison import metrics_in
from secmig.analysis.stats.derived import with_derived
from secmig.analysis.stats.levels import RATE, TIME, WRITE_RATE
from secmig.analysis.stats.papers import PAPERS
from secmig.records.columns import METRICS
from secmig.records.factors import Scalar
from secmig.records.proofs import State
from secmig.records.run_folder import Provenance
from secmig.records.units import show_size

_Layout = Callable[[Sources, pd.DataFrame, Palette], Part]
#: Each kind has its layout, the factor that gives its colours, and the metrics of its noise.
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


def compose(sources: Sources) -> Report:
    trials = evidence.judged(prepared(sources.trials))
    known = flagged(trials, "kind", *filter(None, _KINDS))
    kinds, parts = {}, []
    for kind, (layout, coloured, noise) in _KINDS.items():
        if (own := trials[flagged(trials, "kind", kind) if kind else ~known]).empty:
            continue
        own = kinds[kind] = with_derived(trust.kept_apart(sources, own.dropna(axis=1, how="all")))
        part = layout(sources, own, Palette.of(trials, coloured))
        sections: Sections = {"Proofs": proofs.section(own), "Reasons": [tables.troubles(own)]}
        sections |= part.sections
        if kind is None:
            noise = metrics_in(own)
        parts.append(replace(part, sections=sections, remarks=glance.remarks(sources, own, noise)))
    names = [run.manifest.study for run in sources.runs] + [path.name for path in sources.sheets]
    descriptions = {run.manifest.description.rstrip(". "): None for run in sources.runs}
    outcomes = Counter(trials["outcome"].sort_values()).most_common()
    stamp = f"unfinished: {sources.shortfall}" if sources.short else ""
    badges = {
        stamp: stamp,
        "proofs failed": evidence.holding(trials, State.FAILED).any(),
        "emulated": flagged(trials, "emulated", True).any(),
    }
    return Report(
        title=labels.printable(labels.listing(names, 3)),
        descriptions=[text for text in descriptions if text and len(descriptions) <= 2],
        tally=sentences("tally", size=len(trials), outcomes=outcomes)[0],
        badges=[text for text, due in badges.items() if due],
        parts=parts,
        closing={
            "Published findings": [findings(kinds)],
            "Provenance": _provenance(sources, kinds),
        },
        commands=list(dict.fromkeys(run.manifest.command for run in sources.runs)),
        stamp=stamp,
    )


def findings(kinds: dict[Scalar, pd.DataFrame]) -> ReportTable:
    """Shows only the papers of the kinds that the report holds."""
    groups: dict[str, Rows] = {}
    for paper in PAPERS:
        if paper.kind in kinds:
            results = claims.judge(paper, only(kinds[paper.kind], ATTEMPTED))
            groups[WORDING["papers"][paper.study]] = [
                [*WORDING["claims"][name][:2], _here(name, paper.study, each), each.verdict.value]
                for name, each in results.items()
            ]
    tested = any(row[-1] != Agreement.NOT_TESTED for rows in groups.values() for row in rows)
    emulation = [each.filter(["emulated", "outcome"]) for each in kinds.values()]
    trials = pd.concat(emulation) if tested else None
    return table_of("findings", WORDING["columns"]["findings"], groups, trials)


def _here(name: str, study: str, result: ClaimResult) -> str:
    facts = {"what": WORDING["claims"][name][2], "ratio": tables.interval(result.estimate)}
    rates = [labels.level(WRITE_RATE, each) for each in result.rates_bytes_per_s if each]
    return sentences("finding", result=result, study=study, rates=rates, **facts)[0]


def _provenance(sources: Sources, kinds: dict[Scalar, pd.DataFrame]) -> list[ReportTable]:
    runs = [_run(run) for run in sources.runs]
    runs += [[sheet.name, "a file", NOTHING, NOTHING, NOTHING] for sheet in sources.sheets]
    hosts: dict[str, Rows] = {}
    for run in sources.runs:
        rows = hosts.setdefault(f"run {run.manifest.run}" if len(sources.runs) > 1 else "", [])
        rows += [row for row in map(_host, run.hosts) if row not in rows]
    levels = {
        str(kind or ""): [
            [
                labels.heading(name),
                labels.listing(
                    (labels.level(name, each) for each in levels_of(own, name) if each is not None),
                    12,
                ),
            ]
            for name in (*frames.factors(own), *own.filter(regex="(_version|flags_seen)$").columns)
            if name != "kind"
        ]
        for kind, own in kinds.items()
    }
    blocks = {"sources": {"": runs}, "hosts": hosts, "factors": levels}
    return [table_of(name, WORDING["columns"][name], groups) for name, groups in blocks.items()]


def _run(run: Run) -> list[str]:
    manifest, (shard, shards) = run.manifest, run.manifest.shard
    name = f"{manifest.run} (shard {shard}/{shards})" if shards > 1 else manifest.run
    held = f"{run.recorded:,} of {run.planned:,}"
    return [name, manifest.study, manifest.started, manifest.secmig_version, held]


def _host(host: Provenance) -> list[str]:
    versions = (f"{program} {version}" for program, version in host.versions.items())
    return [
        f"{host.host} ({host.type})",
        f"{host.cpu}, {labels.count(host.cores, 'core')}, {show_size(host.memory_bytes)}",
        ", ".join(sentences("host_limits", limits=host.limits)) or NOTHING,
        ", ".join([f"Linux {host.kernel}", *versions]),
    ]
