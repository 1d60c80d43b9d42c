"""Turns the platforms' logs into exported rows. It holds one block, and the unfinished moves."""

import csv
import gzip
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields
from operator import attrgetter
from pathlib import Path
from typing import TextIO

from secmig.analysis.load.formulas import guard
from secmig.platforms.logs import UNKNOWN_TUNNEL, LoggedMigration
from secmig.platforms.table import LOG_READERS
from secmig.records.errors import InputError, located
from secmig.tunnels.table import tunnel

_COLUMNS = [field.name for field in fields(LoggedMigration) if field.name != "auto_converge"]
_FLAGS = {True: "true", False: "false", None: ""}
#: Both count characters. No line about a migration is longer, so the rest of a line is not read.
_BLOCK, _LONGEST_LINE = 1 << 20, 8192


def tunnel_name(typed: str | None) -> str:
    if typed is None or typed.lower() == UNKNOWN_TUNNEL:
        return UNKNOWN_TUNNEL
    with located("--tunnel"):
        return typed if typed.startswith("command:") else tunnel(typed).name


def write(paths: Sequence[Path], tunnel_used: str, out: TextIO) -> dict[Path, Counter[str]]:
    """Writes a row for each migration, and returns each file's count of every outcome."""
    writer, values = csv.writer(out, lineterminator="\n"), attrgetter(*_COLUMNS)
    writer.writerow(["kind", "tunnel", "auto_converge", *_COLUMNS])
    counts: dict[Path, Counter[str]] = {}
    for path in {path.resolve(): path for path in paths}.values():
        outcomes = counts[path] = Counter()
        for migration in read(path):
            migration.vm = migration.vm and guard(migration.vm)
            migration.reason = migration.reason and guard(migration.reason)
            throttled = _FLAGS[migration.auto_converge]
            writer.writerow(("migration", tunnel_used, throttled, *values(migration)))
            outcomes[str(migration.outcome)] += 1
    return counts


def read(path: Path) -> Iterator[LoggedMigration]:
    """Each reader starts where its format first shows, so a file may mix formats."""
    readers = [make() for make in LOG_READERS]
    started = set()
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as log:
            while block := log.read(_BLOCK) + log.readline(_LONGEST_LINE):
                lines = [line[:_LONGEST_LINE] for line in block.split("\n")]
                for reader in readers:
                    if reader in started or any(mark in block for mark in reader.marks):
                        started.add(reader)
                        yield from filter(None, map(reader.read, lines))
        for reader in readers:
            yield from reader.finish()
    except (OSError, EOFError, zlib.error, ValueError, OverflowError) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
