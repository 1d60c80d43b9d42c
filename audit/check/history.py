"""What changed since an earlier check."""

from collections import defaultdict
from pathlib import Path

from pydantic import ValidationError

from secmig.records.check import CheckRecord, HostChange, HostCheck
from secmig.records.errors import InputError


def earlier(path: Path) -> CheckRecord | None:
    """Opens a check's JSON, or the newest in a folder. A folder may have none yet."""
    if path.is_dir():
        # The names hold the time in UTC, and then a count.
        newest = max(path.glob("check-*.json"), key=lambda file: file.stem, default=None)
        return earlier(newest) if newest else None
    try:
        return CheckRecord.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} is not the JSON of a `secmig check`") from None


def with_changes(record: CheckRecord, before: CheckRecord) -> CheckRecord:
    old, new = ({host.host: host for host in each.hosts} for each in (before, record))
    changes = []
    for name in {**new, **old}:
        if name in old and name in new:
            was, now = _state(old[name]), _state(new[name])
        else:
            was, now = ({"host": "checked"} if name in hosts else {} for hosts in (old, new))
        changes += [
            HostChange(host=name, what=what, before=was.get(what), after=now.get(what))
            for what in {**now, **was}
            if was.get(what) != now.get(what)
        ]
    return record.model_copy(update={"changes": changes, "since": before.started})


def _state(host: HostCheck) -> dict[str, str]:
    values = defaultdict(list)
    for finding in host.findings:
        values[finding.rule.value].append(finding.status.value)
    if host.platform:
        values["platform"].append(host.platform)
    for each in host.certificates:
        values[f"certificate {each.path}"].append(f"{each.sha256[:16]} until {each.not_after:%F}")
    for offer in host.ciphers:
        values[f"{offer.use} ciphers"] += offer.versions + offer.ciphers
        values[f"{offer.use} key exchanges"] += offer.key_exchanges
    return {what: ", ".join(parts) for what, parts in values.items()}
