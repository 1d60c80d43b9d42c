"""The report's time, memory and growth, and how soon `secmig --help` answers.

The large runs repeat the records of a real one, so that each trial has all its columns.
"""

import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean

from bench.targets import Row, at_most, interleaved, judged, mean, paired_ratio
from bench.trials import SECMIG, temporary_folder
from secmig.records.units import MIB

REPORT_PAIRS = 3
CELLS = 500
#: A real run, without its logs.
MATRIX = Path(__file__).with_name("migrate-matrix.tar.xz")
HELP_REPEATS = 15


def measure() -> list[Row]:
    peaks_mb: dict[Path, list[float]] = {}

    def report_s(folder: Path) -> float:
        seconds, peak_bytes = _run("report", str(folder))
        peaks_mb.setdefault(folder, []).append(peak_bytes / 1e6)
        return seconds

    small, large = (_folder(temporary_folder() / "run", trials) for trials in (10_000, 100_000))
    small_s, large_s = interleaved(REPORT_PAIRS, lambda: report_s(small), lambda: report_s(large))
    help_s = [_run("--help")[0] for _ in range(HELP_REPEATS)]
    growth, took = paired_ratio(large_s, small_s), f"{fmean(large_s):.0f} s"
    return [
        judged("Report on 10,000 trials in 500 cells", mean(small_s), at_most(30), ".1f", "s"),
        judged("Its peak memory", mean(peaks_mb[small]), at_most(1000), ".0f", "MB"),
        judged("Report on 100,000 trials ÷ that on 10,000", growth, at_most(10), ".2f", note=took),
        judged("Its peak memory", mean(peaks_mb[large]), at_most(2000), ".0f", "MB"),
        judged("`secmig --help`", mean(help_s), at_most(0.3), ".2f", "s"),
    ]


def _folder(folder: Path, trials: int) -> Path:
    """Makes more cells by changing the guest's memory, and jitters every measured fraction."""
    shutil.unpack_archive(MATRIX, folder)
    path, seeded = folder / "trials.jsonl", random.Random(1)
    real = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    with path.open("w", encoding="utf-8") as out:
        for number in range(trials):
            repeat, cell = divmod(number, CELLS)
            size, index = divmod(cell, len(real))
            record = real[index] | {"repeat": repeat + 1}
            if number >= len(real):
                record["trial"] = f"cell{cell}-{repeat + 1}"
            record["factors"] = record["factors"] | {"memory_bytes": (192 + 64 * size) * MIB}
            record["metrics"] = {
                name: value * seeded.uniform(0.95, 1.05) if isinstance(value, float) else value
                for name, value in record["metrics"].items()
            }
            out.write(json.dumps(record) + "\n")
    return folder


def _run(*arguments: str) -> tuple[float, int]:
    """Wall time and peak memory."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([SECMIG, *arguments], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(f"secmig {arguments[0]} failed: {output.read()}")
    return seconds, usage.ru_maxrss * 1024
