"""Which evidence there is for each host."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from secmig.audit.pack import filed
from secmig.audit.pack.filed import FiledRecord
from secmig.records.audit import AuditRecord, Secrecy
from secmig.records.check import HostCheck, RuleStatus, printable
from secmig.records.policy import Policy


class EvidenceGap(StrEnum):
    CHECK = "check"
    CONCLUSION = "conclusion"
    SENDING = "sending"
    RECEIVING = "receiving"


#: How each gap is worded, in the page and in the terminal.
GAP_WORDS = {
    EvidenceGap.CHECK: "not checked",
    EvidenceGap.CONCLUSION: "newest check inconclusive",
    EvidenceGap.SENDING: "not seen sending",
    EvidenceGap.RECEIVING: "not seen receiving",
}


@dataclass
class HostCoverage:
    name: str
    #: The newest check of the host.
    check: HostCheck | None = None
    checked_at: datetime | None = None
    policy: Policy | None = None
    #: A check failed, and no later one that could read the host has passed.
    check_failed: bool = False
    #: Both lists have the oldest move first.
    sent: list[AuditRecord] = field(default_factory=list)
    received: list[AuditRecord] = field(default_factory=list)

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
        """Tells whether a failed check still stands, or any of its moves found a fault."""
        verdicts = {move.verdict for move in (*self.sent, *self.received)}
        return self.check_failed or bool(verdicts & {Secrecy.WEAK, Secrecy.PLAINTEXT})


def _is_conclusive(move: AuditRecord) -> bool:
    return move.arrived and move.verdict is not Secrecy.UNKNOWN


def of_hosts(evidence: Sequence[FiledRecord]) -> list[HostCoverage]:
    """Takes ops@node1 and root@node1 for one host, and another port for another host."""
    hosts: dict[str, HostCoverage] = {}

    def coverage_of(destination: str) -> HostCoverage:
        name = printable(destination.removeprefix("ssh://").rpartition("@")[2].lower())
        return hosts.setdefault(name, HostCoverage(name))

    for check in (record.check for record in evidence if record.check):
        for checked in check.hosts:
            host = coverage_of(checked.host)
            host.check, host.checked_at, host.policy = checked, check.started, check.policy
            if checked.verdict is not RuleStatus.UNKNOWN:
                host.check_failed = checked.verdict is RuleStatus.FAIL
    for move in filed.moves_of(evidence):
        coverage_of(move.source.host).sent.append(move)
        coverage_of(move.destination.host).received.append(move)
    return list(hosts.values())
