"""Summarizes a check for the terminal and the evidence pack, listing shared findings once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from secmig.audit.page import badge
from secmig.records.check import (
    CertificateRecord,
    CheckRecord,
    CipherOffer,
    HostCheck,
    Rule,
    RuleFinding,
    RuleStatus,
)
from secmig.records.display.blocks import Badge, Block, Entry, Paragraph, TextTable
from secmig.records.display.text import NOTHING


@dataclass
class SharedFinding:
    status: RuleStatus
    detail: str
    fix: str | None
    rules: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    #: The rules that cannot be judged because of this failure.
    unknown_rules: list[str] = field(default_factory=list)


@dataclass
class SharedCertificate:
    certificate: CertificateRecord
    uses: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)


def for_terminal(record: CheckRecord) -> Iterator[Block]:
    yield rule_table(record.hosts)
    for fault in faults(record.hosts):
        lines = [f"  {fault.detail}"]
        if fault.unknown_rules:
            lines.append(f"  This leaves unknown: {', '.join(fault.unknown_rules)}.")
        title = f"{fault.status.upper()} {rule_names(fault.rules)} on {', '.join(fault.hosts)}"
        yield Paragraph([*lines, f"  Fix: {fault.fix}"], title)
    if record.since:
        changes = [
            f"  {change.host}: {change.what}: {change.before or 'none'} -> {change.after or 'none'}"
            for change in record.changes
        ]
        heading = f"Changes since {record.since:%F %R} UTC: {len(changes) or 'none'}"
        yield Paragraph([heading, *changes])
    if shared := certificates(record.hosts):
        first = shared[0].certificate.not_after
        yield Paragraph([f"Certificates: {len(shared)}, the first to expire on {first:%F}."])
    yield Paragraph([f"Verdict: {record.verdict}, under the {record.policy} policy."])


def rule_table(hosts: Iterable[HostCheck]) -> TextTable:
    """Gives each host's status under each rule. A fault is in capitals, to stand out in a log."""
    rows: list[list[Entry]] = []
    for host in hosts:
        cells: dict[Rule, Entry] = dict.fromkeys(Rule, NOTHING)
        for finding in host.findings:
            text = finding.status if finding.status is RuleStatus.PASS else finding.status.upper()
            cells[finding.rule] = Badge(text, badge(finding.status).tone)
        rows.append([host.host, host.platform or NOTHING, *cells.values()])
    return TextTable(["Host", "Platform", *(rule.replace("-", " ") for rule in Rule)], {"": rows})


def rule_names(rules: list[str]) -> str:
    return "every rule" if len(rules) == len(Rule) else ", ".join(rules)


def faults(hosts: Iterable[HostCheck]) -> list[SharedFinding]:
    """Lists each distinct fault once, with the worst first."""
    seen = [(host, finding) for host in hosts for finding in host.observations]
    seen.sort(key=lambda pair: -list(RuleStatus).index(pair[1].status))
    return _shared(
        (host, finding) for host, finding in seen if finding.status is not RuleStatus.PASS
    )


def passes(hosts: Iterable[HostCheck]) -> list[SharedFinding]:
    """Lists each distinct finding of the rules that passed on a host, in the order of the rules."""
    seen = ((host, finding) for host in hosts for finding in host.findings)
    shared = _shared((host, finding) for host, finding in seen if finding.status is RuleStatus.PASS)
    return sorted(shared, key=lambda entry: list(Rule).index(Rule(entry.rules[0])))


def _shared(findings: Iterable[tuple[HostCheck, RuleFinding]]) -> list[SharedFinding]:
    shared: dict[str, SharedFinding] = {}
    for host, finding in findings:
        new = SharedFinding(finding.status, finding.detail, finding.fix)
        entry = shared.setdefault(finding.detail, new)
        _add(entry.rules if finding.status is entry.status else entry.unknown_rules, finding.rule)
        _add(entry.hosts, host.host)
    return list(shared.values())


def certificates(hosts: Iterable[HostCheck]) -> list[SharedCertificate]:
    """Lists each certificate once, with the soonest to expire first."""
    shared: dict[str, SharedCertificate] = {}
    for host in hosts:
        for certificate in host.certificates:
            entry = shared.setdefault(certificate.sha256, SharedCertificate(certificate))
            _add(entry.uses, certificate.use)
            _add(entry.hosts, host.host)
    return sorted(shared.values(), key=lambda entry: entry.certificate.not_after)


def offers(hosts: Iterable[HostCheck]) -> list[tuple[CipherOffer, list[str]]]:
    """Lists each distinct offer of ciphers, with the hosts that make it."""
    shared: dict[str, tuple[CipherOffer, list[str]]] = {}
    for host in hosts:
        for offer in host.ciphers:
            shared.setdefault(repr(offer), (offer, []))[1].append(host.host)
    return list(shared.values())


def _add(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)
