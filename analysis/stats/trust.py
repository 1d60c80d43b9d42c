"""Finds the caveats of a set of results: noise, emulation, load, and unlike machines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from secmig.analysis.load.frames import column
from secmig.analysis.load.sources import Sources
from secmig.analysis.stats.cells import (
    ATTEMPTED,
    MEASURED,
    Cells,
    ended,
    flagged,
    levels_of,
    values,
    varying,
)
from secmig.records.factors import Scalar

#: The CPU model and the number of cores of each machine.
Machines = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class DataQuality:
    measured: int
    #: The median coefficient of variation of the cells' repeats, or None if no cell is repeated.
    noise_pct: float | None
    emulated: int
    #: Some emulated trial ran on a nested host, where even a ratio describes the emulator.
    nested: bool
    saturated: int
    shared: int
    #: The CPU flags that `cpu_model` set or cleared, but that the guest's CPU did not reflect.
    missing_flags: list[Scalar]
    machines: list[Machines]


def trust(sources: Sources, trials: pd.DataFrame, metrics: Sequence[str] = ()) -> DataQuality:
    ran, cells = ended(trials, MEASURED), Cells(trials, varying(trials))
    spreads = pd.Series(
        [
            100 * deviation / mean
            for figures in (values(trials, metric) for metric in metrics)
            for deviation, mean in zip(cells.deviation(figures), cells.mean(figures), strict=True)
            if mean > 0 and not np.isnan(deviation)
        ]
    )
    emulated = flagged(trials, "emulated", True) & ran
    places = trials.filter(["run", "route", "host"])
    return DataQuality(
        measured=int(ran.sum()),
        noise_pct=None if spreads.empty else float(spreads.median()),
        emulated=int(emulated.sum()),
        nested=any(host.type == "nested" for host in sources.hosts(places[emulated])),
        saturated=int((flagged(trials, "machine_saturated", True) & ran).sum()),
        shared=int((flagged(trials, "machine_shared", True) & ran).sum()),
        missing_flags=[flags for flags in levels_of(trials, "cpu_flags_missing") if flags],
        machines=machines(sources, trials),
    )


def machines(sources: Sources, trials: pd.DataFrame) -> list[Machines]:
    """Returns each different set of machines that a run used for a hypervisor."""
    places = trials.filter(["run", "hypervisor", "host", "route"]).drop_duplicates()
    distinct = {
        tuple(sorted({(host.cpu, host.cores) for host in sources.hosts(group)}))
        for _, group in Cells(places, ["run", "hypervisor", "host"])
    }
    return sorted(distinct - {()})


def kept_apart(sources: Sources, trials: pd.DataFrame) -> pd.DataFrame:
    """Adds factors so that no mean mixes emulated with real trials, or different hardware."""
    emulated, ran = flagged(trials, "emulated", True), ended(trials, ATTEMPTED)
    cells = Cells(trials, ["hypervisor"])
    if (cells.any(emulated & ran) & cells.any(~emulated & ran)).any():
        trials = trials.assign(execution=np.where(emulated, "emulated", "real"))
    if column(trials, "run").nunique() > 1 and len(machines(sources, trials)) > 1:
        trials = trials.assign(recorded_in=trials["run"])
    return trials
