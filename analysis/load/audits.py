"""Reads saved audit records as trials: each is one migration by the operator's own command."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from secmig.analysis.load.frames import Row
from secmig.records.audit import AuditRecord, Secrecy
from secmig.records.columns.imported import RecordSource
from secmig.records.errors import InputError
from secmig.records.evidence import open_record
from secmig.records.trial import Outcome


def files_at(path: Path) -> list[Path]:
    """Lists the audit files at `path`: a JSON file itself, or audit-*.json in a non-run folder."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".json" else []
    return [] if (path / "run.json").exists() else sorted(path.glob("audit-*.json"))


def read(paths: Sequence[Path], run: str) -> pd.DataFrame:
    return pd.DataFrame([_row(_record(path), path.stem, run) for path in paths], dtype=object)


def _record(path: Path) -> AuditRecord:
    if not isinstance(record := open_record(path), AuditRecord):
        raise InputError(f"{path} is JSON, but not an audit: give a run folder or a CSV file")
    return record


def _row(record: AuditRecord, name: str, run: str) -> Row:
    """Converts an audit to a trial row, omitting its command and reason, which may hold secrets."""
    verdict, moved = record.standing, record.arrived or record.total_time_s is not None
    largest = max(record.streams, key=lambda stream: stream.bytes, default=None)
    weak = (stream.weak for stream in record.streams if stream.weak)
    return {
        "kind": "migration",
        "run": run,
        "record_source": RecordSource.AUDIT.value,
        "tunnel": "command:audit",
        "guest": record.vm.host,
        "route": f"{record.source.host}->{record.destination.host}",
        "emulated": None,
        "outcome": (Outcome.COMPLETED if moved else Outcome.FAILED).value,
        "reason": None if moved else "the VM was not seen to arrive",
        "total_time_s": record.total_time_s,
        "downtime_round_trip_ms": record.downtime_round_trip_ms,
        "memory_verified": record.memory_verified,
        "disk_verified": record.disk_verified,
        "cipher_seen": largest.cipher if largest else None,
        "protocol_seen": largest.version or largest.protocol if largest else None,
        "key_exchange_seen": largest.key_exchange if largest else None,
        "weakness_seen": next(weak, "weak") if verdict is Secrecy.WEAK else None,
        "plaintext_seen": None if verdict is Secrecy.UNKNOWN else verdict is Secrecy.PLAINTEXT,
        "audit_bytes": sum(stream.bytes for stream in record.streams),
        "audit_markers": sum(stream.markers for stream in record.streams),
        "audit_reason": "the audit has no verdict on this VM's move"
        if verdict is Secrecy.UNKNOWN
        else None,
        "trial": name,
        "started": record.started,
    }
