"""What one migration trial found. Nothing here judges it: see `outcome`."""

from dataclasses import dataclass

from secmig.hosts.route import StreamPath
from secmig.migration.check import DataCheck
from secmig.migration.cut import Fate
from secmig.migration.description import Method
from secmig.migration.drive import Ending
from secmig.migration.probes import Readings
from secmig.records.errors import SecmigError
from secmig.records.factors import Scalar
from secmig.records.trial import Outcome
from secmig.workloads.services.requests import Served


@dataclass(frozen=True)
class DiskResult:
    check: DataCheck
    #: Of its stream.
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
    #: With a wrong key: the destination began to load the stream. Null if that is not known.
    accepted: bool | None
    #: Null if its tunnel was not cut.
    fate: Fate | None
    disk: DiskResult | None = None
    #: Null where the load has no client, or the guest was lost.
    served: Served | None = None
    cpu_flags_missing: str | None = None
    #: As `StreamPath.login_seen` gives it.
    login_seen: tuple[str, str] | None = None

    @property
    def checks(self) -> list[DataCheck]:
        return [self.memory, *([self.disk.check] if self.disk else [])]


@dataclass(frozen=True)
class Audit:
    """The evidence about one path. Each field but `failure` is named as its column."""

    plaintext_seen: bool | None = None
    audit_bytes: int | None = None
    audit_markers: int | None = None
    protocol_seen: str | None = None
    key_exchange_seen: str | None = None
    #: Why `plaintext_seen` or `disk_plaintext_seen` is null.
    audit_reason: str | None = None
    #: A client with the wrong key got nothing through.
    stranger_refused: bool | None = None
    #: Why `stranger_refused` is null.
    wrong_key_reason: str | None = None
    #: The same for the disk's stream, which is judged by itself.
    disk_plaintext_seen: bool | None = None
    disk_audit_bytes: int | None = None
    disk_audit_markers: int | None = None
    #: A proof that failed in the audit's own migration.
    failure: str | None = None

    def columns(self) -> dict[str, Scalar]:
        """Only those that have a value, since not every kind of study has them all."""
        known = {name: value for name, value in vars(self).items() if value is not None}
        return {name: value for name, value in known.items() if name != "failure"}

    @classmethod
    def skipped(cls, trial: Outcome, wanted: bool) -> "Audit | None":
        """What stands for the audit of a trial that gets none."""
        if not wanted:
            return cls.unknown("the study sets audit = false")
        failed = trial is Outcome.FAILED
        return cls.unknown("the trial failed before its path was audited") if failed else None

    @classmethod
    def unknown(cls, reason: str) -> "Audit":
        return cls(audit_reason=reason, wrong_key_reason=reason)


@dataclass(frozen=True)
class Result:
    method: Method
    #: How many times slower its hosts are for being emulated.
    time_scale: int
    guests: tuple[GuestResult, ...] = ()
    #: What broke while the guests were made ready, or while they were cleared away.
    error: SecmigError | None = None
