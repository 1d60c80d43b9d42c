"""Fits the timing model: total time = fixed time + data ÷ rate + zero pages ÷ scan rate.

A fit depends on the measurements alone, and never on the operator's link or dirtying.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from secmig.advice.migrations import Configuration, Evidence

QEMU_LIMIT_MS = 300
#: Widens the measured extremes, because a few migrations understate how much they vary.
MARGIN = 0.10
#: The regression fits a term only if the migrations vary in it by this factor.
_SPREAD = 1.5
#: A shorter disk copy is mostly start-up time, and gives no usable rate.
_LEAST_COPY_S = 10


class Case(IntEnum):
    """The three scenarios simulated for each prediction. Indexes a `Range` and a `Dirtying`."""

    LIKELY = 0
    BEST = 1
    WORST = 2


class Range(NamedTuple):
    """One input of the model in each `Case`."""

    likely: float
    best: float
    worst: float

    @classmethod
    def of_times(cls, values: pd.Series) -> "Range":
        middle, low, high = np.quantile(values, [0.5, 0.025, 0.975]).tolist()
        return cls(middle, low * (1 - MARGIN), high * (1 + MARGIN))

    @classmethod
    def of_rates(cls, values: pd.Series) -> "Range":
        middle, low, high = cls.of_times(values)
        return cls(middle, high, low)


#: Zero-page scan rate: 25 GB/s for an idle 192 GiB guest on a Xeon Gold 6430, 3.7 GB/s elsewhere.
ASSUMED_SCAN = Range(25e9, 27.5e9, 2.5e9)
#: The pauses of that 192 GiB guest exceeded the downtime limit by up to 50 ms.
ASSUMED_SWITCHOVER_S = Range(0.05, 0, 0.05)


@dataclass(frozen=True)
class Fit:
    """One configuration's fitted timing model. Rates are bytes/s of uncompressed guest data."""

    configuration: Configuration
    #: The rows of `migrations.migrations` that the fit rests on, each with its `rate`.
    migrations: pd.DataFrame
    #: The disk copy's rate. A disk uses one uncompressed connection, whatever memory uses.
    disk_rate: float
    compression_ratio: float
    #: The fixed time, zero-page scan rate and switchover time. Each is None if not measured.
    fixed_s: Range | None
    scan: Range | None
    switchover_s: Range | None
    #: Whether the switchover comes from a pause timed outside the guest, or only from QEMU.
    pause_seen: bool
    #: Whether only durations and memory sizes were known. The rate then includes zero pages.
    by_size: bool
    #: Whether the hypervisor stops the guest after a number of rounds, as Xen does.
    fixed_rounds: bool
    #: Whether the switchover comes from emulated trials.
    pause_emulated: bool = False

    @property
    def median_rate(self) -> float:
        """Returns the rate on the fastest link that was measured."""
        links = self.migrations.link_mbit_s
        return float(self.migrations.rate[links == links.max()].median())

    def slowed(self, factor: float) -> "Fit":
        rows = self.migrations.assign(rate=self.migrations.rate * factor)
        return replace(self, migrations=rows, disk_rate=self.disk_rate * factor)


def fit(configuration: Configuration, group: pd.DataFrame) -> Fit | None:
    group, copy_rate = _without_timed_disks(group, configuration.evidence)
    rows, by_size = _most_informative(group, configuration.evidence)
    if rows.empty:
        return None
    data = rows.memory_bytes if by_size else rows.sent_bytes * rows.compression_ratio
    data, ratio = data + rows.disk_bytes, float(rows.compression_ratio.median())
    recorded_s = group.fixed_s[group.fixed_s < group.total_s]
    own_fixed_s = rows.fixed_s.fillna(recorded_s.median())
    rows = rows.assign(data_bytes=data, fixed_s=own_fixed_s)
    regressed_s, scan = _regression(rows[rows.link_mbit_s == rows.link_mbit_s.max()])
    if len(scans := group.scan_bytes_per_s[group.scan_bytes_per_s >= 1]):
        scan = Range.of_rates(scans)
    if regressed_s is not None:
        recorded_s = pd.Series([regressed_s])
    scan_s = 0 if by_size else rows.zero_bytes / (scan or ASSUMED_SCAN).likely
    stream_s = rows.total_s - own_fixed_s.fillna(regressed_s or 0) - scan_s
    rates = data / stream_s.where(stream_s > rows.total_s / 100, rows.total_s)
    rows = rows.assign(rate=rates.fillna(rows.stated_bytes_per_s).clip(1, 1e15))
    return Fit(
        configuration,
        rows,
        min(float(rows.rate.median()) / ratio / configuration.channels, copy_rate),
        ratio,
        Range.of_times(recorded_s) if len(recorded_s) else None,
        scan,
        *switchover_s(rows),
        by_size,
        bool(rows.fixed_rounds.all()),
    )


