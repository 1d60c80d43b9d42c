"""The commands that read results: export, report, compare and effects.

Each imports its analysis when it runs, because `secmig --help` has no time for SciPy.
"""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from secmig.cli.terminal import say, warn
from secmig.records.errors import InputError

if TYPE_CHECKING:
    from secmig.analysis.reporting.blocks import Report
    from secmig.analysis.sources import Sources
    from secmig.analysis.stats.gate import Ruling

_MOST_WARNINGS = 10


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
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")]


def export(
    sources: SourcePaths,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.CSV,
    time_unit: TimeUnit = None,
) -> None:
    """Print one flat row for each trial. It works during a run."""
    from secmig.analysis.load.sources import read
    from secmig.analysis.present.export import write_csv, write_json

    write = write_json if form is Format.JSON else write_csv
    loaded = read(sources, time_unit)
    warn(loaded.warnings)
    write(loaded.trials, sys.stdout)


def report(
    sources: SourcePaths,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The page. Default: report.html, in a lone run folder or here."
        ),
    ] = None,
    time_unit: TimeUnit = None,
) -> None:
    """Print the results, and write an HTML report with its figures and Markdown."""
    from secmig.cli import analyse_tables

    home = sources[0] if len(sources) == 1 and sources[0].is_dir() else Path()
    composed, page = _write_report(read_sources(sources, time_unit), out or home)
    analyse_tables.show_report(composed)
    say(f"Report: {page}")


def conclude(folder: Path) -> None:
    """The end of `secmig run`: a short summary, the report's path, and what to type next."""
    from secmig.cli import analyse_tables, run_notes

    found = read_sources([folder], None)
    composed, page = _write_report(found, folder)
    analyse_tables.show_summary(composed)
    sys.stdout.flush()
    say(f"Report: {page}", *run_notes.next_steps(folder, found.trials))


def _write_report(found: "Sources", out: Path) -> tuple["Report", Path]:
    from secmig.analysis.reporting import compose, files

    composed = compose.report(found)
    return composed, files.write(composed, out)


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
            help="Exit 1 on a significant regression beyond this, or a lost cell or proof.",
        ),
    ] = None,
    as_json: AsJson = False,
    time_unit: TimeUnit = None,
) -> None:
    """Paired ratios of each level to a baseline, with 95% intervals."""
    from secmig.analysis import trust
    from secmig.analysis.stats import comparison, gate
    from secmig.cli import analyse_tables

    tolerance = None if fail_over is None else _tolerance_pct(fail_over)
    found = read_sources(sources, time_unit)
    if by.lower() == "run" and baseline not in found.trials.levels("run"):
        baseline = found.run_named(baseline)
    trials = found.trials
    question = comparison.ask(trials, by, baseline, _names(metric), _names(per), _names(ignore))
    results = question.answer(trials)
    ruling = None if tolerance is None else gate.judge(trials, question, results, tolerance)
    if cause := comparison.why_no_pairs(trials, question, results):
        # A run that lost every cell has no pairs, and that is the gate's finding.
        if not (ruling and ruling.breaches):
            raise InputError(cause)
        warn([cause])
    if as_json:
        print(json.dumps([each.row() for each in results], indent=2))
    elif results:
        analyse_tables.show_comparisons(results)
    warn(trust.comparison_warnings(found, results))
    if ruling:
        _announce(ruling, f"no significant regression beyond {tolerance:g}%")


def _announce(ruling: "Ruling", cleared: str) -> None:
    for warnings in (ruling.suspects, ruling.limits):
        warn(warnings[:_MOST_WARNINGS])
        if len(warnings) > _MOST_WARNINGS:
            warn([f"and {len(warnings) - _MOST_WARNINGS:,} more like those"])
    if ruling.breaches:
        lines = [f"gate failed: {breach}" for breach in ruling.breaches]
    elif ruling.undecided:
        lines = [f"gate undecided: {doubt}" for doubt in ruling.undecided]
    elif ruling.limits:
        lines = [f"gate passed in part: {cleared}, but the warnings name what it could not judge"]
    else:
        lines = [f"gate passed: {cleared}"]
    say(*lines)
    if not ruling.passed:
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
    from secmig.analysis import trust
    from secmig.analysis.stats import factorial
    from secmig.cli import analyse_tables

    found = read_sources(sources, time_unit)
    model = factorial.fit(found.trials, response, _names(factors), log, confidence)
    if plots:
        from secmig.analysis.reporting.effects import save_residuals

        save_residuals(model, plots)
    if as_json:
        print(json.dumps([term.row() for term in model.terms], indent=2))
    else:
        analyse_tables.show_effects(model)
    warn([*model.warnings, *trust.emulation(found, found.trials)])


def read_sources(paths: list[Path], time_unit: str | None) -> "Sources":
    from secmig.analysis import sources

    found = sources.read(paths, time_unit)
    warn(found.warnings)
    return found


def _names(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or [] for name in option.split(",") if name.strip()]


def _tolerance_pct(typed: str) -> float:
    from secmig.records.units import percent

    try:
        return percent(typed if "%" in typed else f"{typed}%")
    except InputError:
        raise InputError(f"--fail-over {typed!r} is not a percentage; write it like 10%") from None
