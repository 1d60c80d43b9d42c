"""Stores the record of an audit or a check, and loads the templates of their pages."""

import itertools
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from secmig import records
from secmig.records.files import store
from secmig.records.trial import Record


def store_record(record: Record, kind: str, started: datetime, folder: Path) -> Path:
    """Stores the JSON under a dated name that no earlier record or page has."""
    stem = f"{kind}-{started:%Y%m%d-%H%M%S}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    path = next(folder / f"{each}.json" for each in stems if not any(folder.glob(f"{each}.*")))
    store(path, record.model_dump_json(indent=2) + "\n")
    return path


def page_templates(folder: Path) -> Environment:
    return Environment(
        loader=FileSystemLoader([folder, *records.__path__]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
