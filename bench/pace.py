"""Targets for the pace of whole commands."""

import subprocess
import time
from pathlib import Path

from bench.targets import Row, at_most, judged, mean, paired_ratio
from bench.trials import SECMIG, temporary_folder
from secmig.migration import guest_cache
from secmig.study import acceleration, preflight
from secmig.study.file import read_study
from secmig.study.plan import make_plan

PAIRS = 4
#: One migration, with every key and factor at its default.
STUDY = "repeats = 1\n"


def second_run() -> list[Row]:
    (study := temporary_folder() / "one.toml").write_text(STUDY, encoding="utf-8")
    for image in preflight.images_of(make_plan(read_study(str(study)))):
        image.ensure()
    first, second = [], []
    for _ in range(PAIRS):
        guest_cache.discard("*")
        acceleration.forget()
        first.append(_run_s(study))
        second.append(_run_s(study))
    return [
        judged("A study of one migration, run again", mean(second), at_most(10), ".1f", "s"),
        judged(
            f"That run ÷ its first, {PAIRS} pairs",
            paired_ratio(second, first),
            at_most(0.4),
            ".2f",
            note=f"the first took {sum(first) / PAIRS:.1f} s",
        ),
    ]


def _run_s(study: Path) -> float:
    command = [SECMIG, "run", study, "--out", temporary_folder()]
    started_at = time.monotonic()
    subprocess.run(command, capture_output=True, check=True)
    return time.monotonic() - started_at
