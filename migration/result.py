"""Holds what a trial observed. `outcome` judges it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from secmig.hosts.route import StreamPath
from secmig.migration.check import DataCheck
from secmig.migration.cut import Fate
from secmig.migration.drive import Ending
from secmig.migration.probes import Readings
from secmig.records.errors import SecmigError
from secmig.records.factors import Scalar
from secmig.records.trial import Outcome
from secmig.workloads.services.requests import Served

M = TypeVar("M")


@dataclass(frozen=True)
class DiskResult:
    check: DataCheck
    #: The cipher and the port are those of the disk's stream.
    cipher_seen: str | None
    port: int | None

    @classmethod
    def of(cls, check: DataCheck, path: StreamPath) -> "DiskResult":
        return cls(check, path.cipher_seen(), path.port)


@dataclass(frozen=True)
class GuestResult:
    ending: Ending
    readings: Readings
    memory: DataCheck
    cipher_seen: str | None
    #: The destination began to load a stream with a wrong key. This is None if that is not known.
    accepted: bool | None
    #: This is None if the tunnel was not cut.
    fate: Fate | None
    disk: DiskResult | None = None
    #: This is None where the workload has no client, or the guest was lost.
    served: Served | None = None
    cpu_flags_missing: str | None = None
    #: An SSH tunnel's log gave this protocol and key exchange.
    login_seen: tuple[str, str] | None = None

    @property
    def checks(self) -> list[DataCheck]:
        return [self.memory, *([self.disk.check] if self.disk else [])]


@dataclass(frozen=True)
class Audit:
    """Holds the evidence about one path. Each field but `failure` is named as its column."""

    plaintext_seen: bool | None = None
    audit_bytes: int | None = None
    audit_markers: int | None = None
    protocol_seen: str | None = None
    key_exchange_seen: str | None = None
    #: This says why `plaintext_seen` or `disk_plaintext_seen` is None.
    audit_reason: str | None = None
    #: A client with the wrong key got nothing through.
    stranger_refused: bool | None = None
    #: This says why `stranger_refused` is None.
    wrong_key_reason: str | None = None
    #: The disk's stream is judged by itself.
    disk_plaintext_seen: bool | None = None
    disk_audit_bytes: int | None = None
    disk_audit_markers: int | None = None
    #: This proof failed in the audit's own migration.
    failure: str | None = None

    def columns(self) -> dict[str, Scalar]:
        """Returns the columns that have a value, since not every kind of study has them all."""
        known = {name: value for name, value in vars(self).items() if value is not None}
        return {name: value for name, value in known.items() if name != "failure"}

    @classmethod
    def skipped(cls, trial: Outcome, wanted: bool) -> "Audit | None":
        """Returns the unknown evidence of a trial that gets no audit, or None if it gets one."""
        if not wanted:
            return cls.unknown("the study sets audit = false")
        failed = trial is Outcome.FAILED
        return cls.unknown("the trial failed before its path was audited") if failed else None

    @classmethod
    def unknown(cls, reason: str) -> "Audit":
        return cls(audit_reason=reason, wrong_key_reason=reason)


@dataclass(frozen=True)
class Result(Generic[M]):
    """Holds what a trial observed, whether it moved guests or only a paused QEMU's memory."""

    #: The trial was asked for this `Method` or `Transfer`.
    method: M
    #: Emulation makes its hosts this many times slower.
    time_scale: int
    guests: tuple[GuestResult, ...] = ()
    #: This broke while the guests were prepared, or while they were cleared away.
    error: SecmigError | None = None
    #: A ping measured this, on a link with latency or loss.
    round_trip_ms: float | None = None
