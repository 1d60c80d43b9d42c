"""Finds a migration's bottleneck, from how fully it used each resource."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from secmig.analysis.load.frames import numbers
from secmig.analysis.stats.cells import MEASURED, Cells, Floats, flagged, values
from secmig.analysis.stats.levels import ENDS, RATE, TIME

#: A link is full at this share of its speed, since it carries headers too.
FULL = 0.85
#: A single thread, or all of a host's cores, is the limit when it is this busy.
BUSY = 0.8
#: A host is at its CPU limit when the kernel throttled it for this share of the migration.
THROTTLED = 0.2

_USERS = ("tunnel", "migration", "vcpu")


class Resource(StrEnum):
    LINK = "link"
    SHARED_LINK = "shared-link"
    HOST_CPU = "host-cpu"
    THREAD = "thread"
    MACHINE = "machine"
    NOTHING = "nothing"
    UNMEASURED = "unmeasured"


@dataclass(frozen=True)
class Bottleneck:
    resource: Resource
    #: The end that ran out of CPU, or else the busier end.
    end: str | None = None
    #: The largest CPU consumer at that end: "tunnel", "migration" or "vcpu".
    user: str | None = None


def page_channels(trials: pd.DataFrame) -> Floats:
    """Counts each trial's channels that carry pages: in post-copy, only QEMU's main channel."""
    channels = numbers(trials, "channels").fillna(1)
    return np.where(flagged(trials, "mode", "postcopy"), 1, channels.to_numpy(float))


def share(cells: Cells, used: str, available: str = TIME) -> Floats:
    whole = values(cells.trials, available, MEASURED)
    return cells.mean(values(cells.trials, used, MEASURED) / np.where(whole > 0, whole, np.nan))


def bottlenecks(cells: Cells, one_machine: bool | None = None) -> list[Bottleneck]:
    """Finds each cell's bottleneck.

    For a migration with no guest, `one_machine` tells whether both ends share a machine. If they
    saturate it, that is the bottleneck, however busy one thread is.
    """
    trials = cells.trials
    # Guest traffic shares the link with the stream if outbound in pre-copy, inbound in post-copy.
    competes = flagged(trials, "mode", "precopy") & flagged(trials, "workload", "netperf-out")
    competes |= flagged(trials, "mode", "postcopy") & flagged(trials, "workload", "netperf-in")
    guests = np.nan_to_num(values(trials, "concurrent", MEASURED), nan=1)
    traffic = 8e-6 * share(cells, "workload_during_per_s", "link_mbit_s")
    uses = {
        "link": share(cells, RATE, "link_mbit_s"),
        "traffic": np.where(cells.count(competes) > 0, np.nan_to_num(traffic), 0),
        "threads": cells.most(guests * page_channels(trials)),
        "saturated": cells.mean(flagged(trials, "machine_saturated", True).astype(float)),
        "busy_pct": cells.mean(values(trials, "machine_busy_pct", MEASURED)),
    }
    for end in ENDS:
        uses[f"{end}_cores"] = cells.most(values(trials, f"{end}_cores", MEASURED))
        for part in ("throttled", "cpu", *(f"{user}_cpu" for user in _USERS)):
            uses[f"{end}_{part}"] = share(cells, f"{end}_{part}_s")
    known = (
        {name: float(shares[cell]) for name, shares in uses.items() if not np.isnan(shares[cell])}
        for cell in range(len(cells))
    )
    return [_bottleneck(use, one_machine) for use in known]


def _bottleneck(use: dict[str, float], one_machine: bool | None) -> Bottleneck:
    if use.get("link", 0) >= FULL:
        return Bottleneck(Resource.LINK)
    if use.get("link", -1) + use["traffic"] >= FULL:
        return Bottleneck(Resource.SHARED_LINK)
    by_user = {end: {user: use.get(f"{end}_{user}_cpu", 0) for user in _USERS} for end in ENDS}
    throttled = {end: use.get(f"{end}_throttled", 0) for end in ENDS}
    filled = {end: sum(by_user[end].values()) / (use.get(f"{end}_cores") or np.inf) for end in ENDS}
    saturated = use["saturated"] > 0.5
    if one_machine and saturated and max(throttled.values()) < THROTTLED:
        return Bottleneck(Resource.MACHINE)
    for shares, limit in ((throttled, THROTTLED), (filled, BUSY)):
        if shares[end := max(shares, key=shares.__getitem__)] >= limit:
            user = max(_USERS, key=by_user[end].__getitem__)
            return Bottleneck(Resource.HOST_CPU, end, user if by_user[end][user] else None)
    threads: dict[tuple[str, str | None], float] = {
        (end, user): use[name]
        for end in ENDS
        for user in _USERS[:2]
        if (name := f"{end}_{user}_cpu") in use
    } or {(end, None): use[f"{end}_cpu"] for end in ENDS if f"{end}_cpu" in use}
    # CPU is summed over guests and channels, and each of those has a thread of its own.
    if threads and max(threads.values()) >= BUSY * use["threads"]:
        return Bottleneck(Resource.THREAD, *max(threads, key=threads.__getitem__))
    # Many threads that share few cores each look idle, so a busy machine counts as the bottleneck.
    crowded = one_machine and use.get("busy_pct", 0) >= 100 * BUSY
    if crowded or (saturated and one_machine is None):
        return Bottleneck(Resource.MACHINE)
    if not threads or "link" not in use:
        return Bottleneck(Resource.UNMEASURED)
    return Bottleneck(Resource.NOTHING, max(ENDS, key=lambda end: use.get(f"{end}_cpu", 0)))
