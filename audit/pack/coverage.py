"""Works out which hosts have current checks and audits."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from secmig.audit.pack.filed import PackFiles, began
from secmig.records.audit import AuditRecord, Secrecy
from secmig.records.check import HostCheck, RuleStatus
from secmig.records.evidence import CLOCK_SKEW, host_identity
from secmig.records.policy import Policy


class EvidenceGap(StrEnum):
    CHECK = "not checked"
    CONCLUSION = "newest check inconclusive"
    SENDING = "not seen sending"
    RECEIVING = "not seen receiving"


@dataclass(frozen=True)
class EvidencePeriod:
    """The last `max_age` before `now`. Only records that began in it count as a host's evidence."""

    now: datetime
    max_age: timedelta

    def is_future(self, moment: datetime) -> bool:
        return moment > self.now + CLOCK_SKEW

    def holds(self, moment: datetime) -> bool:
        return self.now - moment <= self.max_age and not self.is_future(moment)


@dataclass
class HostCoverage:
    name: str
    #: The newest check of the host in the period.
    check: HostCheck | None = None
    checked_at: datetime | None = None
    policy: Policy | None = None
    #: The audited migrations from and to this host in the period, oldest first.
    sent: list[AuditRecord] = field(default_factory=list)
    received: list[AuditRecord] = field(default_factory=list)
    #: A check failed, and no later one that could read the host has passed.
    check_failed: bool = False
    #: An audit of any date found a fault.
    move_failed: bool = False

    @property
    def gaps(self) -> list[EvidenceGap]:
        """Lists the evidence that is missing. A verdict of unknown is no evidence."""
        present = {
            EvidenceGap.CHECK: bool(self.check),
            EvidenceGap.CONCLUSION: not self.check or self.check.verdict is not RuleStatus.UNKNOWN,
            EvidenceGap.SENDING: any(map(_is_conclusive, self.sent)),
            EvidenceGap.RECEIVING: any(map(_is_conclusive, self.received)),
        }
        return [gap for gap in present if not present[gap]]

    @property
    def has_fault(self) -> bool:
        return self.check_failed or self.move_failed


def _is_conclusive(move: AuditRecord) -> bool:
    return move.arrived and move.verdict is not Secrecy.UNKNOWN


def of_hosts(files: PackFiles, period: EvidencePeriod) -> list[HostCoverage]:
    hosts: dict[str, HostCoverage] = {}

    def coverage_of(destination: str) -> HostCoverage:
        name = host_identity(destination)
        return hosts.setdefault(name, HostCoverage(name))

    for check in (record.check for record in files.records if record.check):
        for checked in check.hosts:
            host = coverage_of(checked.host)
            if period.holds(check.started):
                host.check, host.checked_at, host.policy = checked, check.started, check.policy
            if checked.verdict is RuleStatus.FAIL:
                host.check_failed = True
            elif checked.verdict.acceptable and period.holds(check.started):
                host.check_failed = False
    for move in files.moves:
        source, destination = coverage_of(move.source.host), coverage_of(move.destination.host)
        if period.holds(began(move)):
            source.sent.append(move)
            destination.received.append(move)
        is_exposed = move.verdict in (Secrecy.WEAK, Secrecy.PLAINTEXT) or move.storage_in_clear
        if is_exposed or False in (move.memory_verified, move.disk_verified):
            source.move_failed = destination.move_failed = True
    return list(hosts.values())
