"""`secmig run` with trials that are stood in for, so that nothing is started."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import typer

from secmig.analysis.load.sources import read
from secmig.cli import analyse, studies
from secmig.records.run_folder import RunFolder
from secmig.records.trial import Series, Trial
from secmig.study import preflight, runner, schedule, software


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a study's text. `planted` holds what the trials of each tunnel find.

    `measure` gives a trial's figures, and the run's clock passes by its total time and 2 s.
    """
    ran, findings, now = [], {}, SimpleNamespace(s=0.0, measure=None, software={})

    def run_trial(plan, planned, rig):
        ran.append(planned)
        cell, refusal = planned.planned.cell, planned.planned.unsupported
        cipher = str(cell.get("tunnel")).partition(":")[2] or None
        found = {"outcome": "unsupported" if refusal else "completed", "memory_verified": True}
        found |= {"cipher_seen": cipher, "verified": True}
        if plan.study.settings.audit:
            found |= {"plaintext_seen": not cipher, "stranger_refused": cipher and True}
        found |= findings.get(cell.get("tunnel"), {})
        found |= now.measure(planned) if now.measure else {}
        took_s = 2 + (found.get("total_time_s") or 0)
        now.s += took_s
        runner.command_log.debug("attempt %d", planned.attempt)
        trial = Trial(
            trial=planned.name,
            attempt=planned.attempt,
            kind=plan.study.settings.kind,
            repeat=planned.repeat,
            started="",
            emulated=found.pop("emulated", None),
            outcome=found.pop("outcome"),
            reason=refusal,
            factors=dict(cell),
            metrics=found,
            notes={"trial_time_s": took_s},
        )
        return trial, SimpleNamespace(stops_run=False, series=Series(switchover_s=planned.attempt))

    rig = SimpleNamespace(fleet=SimpleNamespace(used=set()))
    monkeypatch.setattr(runner, "run_trial", run_trial)
    monkeypatch.setattr(runner, "open_rig", lambda study: nullcontext(rig))
    monkeypatch.setattr(runner, "sweep_abandoned", list)
    for name in ("check_machine", "check_remote_hosts", "images_of"):
        monkeypatch.setattr(preflight, name, lambda *_: [])
    monkeypatch.setattr(software, "survey", lambda *_: now.software)
    for module in (runner, schedule):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now.s))
    monkeypatch.setattr(analyse, "conclude", lambda folder: read([folder]))

    def run(text, out="out", planted=None, measure=None, installed=None, **options):
        ran.clear()
        now.measure, now.software = measure, installed or {}
        findings.clear()
        findings.update(planted or {})
        (path := tmp_path / "study.toml").write_text(text)
        status = 0
        try:
            studies.run(str(path), tmp_path / out, **options)
        except typer.Exit as ending:
            status = ending.exit_code
        said, folder = capsys.readouterr().err, RunFolder(tmp_path / out)
        return SimpleNamespace(status=status, ran=list(ran), said=said, folder=folder)

    return run
