"""Real trials for tests: a small guest, short windows, and hosts that outlast one test."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from secmig.records import columns
from secmig.study.file import read_study
from secmig.study.plan import make_plan
from secmig.study.runner import run_trial

SECMIG = str(Path(sys.executable).with_name("secmig"))
QUICK = {"repeats": 1, "window_before": "200ms", "window_after": "100ms", "audit": False}
SMALL = {"hypervisor": "tcg", "memory": "128MiB", "fill": "24MiB", "working_set": "2MiB"}


def toml(matrix, tables="", **settings):
    def lines(keys):
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())

    return f"{lines(settings)}[matrix]\n{lines(matrix)}{tables}"


def plan_of(text):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "study.toml")).write_text(text, encoding="utf-8")
        return make_plan(read_study(str(path)))


def small_plan(settings=None, **levels):
    return plan_of(toml(SMALL | levels, **QUICK | (settings or {})))


class Row(dict):
    """A trial's exported columns, which are attributes too."""

    __getattr__ = dict.__getitem__


def run_one(rig, plan):
    rig.study = plan.study
    (planned,) = plan.trials
    trial, findings = run_trial(plan, planned, rig)
    if "the controller did not run" in (trial.reason or ""):
        # A shared machine can be paused for seconds. A pause that a test plants comes again.
        trial, findings = run_trial(plan, planned, rig)
    assert list(trial.metrics) == [column.name for column in columns.results(trial.kind)]
    return Row(trial.row("test"), series=findings.series)


def secmig(*arguments, **options):
    command = [SECMIG, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=1500, **options)


def exported(*sources):
    result = secmig("export", *sources, "--format", "json")
    assert result.returncode == 0, result.stderr
    return [Row(row) for row in json.loads(result.stdout)]


def eventually(condition, what, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)
    return found


def around(monkeypatch, owner, name, before=None, after=None):
    """Plant a fault beside a real method. `before` and `after` get its arguments."""
    real = getattr(owner, name)

    def planted(*arguments, **options):
        if before:
            before(*arguments)
        result = real(*arguments, **options)
        if after:
            after(*arguments)
        return result

    monkeypatch.setattr(owner, name, planted)
