"""Which evidence there is for each host."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from secmig.audit.check.targets import host_name
from secmig.audit.pack.filed import FiledRecord
from secmig.records.check import HostCheck, RuleStatus
from secmig.records.policy import Policy


class EvidenceGap(StrEnum):
    CHECK = "check"
    SENDING = "sending"
    RECEIVING = "receiving"


@dataclass
class HostCoverage:
    name: str
    #: The newest check of the host.
    check: HostCheck | None = None
    checked_at: datetime | None = None
    policy: Policy | None = None
    #: The verdict of each audited move, with the oldest first.
    sent: list[str] = field(default_factory=list)
    received: list[str] = field(default_factory=list)

    @property
    def gaps(self) -> list[EvidenceGap]:
        """Lists the evidence that is missing. A verdict of unknown is no evidence."""
        verdicts: dict[EvidenceGap, Sequence[str]] = {
            EvidenceGap.CHECK: [self.check.verdict] if self.check else [],
            EvidenceGap.SENDING: self.sent,
            EvidenceGap.RECEIVING: self.received,
        }
        return [gap for gap in verdicts if not set(verdicts[gap]) - {"unknown"}]

    @property
    def has_fault(self) -> bool:
        """Tells whether its newest check, or any of its moves, found a fault."""
        failed = bool(self.check and self.check.verdict is RuleStatus.FAIL)
        return failed or bool({*self.sent, *self.received} - {"encrypted", "unknown"})


def of_hosts(evidence: Sequence[FiledRecord]) -> list[HostCoverage]:
    """Takes ops@node1 and root@node1 for one host."""
    hosts: dict[str, HostCoverage] = {}

    def coverage_of(destination: str) -> HostCoverage:
        name = host_name(destination)
        return hosts.setdefault(name, HostCoverage(name))

    for record in evidence:
        if record.check:
            for checked in record.check.hosts:
                host = coverage_of(checked.host)
                host.check, host.checked_at = checked, record.started
                host.policy = record.check.policy
        for move in record.moves:
            coverage_of(move.source.host).sent.append(move.verdict)
            coverage_of(move.destination.host).received.append(move.verdict)
    return list(hosts.values())
