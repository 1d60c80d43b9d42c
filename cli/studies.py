"""`secmig plan` and `secmig run`."""

import dataclasses
import json
import re
import shlex
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from secmig.cli.terminal import say
from secmig.records.errors import InputError

if TYPE_CHECKING:
    from secmig.study.plan import Plan

StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A study file, or the name of a shipped study.")
]
Repeats = Annotated[int | None, typer.Option(min=1, help="In place of the study's own.")]
Shard = Annotated[
    str, typer.Option(metavar="K/N", help="Run the Kth of N parts. A cell stays with its baseline.")
]
Hosts = Annotated[
    list[str] | None,
    typer.Option("--host", metavar="NAME=USER@HOST", help="Point a host of the study at your own."),
]


def load_plan(
    name: str, repeats: int | None = None, shard: str = "1/1", hosts: list[str] | None = None
) -> "Plan":
    from secmig.study.file import read_study
    from secmig.study.host_tables import retargeted
    from secmig.study.plan import make_plan

    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard {shard!r} is not K/N with K from 1 to N, such as 2/4")
    study = read_study(name)
    settings = dataclasses.replace(study.settings, repeats=repeats or study.settings.repeats)
    study = dataclasses.replace(
        study, settings=settings, hosts=retargeted(study.hosts, hosts or [])
    )
    return make_plan(study, (int(match[1]), int(match[2])))


def plan(
    study: StudyArgument,
    repeats: Repeats = None,
    shard: Shard = "1/1",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    hosts: Hosts = None,
) -> None:
    """List a study's cells, the unsupported ones and the expected time. Starts nothing."""
    from secmig.cli.plan_view import plan_as_json, print_plan

    planned = load_plan(study, repeats, shard, hosts)
    if as_json:
        print(json.dumps(plan_as_json(planned), indent=2))
    else:
        print_plan(planned)
    _warn(planned)


def run(
    study: StudyArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The same folder resumes. [default: results/STUDY-TIME]"),
    ] = None,
    repeats: Repeats = None,
    shard: Shard = "1/1",
    hosts: Hosts = None,
    label: Annotated[str | None, typer.Option(help="The run's name in its records.")] = None,
    retry: Annotated[
        bool,
        typer.Option(
            "--retry",
            help="Run again each trial that failed, was unsupported at run time, or lacks a proof.",
        ),
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for any such trial.")] = False,
) -> None:
    """Run a study, and end with a summary and a report."""
    from secmig.cli import run_notes
    from secmig.cli.analyse import conclude
    from secmig.cli.ownership import owned_by_caller
    from secmig.cli.progress import showing_progress
    from secmig.records.run_folder import RunFolder
    from secmig.records.trial import Outcome
    from secmig.study import preflight, resume
    from secmig.study.runner import make_manifest, run_plan

    planned = load_plan(study, repeats, shard, hosts)
    folder = RunFolder(
        out or Path("results", f"{planned.study.name}-{datetime.now():%Y%m%d-%H%M%S}")
    )
    continues = None
    if folder.holds_run():
        continues = folder.manifest().fingerprint
        planned = resume.continued(planned, folder)
        folder.check_side_files()
    if due := resume.pending(planned, folder.trials(), retry):
        preflight.check_machine(planned)
    _warn(planned)

    # Without --out, so that the command repeats the run and does not resume it.
    command = ["secmig", "run", study, "--repeats", str(planned.study.settings.repeats)]
    if planned.shard[1] > 1:
        command += ["--shard", shard]
    command += [word for host in hosts or [] for word in ("--host", host)]
    manifest = make_manifest(planned, shlex.join(command), label)
    with (
        owned_by_caller(folder.path),
        folder.writing(manifest, planned.study.text, planned.design, continues),
    ):
        if due:
            say(f"Writing to {folder.path}; the same --out resumes.")
            with showing_progress(planned) as progress:
                run_plan(planned, folder, progress.start, progress.advance, retry)
        elif planned.trials:
            say(run_notes.nothing_to_do(planned, folder.trials()))
        trials = folder.trials()
        if trials:
            conclude(folder.path)

    shortfalls = resume.shortfalls(planned, trials).values()
    if strict and shortfalls:
        say(f"These trials do not meet --strict: {run_notes.tally(shortfalls)}.")
        raise typer.Exit(1)
    if trials and all(trial.outcome is Outcome.UNSUPPORTED for trial in trials):
        say("No trial of this study could run here.")
        raise typer.Exit(1)
    if resume.Shortfall.FAILED in shortfalls or run_notes.a_proof_failed(folder.path):
        raise typer.Exit(1)


def _warn(planned: "Plan") -> None:
    from secmig.cli.run_notes import shard_warnings
    from secmig.study.preflight import warnings

    say(*(f"Warning: {warning}" for warning in (*warnings(planned), *shard_warnings(planned))))
