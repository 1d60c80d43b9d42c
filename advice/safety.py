"""Decides whether a configuration may be recommended at all."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import pandas as pd

from secmig.advice.migrations import Configuration
from secmig.analysis.load.frames import Row, among, column, rows, tunnel_failed
from secmig.analysis.stats.evidence import seen_weakness
from secmig.platforms.logs import UNKNOWN_TUNNEL
from secmig.records import proofs
from secmig.records.columns.imported import RecordSource
from secmig.records.policy import PREFERRED, Policy, Weakness
from secmig.records.proofs import State
from secmig.records.qemu_limits import REKEY_BYTES
from secmig.records.tunnel import tunnel_name

#: The share of an operator's migrations that may fail, since real networks break now and then.
_TOLERATED_SHARE = 0.1
#: A fault that a trial injects can fail these proofs, and that says nothing of the tunnel.
_DATA_PROOFS = (proofs.MEMORY, proofs.DISK, proofs.WRITES)


class Objection(Enum):
    UNKNOWN_TUNNEL = auto()
    NOT_ENCRYPTED = auto()
    NOT_SHOWN_ENCRYPTED = auto()
    CIPHER_UNSEEN = auto()
    WEAK = auto()
    FAILED_PROOF = auto()
    FAILED_MIGRATIONS = auto()
    NO_SETTING = auto()


class Failures(NamedTuple):
    failed: int
    attempts: int
    commonest_reason: str


class Exclusion(NamedTuple):
    objection: Objection
    #: The weakness, the failed proof's detail, the failures, or the setting that is lacking.
    cause: Weakness | Failures | str | None = None


@dataclass(frozen=True)
class Safety:
    #: The cipher that the tunnel names or, for `default` and a command, the worst that was seen.
    cipher: str | None
    exclusion: Exclusion | None
    #: Whether an audit captured the tunnel's traffic and found no plaintext.
    audited: bool
    #: Why each proof is unknown, if no trial of this configuration passed or failed it.
    unknown_proofs: Mapping[str, str]


class TunnelRecord:
    """Holds every attempt with one tunnel, and the audits that saw that tunnel on the wire."""

    def __init__(self, trials: pd.DataFrame, attempts: pd.DataFrame, audits: pd.DataFrame) -> None:
        tunnel = attempts.configuration.iloc[0].tunnel
        seen = dict(zip(audits.index, rows(trials.loc[audits.index]), strict=True))
        self.audits = audits.loc[
            [index for index, row in seen.items() if _is_audit_of(row, tunnel)]
        ]
        self._audit_rows = [seen[index] for index in self.audits.index]
        self._rows: dict[str, list[Row]] = {}
        tried = trials.loc[attempts.index].dropna(axis=1, how="all")
        for row, configuration in zip(rows(tried), attempts.configuration, strict=True):
            self._rows.setdefault(configuration.name, []).append(row)
        failed_proofs = (
            proof.detail
            for group in (*self._rows.values(), self._audit_rows)
            for row in group
            for proof in proofs.proofs(row)
            if proof.state is State.FAILED
            and not (row.get("fault") not in (None, "none") and proof.name in _DATA_PROOFS)
        )
        self.failed_proof = next(failed_proofs, None)
        # A trial also fails when a check of the guest cannot run, after a migration that went well.
        unchecked = column(tried, "memory_reason").notna() & attempts.total_s.notna()
        logged, blamed = (among(tried, "record_source", RecordSource.LOG), tunnel_failed(tried))
        self._attempts = attempts.assign(
            reason=column(tried, "reason").astype(object).fillna("no reason was recorded"),
            counts=blamed.fillna(~logged & ~unchecked).astype(bool),
            unexplained=blamed.isna() & logged,
            in_study=column(tried, "trial").notna(),
        )[~(attempts.fault_injected | attempts.altered)]

    def failures(self, postcopy: bool = False, channels: int = 1) -> Failures | None:
        """Returns the tunnel's failures if any trial, or over 10% of logged migrations, failed.

        With several channels, TLS rekeying crashes are not counted, since multifd avoids them.
        """
        attempts = self._attempts[self._attempts.postcopy == postcopy]
        failed = attempts[attempts.counts]
        if channels > 1:
            keys = failed.sent_bytes / REKEY_BYTES
            failed = failed[~((keys > 0.5) & ((keys - keys.round()).abs() < 0.05))]
        return _too_many(0 if failed.in_study.any() else _TOLERATED_SHARE, failed, attempts)

    def unexplained_failures(self) -> Failures | None:
        """Returns the logged failures of unknown cause, if they exceed 10% of the attempts."""
        failed = self._attempts[self._attempts.unexplained]
        return _too_many(_TOLERATED_SHARE, failed, self._attempts)

    def judge(self, configuration: Configuration, policy: Policy) -> Safety:
        records = self._rows[configuration.name] + self._audit_rows
        tunnel = tunnel_name(configuration.tunnel)
        ciphers, command = {*filter(None, [tunnel.cipher])}, tunnel.is_users
        if command or tunnel.cipher == "default":
            ciphers = {str(row["cipher_seen"]) for row in records if row.get("cipher_seen")}
        weaknesses = [
            policy.cipher_weakness(name, tunnel.transport == "ssh") for name in sorted(ciphers)
        ]
        weaknesses += [
            seen_weakness(row, policy) for row in records if tunnel_name(row.get("tunnel")).is_users
        ]
        clear = any(row.get("plaintext_seen") for row in records)
        unwatched = any(
            row.get("plaintext_seen") is None for row in records if row["outcome"] != "failed"
        )
        exclusion = None
        if configuration.tunnel == UNKNOWN_TUNNEL:
            exclusion = Exclusion(Objection.UNKNOWN_TUNNEL)
        elif not (tunnel.cipher or command) or (command and clear):
            exclusion = Exclusion(Objection.NOT_ENCRYPTED)
        elif weakness := next(filter(None, weaknesses), None):
            exclusion = Exclusion(Objection.WEAK, weakness)
        elif self.failed_proof:
            exclusion = Exclusion(Objection.FAILED_PROOF, self.failed_proof)
        elif failures := self.failures(channels=configuration.channels):
            exclusion = Exclusion(Objection.FAILED_MIGRATIONS, failures)
        elif command and unwatched:
            exclusion = Exclusion(Objection.NOT_SHOWN_ENCRYPTED)
        # IPsec does not show its cipher, but the audit still found it encrypted.
        elif not ciphers and (not command or policy is Policy.FIPS):
            exclusion = Exclusion(Objection.CIPHER_UNSEEN)
        judged = {proof for row in records for proof in proofs.proofs(row)}
        decided = {proof.name for proof in judged if proof.state is not State.UNKNOWN}
        unknown = sorted(
            (proof.name, proof.detail) for proof in judged if proof.name not in decided
        )
        audited = proofs.WIRE in decided and not clear and not self.failed_proof
        return Safety(max(ciphers, key=preference, default=None), exclusion, audited, dict(unknown))


def preference(cipher: str | None) -> int:
    return PREFERRED.index(cipher) if cipher in PREFERRED else len(PREFERRED)


def _is_audit_of(audit: Row, tunnel: str) -> bool:
    """Tells whether an audit's largest stream had this tunnel's protocol and cipher."""
    transport = str(audit.get("protocol_seen"))[:3].lower()
    names = (f"{transport}:{audit.get('cipher_seen')}", f"{transport}:default", UNKNOWN_TUNNEL)
    return tunnel in names


def _too_many(share: float, failed: pd.DataFrame, attempts: pd.DataFrame) -> Failures | None:
    if len(failed) <= share * len(attempts):
        return None
    return Failures(len(failed), len(attempts), str(failed.reason.astype(str).mode()[0])[:200])
