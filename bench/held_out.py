"""Surveys and moves real guests through libvirt, and stores what was measured in a folder.

`python -m bench.held_out FOLDER` adds whatever the folder lacks. `bench/advice.py` scores it.
"""

import dataclasses
import json
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ipaddress import IPv4Interface
from pathlib import Path

from bench.trials import plan_of, run_study, study_text
from secmig.hypervisors.contract import Guest
from secmig.migration import outcome
from secmig.migration.description import Migration
from secmig.migration.trial import migrate
from secmig.study.kinds.migration import cells
from secmig.study.rig import Rig, open_rig

SECMIG = Path(sys.executable).with_name("secmig")
PATH = {"driver": "libvirt", "tunnel": "tls:default"}
#: No held-out guest has this size, load or link.
CALIBRATION = {"memory": "192MiB", "fill": "48MiB", "working_set": "4MiB", "dirty_rate": "2MiB/s"}
CALIBRATION_LINK = "1Gbit"
#: It carries 68 MiB/s, which is the limit of a guest that writes steadily.
LINK = "600Mbit"
LIMIT_MS = 300
WINDOWS = "1s,2s,4s,8s"

SMALL, LARGE = {"memory": "384MiB", "fill": "256MiB"}, {"memory": "768MiB", "fill": "480MiB"}
SET = SMALL | {"working_set": "64MiB"}
WRITER = LARGE | {"working_set": "192MiB"}
HELD_OUT: list[dict[str, object]] = [
    {**SMALL, "workload": "idle"},
    {**SMALL, "workload": "idle", "disk": "256MiB"},
    {**SMALL, "working_set": "4MiB"},
    *({**SET, "dirty_rate": f"{rate}MiB/s"} for rate in (10, 20, 30, 45, 110)),
    *({**WRITER, "dirty_rate": f"{rate}MiB/s"} for rate in (5, 12, 20, 32, 45, 120)),
    {"memory": "512MiB", "fill": "256MiB", "workload": "redis"},
    {"memory": "512MiB", "fill": "256MiB", "workload": "postgres"},
]
DRAINED = [HELD_OUT[index] for index in (10, 8, 3, 0)]


def measure(folder: Path, parts: Sequence[str] = ("guests", "drain")) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "calibration").exists():
        levels = PATH | CALIBRATION | {"link": CALIBRATION_LINK}
        shutil.copytree(run_study(study_text(levels, repeats=4)), folder / "calibration")
    missing = [
        index
        for index in range(len(HELD_OUT))
        if "guests" in parts and not (folder / f"guest-{index:02}.json").exists()
    ]
    drains = [n for n in (1, 2) if "drain" in parts and not (folder / f"drain-{n}.json").exists()]
    if missing or drains:
        with open_rig(plan_of(study_text({})).study) as rig:
            for index in missing:
                _move_one(HELD_OUT[index], rig, folder / f"guest-{index:02}")
            for concurrent in drains:
                _drain(concurrent, rig, folder / f"drain-{concurrent}")


def _move_one(levels: dict[str, object], rig: Rig, stem: Path) -> None:
    @contextmanager
    def surveyed(guest: Guest) -> Iterator[None]:
        _survey(guest, stem)
        yield

    trial = outcome.of_migration(migrate(_migration(levels, rig), rig.saved_guests, surveyed))
    record = {"levels": levels, "outcome": trial.outcome.value, "reason": trial.reason}
    rounds = [each.model_dump() for each in trial.series.rounds] if trial.series else []
    _store(stem, record | {"metrics": dict(trial.metrics), "rounds": rounds})


def _drain(concurrent: int, rig: Rig, stem: Path) -> None:
    """Runs every guest at the source, surveys them together, and moves the largest first."""
    ready, ended = threading.Semaphore(0), threading.Semaphore(0)
    turns = [threading.Event() for _ in DRAINED]
    running: list[Guest] = []

    @contextmanager
    def waiting(guest: Guest) -> Iterator[None]:
        turn = turns[len(running)]
        running.append(guest)
        ready.release()
        turn.wait()
        try:
            yield
        finally:
            ended.release()

    with ThreadPoolExecutor(len(DRAINED)) as pool:
        moves = []
        try:
            for index, levels in enumerate(DRAINED):
                migration = _migration(levels, rig, index)
                moves.append(pool.submit(migrate, migration, rig.saved_guests, waiting))
                if not ready.acquire(timeout=600):
                    raise RuntimeError(f"a guest did not start: {moves[-1].result(0).error}")
            _survey(running[0], stem)
            for started, turn in enumerate(turns):
                if started >= concurrent:
                    ended.acquire()
                turn.set()
        finally:
            for turn in turns:
                turn.set()
        endings = [move.result().guests[0].ending for move in moves]
    first_s = min(ending.started_at for ending in endings)
    spans = [
        {
            "vm": guest._domain.name,
            "start_s": ending.started_at - first_s,
            "end_s": ending.ended_at - first_s,
            "completed": bool(ending.status.finished_at),
            "bytes_sent": ending.status.bytes_sent,
        }
        for guest, ending in zip(running, endings, strict=True)
    ]
    _store(stem, {"concurrent": concurrent, "moves": spans})


def _migration(levels: dict[str, object], rig: Rig, index: int = 0) -> Migration:
    levels = {**PATH, "link": LINK, "downtime_limit": f"{LIMIT_MS}ms", **levels}
    plan = plan_of(study_text(levels, timeout="90s", patience="6s"))
    rig.study = plan.study
    migration = cells.migration_of(plan.cells[0].cell, rig)
    first = migration.testbed.address
    address = IPv4Interface(f"{first.ip + index}/{first.network.prefixlen}")
    return Migration(
        dataclasses.replace(migration.method, windows=None),
        dataclasses.replace(migration.testbed, address=address),
    )


def _survey(guest: Guest, stem: Path) -> None:
    """Surveys every guest on this one's host."""
    uri, out = guest._domain.connection.getURI(), stem.with_suffix(".csv")
    subprocess.run([SECMIG, "survey", uri, "--windows", WINDOWS, "--out", out], check=True)


def _store(stem: Path, record: dict[str, object]) -> None:
    stem.with_suffix(".json").write_text(json.dumps(record), encoding="utf-8")
    print(f"Measured {stem.name}.", file=sys.stderr)


if __name__ == "__main__":
    measure(Path(sys.argv[1]), sys.argv[2:] or ("guests", "drain"))
