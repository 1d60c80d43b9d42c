"""Fits one configuration: a move takes a fixed time + data ÷ a rate + zero pages ÷ a scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from secmig.advice.moves import (
    BYTES_PER_MBIT,
    QEMU_LIMIT_MS,
    USUAL_SWITCHOVER_S,
    Configuration,
    Evidence,
)

#: TCP's payload in a full Ethernet frame.
PAYLOAD = 1448 / 1514
#: Widens the measured extremes, because a few moves understate how much migrations vary.
MARGIN = 0.10
#: A stream that uses this share of its link is limited by the link.
FULL = 0.8
#: Two costs are told apart only by moves that differ in one of them by this factor.
_SPREAD = 1.5


class Ends(NamedTuple):
    """A figure at its likeliest, and at the quick and the slow end of a migration's range."""

    likely: float
    best: float
    worst: float

    @classmethod
    def of_times(cls, values: Sequence[float] | pd.Series, margin: float = MARGIN) -> "Ends":
        middle, low, high = np.quantile(values, [0.5, 0.025, 0.975]).tolist()
        return cls(middle, low * (1 - margin), high * (1 + margin))

    @classmethod
    def of_rates(cls, values: pd.Series) -> "Ends":
        middle, low, high = cls.of_times(values)
        return cls(middle, high, low)

    def times(self, factor: float) -> "Ends":
        return Ends(*(figure * factor for figure in self))


#: An idle 192 GiB guest on a Xeon Gold 6430 gave the first, and another host little over the last.
ASSUMED_SCAN = Ends(25e9, 27.5e9, 2.5e9)


class Limit(StrEnum):
    LINK = "link"
    #: The CPU of the one thread that carries a channel.
    TUNNEL = "tunnel"
    CPU = "cpu"
    DIRTYING = "convergence"
    FIXED_TIME = "fixed-time"
    COMMAND = "command"
    #: The tunnel filled every link that it was tried on, and the operator's is faster.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Fit:
    """Rates are of guest data before any compression, in bytes a second, on the operator's link."""

    configuration: Configuration
    #: The rows of `moves.migrations` that the rate rests on.
    moves: pd.DataFrame
    rate: Ends
    limit: Limit
    compression_ratio: float = 1
    #: Each of these three is None if nothing measured it.
    fixed_s: Ends | None = None
    scan: Ends | None = None
    switchover_s: Ends | None = None
    #: Only durations and memory sizes were known, so the rate is of all of a VM's memory.
    by_size: bool = False
    fixed_rounds: bool = False
    #: A disk has one connection and no compression, whatever memory has.
    disk_share: float = 1


def fit(configuration: Configuration, group: pd.DataFrame, link_mbit_s: float) -> Fit | None:
    moves, by_size = _most_telling(group, configuration.evidence)
    if moves.empty:
        return None
    links = sorted(set(moves.link_mbit_s.tolist()))
    tried_mbit_s = next((link for link in links if link >= link_mbit_s), links[-1])
    moves = moves[moves.link_mbit_s == tried_mbit_s]
    data = moves.memory_bytes if by_size else moves.sent_bytes * moves.compression_ratio
    data, ratio = data + moves.disk_bytes, float(moves.compression_ratio.median())
    fixed = group.fixed_s[(group.disk_bytes == 0) & (group.fixed_s < group.total_s)]
    own_fixed_s = moves.fixed_s.where(moves.disk_bytes == 0).fillna(fixed.median())
    scans = group.scan_bytes_per_s[group.scan_bytes_per_s >= 1]
    fitted_fixed_s, fitted_scan = _separate(moves, data, own_fixed_s, link_mbit_s)
    scan = Ends.of_rates(scans) if len(scans) else fitted_scan
    scan_s = moves.zero_bytes / (scan or ASSUMED_SCAN).likely if not by_size else 0
    stream_s = moves.total_s - own_fixed_s.fillna(fitted_fixed_s or 0) - scan_s
    rates = data / stream_s.where(stream_s > moves.total_s / 100, moves.total_s)
    rates = rates.fillna(moves.stated_bytes_per_s).clip(1, 1e15)
    rate, limit = _on_link(Ends.of_rates(rates), ratio, tried_mbit_s, link_mbit_s)
    fixed_s = Ends.of_times(fixed) if len(fixed) else None
    if fitted_fixed_s is not None:
        fixed_s = Ends.of_times([fitted_fixed_s])
    return Fit(
        configuration,
        moves.assign(data_bytes=data - moves.resent_bytes.fillna(0)),
        rate,
        Limit.COMMAND if configuration.is_command and limit is Limit.TUNNEL else limit,
        ratio,
        fixed_s,
        scan,
        _switchover_s(moves, rates, configuration),
        by_size,
        bool(moves.fixed_rounds.all()),
    )


def _most_telling(group: pd.DataFrame, evidence: Evidence) -> tuple[pd.DataFrame, bool]:
    """Prefers moves that count their bytes, then those without a disk, then those in pre-copy."""
    counted = ((group.sent_bytes > 0) & (group.total_s > 0)) | (group.stated_bytes_per_s > 0)
    sized = group.completed & (group.memory_bytes > 0) & (group.total_s > 0)
    disk = group.disk_bytes > 0
    usable = (counted | sized) & (~disk | (evidence is Evidence.MOVES))
    rank = (4 * ~counted + 2 * disk + group.postcopy)[usable]
    moves = group.loc[rank.index[rank == rank.min()]]
    return moves, not counted[moves.index].any()


