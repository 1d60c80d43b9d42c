"""What changed since an earlier check."""

from collections import defaultdict
from pathlib import Path

from secmig.audit.pack import filed
from secmig.records.check import CheckRecord, HostChange, HostCheck
from secmig.records.errors import InputError


def earlier(path: Path) -> CheckRecord | None:
    """Opens a check's JSON, or the newest in a folder. A folder may have none yet."""
    if path.is_dir():
        # The names hold the time in UTC, and then a count.
        newest = max(path.glob("check-*.json"), key=lambda file: file.stem, default=None)
        return earlier(newest) if newest else None
    if not (check := filed.opened(path).check):
        raise InputError(f"{path} is the JSON of an audit, and --since takes that of a check")
    return check


def with_changes(record: CheckRecord, before: CheckRecord) -> CheckRecord:
    old, new = ({host.host: host for host in each.hosts} for each in (before, record))
    changes = []
    for name in {**new, **old}:
        if name in old and name in new:
            # A host that could not be read has not lost its certificates and ciphers.
            both_read = bool(old[name].platform and new[name].platform)
            was, now = _state(old[name], both_read), _state(new[name], both_read)
        else:
            was, now = ({"host": ["checked"]} if name in hosts else {} for hosts in (old, new))
        changes += [
            _change(name, what, was.get(what, []), now.get(what, []))
            for what in {**now, **was}
            if was.get(what) != now.get(what)
        ]
    return record.model_copy(update={"changes": changes, "since": before.started})


def _change(host: str, what: str, was: list[str], now: list[str]) -> HostChange:
    """Names only what went and what came, unless nothing but the order has changed."""
    kept = set() if set(was) == set(now) else set(was) & set(now)
    before, after = (", ".join(each for each in side if each not in kept) for side in (was, now))
    return HostChange(host=host, what=what, before=before or None, after=after or None)


def _state(host: HostCheck, with_inventory: bool) -> dict[str, list[str]]:
    values = defaultdict(list)
    for finding in host.findings:
        values[finding.rule.value].append(finding.status.value)
    if not with_inventory:
        return values
    values["platform"].append(str(host.platform))
    for each in host.certificates:
        values[f"certificate {each.path}"].append(f"{each.sha256[:16]} until {each.not_after:%F}")
    for offer in host.ciphers:
        values[f"{offer.use} ciphers"] += offer.versions + offer.ciphers + offer.macs
        values[f"{offer.use} key exchanges"] += offer.key_exchanges
    return values
