"""Finds what a level lacks that its baseline has: completed cells, metrics and passed proofs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain

import numpy as np
import pandas as pd

from secmig.analysis.load.frames import Row, column, rows
from secmig.analysis.stats import evidence
from secmig.analysis.stats.cells import (
    STOPPED,
    Cells,
    Counts,
    flagged,
    interleaved,
    naming,
    values,
    varying,
    where,
)
from secmig.analysis.stats.comparison import Contrast
from secmig.analysis.stats.evidence import Exposure, TrialEvidence
from secmig.analysis.stats.pairing import Pairing, pair
from secmig.records.columns import FACTORS, describe
from secmig.records.factors import Scalar
from secmig.records.proofs import WIRE, State, proofs
from secmig.records.trial import Outcome
from secmig.records.tunnel import tunnel_name

#: A cell fails if its completion rate is below this fraction of the baseline's.
_LEAST_COMPLETED_SHARE = 0.6
#: An interleaved run repeats a cell until Fisher's test of its failures gives a p-value below this.
_SIGNIFICANCE = 0.02


class Lost(StrEnum):
    CELL = "cell"
    SUPPORT = "support"
    SUCCESS = "success"
    CONVERGENCE = "convergence"
    SHARE = "share"
    FACTOR = "factor"
    METRIC = "metric"
    FAILED_PROOF = "failed-proof"
    PROOF = "proof"
    ENCRYPTION = "encryption"
    STRENGTH = "strength"
    BASELINE_FAILED_PROOF = "baseline-failed-proof"
    NO_BASELINE = "no-baseline"
    NO_BASELINE_METRIC = "no-baseline-metric"
    NEVER_PROVED = "never-proved"


@dataclass(frozen=True)
class Loss:
    what: Lost
    #: The metric, factor or proof that was lost.
    name: str = ""
    #: The reason in the records.
    reason: str | None = None
    #: Whether the loss fails the gate. If not, it only limits what a pass covers.
    fails: bool = True
    #: True if the compared level may not be to blame, which leaves the gate undecided.
    suspected: bool = False


#: The cells that have each loss, by level.
Losses = dict[tuple[Scalar, Loss], list[Row]]


@dataclass(frozen=True)
class _Side:
    """The attempted trials of one cell, for either the compared level or the baseline."""

    outcomes: Counter[str]
    reasons: dict[str, str]
    metrics: list[str]
    evidence: list[TrialEvidence]

    @property
    def completed(self) -> int:
        return self.outcomes[Outcome.COMPLETED]

    @property
    def stopped(self) -> int:
        return sum(self.outcomes[outcome] for outcome in STOPPED)


def losses(trials: pd.DataFrame, contrast: Contrast) -> Losses:
    by, trials = contrast.by, evidence.judged(trials)
    named = [name for name in naming(trials) if name != by]
    per = [name for name in contrast.per if name not in describe(by).details]
    in_baseline = flagged(trials, by, contrast.baseline)
    plain, gathered = trials[in_baseline], Losses()
    repeatable = interleaved(trials) and by != "run"

    def add(level: Scalar, cell: Row, lost: Iterator[Loss]) -> None:
        for loss in dict.fromkeys(lost):
            gathered.setdefault((level, loss), []).append({name: cell[name] for name in named})

    for levels, side in Cells(trials[~in_baseline], [by]):
        pairings = [
            pair(where(side, **within), where(plain, **within), by, contrast.ignore)
            for within in Cells(trials, per).levels
        ]
        if levels[by] is None and not any(pairing.shared.any() for pairing in pairings):
            continue
        # A proof that failed counts even if the trial's last attempt could not run.
        cells = Cells(side, named)
        for cell, proved in zip(cells.levels, evidence.proved(cells), strict=True):
            failed = (proved.proofs[name] for name in proved.named(State.FAILED))
            add(levels[by], cell, (Loss(Lost.FAILED_PROOF, p.name, p.detail) for p in failed))
        unsupported = list(rows(where(side, outcome=Outcome.UNSUPPORTED.value)))
        for pairing in pairings:
            apart = (by, *contrast.ignore, *pairing.determined)
            shared = [name for name in varying(plain) if name not in apart]
            firsts = rows(pairing.trials.take(pairing.cells.firsts))
            for cell, (ours, theirs) in zip(firsts, _sides(pairing, contrast.metrics), strict=True):
                refused = [
                    row for row in unsupported if all(row[n] in (None, cell[n]) for n in shared)
                ]
                lost = chain(_outcomes(ours, theirs, refused, by), _proofs(ours, theirs, cell, by))
                add(levels[by], cell, _with_fisher_test(lost, ours, theirs) if repeatable else lost)
            if by == "run":
                add(levels[by], dict.fromkeys(named), _merged_factors(pairing))
    return gathered


def _sides(pairing: Pairing, metrics: Sequence[str]) -> Iterator[tuple[_Side, _Side]]:
    trials = pairing.trials
    outcomes, reasons = trials["outcome"].to_numpy(), column(trials, "reason").to_numpy()
    has = {metric: ~np.isnan(values(trials, metric)) for metric in metrics}
    proved = evidence.evidence_of(trials)

    def side(places: Counts) -> _Side:
        return _Side(
            Counter(outcomes[places]),
            {outcomes[at]: reasons[at] for at in places if isinstance(reasons[at], str)},
            [metric for metric in metrics if has[metric][places].any()],
            list(dict.fromkeys(proved[places])),
        )

    for places in pairing.cells.split(np.arange(len(trials))):
        yield side(places[pairing.ours[places]]), side(places[~pairing.ours[places]])


def _outcomes(ours: _Side, theirs: _Side, refused: Sequence[Row], by: str) -> Iterator[Loss]:
    was_measured = theirs.completed or theirs.stopped
    if not ours.outcomes:
        if was_measured and refused:
            yield Loss(Lost.SUPPORT, reason=str(refused[0].get("reason") or ""))
        elif was_measured:
            # A study may leave out some combinations of its own factors.
            yield Loss(Lost.CELL, fails=by == "run" or by not in FACTORS)
        return
    none_left = theirs.completed and not ours.completed
    only_failed = was_measured and not (ours.completed or ours.stopped)
    if ours.outcomes["failed"] and (not theirs.outcomes["failed"] or none_left or only_failed):
        yield Loss(Lost.SUCCESS, reason=ours.reasons.get("failed"))
    if ours.stopped and theirs.completed and (not theirs.stopped or none_left):
        yield Loss(Lost.CONVERGENCE, reason=next(filter(None, map(ours.reasons.get, STOPPED)), ""))
    if not theirs.completed:
        yield Loss(Lost.NO_BASELINE, fails=False)
    elif ours.completed:
        share = ours.completed / (ours.outcomes.total() + len(refused))
        if share < _LEAST_COMPLETED_SHARE * theirs.completed / theirs.outcomes.total():
            yield Loss(Lost.SHARE)
        for name in {*ours.metrics} ^ {*theirs.metrics}:
            lost = name in theirs.metrics
            yield Loss(Lost.METRIC if lost else Lost.NO_BASELINE_METRIC, name, fails=lost)


def _with_fisher_test(lost: Iterator[Loss], ours: _Side, theirs: _Side) -> Iterator[Loss]:
    """Marks a lower completion rate as only suspected, unless Fisher's exact test is significant.

    A proof that the baseline failed is also only suspected, and never fails the gate.
    """
    # Importing this takes longer than all the rest of `compare`.
    from scipy.stats import hypergeom

    for loss in lost:
        if loss.what in (Lost.SUCCESS, Lost.CONVERGENCE, Lost.SHARE):
            # Where the baseline never converges, only a failure is worse.
            troubles = [
                side.outcomes.total() - side.completed - (0 if theirs.completed else side.stopped)
                for side in (ours, theirs)
            ]
            sizes = (ours.outcomes.total(), theirs.outcomes.total())
            p_value = hypergeom.sf(troubles[0] - 1, sum(sizes), sum(troubles), sizes[0])
            loss = replace(loss, fails=p_value < _SIGNIFICANCE, suspected=p_value >= _SIGNIFICANCE)
        elif loss.what is Lost.BASELINE_FAILED_PROOF:
            loss = replace(loss, fails=False, suspected=True)
        yield loss


def _merged_factors(pairing: Pairing) -> Iterator[Loss]:
    """Yields each factor that one run lacks, if dropping it merged the baseline's cells."""
    for name in pairing.determined:
        finer = Cells(pairing.trials, [*pairing.cells.factors, name])
        ours, theirs = (
            np.bincount(pairing.cells.ids[finer.firsts], finer.count(side) > 0)
            for side in (pairing.ours, ~pairing.ours)
        )
        if ((theirs > ours) & pairing.shared).any():
            yield Loss(Lost.FACTOR, name)


