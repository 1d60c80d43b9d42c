"""Opens the JSON of audits, tours and checks."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from secmig.records.audit import AuditRecord, Secrecy, TourRecord
from secmig.records.check import CheckRecord
from secmig.records.errors import InputError
from secmig.records.units import MIB

MOST_RECORD_BYTES = 64 * MIB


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
        kinds = ("audit", "check", "tour")
        return [file for kind in kinds for file in sorted(path.glob(f"{kind}-*.json"))]
    if path.suffix.lower() == ".html" and path.with_suffix(".json").exists():
        return [path.with_suffix(".json")]
    return [path] if path.suffix.lower() == ".json" else []


def read(paths: Sequence[Path]) -> list[FiledRecord]:
    """Returns each distinct record once, with the oldest first."""
    records: dict[str, FiledRecord] = {}
    for path in paths:
        if not (files := files_in(path)):
            raise InputError(f"{path} holds no audit or check, so it cannot go in their pack")
        for record in map(opened, files):
            records.setdefault(record.sha256, record)
    return sorted(records.values(), key=lambda record: (record.started, record.path.stem))


def moves_of(evidence: Sequence[FiledRecord]) -> list[AuditRecord]:
    """Lists each move once, since a tour's JSON repeats the audits that it filed."""
    moves = {move.model_dump_json(): move for record in evidence for move in record.moves}
    return sorted(moves.values(), key=began)


def began(move: AuditRecord) -> datetime:
    return datetime.fromisoformat(move.started).astimezone(UTC)


def opened(path: Path) -> FiledRecord:
    with path.open("rb") as file:
        content = file.read(MOST_RECORD_BYTES + 1)
    if len(content) > MOST_RECORD_BYTES:
        raise InputError(
            f"{path} is larger than {MOST_RECORD_BYTES // MIB} MiB, so it is no record"
        )
    digest = hashlib.sha256(content).hexdigest()
    try:
        document = json.loads(content)
        if "changes" in document:
            check = CheckRecord.model_validate(document)
            return FiledRecord(path, digest, "check", check.started, check.verdict, check)
        if "moves" in document:
            tour = TourRecord.model_validate(document)
            kind, moves, verdicts = "tour", tour.moves, [tour.verdict]
        else:
            kind, moves, verdicts = "audit", [AuditRecord.model_validate(document)], []
        for move in moves:
            move.require_consistent(path)
        verdict = Secrecy.worst([*verdicts, *(move.standing for move in moves)])
        return FiledRecord(path, digest, kind, min(map(began, moves)), verdict, moves=moves)
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path} is not the JSON of an audit, a tour or a check") from None
