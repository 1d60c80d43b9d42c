"""Decides when a published claim counts as reproduced."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from secmig.analysis.stats import evidence
from secmig.analysis.stats.cells import COMPLETED, MEASURED, Cells, Flags, ended, flagged, varying
from secmig.analysis.stats.intervals import Estimate
from secmig.analysis.stats.ratios import Ratio
from secmig.records import columns
from secmig.records.factors import Scalar
from secmig.records.proofs import State

#: An effect has about the published size if it is within this factor of it, either way.
SIZE_TOLERANCE = 2


class Agreement(StrEnum):
    REPRODUCED = "reproduced"
    SMALLER = "right direction, smaller"
    LARGER = "right direction, larger"
    NOT_REPRODUCED = "not reproduced"
    CONTRADICTED = "contradicted"
    UNDECIDED = "undecided"
    NOT_TESTED = "not tested"


class Gap(StrEnum):
    """What the trials lack for a verdict on a claim."""

    CELLS = "cells"
    SETTINGS = "settings"
    CONTROL = "control"
    PROOFS = "proofs"


@dataclass(frozen=True)
class ClaimResult:
    verdict: Agreement
    estimate: Estimate | None = None
    #: The same ratio from `Claim.other_clock`, shown for reference. It never affects the verdict.
    other_clock: Estimate | None = None
    #: For a claim that is judged by counting: the cells that agree, and the cells tried.
    cells: tuple[int, int] | None = None
    #: The write rates of the cells that agree.
    rates_bytes_per_s: Sequence[Scalar] = ()
    gap: Gap | None = None
    #: The columns in which the trials differ from the paper's settings.
    departures: Sequence[str] = ()
    #: The trials that the claim was judged on.
    trials: pd.DataFrame = field(default_factory=pd.DataFrame, compare=False, repr=False)


@dataclass(frozen=True)
class Effect:
    """A published effect: a ratio other than 1, or a range from weakest (`least`) to strongest."""

    least: float
    most: float | None = None

    def verdict(self, value: float, low: float, high: float) -> Agreement:
        """Compares a measured ratio with this effect: direction by its interval, size by value."""
        least, most = self.least, self.least if self.most is None else self.most
        if least < 1:
            most = 1 / most if most else math.inf
            least, value, low, high = 1 / least, 1 / value, 1 / high, 1 / low
        smallest, largest = 1 + (least - 1) / SIZE_TOLERANCE, 1 + (most - 1) * SIZE_TOLERANCE
        if high < 1:
            return Agreement.CONTRADICTED
        if low <= 1:
            return Agreement.NOT_REPRODUCED if high < smallest else Agreement.UNDECIDED
        if value < smallest:
            return Agreement.SMALLER
        return Agreement.LARGER if value > largest else Agreement.REPRODUCED


@dataclass(frozen=True)
class Within:
    """A published claim that a ratio stays within bounds, such as "nearly free"."""

    low: float = 0
    high: float = math.inf

    def verdict(self, value: float, low: float, high: float) -> Agreement:
        if self.low < low and high < self.high:
            return Agreement.REPRODUCED
        outside = high < self.low or low > self.high
        return Agreement.CONTRADICTED if outside else Agreement.UNDECIDED


def repeated(ratio: Ratio) -> Estimate | None:
    """Returns a ratio's estimate, with its interval only if repeats measured the noise."""
    if ratio.estimate and not ratio.noise_known:
        return Estimate(ratio.estimate.value)
    return ratio.estimate


def decide(published: Effect | Within, estimate: Estimate | None) -> ClaimResult:
    if estimate is None:
        return ClaimResult(Agreement.NOT_TESTED, gap=Gap.CELLS)
    if estimate.low is None or estimate.high is None:
        return ClaimResult(Agreement.UNDECIDED, estimate)
    return ClaimResult(published.verdict(estimate.value, estimate.low, estimate.high), estimate)


@dataclass(frozen=True)
class Claim:
    name: str
    #: Judges the claim from a metric, given trials with the paper's settings and a valid control.
    measure: Callable[[pd.DataFrame, str], ClaimResult]
    metric: str
    #: The levels of each factor that the claim is about. No other trial counts.
    about: Mapping[str, Sequence[Scalar]] = field(default_factory=dict)
    #: The same quantity as secmig observes it, where the paper used the hypervisor's own figure.
    other_clock: str | None = None
    #: If False, non-converged pre-copy trials count as completed, as for a workload's metrics.
    needs_convergence: bool = True


@dataclass(frozen=True)
class Paper:
    #: The shipped study that tests the claims.
    study: str
    kind: str
    claims: Sequence[Claim]
    #: Returns, for each setting that matters, a mask of the trials that match the paper.
    settings: Callable[[pd.DataFrame], dict[str, Flags]]
    #: The control's factor, and its levels in order of preference.
    control: tuple[str, Sequence[Scalar]] | None = None


def judge(paper: Paper, trials: pd.DataFrame) -> dict[str, ClaimResult]:
    """Judges each of a paper's claims on attempted trials whose proofs have been judged.

    A verdict must hold both with and without the trials that have an unknown proof. Just dropping
    those trials could drop the evidence against the claim.
    """
    results = _judge(paper, trials)
    unproven = ended(trials, MEASURED) & evidence.holding(trials, State.UNKNOWN)
    if not unproven.any():
        return results
    for name, proven in _judge(paper, trials[~unproven]).items():
        result = results[name]
        if result.verdict in (proven.verdict, Agreement.UNDECIDED, Agreement.NOT_TESTED):
            continue
        shown = replace(result, gap=Gap.PROOFS) if proven.gap else proven
        results[name] = replace(shown, verdict=Agreement.UNDECIDED)
    return results


def _judge(paper: Paper, trials: pd.DataFrame) -> dict[str, ClaimResult]:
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
        judged = trials[about & sound]
        if not claim.needs_convergence:
            judged = judged.assign(
                outcome=judged["outcome"].astype(object).replace("not-converged", "completed")
            )
        if not judged.empty:
            result = claim.measure(judged, claim.metric)
        if result.gap and (about & published & ~sound).any():
            result = ClaimResult(Agreement.NOT_TESTED, gap=Gap.CONTROL)
        elif result.gap and (about & ~published).any():
            departures = [name for name, kept in settings.items() if (about & ~kept).any()]
            result = ClaimResult(Agreement.NOT_TESTED, gap=Gap.SETTINGS, departures=departures)
        if claim.other_clock and not judged.empty:
            result = replace(result, other_clock=claim.measure(judged, claim.other_clock).estimate)
        results[claim.name] = replace(result, trials=judged)
    return results


def first_of(trials: pd.DataFrame, factor: str, levels: Sequence[Scalar]) -> Flags:
    """Picks the first of `levels` that occurs in `factor`, and returns a mask of its trials."""
    having = [flagged(trials, factor, level) for level in levels]
    return next((flags for flags in having if flags.any()), having[0])


def _controlled(trials: pd.DataFrame, control: tuple[str, Sequence[Scalar]] | None) -> Flags:
    """Tells which trials have a control in their cell that always completed and failed no proof."""
    if control is None:
        return np.ones(len(trials), bool)
    controls = first_of(trials, *control)
    behaved = ended(trials, COMPLETED) & ~evidence.holding(trials, State.FAILED)
    machine = [column.name for column in columns.ALL if column.describes_machine]
    apart = ["tunnel"] if control[0] == "tunnel" else machine
    cells = Cells(trials, [name for name in varying(trials) if name not in apart])
    return (cells.any(controls) & ~cells.any(controls & ~behaved))[cells.ids]
