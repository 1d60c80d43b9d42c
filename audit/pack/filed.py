"""Loads the audit, tour and check records for an evidence pack, and lists the unused files."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from secmig.records.audit import AuditRecord, Secrecy, TourRecord
from secmig.records.check import CheckRecord
from secmig.records.errors import InputError
from secmig.records.evidence import NotARecordError, parse_record, read_content

_RECORD_NAME = re.compile(r"(audit|check|tour)-.*\.json")


@dataclass(frozen=True)
class FiledRecord:
    path: Path
    sha256: str
    kind: str
    started: datetime
    verdict: str
    check: CheckRecord | None = None
    moves: Sequence[AuditRecord] = ()
    #: Why a tour ended early.
    stopped: str | None = None


@dataclass
class PackFiles:
    #: Each distinct record once, with the oldest first.
    records: list[FiledRecord] = field(default_factory=list)
    #: Copies of the records, and their pages, by the record's SHA-256.
    companions: dict[str, list[Path]] = field(default_factory=dict)
    unused: list[Path] = field(default_factory=list)

    @property
    def moves(self) -> list[AuditRecord]:
        """Lists each audited migration once, oldest first. A tour's JSON repeats its audits."""
        moves = {move.model_dump_json(): move for record in self.records for move in record.moves}
        return sorted(moves.values(), key=began)


def holds_records(source: Path) -> bool:
    """Returns whether the source holds audits or checks, and is not a run folder or CSV file."""
    if not source.is_dir():
        return _json_of(source).suffix.lower() == ".json"
    if (source / "run.json").exists():
        return any(_RECORD_NAME.fullmatch(path.name) for path in source.iterdir())
    return any(_record_if_any(path) for path in _files_under(source) if ".json" in path.name)


def read(sources: Sequence[Path], page: Path | None = None) -> PackFiles:
    """Reads the records under `sources`, and skips the pack's own `page`."""
    by_path: dict[Path, FiledRecord | None] = {}
    for source in sources:
        if source.is_dir():
            in_source = {path: _record_if_any(path) for path in _files_under(source)}
        else:
            in_source = {_json_of(source): opened(_json_of(source))}
        if not any(in_source.values()):
            raise InputError(f"{source} holds no audit or check, so it cannot go in their pack")
        by_path |= in_source
    files = PackFiles()
    for path, record in by_path.items():
        if record and record.sha256 not in files.companions:
            files.records.append(record)
            files.companions[record.sha256] = []
        elif record:
            files.companions[record.sha256].append(path)
    for path in (path for path, record in by_path.items() if not record):
        if path.suffix == ".html" and (owner := by_path.get(path.with_suffix(".json"))):
            files.companions[owner.sha256].append(path)
        elif not page or os.path.realpath(path) != os.path.realpath(page):
            files.unused.append(path)
    files.records.sort(key=lambda record: (record.started, len(record.path.stem), record.path.stem))
    return files


def began(move: AuditRecord) -> datetime:
    return datetime.fromisoformat(move.started).astimezone(UTC)


def opened(path: Path) -> FiledRecord:
    record = parse_record(content := read_content(path), path)
    digest = hashlib.sha256(content).hexdigest()
    if isinstance(record, CheckRecord):
        started = record.started.astimezone(UTC)
        return FiledRecord(path, digest, "check", started, record.verdict, record)
    if isinstance(record, TourRecord):
        verdict = Secrecy.worst([record.verdict, *(move.standing for move in record.moves)])
        started = min(map(began, record.moves))
        return FiledRecord(
            path, digest, "tour", started, verdict, None, record.moves, record.stopped
        )
    return FiledRecord(path, digest, "audit", began(record), record.standing, moves=[record])


def _record_if_any(path: Path) -> FiledRecord | None:
    """Loads a record. Returns None for any other file, but raises if it is named like a record."""
    try:
        return opened(path) if path.is_file() else None
    except NotARecordError:
        if _RECORD_NAME.fullmatch(path.name):
            raise
        return None


def _json_of(path: Path) -> Path:
    is_page = path.suffix.lower() == ".html" and path.with_suffix(".json").exists()
    return path.with_suffix(".json") if is_page else path


def _files_under(folder: Path) -> Iterator[Path]:
    """Yields all files under `folder`. A symlinked or unreadable folder is yielded, not entered."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink() and os.access(path, os.R_OK | os.X_OK):
            yield from _files_under(path)
        else:
            yield path
