"""Carries out `secmig run`: resumes or starts a folder, reports, and gives the exit status."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from secmig.analysis.stats import questions
from secmig.analysis.stats.cells import prepared
from secmig.analysis.stats.gate import GateStatus
from secmig.cli import analyse, run_notes
from secmig.cli.plan_view import plan_warnings
from secmig.cli.progress import showing_progress
from secmig.cli.terminal import say
from secmig.records.run_folder import RunFolder
from secmig.records.trial import Outcome
from secmig.study import preflight, resume, runner
from secmig.study.plan import Plan
from secmig.study.schedule import TrialSchedule

#: `git bisect run` skips a commit for this status.
UNDECIDED = 125


def new_folder(study: str) -> Path:
    """Returns an unused name. Two runs can start within a second, as under `git bisect`."""
    stem = f"{study}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path("results", f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(path for path in paths if not path.exists())


@contextmanager
def owned_by_caller(folder: Path) -> Iterator[None]:
    """Under sudo, gives the run folder and its new parents to the caller at the end."""
    made = [parent for parent in folder.absolute().parents if not parent.exists()]
    try:
        yield
    finally:
        if os.geteuid() == 0 and "SUDO_UID" in os.environ and (folder / "run.json").exists():
            user, group = int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"])
            for path in (*made, folder, *folder.rglob("*")):
                os.chown(path, user, group, follow_symlinks=False)


def run(
    plan: Plan,
    folder: RunFolder,
    typed: Sequence[str],
    label: str | None,
    retry: bool,
    strict: bool,
) -> int:
    """`typed` holds the study and the options that change it."""
    continues = None
    if folder.holds_run():
        continues = folder.manifest().fingerprint
        plan = resume.continued(plan, folder)
        folder.check_side_files()
    schedule = TrialSchedule(plan, folder, retry)
    # A gate that has nothing left to run must not pass a new build on the trials of an old one.
    if schedule.due or plan.study.gate:
        preflight.check_machine(plan)
        if continues:
            runner.check_software(plan, folder)
    say(*plan_warnings(plan))
    manifest = runner.make_manifest(plan, run_notes.command(plan, typed), label)
    with (
        owned_by_caller(folder.path),
        folder.writing(manifest, plan.study.text, plan.design, continues, plan.study.parts.files()),
    ):
        if schedule.due:
            say(f"Writing to {folder.path}; the same --out resumes.")
            try:
                with showing_progress(plan, schedule) as show:
                    runner.run_plan(plan, folder, schedule, show)
            except (KeyboardInterrupt, SystemExit):
                say(*run_notes.interrupted(plan, typed, folder))
                raise
        elif plan.trials:
            say(run_notes.nothing_to_do(plan, folder.trials()))
        if not (trials := folder.trials()):
            return UNDECIDED if plan.study.gate else 0
        loaded = prepared(analyse.conclude(folder.path).trials)
    goal, shortfalls = plan.study.goal, resume.shortfalls(plan, trials).values()
    standing = questions.standing(loaded, goal) if goal else questions.GoalStatus()
    say(*run_notes.next_step(plan, typed, folder, loaded, standing))
    if plan.study.gate and (status := _gate_status(standing, shortfalls)):
        return status
    if strict and shortfalls:
        say(f"These trials do not meet --strict: {run_notes.tally(shortfalls)}.")
        return 1
    if all(trial.outcome is Outcome.UNSUPPORTED for trial in trials):
        say("No trial of this study could run here.")
        return 1
    return int(resume.Shortfall.FAILED in shortfalls or run_notes.a_proof_failed(loaded))


def _gate_status(standing: questions.GoalStatus, shortfalls: Collection[resume.Shortfall]) -> int:
    """Returns the gate's exit status. It passes only if no trial or proof is missing."""
    status = standing.ruling.status if standing.ruling else GateStatus.UNDECIDED
    if status in (GateStatus.FAILED, GateStatus.UNDECIDED):
        return 1 if status is GateStatus.FAILED else UNDECIDED
    if missing := [kind for kind in shortfalls if kind is not resume.Shortfall.UNAUDITED]:
        say(f"gate undecided, as some trials gave no evidence: {run_notes.tally(missing)}")
        return UNDECIDED
    return 0
