"""Matches the trials of one level with those of the baseline, cell by cell."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from secmig.analysis.stats.cells import ATTEMPTED, Cells, Flags, levels_of, only, varying
from secmig.records.columns import FACTORS, describe
from secmig.records.factors import Scalar


@dataclass(frozen=True)
class Pairing:
    #: The trials of both sides share a cell when they agree in every other factor.
    cells: Cells
    #: True for the level's trials, and false for the baseline's.
    ours: Flags
    #: The factors that follow from the level, and so were left out of the match.
    determined: list[str]

    @property
    def trials(self) -> pd.DataFrame:
        return self.cells.trials

    @property
    def shared(self) -> Flags:
        """Tells which cells hold trials of both sides."""
        return _shared(self.cells, self.ours)


def pair(
    level: pd.DataFrame, baseline: pd.DataFrame, by: str, ignore: Collection[str] = ()
) -> Pairing:
    sides = [only(side, ATTEMPTED) for side in (level, baseline)]
    trials = pd.concat(sides)
    ours = np.arange(len(trials)) < len(sides[0])
    others = [name for name in varying(trials) if name != by and name not in ignore]
    determined = [
        name
        for name in others
        if _determined(name, by, *({*levels_of(side, name)} for side in sides))
    ]
    matched = [name for name in others if name not in determined]
    # Xen has no downtime limit, and KVM lacks one only in post-copy. Such a factor is
    # determined in some conditions and not in others.
    sometimes = [name for name in matched if name in describe(by).determines]
    keys = trials
    for name in sometimes:
        conditions = Cells(trials, [factor for factor in matched if factor not in sometimes])
        if (absent := _one_sided(name, conditions, ours)).any():
            determined.append(name)
            keys = keys.assign(**{name: keys[name].astype(object).mask(absent[conditions.ids])})
    cells = Cells(keys, matched)
    cells.trials = trials
    return Pairing(cells, ours, determined)


def obstacles(
    level: pd.DataFrame, baseline: pd.DataFrame, by: str, ignore: Collection[str]
) -> list[str]:
    """Returns the factors that prevent any trial of `level` from matching one of `baseline`."""
    matched = pair(level, baseline, by, ignore).cells.factors
    disjoint = [
        name for name in matched if not {*levels_of(level, name)} & {*levels_of(baseline, name)}
    ]
    return disjoint or [
        name for name in matched if pair(level, baseline, by, [*ignore, name]).shared.any()
    ]


def _shared(cells: Cells, ours: Flags) -> Flags:
    return cells.any(ours) & cells.any(~ours)


def _one_sided(factor: str, conditions: Cells, ours: Flags) -> Flags:
    if factor == "postcopy_preempt":
        # libvirt always preempts, so it is paired with whichever setting the other side ran.
        finer = Cells(conditions.trials, [*conditions.factors, factor])
        differs = ~conditions.any(_shared(finer, ours)[finer.ids])
    else:
        given = conditions.trials[factor].notna().to_numpy()
        differs = conditions.any(given & ours) != conditions.any(given & ~ours)
    return _shared(conditions, ours) & differs


def _determined(factor: str, by: str, ours: set[Scalar], theirs: set[Scalar]) -> bool:
    if ours & theirs or not ours or not theirs:
        return False
    if factor == "disk_tunnel":
        # A migration with a disk pairs with one without only when the disk is compared.
        return by == "disk_bytes" and {None} in (ours, theirs)
    if factor in describe(by).determines or {None} in (ours, theirs):
        return True
    # Nothing is declared for a user's own columns, so infer it if each side has a single level.
    return len(ours) == len(theirs) == 1 and not (factor in FACTORS and by in FACTORS)
