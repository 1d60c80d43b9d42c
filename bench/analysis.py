"""The report's time, memory and growth, and how soon `secmig --help` answers.

The 10,000 trials are invented: the report's cost does not depend on their figures.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from bench.targets import Row, at_most, interleaved, judged, mean, paired_ratio
from bench.trials import temporary_folder

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from reference import synthetic

SECMIG = Path(sys.executable).with_name("secmig")
REPORT_PAIRS = 4
FIRST_RELEASE = "0ffb4ad"
#: A real run, without its logs.
MATRIX = Path(__file__).with_name("migrate-matrix.tar.xz")
HELP_REPEATS = 15


def measure() -> list[Row]:
    peaks_mb = []

    def report_s(folder: Path) -> float:
        seconds, peak_bytes = _run("report", str(folder))
        if folder == large:
            peaks_mb.append(peak_bytes / 1e6)
        return seconds

    with tempfile.TemporaryDirectory() as scratch:
        small, large = (_folder(Path(scratch) / str(cells), cells) for cells in (125, 500))
        small_s, large_s = interleaved(
            REPORT_PAIRS, lambda: report_s(small), lambda: report_s(large)
        )
    help_s = [_run("--help")[0] for _ in range(HELP_REPEATS)]
    growth = paired_ratio(large_s, small_s)
    return [
        judged("Report on 10,000 trials in 500 cells", mean(large_s), at_most(20), ".1f", "s"),
        judged("Its peak memory", mean(peaks_mb), at_most(1000), ".0f", "MB"),
        judged("Its time ÷ that for a quarter of the trials", growth, at_most(4), ".2f"),
        judged("`secmig --help`", mean(help_s), at_most(0.3), ".2f", "s"),
    ]


def matrix_report() -> list[Row]:
    """The first release comes from git's history, and runs with today's libraries."""
    top, scratch = Path(__file__).parents[1], temporary_folder()
    shutil.unpack_archive(MATRIX, run := scratch / "run")
    # That release reads a later folder's records, and refuses only its number.
    manifest = json.loads((run / "run.json").read_text(encoding="utf-8")) | {"format": 1}
    (run / "run.json").write_text(json.dumps(manifest), encoding="utf-8")
    archive = ["git", "-c", "safe.directory=*", "-C", str(top), "archive", "--prefix=secmig/"]
    subprocess.run([*archive, "-o", scratch / "release.tar", FIRST_RELEASE], check=True)
    shutil.unpack_archive(scratch / "release.tar", scratch)
    subprocess.run([sys.executable, "-m", "compileall", "-q", scratch / "secmig"], check=True)
    now, then = interleaved(
        REPORT_PAIRS,
        lambda: _run("report", str(run))[0],
        lambda: _run("report", str(run), PYTHONPATH=str(scratch))[0],
    )
    return [
        judged(
            f"Report on `migrate-matrix` ÷ the first release's, {REPORT_PAIRS} pairs",
            paired_ratio(now, then),
            at_most(0.5),
            ".2f",
            note=f"{fmean(now):.1f} s against {fmean(then):.1f} s",
        )
    ]


def _folder(folder: Path, cells: int) -> Path:
    """Twenty repeats of each cell."""
    records = synthetic.migrations(
        tunnels=list(synthetic.COSTS),
        workloads=("memory-write", "netperf-in", "crypto"),
        memories=range(128, 128 * (2 + cells // 90), 128),
        repeats=20,
    )
    per_repeat = len(records) // 20
    kept = [each for index, each in enumerate(records) if index % per_repeat < cells]
    return synthetic.folder(folder, kept)


def _run(*arguments: str, **environment: str) -> tuple[float, int]:
    """Wall time and peak memory."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [SECMIG, *arguments], stdout=output, stderr=output, env=os.environ | environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(f"secmig {arguments[0]} failed: {output.read()}")
    return seconds, usage.ru_maxrss * 1024
