"""Compares each host with the last check that could read it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from secmig.records.check import (
    CertificateRecord,
    CheckRecord,
    HostChange,
    HostCheck,
    Rule,
    RuleFinding,
    RuleStatus,
)
from secmig.records.display.text import printable
from secmig.records.errors import InputError
from secmig.records.evidence import CLOCK_SKEW, host_identity, open_record


def earlier_files(path: Path) -> list[Path]:
    """Lists the check files at the `--since` path, newest first. A folder may have none yet."""
    if not path.exists():
        raise InputError(f"--since {path} does not exist")
    if not path.is_dir():
        return [path]
    # A file name holds the time in UTC, and then a counter.
    files = path.glob("check-*.json")
    return sorted(files, key=lambda file: [*map(int, re.findall(r"\d+", file.stem))], reverse=True)


def compared(record: CheckRecord, files: Sequence[Path]) -> CheckRecord:
    """Returns `record` with the changes since the checks in `files`, and fails each new CA."""
    skipped: list[str] = []
    current = {host_identity(host.host): host for host in record.hosts}
    history: dict[str, list[HostCheck]] = defaultdict(list)
    newest = None
    for check in _readable_checks(files, record, skipped):
        newest = newest or check
        for host in check.hosts:
            history[host_identity(host.host)].append(host)
        if all(_has_full_baseline(history[name], host) for name, host in current.items()):
            break
    record = record.model_copy(update={"skipped": list(map(printable, skipped))})
    if not newest:
        return record
    hosts, changes = [], []
    for host in record.hosts:
        earlier = history[host_identity(host.host)]
        hosts.append(_with_new_authorities(host, earlier))
        changes += _changes(host, earlier)
    gone = (host.host for host in newest.hosts if host_identity(host.host) not in current)
    changes += [_change(name, "host", ["checked"], []) for name in gone]
    return record.model_copy(update={"hosts": hosts, "changes": changes, "since": newest.started})


def _readable_checks(
    files: Sequence[Path], now: CheckRecord, skipped: list[str]
) -> Iterator[CheckRecord]:
    for path in files:
        try:
            check = open_record(path)
        except InputError as error:
            skipped.append(str(error))
            continue
        if not isinstance(check, CheckRecord):
            skipped.append(f"{path} is an audit, and not a check")
        elif check.started > now.started + CLOCK_SKEW:
            skipped.append(f"{path} is dated in the future")
        else:
            yield check


def _authorities(host: HostCheck) -> list[CertificateRecord]:
    return [entry for entry in host.certificates if entry.use.endswith("authority")]


def _has_full_baseline(earlier: Sequence[HostCheck], host: HostCheck) -> bool:
    """Whether the earlier checks read the host, and each CA file that it has now."""
    read = {authority.path for check in earlier for authority in _authorities(check)}
    wanted = {authority.path for authority in _authorities(host)}
    return any(check.platform for check in earlier) and wanted <= read


def _with_new_authorities(host: HostCheck, earlier: Sequence[HostCheck]) -> HostCheck:
    """Fails each CA missing from its file's last reading (or, for a new file, from all files).

    An authority stays new until it is removed, or a check without `--since` records it.
    """
    known: dict[str, set[str]] = {}
    for authorities in map(_authorities, earlier):
        accepted = [entry for entry in authorities if not entry.is_new]
        for path in {authority.path for authority in authorities} - known.keys():
            known[path] = {entry.sha256 for entry in accepted if entry.path == path}
    anywhere = set[str]().union(*known.values())
    new = [
        entry
        for entry in _authorities(host)
        if known and entry.sha256 not in known.get(entry.path, anywhere)
    ]
    observations = list(host.observations)
    for path in dict.fromkeys(entry.path for entry in new):
        first, *others = {entry.sha256: entry for entry in new if entry.path == path}.values()
        more = f", and {len(others)} more" if others else ""
        finding = RuleFinding(
            rule=Rule.PEER_VERIFIED,
            status=RuleStatus.FAIL,
            detail=f"{path} has a new authority: {first.subject} (SHA-256 {first.sha256}){more}.",
            fix="If nobody meant to add it, remove it and find out who did. "
            "To accept it, check once without --since, and with the same --out.",
        )
        observations.append(finding)
    marked = [entry.model_copy(update={"is_new": entry in new}) for entry in host.certificates]
    return host.model_copy(update={"observations": observations, "certificates": marked})


def _changes(host: HostCheck, earlier: Sequence[HostCheck]) -> list[HostChange]:
    if not earlier:
        return [_change(host.host, "host", [], ["checked"])]
    before = next((check for check in earlier if check.platform), earlier[0])
    # A host that could not be read has not lost its certificates and ciphers.
    both_read = bool(before.platform and host.platform)
    was, now = _state(before, both_read), _state(host, both_read)
    return [
        _change(host.host, what, was.get(what, []), now.get(what, []))
        for what in {**now, **was}
        if was.get(what) != now.get(what)
    ]


def _change(host: str, what: str, was: list[str], now: list[str]) -> HostChange:
    """Builds a change of the removed and added items, or of all if only the order differs."""
    kept = set() if set(was) == set(now) else set(was) & set(now)
    before, after = (", ".join(item for item in side if item not in kept) for side in (was, now))
    return HostChange(host=host, what=what, before=before or None, after=after or None)


def _state(host: HostCheck, with_inventory: bool) -> dict[str, list[str]]:
    values = defaultdict(list)
    for finding in host.findings:
        values[finding.rule.value].append(finding.status.value)
    if not with_inventory:
        return values
    values["platform"].append(str(host.platform))
    for entry in host.certificates:
        values[f"certificate {entry.path}"] += [f"{entry.sha256[:16]} until {entry.not_after:%F}"]
    for offer in host.ciphers:
        values[f"{offer.use} ciphers"] += offer.versions + offer.ciphers + offer.macs
        values[f"{offer.use} key exchanges"] += offer.key_exchanges
    return values