def switchover_s(rows: pd.DataFrame) -> tuple[Range | None, bool]:
    """Estimates switchover time (pause minus last round), and says if it was timed from outside.

    If the last round was not recorded, it likely used the whole limit. The worst case then
    counts all of an observed pause as switchover.
    """
    rows = rows[rows.completed & ~rows.postcopy]
    pause_s, limit_s = rows.outside_pause_s.fillna(rows.reported_pause_s), rows.limit_ms / 1000
    if pause_s.isna().all():
        return None, False
    resent_s = rows.resent_bytes / rows.rate
    mean_round_s = resent_s / (rows.rounds.fillna(2) - 1).clip(lower=1)
    last_round_s = resent_s.clip(upper=limit_s).where(limit_s.notna(), mean_round_s)
    recorded_s = (pause_s - last_round_s.clip(upper=rows.reported_pause_s)).clip(lower=0)
    beyond_s = pause_s - limit_s.fillna(QEMU_LIMIT_MS / 1000)
    beyond_s = beyond_s.clip(lower=pause_s.clip(upper=ASSUMED_SWITCHOVER_S.likely))
    seconds, seen = recorded_s.fillna(beyond_s), rows.outside_pause_s.notna()
    worst_s = recorded_s.fillna(rows.outside_pause_s).fillna(beyond_s).max()
    likely_s = (seconds[seen] if seen.any() else seconds).median()
    return Range(*map(float, (likely_s, seconds.min(), worst_s))), bool(seen.any())


def _without_timed_disks(group: pd.DataFrame, evidence: Evidence) -> tuple[pd.DataFrame, float]:
    """Subtracts disk copy time from logged migrations. Also returns the longest copy's rate.

    A copy's rate differs from the stream's: higher for a thin disk, lower for slow storage.
    """
    timed = (group.disk_bytes > 0) & (group.disk_s < group.total_s) & (evidence is Evidence.MOVES)
    copies = group[timed & (group.disk_s >= _LEAST_COPY_S)].nlargest(1, "disk_s")
    memory_only = group.assign(
        total_s=group.total_s - group.disk_s.where(timed, 0),
        disk_bytes=group.disk_bytes.mask(timed, 0),
    )
    return memory_only, min(copies.disk_bytes / copies.disk_s, default=np.inf)


def _most_informative(group: pd.DataFrame, evidence: Evidence) -> tuple[pd.DataFrame, bool]:
    """Returns the best rows to fit (byte counts, no disk, pre-copy), and `Fit.by_size`."""
    counted = ((group.sent_bytes > 0) & (group.total_s > 0)) | (group.stated_bytes_per_s > 0)
    sized = group.completed & (group.memory_bytes > 0) & (group.total_s > 0)
    disk = group.disk_bytes > 0
    usable = (counted | sized) & (~disk | (evidence is Evidence.MOVES))
    rank = (4 * ~counted + 2 * disk + group.postcopy)[usable]
    rows = group.loc[rank.index[rank == rank.min()]]
    return rows, not counted[rows.index].any()


def _regression(rows: pd.DataFrame) -> tuple[float | None, Range | None]:
    """Estimates an unrecorded fixed time and the zero-page scan rate. Either may be None."""
    rows = rows[(rows.data_bytes > 0) & (rows.total_s > 0)]
    data, zeros = rows.data_bytes, rows.zero_bytes / rows.data_bytes
    terms = {"data": data / data.median()}
    if rows.fixed_s.isna().all() and data.max() > _SPREAD * data.min():
        terms["fixed"] = pd.Series(1.0, data.index)
    if len(rows) > len(terms) + 1 and zeros.max() > _SPREAD * zeros.min() + 1:
        terms["zeros"] = rows.zero_bytes / rows.zero_bytes.max()
    design = pd.DataFrame(terms).div(rows.total_s, axis=0).to_numpy()
    if len(terms) == 1 or np.linalg.matrix_rank(design, np.abs(design).max() / 100) < len(terms):
        return None, None
    shares = (1 - rows.fixed_s.fillna(0) / rows.total_s).to_numpy()
    solution = least_squares(
        lambda seconds: design @ seconds - shares,
        np.full(len(terms), rows.total_s.median() / len(terms)),
        bounds=(0, np.inf),
        loss="soft_l1",
        f_scale=MARGIN / 2,
    )
    cost_s = dict(zip(terms, solution.x.tolist(), strict=True))
    if cost_s["data"] <= rows.total_s.median() / 100:
        return None, None
    scan = float(rows.zero_bytes.max()) / max(cost_s.get("zeros", 0), 1e-9)
    plausible = "zeros" in terms and scan < ASSUMED_SCAN.best * 10
    return cost_s.get("fixed"), Range(scan, scan * _SPREAD, scan / _SPREAD) if plausible else None
