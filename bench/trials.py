"""Running real trials for a benchmark."""

import atexit
import json
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from secmig.migration import outcome
from secmig.migration.description import Migration
from secmig.migration.outcome import Findings
from secmig.migration.trial import Alongside, migrate
from secmig.records.errors import SecmigError
from secmig.records.factors import Cell
from secmig.records.run_folder import RunFolder
from secmig.records.trial import Outcome
from secmig.study.file import read_study
from secmig.study.kinds.migration import cells
from secmig.study.plan import Plan, make_plan
from secmig.study.rig import Rig
from secmig.study.runner import make_manifest, run_plan, run_trial
from secmig.study.schedule import TrialSchedule

SECMIG = str(Path(sys.executable).with_name("secmig"))
SHORT = {"repeats": 1, "window_before": "200ms", "window_after": "200ms", "audit": False}


def study_text(matrix: dict[str, object], **settings: object) -> str:
    def lines(keys: dict[str, object]) -> str:
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())

    return f"{lines({**SHORT, **settings})}[matrix]\n{lines({'hypervisor': 'tcg', **matrix})}"


def temporary_folder() -> Path:
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return folder


def plan_of(text: str) -> Plan:
    (path := temporary_folder() / "bench.toml").write_text(text, encoding="utf-8")
    return make_plan(read_study(str(path)))


def run_study(text: str) -> Path:
    plan, folder = plan_of(text), RunFolder(temporary_folder())
    with folder.writing(make_manifest(plan, "make bench"), text):
        run_plan(plan, folder, TrialSchedule(plan, folder))
    return folder.path


def migration_of(levels: dict[str, object], rig: Rig) -> Migration:
    return cells.migration_of(plan_of(study_text(levels)).cells[0].cell, rig)


def measured(migration: Migration, rig: Rig, alongside: Alongside = nullcontext) -> Cell:
    found = outcome.of_migration(migrate(migration, rig.saved_guests, alongside))
    return _metrics(found)


def completed(plan: Plan, rig: Rig) -> Cell:
    """The metrics of the plan's first trial."""
    return _metrics(run_trial(plan, plan.trials[0], rig)[1])


def _metrics(trial: Findings) -> Cell:
    if trial.outcome is not Outcome.COMPLETED:
        raise SecmigError(f"a trial of the benchmark ended {trial.outcome}: {trial.reason}")
    return Cell(trial.metrics)
