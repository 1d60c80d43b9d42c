"""Targets for the gate between two builds of QEMU, and for `git bisect run` over it."""

import random
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from bench.targets import Row, exact, paired_ratio
from bench.trials import SECMIG, temporary_folder
from secmig import analysis
from tests.support.builds import own_build

RUNS, LONGEST_S = 10, 600
#: With the cost of its own calls, this setting of slower.c makes a migration about 20% slower.
SLOWER_PCT = 13
#: The neighbour works and rests for random times of about these lengths.
BUSY_S, IDLE_S = 2, 5
COMMITS = ("same", "same", "same", "broken", "same", "slow", "slow", "slow")


def verdicts() -> list[Row]:
    folder = temporary_folder()
    old, same, slow = own_build(folder / "old"), own_build(folder / "same"), _slow(folder / "slow")
    with _neighbour():
        runs = [(_gate(old, same), _gate(old, slow)) for _ in range(RUNS)]
    unchanged, slowed = ([run[side][0] for run in runs] for side in (0, 1))
    times_s = [took_s for run in runs for _, took_s, _ in run]
    real = paired_ratio([run[1][2] for run in runs], [1] * len(runs))
    return [
        exact(
            f"The gate on an unchanged build, {RUNS} runs beside a neighbour",
            f"no failure, ≥ {RUNS - 1} passes",
            _tally(unchanged),
            1 not in unchanged and unchanged.count(0) >= RUNS - 1,
        ),
        exact(
            "The same on a build that is made 20% slower",
            "no pass",
            f"{_tally(slowed)}; it was ×{real.show('.2f')}",
            0 not in slowed,
        ),
        exact(
            "The longest of those runs",
            f"≤ {LONGEST_S} s",
            f"{max(times_s):.0f} s; the median took {median(times_s):.0f} s",
            max(times_s) <= LONGEST_S,
        ),
    ]


def bisect() -> list[Row]:
    folder = temporary_folder()
    builds = {"same": own_build(folder / "same"), "slow": _slow(folder / "slow")}
    builds["broken"] = own_build(folder / "broken", launch="exit 1;")
    (tree := folder / "tree").mkdir()

    def git(*words: object) -> str:
        command = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org", *words]
        done = subprocess.run(list(map(str, command)), cwd=tree, capture_output=True, text=True)
        return done.stdout.strip()

    git("init")
    commits = []
    for name in COMMITS:
        shutil.copy(builds[name], tree / "qemu")
        git("add", "qemu")
        git("commit", "--allow-empty", "--message", name)
        commits.append(git("rev-parse", "HEAD"))
    git("bisect", "start", commits[-1], commits[0])
    started_at = time.monotonic()
    git("bisect", "run", *_command(builds["same"], "./qemu"))
    log, took_s = git("bisect", "log"), time.monotonic() - started_at
    found = f"first bad commit: [{commits[COMMITS.index('slow')]}]" in log
    skipped = f"git bisect skip {commits[COMMITS.index('broken')]}" in log
    return [
        exact(
            f"`git bisect run` over {len(COMMITS)} wrapper scripts",
            "finds the slow one, and skips the broken one",
            f"{'found' if found else 'not found'}, {'skipped' if skipped else 'not skipped'}; "
            f"{took_s:.0f} s",
            found and skipped,
        )
    ]


def _slow(folder: Path) -> Path:
    folder.mkdir()
    source, library = Path(__file__).with_name("slower.c"), folder / "slower.so"
    options = ["-O2", "-shared", "-fPIC", f"-DPERCENT={SLOWER_PCT}"]
    subprocess.run(["cc", *options, "-o", library, source], check=True)
    return own_build(folder, preload=library)


def _command(old: Path, new: Path | str) -> list[str]:
    gate = ["--by", "qemu", "--baseline", str(old), "--fail-over", "10%"]
    return [SECMIG, "run", "tls-gate", "--set", f"qemu={old},{new}", *gate]


def _gate(old: Path, new: Path) -> tuple[int, float, float]:
    """Returns the exit status, the time that the run took, and the ratio that it measured."""
    out, started_at = temporary_folder(), time.monotonic()
    status = subprocess.run([*_command(old, new), "--out", out], capture_output=True).returncode
    took_s = time.monotonic() - started_at
    (ratio,) = analysis.compare(analysis.load(out), "qemu", str(old), ["total_time_s"])["ratio"]
    print(f"{new.parent.name}: exit {status} in {took_s:.0f} s, at {ratio:.3f}", file=sys.stderr)
    return status, took_s, ratio


def _tally(statuses: list[int]) -> str:
    names = {0: "passed", 1: "failed", 125: "undecided"}
    return ", ".join(f"{statuses.count(status)} {name}" for status, name in names.items())


@contextmanager
def _neighbour() -> Iterator[None]:
    """Takes a whole core now and then, in a session of its own, as another job would."""
    done, chance = threading.Event(), random.Random(1)

    def work() -> None:
        while not done.wait(chance.expovariate(1 / IDLE_S)):
            with subprocess.Popen(["sha256sum", "/dev/zero"], start_new_session=True) as busy:
                done.wait(chance.expovariate(1 / BUSY_S))
                busy.kill()

    (thread := threading.Thread(target=work)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
