"""Stores the record of an audit or a check."""

import tempfile
from datetime import datetime
from pathlib import Path

from secmig.records.errors import InputError
from secmig.records.files import store_new
from secmig.records.trial import Record


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\n")
    except OSError as error:
        raise InputError(
            f"cannot write in {folder}: {error.strerror}; give another --out"
        ) from None


def store_record(record: Record, kind: str, started: datetime, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{kind}-{started:%Y%m%d-%H%M%S}.json"
    return store_new(path, record.model_dump_json(indent=2) + "\n")
