"""The commands that read results: export, report, compare and effects.

Each imports its analysis when it runs, so that `secmig --help` does not load SciPy.
"""

import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from secmig.cli.terminal import say, show, warn
from secmig.records.display.blocks import Paragraph, TextTable
from secmig.records.errors import InputError

if TYPE_CHECKING:
    from secmig.analysis.load.sources import Sources


class Format(StrEnum):
    CSV = "csv"
    JSON = "json"


SourcePaths = Annotated[
    list[Path], typer.Argument(metavar="SOURCE...", help="Run folders and CSV files.")
]
TimeUnit = Annotated[
    str | None,
    typer.Option(metavar="UNIT", help="The unit of CSV times that have none: ms, s, min."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def export(
    sources: SourcePaths,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.CSV,
    time_unit: TimeUnit = None,
) -> None:
    """Print one flat row for each trial. It works during a run."""
    from secmig.analysis.present.export import write_csv, write_json

    write = write_json if form is Format.JSON else write_csv
    write(_read(sources, time_unit).trials, sys.stdout)


def report(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...",
            help="Run folders and CSV files; or the JSON of audits and checks, or their folders.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The page. Default: report.html, in a lone run folder or here."
        ),
    ] = None,
    max_age: Annotated[
        str, typer.Option(metavar="TIME", help="An audit or check older than this covers nothing.")
    ] = "90d",
    time_unit: TimeUnit = None,
) -> None:
    """Print the results, and write an HTML report with its figures and Markdown.

    Audits and checks give one page of evidence instead, by default evidence.html.
    """
    from secmig.audit.pack.filed import holds_records
    from secmig.cli import pack

    if any(map(holds_records, sources)):
        pack.report_evidence(sources, out or Path(), max_age)
        return
    home = sources[0] if len(sources) == 1 and sources[0].is_dir() else Path()
    _report(_read(sources, time_unit), out or home)


def conclude(folder: Path) -> "Sources":
    """Prints and writes the report at the end of `secmig run`."""
    _report(loaded := _read([folder], None), folder)
    return loaded


def _report(loaded: "Sources", out: Path) -> None:
    from secmig.analysis.present import files
    from secmig.analysis.present.report import compose

    composed = compose(loaded)
    try:
        page, kept = files.write(composed, out)
    finally:
        show(composed.terminal_summary())
    warn(kept)
    say(f"Report: {page}")


def compare(
    sources: SourcePaths,
    by: Annotated[
        str, typer.Option(metavar="FACTOR", help="The factor whose levels are compared.")
    ],
    baseline: Annotated[
        str, typer.Option(metavar="LEVEL", help="The level that divides the others.")
    ],
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="M,M", help="Default: the study's principal metrics."),
    ] = None,
    per: Annotated[
        list[str] | None, typer.Option(metavar="F,F", help="Compare within each level of these.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="F,F", help="Factors that pairs need not share.")
    ] = None,
    fail_over: Annotated[
        str | None,
        typer.Option(
            metavar="PCT",
            help="Exit 1 on a regression beyond this or a lost cell or proof, or if undecided.",
        ),
    ] = None,
    as_json: AsJson = False,
    time_unit: TimeUnit = None,
) -> None:
    """Paired ratios of each level to a baseline, with 95% intervals."""
    from secmig.analysis.present import comparisons
    from secmig.analysis.stats import cells, comparison, gate

    tolerance = None if fail_over is None else tolerance_pct(fail_over)
    loaded = _read(sources, time_unit)
    trials = cells.prepared(loaded.trials)
    if by.lower() == "run" and baseline not in cells.levels_of(trials, "run"):
        baseline = loaded.run_at.get(Path(baseline).resolve(), baseline)
    contrast = comparison.ask(
        trials, by, baseline, split_names(metric), split_names(per), split_names(ignore)
    )
    results = comparison.compare(trials, contrast)
    ruling = None if tolerance is None else gate.judge(trials, contrast, results, tolerance)
    # A run that lost every cell has no pairs, and that is the gate's finding.
    if not (ruling and ruling.status is gate.GateStatus.FAILED):
        comparison.require_pairs(trials, contrast, results)
    _show(comparisons.by_metric(results, trials), map(comparisons.as_row, results), loaded, as_json)
    warn(comparisons.warnings(loaded, trials, contrast, results))
    if ruling:
        limits, lines = comparisons.ruling(ruling, contrast, trials)
        warn(limits)
        say(*lines)
        if ruling.status in (gate.GateStatus.FAILED, gate.GateStatus.UNDECIDED):
            raise typer.Exit(1)


def effects(
    sources: SourcePaths,
    response: Annotated[str, typer.Option(metavar="M", help="The metric to explain.")],
    factors: Annotated[list[str], typer.Option(metavar="F,F", help="The factors of the design.")],
    log: Annotated[bool, typer.Option("--log", help="Analyse log10 of the response.")] = False,
    confidence: Annotated[float, typer.Option(help="Of the intervals.")] = 0.95,
    plots: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw residual and Q-Q plots, as .svg or .png."),
    ] = None,
    as_json: AsJson = False,
    time_unit: TimeUnit = None,
) -> None:
    """Full factorial analysis: each effect, its interval and its share of the variation."""
    from secmig.analysis.present import models, wording
    from secmig.analysis.stats import cells, factorial, trust

    loaded = _read(sources, time_unit)
    model = factorial.fit(
        cells.prepared(loaded.trials), response, split_names(factors), log, confidence
    )
    if plots:
        from secmig.analysis.present import files

        files.save(models.residuals("residuals", model), plots, loaded.shortfall)
    _show([models.table(model)], map(models.as_row, model.terms), loaded, as_json)
    warn(models.warnings(model))
    warn(wording.sentences("trust_warnings", whole=trust.trust(loaded, model.trials)))


def _read(paths: list[Path], time_unit: str | None) -> "Sources":
    from secmig.analysis.load.sources import read

    loaded = read(paths, time_unit)
    warn(loaded.warnings)
    return loaded


def _show(
    tables: list[TextTable],
    rows: Iterable[Mapping[str, object]],
    loaded: "Sources",
    as_json: bool,
) -> None:
    from secmig.analysis.present import answers

    builds = answers.builds(loaded.trials)
    if as_json:
        notes = {"unfinished": loaded.shortfall, "qemu_builds": builds}
        given = {key: note for key, note in notes.items() if note}
        print(json.dumps([{**row, **given} for row in rows], indent=2))
    else:
        unfinished = f", unfinished: {loaded.shortfall}" if loaded.shortfall else ""
        titled = (replace(table, title=table.title + unfinished) for table in tables)
        show([*titled, Paragraph(builds)])


def split_names(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or [] for name in option.split(",") if name.strip()]


def tolerance_pct(typed: str) -> float:
    from secmig.records.units import percent

    try:
        return percent(typed if "%" in typed else f"{typed}%")
    except InputError:
        raise InputError(f"--fail-over {typed!r} is not a percentage; write it like 10%") from None
