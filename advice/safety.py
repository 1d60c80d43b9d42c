"""Decides whether a configuration may be recommended at all."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

import pandas as pd

from secmig.advice.moves import Configuration, Evidence
from secmig.analysis.load.frames import Row, rows
from secmig.platforms.logs import UNKNOWN_TUNNEL
from secmig.records import proofs
from secmig.records.policy import PREFERRED, Policy, Weakness
from secmig.records.proofs import State
from secmig.records.qemu_limits import REKEY_BYTES

_CRASH = re.compile(r"(?i)crash|segfault|segmentation|sig(segv|abrt)|core dump|exited|died|killed")
#: Real moves fail for many reasons. This share of failures rules a tunnel out, whatever they say.
_TOO_MANY = 0.1
#: These proofs fail for the data's sake, and so say nothing of a tunnel that was cut on purpose.
_DAMAGE = (proofs.MEMORY, proofs.DISK, proofs.WRITES)


class Objection(Enum):
    UNKNOWN_TUNNEL = auto()
    NOT_ENCRYPTED = auto()
    NOT_SHOWN_ENCRYPTED = auto()
    CIPHER_UNSEEN = auto()
    WEAK = auto()
    FAILED_PROOF = auto()
    CRASHED = auto()
    NO_SETTING = auto()


@dataclass(frozen=True)
class Failures:
    count: int
    attempts: int
    #: The commonest reason that the records give.
    reason: str


@dataclass(frozen=True)
class Exclusion:
    objection: Objection
    #: The weakness, the failed proof's detail, the failures, or the setting that is lacking.
    cause: Weakness | Failures | str | None = None


@dataclass(frozen=True)
class Safety:
    #: The cipher that the tunnel names or, for `default` and a command, the worst that was seen.
    cipher: str | None
    exclusion: Exclusion | None
    #: The wire was watched, and showed no plaintext.
    audited: bool = False
    #: The cause, for each proof that no trial of this configuration passed or failed.
    unknown_proofs: Mapping[str, str] = field(default_factory=dict)


class TunnelRecord:
    """Holds every attempt with one tunnel. A failure counts against each use of that tunnel."""

    def __init__(self, trials: pd.DataFrame, moves: pd.DataFrame) -> None:
        self._rows: dict[str, list[Row]] = {}
        self._proofs: dict[str, dict[State, dict[str, str]]] = {}
        self.failed_proof: str | None = None
        own = trials.loc[moves.index].dropna(axis=1, how="all")
        for row, configuration, cut in zip(rows(own), moves.configuration, moves.cut, strict=True):
            self._rows.setdefault(configuration.name, []).append(row)
            states = self._proofs.setdefault(configuration.name, {state: {} for state in State})
            for proof in proofs.proofs(row):
                states[proof.state][proof.name] = proof.detail
                if proof.state is State.FAILED and not (cut and proof.name in _DAMAGE):
                    self.failed_proof = proof.detail
        blank = pd.Series(None, moves.index, dtype=object)
        reasons = own.get("reason", blank).fillna("no reason was recorded").astype(str)
        # A trial also fails when a check of the guest cannot run, after a move that went well.
        unchecked = own.get("memory_reason", blank).notna() & ~reasons.map(_CRASH.search).astype(
            bool
        )
        self._attempts = moves.assign(reason=reasons, failed=moves.failed & ~unchecked)[~moves.cut]

    def failures(self, postcopy: bool, channels: int = 1) -> Failures | None:
        """A crash where GnuTLS changes its key counts only against a single channel."""
        attempts = self._attempts[self._attempts.postcopy == postcopy]
        failed = attempts[attempts.failed]
        if channels > 1:
            keys = failed.sent_bytes / REKEY_BYTES
            failed = failed[~((keys > 0.5) & ((keys - keys.round()).abs() < 0.05))]
        crashes = failed.reason[failed.reason.map(_CRASH.search).astype(bool)]
        logged = all(each.evidence is Evidence.MOVES for each in failed.configuration)
        if crashes.empty and len(failed) <= (_TOO_MANY * len(attempts) if logged else 0):
            return None
        reason = (failed.reason if crashes.empty else crashes).mode()[0]
        return Failures(len(failed), len(attempts), reason.partition(";")[0][:200])

    def judge(self, configuration: Configuration, policy: Policy) -> Safety:
        own, states = self._rows[configuration.name], self._proofs[configuration.name]
        transport, _, cipher = configuration.tunnel.partition(":")
        ciphers = {cipher} - {""}
        if configuration.is_command or cipher == "default":
            ciphers = {str(row["cipher_seen"]) for row in own if row.get("cipher_seen")}
        weaknesses = [policy.cipher_weakness(each, transport == "ssh") for each in sorted(ciphers)]
        if configuration.is_command:
            weaknesses += [_command_weakness(row, policy) for row in own]
        weakness = next(filter(None, weaknesses), None)
        clear = any(row.get("plaintext_seen") for row in own)
        decided = states[State.PASSED].keys() | states[State.FAILED].keys()
        return Safety(
            max(ciphers, key=preference, default=None),
            self._exclusion(configuration, bool(ciphers), weakness, clear, policy),
            proofs.WIRE in states[State.PASSED] and not clear,
            {name: why for name, why in states[State.UNKNOWN].items() if name not in decided},
        )

    def _exclusion(
        self,
        configuration: Configuration,
        has_cipher: bool,
        weakness: Weakness | None,
        clear: bool,
        policy: Policy,
    ) -> Exclusion | None:
        command, own = configuration.is_command, self._rows[configuration.name]
        if configuration.tunnel == UNKNOWN_TUNNEL:
            return Exclusion(Objection.UNKNOWN_TUNNEL)
        if ":" not in configuration.tunnel or (command and clear):
            return Exclusion(Objection.NOT_ENCRYPTED)
        if weakness:
            return Exclusion(Objection.WEAK, weakness)
        if self.failed_proof:
            return Exclusion(Objection.FAILED_PROOF, self.failed_proof)
        if failures := self.failures(postcopy=False, channels=configuration.channels):
            return Exclusion(Objection.CRASHED, failures)
        ended = [row for row in own if row["outcome"] != "failed"]
        if command and any(row.get("plaintext_seen") is None for row in ended):
            return Exclusion(Objection.NOT_SHOWN_ENCRYPTED)
        # IPsec does not show its cipher, and the audit found that it encrypts all the same.
        if not has_cipher and (not command or policy is Policy.FIPS):
            return Exclusion(Objection.CIPHER_UNSEEN)
        return None


def preference(cipher: str | None) -> int:
    return PREFERRED.index(cipher) if cipher in PREFERRED else len(PREFERRED)


def _command_weakness(row: Row, policy: Policy) -> Weakness | None:
    """secmig prints no settings for a command, so its handshake has to be sound as it is."""
    version, cipher, exchange = (
        str(row.get(f"{part}_seen") or "") for part in ("protocol", "cipher", "key_exchange")
    )
    if seen := row.get("weakness_seen"):
        return next((each for each in Weakness if each == seen), Weakness.UNLISTED_CIPHER)
    return (
        policy.version_weakness(version)
        or (policy.cipher_weakness(cipher, version.startswith("SSH")) if cipher else None)
        or (policy.exchange_weakness(exchange) if exchange else None)
    )
