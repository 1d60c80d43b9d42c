"""Resumes a run: checks that its folder matches the study, and lists the remaining trials."""

import dataclasses
from collections.abc import Sequence
from enum import StrEnum

from secmig.records.errors import InputError
from secmig.records.proofs import AUDITED, State, proofs
from secmig.records.run_folder import Design, RunFolder, Split
from secmig.records.trial import Outcome, Trial
from secmig.study.design import departures, digest
from secmig.study.file import read_earlier_text
from secmig.study.plan import Plan, PlannedTrial, make_plan
from secmig.study.study import Study


class Shortfall(StrEnum):
    """Why a recorded trial fails `--strict`. Each value is printed after a count of trials."""

    FAILED = "failed"
    UNSUPPORTED = "unsupported at run time"
    UNPROVEN = "without a proof"
    #: The only shortfall that a retry cannot fix.
    UNAUDITED = "not audited, as the study sets audit = false"


def continued(plan: Plan, folder: RunFolder) -> Plan:
    """Returns the plan for resuming a run, with its sharding. Raises if the study has changed."""
    manifest = folder.manifest()
    earlier = folder.design() or _design_from_text(plan, folder)
    if changes := _changes(plan, earlier, folder):
        plan = make_plan(_with_plain_defaults(plan.study), plan.shard)
        if _changes(plan, earlier, folder):
            raise InputError(
                f"{folder.path} holds a run of a different study: {'; '.join(changes)}. A study "
                f"may gain cells, hosts and repeats. Restore the rest from {folder.study_path}, "
                "or give another --out"
            )
    if manifest.shard != plan.shard or plan.shard[1] == 1:
        return plan
    split = manifest.split or Split(groups={}, dealt=list(map(digest, earlier.cells)))
    return make_plan(plan.study, plan.shard, split)


def began_with_earlier_version(plan: Plan, folder: RunFolder) -> bool:
    """Tells whether the run began with another version of this shipped study."""
    earlier = folder.design() if folder.holds_run() else None
    same_name = earlier is not None and folder.manifest().study == plan.study.name
    return bool(earlier and same_name and departures(earlier, plan.design, plan.study))


def _changes(plan: Plan, earlier: Design, folder: RunFolder) -> list[str]:
    return departures(earlier, plan.design, plan.study) or _lost_trials(plan, folder)


def _with_plain_defaults(study: Study) -> Study:
    """Applies the same defaults to every cell, as runs begun by earlier releases did."""
    return dataclasses.replace(study, unset=tuple(frozenset() for _ in study.matrices))


def _design_from_text(plan: Plan, folder: RunFolder) -> Design:
    """Rebuilds the design from the study's text, since format 1 stored no design."""
    try:
        return make_plan(
            _with_plain_defaults(read_earlier_text(folder.study_path, plan.study))
        ).design
    except (InputError, OSError) as error:
        raise InputError(
            f"cannot tell whether {folder.path} holds a run of this study, as its own copy no "
            f"longer reads: {error}"
        ) from None


def _lost_trials(plan: Plan, folder: RunFolder) -> list[str]:
    """Reports trials that match no cell, as when a file that the study names has changed."""
    cells = {digest(planned.cell) for planned in plan.cells}
    lost = [trial.trial for trial in folder.trials() if cell_of(trial.trial) not in cells]
    if not lost:
        return []
    return [
        f"no cell matches {len(lost)} of its trials, such as {lost[0]}: a level has changed, or "
        "the place or size of a `file:`"
    ]


def shortfalls(plan: Plan, trials: Sequence[Trial]) -> dict[str, Shortfall]:
    """Returns why each trial fails `--strict`, by trial name. Omits the trials that pass."""
    refused = {digest(planned.cell) for planned in plan.cells if planned.unsupported}

    def shortfall(trial: Trial) -> Shortfall | None:
        if trial.outcome is Outcome.FAILED:
            return Shortfall.FAILED
        if trial.outcome is Outcome.UNSUPPORTED:
            return None if cell_of(trial.trial) in refused else Shortfall.UNSUPPORTED
        lacking = {proof.name for proof in proofs(trial.row("")) if proof.state is not State.PASSED}
        if not lacking:
            return None
        waived = not plan.study.settings.audit and lacking <= set(AUDITED)
        return Shortfall.UNAUDITED if waived else Shortfall.UNPROVEN

    return {trial.trial: reason for trial in trials if (reason := shortfall(trial))}


def pending(plan: Plan, recorded: Sequence[Trial], retry: bool = False) -> list[PlannedTrial]:
    """Returns the trials to run, in the plan's order, each with the number of its attempt."""
    attempts = {trial.trial: trial.attempt for trial in recorded}
    short = shortfalls(plan, recorded) if retry else {}

    def due(trial: PlannedTrial) -> bool:
        if trial.name not in attempts:
            return True
        retryable = short.get(trial.name) not in (None, Shortfall.UNAUDITED)
        return retryable and not trial.planned.unsupported

    # A precision target, budget or gate adds repeats that the plan does not list.
    cells, listed = {digest(cell.cell): cell for cell in plan.cells}, {t.name for t in plan.trials}
    added = [
        PlannedTrial(cells[cell_of(trial.trial)], trial.repeat)
        for trial in recorded
        if plan.study.goal and trial.trial in short and trial.trial not in listed
    ]
    return [
        dataclasses.replace(trial, attempt=attempts.get(trial.name, 0) + 1)
        for trial in filter(due, [*plan.trials, *added])
    ]


def cell_of(trial: str) -> str:
    """Returns the cell's digest from a trial's name, which is DIGEST-REPEAT."""
    return trial.rpartition("-")[0]
