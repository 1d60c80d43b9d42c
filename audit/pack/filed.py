"""Opens the JSON of audits, tours and checks."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from secmig.records.audit import AuditRecord
from secmig.records.check import CheckRecord
from secmig.records.errors import InputError

_PATTERNS = ("audit-*.json", "tour-*.json", "check-*.json")


@dataclass(frozen=True)
class FiledRecord:
    path: Path
    sha256: str
    kind: str
    started: datetime
    verdict: str
    check: CheckRecord | None = None
    moves: Sequence[AuditRecord] = ()


def files_in(path: Path) -> list[Path]:
    """Lists the records that a path stands for. A run folder or a CSV file has none."""
    if path.is_dir():
        return sorted(file for pattern in _PATTERNS for file in path.glob(pattern))
    return [path] if path.suffix.lower() == ".json" else []


def read(paths: Sequence[Path]) -> list[FiledRecord]:
    """Returns each distinct record once, with the oldest first."""
    records: dict[str, FiledRecord] = {}
    for path in paths:
        if not (files := files_in(path)):
            raise InputError(f"{path} holds no audit or check, so it cannot go in their pack")
        records |= {record.sha256: record for record in map(opened, files)}
    return sorted(records.values(), key=lambda record: (record.started, record.path.stem))


def opened(path: Path) -> FiledRecord:
    content = path.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    try:
        document = json.loads(content)
        if "changes" in document:
            check = CheckRecord.model_validate(document)
            return FiledRecord(path, digest, "check", check.started, check.verdict, check)
        kind = "tour" if "moves" in document else "audit"
        moves = [AuditRecord.model_validate(each) for each in document.get("moves", [document])]
        started = datetime.fromisoformat(moves[0].started)
        return FiledRecord(path, digest, kind, started, document["verdict"], moves=moves)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise InputError(f"{path} is not the JSON of an audit, a tour or a check") from None
