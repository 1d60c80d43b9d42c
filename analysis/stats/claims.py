"""Decides when a published claim counts as reproduced."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import pandas as pd

from secmig.analysis.stats import evidence
from secmig.analysis.stats.cells import COMPLETED, Cells, Flags, ended, flagged, varying
from secmig.analysis.stats.intervals import Estimate
from secmig.records.factors import Scalar
from secmig.records.proofs import State


class Agreement(StrEnum):
    REPRODUCED = "reproduced"
    CONTRADICTED = "contradicted"
    #: The effect may be there, but not at the published size.
    SMALLER = "smaller here"
    UNDECIDED = "undecided"
    NOT_TESTED = "not tested"


class Gap(StrEnum):
    """Tells why a claim was not tested."""

    CELLS = "cells"
    SETTINGS = "settings"
    CONTROL = "control"


@dataclass(frozen=True)
class ClaimResult:
    verdict: Agreement
    estimate: Estimate | None = None
    #: A claim that is judged by counting has the cells that bear it out, and those that were tried.
    cells: tuple[int, int] | None = None
    #: The cells that bear it out had these write rates.
    rates_bytes_per_s: Sequence[Scalar] = ()
    gap: Gap | None = None
    #: The trials departed from the paper in these columns.
    departures: Sequence[str] = ()


@dataclass(frozen=True)
class Bounds:
    """Says that a ratio lies between `low` and `high`."""

    low: float = 0
    high: float = math.inf
    #: This is the published ratio, where the paper gives one for a claim of direction.
    size: float | None = None

    def judge(self, estimate: Estimate | None) -> ClaimResult:
        if estimate is None:
            return ClaimResult(Agreement.NOT_TESTED, gap=Gap.CELLS)
        if estimate.low is None or estimate.high is None:
            return ClaimResult(Agreement.UNDECIDED, estimate)
        if self.low < estimate.low and estimate.high < self.high:
            return ClaimResult(Agreement.REPRODUCED, estimate)
        # Only the opposite effect contradicts a claim of an effect, whatever size it claims.
        if estimate.high < min(self.low, 1) or estimate.low > max(self.high, 1):
            return ClaimResult(Agreement.CONTRADICTED, estimate)
        short = estimate.high < self.low or estimate.low > self.high
        if short or (self.size is not None and estimate.excludes(self.size)):
            return ClaimResult(Agreement.SMALLER, estimate)
        return ClaimResult(Agreement.UNDECIDED, estimate)


@dataclass(frozen=True)
class Claim:
    name: str
    #: It is given only trials that have the paper's settings, and whose control behaved.
    measure: Callable[[pd.DataFrame], ClaimResult]
    #: The claim is about trials with one of these levels of each factor.
    about: Mapping[str, Sequence[Scalar]] = field(default_factory=dict)


@dataclass(frozen=True)
class Paper:
    #: This shipped study tests the claims.
    study: str
    kind: str
    claims: Sequence[Claim]
    #: For each column on which the claims depend, it tells which trials have the paper's level.
    settings: Callable[[pd.DataFrame], dict[str, Flags]]
    #: The control is the first of these levels of this factor that ran.
    control: tuple[str, Sequence[Scalar]] | None = None


def judge(paper: Paper, trials: pd.DataFrame) -> dict[str, ClaimResult]:
    """Takes the attempted trials of the paper's kind, with their proofs judged."""
    settings = paper.settings(trials)
    published = np.logical_and.reduce([np.ones(len(trials), bool), *settings.values()])
    sound = published & ~evidence.holding(trials, State.FAILED)
    sound[published] &= _controlled(trials[published], paper.control)
    results = {}
    for claim in paper.claims:
        about = np.ones(len(trials), bool)
        for name, levels in claim.about.items():
            about &= flagged(trials, name, *levels)
        result = ClaimResult(Agreement.NOT_TESTED, gap=Gap.CELLS)
        if (about & sound).any():
            result = claim.measure(trials[about & sound])
        if result.gap and (about & published & ~sound).any():
            result = ClaimResult(Agreement.NOT_TESTED, gap=Gap.CONTROL)
        elif result.gap and (about & ~published).any():
            departures = [name for name, kept in settings.items() if (about & ~kept).any()]
            result = ClaimResult(Agreement.NOT_TESTED, gap=Gap.SETTINGS, departures=departures)
        results[claim.name] = result
    return results


def first_of(trials: pd.DataFrame, factor: str, levels: Sequence[Scalar]) -> Flags:
    """Tells which trials have the first of these levels that any trial has."""
    having = [flagged(trials, factor, level) for level in levels]
    return next((each for each in having if each.any()), having[0])


def _controlled(trials: pd.DataFrame, control: tuple[str, Sequence[Scalar]] | None) -> Flags:
    """Tells which trials have a control in their cell that always completed and failed no proof."""
    if control is None:
        return np.ones(len(trials), bool)
    controls = first_of(trials, *control)
    behaved = ended(trials, COMPLETED) & ~evidence.holding(trials, State.FAILED)
    # A hypervisor brings its own host, driver and card, so its control shares only the work.
    loose = ("hypervisor", "host", "driver", "nic", "vcpus", "memory_bytes", "cpu_model")
    apart = ("tunnel",) if control[0] == "tunnel" else loose
    cells = Cells(trials, [name for name in varying(trials) if name not in apart])
    return (cells.any(controls) & ~cells.any(controls & ~behaved))[cells.ids]
