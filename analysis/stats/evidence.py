"""Sums up the proofs of many trials. The rules for one trial are in `records/proofs.py`."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from secmig.analysis.load import frames
from secmig.analysis.load.frames import Row
from secmig.analysis.stats.cells import MEASURED, Cells, Flags, flagged, values
from secmig.records.policy import Policy, Weakness
from secmig.records.proofs import DISK_WIRE, MEMORY, WIRE, Proof, State, proofs
from secmig.records.trial import Outcome
from secmig.records.tunnel import tunnel_name

#: The column that `judged` adds. Its suffix keeps it from being taken for a factor.
_EVIDENCE = "evidence_seen"
_WORST_FIRST = (State.FAILED, State.UNKNOWN, State.PASSED)


class Exposure(StrEnum):
    """What the wire capture showed of a stream, regardless of what the tunnel claims to do."""

    PLAINTEXT = "plaintext"
    UNKNOWN = "unknown"
    WEAK = "weak"
    ENCRYPTED = "encrypted"


@dataclass(frozen=True)
class TrialEvidence:
    """The proofs of one trial."""

    measured: bool
    proofs: tuple[Proof, ...]
    #: The wire proofs that saw plaintext.
    readable: frozenset[str]
    weak: bool


@dataclass(frozen=True)
class Proved:
    """The worst result of each proof among some trials."""

    proofs: dict[str, Proof]
    #: What each stream showed on the wire, or None if it did not run.
    memory: Exposure | None
    disk: Exposure | None

    def named(self, state: State) -> list[str]:
        return [name for name, proof in self.proofs.items() if proof.state is state]


@dataclass(frozen=True)
class UnprovenTrials:
    """The trials in which one proof failed, or is unknown, for the same reason."""

    proof: Proof
    trials: Flags


@dataclass(frozen=True)
class Coverage:
    passed: int
    failed: int
    #: The least and the most that one check covered, and the largest memory or disk checked.
    least_bytes: float | None
    most_bytes: float | None
    whole_bytes: float | None


def judged(trials: pd.DataFrame) -> pd.DataFrame:
    """Adds a column with each trial's proof results, which the other functions here require."""
    distinct: dict[TrialEvidence, TrialEvidence] = {}
    by_trial = [
        distinct.setdefault(evidence, evidence) for evidence in map(_evidence, frames.rows(trials))
    ]
    return trials.assign(**{_EVIDENCE: pd.Series(by_trial, trials.index, object)})


def evidence_of(trials: pd.DataFrame) -> NDArray[np.object_]:
    return trials[_EVIDENCE].to_numpy()


def proved(cells: Cells) -> list[Proved]:
    return [worst(in_cell) for in_cell in cells.split(evidence_of(cells.trials))]


def worst(evidence: Iterable[TrialEvidence]) -> Proved:
    """Returns each proof's worst result. Failed trials add only failures, unless all failed."""
    distinct = list(dict.fromkeys(evidence))
    any_measured = any(trial.measured for trial in distinct)
    counted = [
        proof
        for trial in distinct
        for proof in trial.proofs
        if trial.measured or not any_measured or proof.state is State.FAILED
    ]
    by_name: dict[str, Proof] = {}
    for proof in sorted(counted, key=lambda proof: _WORST_FIRST.index(proof.state)):
        by_name.setdefault(proof.name, proof)

    def exposure(name: str) -> Exposure | None:
        if any(name in trial.readable for trial in distinct):
            return Exposure.PLAINTEXT
        if name not in by_name:
            return None
        if by_name[name].state is not State.PASSED:
            return Exposure.UNKNOWN
        weak = name == WIRE and any(trial.weak for trial in distinct)
        return Exposure.WEAK if weak else Exposure.ENCRYPTED

    return Proved(by_name, exposure(WIRE), exposure(DISK_WIRE))


def doubts(trials: pd.DataFrame, state: State) -> list[UnprovenTrials]:
    """Groups the trials that have a proof in `state` by proof and reason, largest group first."""
    codes, distinct = pd.factorize(trials[_EVIDENCE])
    holders: dict[Proof, list[int]] = {}
    for code, evidence in enumerate(distinct):
        for proof in evidence.proofs:
            if proof.state is state:
                holders.setdefault(proof, []).append(code)
    gathered = [UnprovenTrials(proof, np.isin(codes, held)) for proof, held in holders.items()]
    return sorted(gathered, key=lambda doubt: -doubt.trials.sum())


def holding(trials: pd.DataFrame, state: State, name: str | None = None) -> Flags:
    """Tells which trials have the proof `name` in `state`, or any proof if `name` is None."""
    codes, distinct = pd.factorize(trials[_EVIDENCE])
    has = [any(p.state is state and name in (None, p.name) for p in e.proofs) for e in distinct]
    return np.array(has, bool)[codes]


def coverage(trials: pd.DataFrame, name: str) -> Coverage:
    """Counts passed and failed memory or disk integrity checks, and the bytes that they covered."""
    states = {state: int(holding(trials, state, name).sum()) for state in State}
    guestless = name == MEMORY and flagged(trials, "kind", "throughput").any()
    guests = np.nan_to_num(values(trials, "concurrent", MEASURED), nan=1)
    whole = guests * values(trials, "size_bytes" if guestless else f"{name}_bytes", MEASURED)
    checked = pd.Series(values(trials, f"{name}_checked_bytes", MEASURED))
    sizes = (checked.min(), checked.max(), pd.Series(whole).max())
    least, most, largest = (None if pd.isna(size) else float(size) for size in sizes)
    return Coverage(states[State.PASSED], states[State.FAILED], least, most, largest)


def _evidence(row: Row) -> TrialEvidence:
    columns = {WIRE: "plaintext_seen", DISK_WIRE: "disk_plaintext_seen"}
    readable = frozenset(name for name, seen in columns.items() if row.get(seen))
    weak = bool(seen_weakness(row, Policy.DEFAULT))
    return TrialEvidence(Outcome(str(row["outcome"])) in MEASURED, (*proofs(row),), readable, weak)


def seen_weakness(row: Row, policy: Policy) -> Weakness | None:
    """Returns the first weakness under `policy` in the handshake seen on the wire, or None."""
    version, cipher, exchange = (
        str(row.get(f"{part}_seen") or "") for part in ("protocol", "cipher", "key_exchange")
    )
    if seen := row.get("weakness_seen"):
        return next((known for known in Weakness if known == seen), Weakness.UNLISTED_CIPHER)
    in_ssh = version.startswith("SSH") or tunnel_name(row.get("tunnel")).transport == "ssh"
    return (
        policy.version_weakness(version)
        or (policy.cipher_weakness(cipher, in_ssh) if cipher else None)
        or (policy.exchange_weakness(exchange) if exchange else None)
    )