def _separate(
    moves: pd.DataFrame, data: pd.Series, fixed_s: pd.Series, link_mbit_s: float
) -> tuple[float | None, Ends | None]:
    """Returns the fixed time, if no record gives it, and the scan, where the moves show them."""
    timed = (data > 0) & (moves.total_s > 0)
    moves, data, fixed_s = moves[timed], data[timed], fixed_s[timed]
    costs = {"data": data / data.median()}
    if fixed_s.isna().all() and data.max() > _SPREAD * data.min():
        costs["fixed"] = pd.Series(1.0, data.index)
    zeros = moves.zero_bytes / data
    if len(moves) > len(costs) + 1 and zeros.max() > _SPREAD * zeros.min() + 1:
        costs["zeros"] = moves.zero_bytes / moves.zero_bytes.max()
    design = pd.DataFrame(costs).div(moves.total_s, axis=0).to_numpy()
    if len(costs) > 1 and np.linalg.matrix_rank(design, np.abs(design).max() / 100) == len(costs):
        shares = (1 - fixed_s.fillna(0) / moves.total_s).to_numpy()
        solution = least_squares(
            lambda seconds: design @ seconds - shares,
            np.full(len(costs), moves.total_s.median() / len(costs)),
            bounds=(0, np.inf),
            loss="soft_l1",
            f_scale=MARGIN / 2,
        )
        cost_s = dict(zip(costs, solution.x.tolist(), strict=True))
        if cost_s["data"] > moves.total_s.median() / 100:
            scan = float(moves.zero_bytes.max()) / max(cost_s.get("zeros", 0), 1e-9)
            seen = "zeros" in costs and scan < ASSUMED_SCAN.best * 10
            return cost_s.get("fixed"), Ends(1, _SPREAD, 1 / _SPREAD).times(scan) if seen else None
    # A move converges only if its stream outruns the VM's dirtying. If its mean rate was lower
    # than that, the stream ran between that rate and the link's, and the rest was fixed time.
    needed = moves.needed_bytes_per_s[
        moves.completed & ~moves.auto_converge & ~moves.postcopy
    ].max()
    full = PAYLOAD * link_mbit_s * BYTES_PER_MBIT
    if fixed_s.isna().all() and (data / moves.total_s).median() < needed < full:
        rate = math.sqrt(needed * min(full, 4 * needed))
        return float((moves.total_s - data / rate).median()), None
    return None, None


def _on_link(
    rate: Ends, ratio: float, tried_mbit_s: float, link_mbit_s: float
) -> tuple[Ends, Limit]:
    """Carries a rate over from the link on which it was measured to the operator's."""
    wire = link_mbit_s * BYTES_PER_MBIT
    full = PAYLOAD * wire * ratio
    filled = rate.likely / ratio >= FULL * tried_mbit_s * BYTES_PER_MBIT

    def carried(measured: float) -> float:
        if link_mbit_s >= tried_mbit_s:
            return min(measured, wire * ratio)
        if not filled:
            return min(measured, full)
        # The overhead of each byte, beyond its time on the wire, is the same on a slower link.
        return 1 / (1 / full + max(1 / measured - link_mbit_s / tried_mbit_s / full, 0))

    likely = carried(rate.likely)
    best = min(carried(rate.best) * (1 + MARGIN), rate.best, wire * ratio)
    worst = carried(rate.worst / (1 - MARGIN)) * (1 - MARGIN)
    if ratio > 1:
        # The operator's data may not compress at all.
        worst = min(worst, PAYLOAD * wire * (1 - MARGIN))
    if filled and link_mbit_s > tried_mbit_s:
        return Ends(likely, max(best, full) if full < math.inf else best, worst), Limit.UNKNOWN
    limit = Limit.LINK if filled or likely / ratio >= FULL * wire else Limit.TUNNEL
    return Ends(likely, max(best, likely), worst), limit


def _switchover_s(
    moves: pd.DataFrame, rates: pd.Series, configuration: Configuration
) -> Ends | None:
    """Returns the part of the observed pauses that sending the last pages does not explain."""
    resent_s, limit_s = moves.resent_bytes / rates, moves.limit_ms / 1000
    last_round_s = resent_s.clip(upper=limit_s).where(
        limit_s.notna(), resent_s / (moves.rounds.fillna(2) - 1).clip(lower=1)
    )
    # Where the last round is not recorded, it is taken to have used the whole limit.
    usual_s = 0 if configuration.is_command else QEMU_LIMIT_MS / 1000
    beyond_s = moves.downtime_s - limit_s.fillna(usual_s)
    beyond_s = beyond_s.clip(lower=moves.downtime_s.clip(upper=USUAL_SWITCHOVER_S))
    seconds = (moves.downtime_s - last_round_s).clip(lower=0).fillna(beyond_s)
    seconds = seconds[moves.completed & ~moves.postcopy].dropna()
    return Ends.of_times(seconds, 0) if len(seconds) else None
