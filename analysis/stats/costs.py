"""Computes each group of trials' geometric mean, and its cost as a ratio to a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from secmig.analysis.stats.cells import (
    BOUNDED,
    COMPLETED,
    MEASURED,
    STOPPED,
    Cells,
    Flags,
    Floats,
    flagged,
    levels_of,
    narrowed,
    only,
    tuned,
    values,
    varying,
    where,
)
from secmig.analysis.stats.levels import PLAIN, UNTUNED
from secmig.analysis.stats.pairing import pair
from secmig.analysis.stats.ratios import Ratio, ratio
from secmig.records.factors import Scalar
from secmig.records.tunnel import tunnel_name

#: A tunnel's cost varies too much across these factors to be averaged over them.
NEVER_POOLED = (
    *("hypervisor", "execution", "recorded_in", "mode", "postcopy_after_rounds", "route"),
    *("link_mbit_s", "disk_bytes", "concurrent", "fault", "qemu"),
    *("qemu_settings", "latency_ms", "loss_pct"),
)
#: For each kind of study: the factor compared, and the headline metrics (a cell has just one).
HEADLINES: dict[Scalar, tuple[str, tuple[str, ...]]] = {
    "migration": ("tunnel", ("total_time_s",)),
    "convergence": ("tunnel", ("dirty_limit_bytes_per_s",)),
    "throughput": ("tunnel", ("total_time_s",)),
    "crypto": ("hypervisor", ("encrypt_time_s",)),
    "disk": ("storage", ("iops",)),
    "rpc": ("hypervisor", ("overall_ms",)),
    "platform": ("hypervisor", ("pi_time_s", "stream_triad_bytes_per_s", "iperf_received_mbit_s")),
}


def never_pooled(kind: Scalar) -> tuple[str, ...]:
    """Lists the factors of which each level has its own baseline."""
    swept = ("fill_kind", "size_bytes", "channels") if kind == "throughput" else ()
    return (*NEVER_POOLED, *swept)


@dataclass(frozen=True)
class Cost:
    baseline: Scalar
    #: Null for the baseline's own trials.
    ratio: Ratio | None


def typical(groups: Cells, metric: str) -> tuple[Floats, Flags]:
    """Returns the geometric mean of each group's cells, and whether that is only a lower bound.

    A stopped migration counts with what it had reached, or a slow tunnel would look fast.
    """
    trials, bounded = groups.trials, metric in BOUNDED
    cells = Cells(trials, [*groups.factors, *varying(trials)])
    means = cells.mean(values(trials, metric, MEASURED if bounded else COMPLETED))
    logs = np.full(len(trials), np.nan)
    logs[cells.firsts] = np.log(np.where(means > 0, means, np.nan))
    stopped = ~np.isnan(values(trials, metric, STOPPED if bounded else ()))
    return np.exp(groups.mean(logs)), groups.count(stopped) > 0


def baseline_of(trials: pd.DataFrame, by: str, commands: bool = False) -> Scalar:
    """Returns the level of `by` to use as the baseline, or None if no suitable level completed.

    With `commands`, it is the first `command:` tunnel whose completed trials all showed plaintext.
    """
    completed = only(trials.filter([by, "outcome", "plaintext_seen"]), COMPLETED)
    levels = [level for level in levels_of(completed, by) if level is not None]
    if by == "tunnel" and commands:
        hidden = levels_of(completed[~flagged(completed, "plaintext_seen", True)], by)
        levels = [
            level for level in levels if tunnel_name(level).is_command and level not in hidden
        ]
    elif by in ("tunnel", "storage"):
        levels = [level for level in levels if level in (*PLAIN, "plain")]
    return next(iter(levels), None)


def costs(groups: Cells, apart: Sequence[str], by: str, metric: str) -> list[Cost | None]:
    """Compares each group with the baseline that shares its levels of `apart`.

    A tuned group is compared with the untuned baseline. If that did not run, it is compared with
    an equally tuned one, or else one that differs only in having no compression.
    """
    trials = narrowed(groups.trials, [*groups.factors, by, metric, "plaintext_seen", "driver"])
    results: list[Cost | None] = []
    for _, condition in Cells(trials, apart):
        baselines = {commands: baseline_of(condition, by, commands) for commands in (False, True)}
        sides = {name: where(condition, **{by: name}) for name in baselines.values()}
        untuned = {name: side[~tuned(side)] for name, side in sides.items()}
        for levels, ours in Cells(condition, [*groups.factors, by]):
            if (baseline := baselines[tunnel_name(levels[by]).is_command]) is None:
                results.append(None)
                continue
            if levels[by] == baseline and (untuned[baseline].empty or not tuned(ours).any()):
                results.append(Cost(baseline, None))
                continue
            pairing = pair(ours, untuned[baseline], by, [*UNTUNED, "disk_tunnel"])
            if not pairing.shared.any():
                pairing = pair(ours, sides[baseline], by, ["disk_tunnel"])
            if not pairing.shared.any():
                side = sides[baseline]
                uncompressed = side[flagged(side, "compression", None, "none")]
                pairing = pair(ours, uncompressed, by, ["disk_tunnel", "compression"])
            results.append(Cost(baseline, ratio(pairing, metric)))
    return results


def against(groups: Cells, others: pd.DataFrame, varied: Sequence[str], metric: str) -> list[Ratio]:
    """Compares each group with the trials of `others` that differ from it only in `varied`."""
    shared = [name for name in groups.factors if name not in varied]
    names = [*groups.factors, *varying(groups.trials), *varying(others), metric]
    others = narrowed(others, names)
    return [
        ratio(
            pair(ours, where(others, **{n: levels[n] for n in shared}), varied[0], varied), metric
        )
        for levels, ours in Cells(narrowed(groups.trials, names), groups.factors)
    ]
