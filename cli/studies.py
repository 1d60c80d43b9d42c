"""`secmig plan` and `secmig run`."""

import dataclasses
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from secmig.cli.analyse import AsJson, split_names, tolerance_pct
from secmig.cli.terminal import say, show
from secmig.records.errors import InputError, SecmigError

if TYPE_CHECKING:
    from secmig.records.run_folder import Gate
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
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FACTOR=LEVEL,LEVEL", help="Replace a factor's levels."),
]
Precision = Annotated[
    str | None,
    typer.Option(metavar="PCT", help="Repeat each cell until its cost is known to within this."),
]
Budget = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Stop repeating once the run has taken this long."),
]


def load_plan(
    name: str,
    repeats: int | None = None,
    shard: str = "1/1",
    hosts: list[str] | None = None,
    changes: list[str] | None = None,
    precision: str | None = None,
    budget: str | None = None,
    gate: "Gate | None" = None,
) -> "Plan":
    from secmig.study import goals
    from secmig.study.file import read_study
    from secmig.study.host_tables import retargeted
    from secmig.study.plan import make_plan

    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard {shard!r} is not K/N with K from 1 to N, such as 2/4")
    study = goals.with_goal(read_study(name, changes or []), repeats, precision, budget, gate)
    study = dataclasses.replace(study, hosts=retargeted(study.hosts, hosts or []))
    planned = make_plan(study, (int(match[1]), int(match[2])))
    return goals.with_checked_gate(planned) if gate else planned


def plan(
    study: StudyArgument,
    repeats: Repeats = None,
    precision: Precision = None,
    budget: Budget = None,
    changes: Changes = None,
    shard: Shard = "1/1",
    as_json: AsJson = False,
    hosts: Hosts = None,
) -> None:
    """List a study's cells, the unsupported ones and the expected time. Starts nothing."""
    from secmig.cli.plan_view import plan_as_json, plan_blocks, plan_warnings

    planned = load_plan(study, repeats, shard, hosts, changes, precision, budget)
    if as_json:
        print(json.dumps(plan_as_json(planned), indent=2))
    else:
        show(plan_blocks(planned))
    say(*plan_warnings(planned))


def run(
    study: StudyArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The same folder resumes. [default: results/STUDY-TIME]"),
    ] = None,
    repeats: Repeats = None,
    precision: Precision = None,
    budget: Budget = None,
    changes: Changes = None,
    fail_over: Annotated[
        str | None,
        typer.Option(
            metavar="PCT",
            help="Repeat until each level is shown to be within this of the baseline (exit 0) or "
            "worse (exit 1). Exit 125 if that stays undecided, or a build does not start.",
        ),
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="FACTOR", help="As for `compare`.")] = None,
    baseline: Annotated[str | None, typer.Option(metavar="LEVEL", help="Likewise.")] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="M,M", help="Default: the headline figure.")
    ] = None,
    per: Annotated[list[str] | None, typer.Option(metavar="F,F", help="As for `compare`.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="F,F", help="Likewise.")] = None,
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
    from secmig.cli import running
    from secmig.records.run_folder import Gate, RunFolder
    from secmig.study import resume

    gate = None
    if fail_over is not None and by and baseline:
        lists = {"metrics": metric, "per": per, "ignore": ignore}
        names = {key: tuple(split_names(options)) for key, options in lists.items()}
        gate = Gate(by=by, baseline=baseline, tolerance_pct=tolerance_pct(fail_over), **names)
    elif fail_over is not None or by or baseline or metric or per or ignore:
        raise InputError("a gate needs --by, --baseline and --fail-over together")
    options = (repeats, shard, hosts, changes, precision, budget, gate)
    planned = load_plan(study, *options)
    folder = RunFolder(out or running.new_folder(planned.study.name))
    if not Path(study).is_file() and resume.began_with_earlier_version(planned, folder):
        planned = load_plan(str(folder.study_path), *options)
    typed = {"--set": changes or [], "--host": hosts or []}
    command = [
        study,
        *(word for name, values in typed.items() for value in values for word in (name, value)),
    ]
    try:
        status = running.run(planned, folder, command, label, retry, strict)
    except (SecmigError, OSError) as error:
        if not gate or isinstance(error, InputError):
            raise
        say(f"gate undecided: {error}")
        status = running.UNDECIDED
    raise typer.Exit(status)
