"""Collects the findings of all records for the top of the pack, one line for each kind."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from secmig.audit.check.summary import rule_names
from secmig.audit.pack.coverage import EvidencePeriod, HostCoverage
from secmig.audit.pack.filed import PackFiles
from secmig.records.audit import Secrecy
from secmig.records.check import HostCheck, Rule, RuleStatus
from secmig.records.display.text import listing, printable
from secmig.records.evidence import host_identity

MOST_PLACES = 6
_WORST_FIRST = ("plaintext", "fail", "weak", "unknown", "warn")
_MOVES = {
    Secrecy.PLAINTEXT: "Part of a migration crossed the network with no cipher",
    Secrecy.WEAK: "A migration was encrypted weakly",
    Secrecy.UNKNOWN: "An audit does not show that its migration was encrypted",
}
#: A status, what was found, and the host, route or file where it was found.
_Occurrence = tuple[str, str, str]


@dataclass(frozen=True)
class HeadlineFinding:
    status: str
    what: str
    where: str


def findings(
    files: PackFiles, hosts: Sequence[HostCoverage], period: EvidencePeriod
) -> list[HeadlineFinding]:
    places: dict[tuple[str, str], dict[str, None]] = {}
    occurrences = (*_in_audits(files), *_in_checks(files, hosts, period), *_in_files(files, period))
    for status, what, place in occurrences:
        places.setdefault((status, what), {})[printable(place)] = None
    lines = (HeadlineFinding(*kind, listing(where, MOST_PLACES)) for kind, where in places.items())
    return sorted(lines, key=lambda line: _WORST_FIRST.index(line.status))


def earlier_checks(files: PackFiles, hosts: Sequence[HostCoverage]) -> list[HostCheck]:
    """Returns each older check of a host, cut down to the faults that its newest check lacks."""
    current = {host.name: set(host.check.observations) for host in hosts if host.check}
    earlier = []
    for host in (host for record in files.records if record.check for host in record.check.hosts):
        shown = current.get(host_identity(host.host), set())
        faults = (seen for seen in host.observations if seen.status is not RuleStatus.PASS)
        if gone := [fault for fault in faults if fault not in shown]:
            earlier.append(host.model_copy(update={"observations": gone}))
    return earlier


def _in_audits(files: PackFiles) -> Iterator[_Occurrence]:
    for move in files.moves:
        route = f"{host_identity(move.source.host)} → {host_identity(move.destination.host)}"
        if move.standing in _MOVES:
            yield move.standing, _MOVES[move.standing], route
        if move.storage_in_clear:
            yield Secrecy.PLAINTEXT, "The VM's storage traffic was in the clear", route
        if False in (move.memory_verified, move.disk_verified):
            yield RuleStatus.FAIL, "A file that was planted in the VM had changed", route


def _in_checks(
    files: PackFiles, hosts: Sequence[HostCoverage], period: EvidencePeriod
) -> Iterator[_Occurrence]:
    current = [host.check for host in hosts if host.check]
    for title, checks in (
        ("the newest check", current),
        ("another check", earlier_checks(files, hosts)),
    ):
        names: dict[tuple[RuleStatus, Rule], dict[str, None]] = {}
        for host in checks:
            for seen in (seen for seen in host.observations if seen.status is not RuleStatus.PASS):
                names.setdefault((seen.status, seen.rule), {})[host_identity(host.host)] = None
        # Rules that have one status on the same hosts share a line.
        rules: dict[tuple[RuleStatus, tuple[str, ...]], list[str]] = defaultdict(list)
        for (status, rule), hosts_of_rule in names.items():
            rules[status, tuple(hosts_of_rule)].append(rule)
        for (status, where), shared in rules.items():
            what = f"{rule_names(shared)} in {title}"
            yield from ((status, what, name) for name in where)
    for host in current:
        if any(entry.not_after < period.now for entry in host.certificates):
            yield RuleStatus.WARN, "A certificate has expired", host_identity(host.host)


def _in_files(files: PackFiles, period: EvidencePeriod) -> Iterator[_Occurrence]:
    for record in files.records:
        if record.stopped:
            yield Secrecy.UNKNOWN, "A tour stopped before the VM was home", record.path.name
        if period.is_future(record.started):
            yield RuleStatus.WARN, "Dated in the future, so it covers no host", record.path.name
        elif not period.holds(record.started):
            yield RuleStatus.WARN, "Too old to cover a host", record.path.name
    for path in files.unused:
        yield RuleStatus.WARN, "Not used, as it is no audit or check", path.name
