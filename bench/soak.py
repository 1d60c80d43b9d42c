"""Three hundred migrations in one run: nothing fails, and nothing grows but the records."""

from collections import Counter
from dataclasses import dataclass

import psutil

from bench.targets import Row, at_most, exact, judged, mean
from bench.trials import plan_of, study_text, temporary_folder
from secmig.hosts.process import run_here
from secmig.hosts.scratch import PARENT
from secmig.records.run_folder import RunFolder
from secmig.records.trial import Outcome
from secmig.study.runner import make_manifest, run_plan
from secmig.study.schedule import TrialSchedule

MATRIX: dict[str, object] = {
    "mode": ["precopy", "postcopy"],
    "tunnel": ["none", "relay", "ssh:aes128-gcm", "stunnel:aes256-gcm", "tls:aes256-gcm"],
    "memory": "128MiB",
    "fill": "8MiB",
    "working_set": "2MiB",
}
REPEATS = 30
#: By then every cell has run three times, and everything has been imported.
WARM_TRIALS = 30
#: Growth is from this many trials after the warm ones to this many at the end.
SAMPLES = 10


@dataclass(frozen=True)
class Footprint:
    memory_mb: float
    descriptors: int
    processes: int
    scratch_mb: float


def _footprint() -> Footprint:
    controller = psutil.Process()
    held = [file.path for file in controller.open_files() if file.path.startswith(str(PARENT))]
    scratch = next(path for path in held if path.endswith("/lock")).removesuffix("/lock")
    return Footprint(
        controller.memory_info().rss / 1e6,
        controller.num_fds(),
        len(controller.children(recursive=True)),
        int(run_here(["du", "-sb", scratch]).split()[0]) / 1e6,
    )


def measure() -> list[Row]:
    plan = plan_of(study_text(MATRIX, repeats=REPEATS, window_after="100ms"))
    folder, prints = RunFolder(temporary_folder()), []
    with folder.writing(make_manifest(plan, "make soak"), plan.study.text):
        run_plan(
            plan, folder, TrialSchedule(plan, folder), lambda trial: prints.append(_footprint())
        )
    trials = folder.trials()
    failures = Counter(trial.reason for trial in trials if trial.outcome is not Outcome.COMPLETED)
    warm, last = prints[WARM_TRIALS], prints[-1]
    rows = [
        exact(
            f"Soak: failures in {len(trials)} migrations",
            "0",
            str(dict(failures) or 0),
            not failures,
        )
    ]
    for what in ("descriptors", "processes"):
        before, after = getattr(warm, what), getattr(last, what)
        named = f"Soak: {what}, from trial {WARM_TRIALS} on"
        rows.append(exact(named, "no growth", f"{before} → {after}", after <= before))
    early, late = prints[WARM_TRIALS : WARM_TRIALS + SAMPLES], prints[-SAMPLES:]
    for what, field, allowed_mb in (
        ("memory", "memory_mb", 5),
        ("scratch disk", "scratch_mb", 0.1),
    ):
        growth = [getattr(b, field) - getattr(a, field) for a, b in zip(early, late, strict=True)]
        named = f"Soak: growth of {what}, from trial {WARM_TRIALS} on"
        rows.append(judged(named, mean(growth), at_most(allowed_mb), ".2f", "MB"))
    return rows
