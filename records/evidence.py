"""Opens the JSON of an audit, a tour or a check, in the format of any release."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from secmig.records import audit, check
from secmig.records.audit import AuditRecord, TourRecord
from secmig.records.check import CheckRecord, Rule
from secmig.records.display.text import printable
from secmig.records.errors import InputError
from secmig.records.units import MIB

MOST_RECORD_BYTES = 64 * MIB
#: The clock of the machine that made a record may be this far ahead.
CLOCK_SKEW = timedelta(minutes=10)

Evidence = AuditRecord | TourRecord | CheckRecord


class NotARecordError(InputError):
    """A file is unreadable or damaged, or is something other than an audit, a tour or a check."""


def read_content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_RECORD_BYTES + 1)
    except OSError as error:
        raise NotARecordError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MOST_RECORD_BYTES:
        raise NotARecordError(f"{path} is over the limit of {MOST_RECORD_BYTES // MIB} MiB")
    return content


def open_record(path: Path) -> Evidence:
    return parse_record(read_content(path), path)


def parse_record(content: bytes, path: Path) -> Evidence:
    """Refuses a record of a later release, and one whose verdicts do not fit its observations."""
    record: Evidence
    try:
        document = json.loads(content)
        if "changes" in document:
            record = CheckRecord.model_validate(_numbered(document, 1, check.FORMAT, path))
            consistent = _check_is_consistent(record, document)
        elif "moves" in document:
            moves = [_audit(move, path) for move in document["moves"]]
            tour = _numbered(document, 2, audit.FORMAT, path) | {"moves": moves}
            record = TourRecord.model_validate(tour)
            consistent = bool(moves) and all(move.is_consistent for move in moves)
        else:
            record = _audit(document, path)
            consistent = record.is_consistent
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        cause = _cause(error) if content else "it is empty"
        raise NotARecordError(
            f"{path} is not the JSON of an audit, a tour or a check: {cause}"
        ) from None
    if not consistent:
        raise InputError(
            f"{path} contradicts itself: its verdict does not fit what it observed. "
            "Restore the file, or make that record again"
        )
    return record


def host_identity(destination: str) -> str:
    """Takes ops@node1 and root@node1 for one host, and another port for another host."""
    return printable(destination.removeprefix("ssh://").rpartition("@")[2].lower())


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, json.JSONDecodeError):
        return f"line {error.lineno}: {error.msg}"
    return "it has another shape"


def _numbered(document: dict[str, Any], unnumbered: int, newest: int, path: Path) -> dict[str, Any]:
    """Adds the format number, which releases before 0.4.0 did not write."""
    numbered = {"format": unnumbered, **document}
    if "verdict" in numbered and numbered["format"] > newest:
        raise InputError(
            f"{path} has format {numbered['format']}, and this secmig reads up to {newest}: "
            "upgrade secmig"
        )
    return numbered


def _audit(document: dict[str, Any], path: Path) -> AuditRecord:
    unnumbered = 2 if "located" in document else 1
    record = AuditRecord.model_validate(_numbered(document, unnumbered, audit.FORMAT, path))
    datetime.fromisoformat(record.started).astimezone(UTC)  # Raises if it is no date.
    return record


def _check_is_consistent(record: CheckRecord, document: dict[str, Any]) -> bool:
    """Compares the stored verdicts and findings with those that the observations give."""
    for host, stored in zip(record.hosts, document["hosts"], strict=True):
        statuses = {finding.rule: finding.status for finding in host.findings}
        stored_statuses = {finding["rule"]: finding["status"] for finding in stored["findings"]}
        if (host.verdict, statuses) != (stored["verdict"], stored_statuses):
            return False
        if host.verdict.acceptable and Rule.ENCRYPTION_REQUIRED not in statuses:
            return False
    return bool(record.verdict == document["verdict"])
