"""Targets for runs that repeat their cells until they are decided."""

import dataclasses
import math
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

import pandas as pd

from bench.targets import Row, between, exact, interleaved, judged, paired_ratio
from bench.trials import SECMIG, measured, migration_of, plan_of, study_text, temporary_folder
from secmig import analysis
from secmig.analysis.stats.intervals import TAIL, critical, tail_after
from secmig.analysis.stats.noise import Noise
from secmig.study.kinds.migration.kind import BRIEF
from secmig.study.rig import open_rig

MATRIX_S, MATRIX_CELLS, MATRIX_PCT = 900, 60, 5
FIXED_ROUNDS, BRIEF_PAIRS = 2, 4
CELL = ("mode", "route", "workload")
GUEST = {"memory": "192MiB", "fill": "32MiB", "working_set": "16MiB"}
#: Some of the matrix's own cells, with a baseline on each route.
SMALL = ("mode=precopy", "workload=memory-write", "tunnel=none,ssh:aes128-cbc,tls:aes256-gcm")
SMALL += ("route=fast->fast,fast->slow",)


def matrix() -> list[Row]:
    out = Path("results", f"bench-matrix-{time.strftime('%Y%m%d-%H%M%S')}")
    return of_matrix(out, _run(out))


def of_matrix(out: Path, took_s: float) -> list[Row]:
    cells = len(analysis.load(out).groupby(["mode", "route", "workload", "tunnel"]))
    timely = took_s <= MATRIX_S and cells == MATRIX_CELLS
    what = f"`migrate-matrix`, with its {cells} cells, one run"
    rows = [exact(what, f"≤ {MATRIX_S} s", f"{took_s:.0f} s", timely)]
    for name, per in (("its table's costs", ["mode", "route"]), ("its cells' costs", CELL)):
        costs = _costs(out, per)
        aes = costs[costs["level"].str.contains(":aes")]
        repeated = aes[(aes["interval_over"] == "repeats") & (aes["not_converged"] == 0)]
        # A cost with no interval counts as an infinitely wide one.
        missing = len(aes) - len(repeated)
        width_pct = median([*_widths_pct(repeated), *(math.inf for _ in range(missing))])
        rows.append(
            exact(
                f"Of {name} for AES, those with an interval over repeats, and the median interval",
                f"all, ≤ {MATRIX_PCT}%",
                f"{len(repeated)} of {len(aes)}, {width_pct:.1f}%",
                not missing and width_pct <= MATRIX_PCT,
            )
        )
    return rows


def against_fixed() -> list[Row]:
    """Fixed repeats get the fewest that would do, which a user could not know beforehand."""
    changes = [word for change in SMALL for word in ("--set", change)]
    out, fixed = temporary_folder(), temporary_folder()
    fixed_s = _run(fixed, *changes, "--repeats", str(FIXED_ROUNDS))
    round_s = analysis.load(fixed).query(f"repeat == {FIXED_ROUNDS}")["trial_time_s"].sum()
    took_s, costs = _run(out, *changes, "--precision", "5%", "--budget", "3min"), _costs(out)
    worst = math.log1p(max(_widths_pct(costs)) / 100)
    pair_variance = max(
        cost.pairs * (math.log(cost.high / cost.ratio) / _critical(cost.pairs, cost.ratio)) ** 2
        for cost in costs.itertuples()
    )
    needed = Noise(pair_variance / 2, 1).repeats_for(worst, 2, TAIL)
    fixed_s += (needed - FIXED_ROUNDS) * round_s
    return [
        exact(
            f"Time to {100 * math.expm1(worst):.1f}% in the worst of {len(costs)} costs ÷ that of "
            "fixed repeats, one run",
            "≤ 0.50",
            f"{took_s / fixed_s:.2f}; {took_s:.0f} s against {fixed_s:.0f} s for {needed} repeats",
            took_s <= fixed_s / 2,
        )
    ]


def brief() -> list[Row]:
    whole_s, brief_s = [], []
    with open_rig(plan_of(study_text({})).study) as rig:
        for workload in ("memory-write", "netperf-in", "stress-ng-cpu"):
            levels = GUEST | {"workload": workload, "tunnel": "ssh:aes128-cbc"}
            migration = migration_of(levels, rig)
            usual = dataclasses.replace(BRIEF, before_s=1.5, after_s=1.5, rated=True)
            sides = (
                dataclasses.replace(
                    migration, method=dataclasses.replace(migration.method, windows=own)
                )
                for own in (usual, BRIEF)
            )
            times_s = interleaved(
                BRIEF_PAIRS,
                *(lambda side=side: measured(side, rig).number("total_time_s") for side in sides),
            )
            whole_s, brief_s = whole_s + times_s[0], brief_s + times_s[1]
    return [
        judged(
            f"Total time in a brief repeat ÷ that between whole windows, {len(whole_s)} pairs",
            paired_ratio(brief_s, whole_s),
            between(0.95, 1.05),
            note=f"{fmean(brief_s):.2f} s against {fmean(whole_s):.2f} s",
        )
    ]


def _run(out: Path, *options: str) -> float:
    started_at = time.monotonic()
    subprocess.run(
        [SECMIG, "run", "migrate-matrix", "--out", out, *options], stdout=subprocess.DEVNULL
    )
    return time.monotonic() - started_at


def _costs(out: Path, per: Sequence[str] = CELL) -> pd.DataFrame:
    return analysis.compare(analysis.load(out), "tunnel", "none", ["total_time_s"], per)


def _widths_pct(costs: pd.DataFrame) -> list[float]:
    return list(100 * (costs["high"] / costs["ratio"] - 1))


def _critical(pairs: int, cost: float) -> float:
    return critical(pairs - 1, tail_after(pairs, True, cost))
