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
    #: The cipher and the port of the disk's stream.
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
    #: Whether the destination began to load a stream with a wrong key, or None if unknown.
    accepted: bool | None
    #: What happened to the guest after the cut, or None if the tunnel was not cut.
    fate: Fate | None
    disk: DiskResult | None = None
    #: What the workload's client saw, or None if it has no client or the guest was lost.
    served: Served | None = None
    cpu_flags_missing: str | None = None
    #: The protocol and the key exchange, from an SSH tunnel's log or the captured handshake.
    login_seen: tuple[str, str] | None = None
    #: The destination's port for the memory stream.
    port: int | None = None

    @property
    def checks(self) -> list[DataCheck]:
        return [self.memory, *([self.disk.check] if self.disk else [])]


@dataclass(frozen=True)
class Audit:
    """The audit results for one transport. All fields but the last two are exported as columns."""

    plaintext_seen: bool | None = None
    audit_bytes: int | None = None
    audit_markers: int | None = None
    protocol_seen: str | None = None
    key_exchange_seen: str | None = None
    weakness_seen: str | None = None
    #: Why `plaintext_seen` or `disk_plaintext_seen` is None.
    audit_reason: str | None = None
    #: Whether a client with the wrong key was refused.
    stranger_refused: bool | None = None
    #: Why `stranger_refused` is None.
    wrong_key_reason: str | None = None
    #: The same evidence for the disk's stream.
    disk_plaintext_seen: bool | None = None
    disk_audit_bytes: int | None = None
    disk_audit_markers: int | None = None
    #: Why the audit's own migration failed an integrity or encryption check, or None.
    failure: str | None = None
    #: Whether repeating the audit is pointless, as on a host where no capture can start.
    final: bool = False

    def columns(self) -> dict[str, Scalar]:
        """Returns the columns that have a value, since not every kind of study has them all."""
        known = {name: value for name, value in vars(self).items() if value is not None}
        return {name: value for name, value in known.items() if name not in ("failure", "final")}

    @classmethod
    def skipped(cls, trial: Outcome, wanted: bool) -> "Audit | None":
        """Returns an `Audit` that says why the trial is not audited, or None if it should be."""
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

    #: The trial's description: a `Method` or a `GuestlessMigration`.
    method: M
    #: How many times slower emulation makes the hosts.
    time_scale: int
    guests: tuple[GuestResult, ...] = ()
    #: The error from setting up or tearing down the guests, if any.
    error: SecmigError | None = None
    #: The round-trip time by ping, measured only on a link with latency or loss.
    round_trip_ms: float | None = None