def _proofs(ours: _Side, theirs: _Side, cell: Row, by: str) -> Iterator[Loss]:
    before, now = evidence.worst(theirs.evidence), evidence.worst(ours.evidence)
    for name in before.named(State.FAILED):
        # An earlier run's failure must not fail the run that mends it.
        yield Loss(Lost.BASELINE_FAILED_PROOF, name, before.proofs[name].detail, by != "run")
    if not ours.completed:
        return
    passed = before.named(State.PASSED)
    if by == "tunnel":
        # Which proofs apply depends on the tunnel: `none` has no key to refuse.
        applies = {proof.name for proof in proofs({**cell, "kind": "migration"})}
        passed = [name for name in passed if name in applies]
    for name in passed:
        if name not in now.proofs or now.proofs[name].state is State.UNKNOWN:
            yield Loss(Lost.PROOF, name, now.proofs[name].detail if name in now.proofs else None)
    if never := [name for name in now.named(State.UNKNOWN) if name not in passed]:
        yield Loss(Lost.NEVER_PROVED, ", ".join(never), fails=False)
    if by == "tunnel" or before.memory is Exposure.PLAINTEXT:
        return
    # A user-supplied tunnel passes the wire proof even in plaintext, so compare what was captured.
    if now.memory is Exposure.PLAINTEXT and tunnel_name(cell.get("tunnel")).is_users:
        yield Loss(Lost.ENCRYPTION, WIRE)
    elif (before.memory, now.memory) == (Exposure.ENCRYPTED, Exposure.WEAK):
        yield Loss(Lost.STRENGTH, WIRE)
