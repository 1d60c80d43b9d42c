"""A check arranged for reading: what several hosts share is listed once."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from secmig.records.check import (
    CertificateRecord,
    CipherOffer,
    HostCheck,
    Rule,
    RuleFinding,
    RuleStatus,
)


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


def statuses(host: HostCheck) -> list[RuleStatus | None]:
    """Gives a status for each rule, or None where the rule does not apply."""
    by_rule = {finding.rule: finding.status for finding in host.findings}
    return [by_rule.get(rule) for rule in Rule]


def faults(hosts: Iterable[HostCheck]) -> list[SharedFinding]:
    """Lists each distinct fault once, with the worst first."""
    seen = [(host, each) for host in hosts for each in host.observations]
    seen.sort(key=lambda pair: -list(RuleStatus).index(pair[1].status))
    return _shared((host, each) for host, each in seen if each.status is not RuleStatus.PASS)


def passes(hosts: Iterable[HostCheck]) -> list[SharedFinding]:
    """Lists what was seen for the rules that passed as a whole, in the order of the rules."""
    seen = ((host, each) for host in hosts for each in host.findings)
    shared = _shared((host, each) for host, each in seen if each.status is RuleStatus.PASS)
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
    names = defaultdict(list)
    for host in hosts:
        for offer in host.ciphers:
            names[offer.model_dump_json()].append(host.host)
    return [(CipherOffer.model_validate_json(offer), each) for offer, each in names.items()]


def _add(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)
