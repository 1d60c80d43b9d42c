"""Converts platforms' migration logs to CSV rows, without duplicates and oldest first."""

import csv
import gzip
import io
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from operator import attrgetter
from pathlib import Path

from secmig.analysis.load.formulas import guard
from secmig.platforms.logs import UNKNOWN_TUNNEL, LoggedMigration, LogReader, logged_time
from secmig.platforms.table import LOG_READERS
from secmig.records import columns
from secmig.records.columns.imported import FailureCode, RecordSource
from secmig.records.errors import InputError, located
from secmig.records.trial import Outcome
from secmig.records.tunnel import tunnel_name
from secmig.tunnels.table import tunnel

_COLUMNS = [
    field.name
    for field in fields(LoggedMigration)
    if columns.declared(field.name) and field.name != "auto_converge"
]
_HEADER = ["kind", "tunnel", "auto_converge", *_COLUMNS, "started", "record_source"]
_FLAGS = {True: "true", False: "false", None: ""}
_VALUES = attrgetter(*_COLUMNS)
#: In characters. No line about a migration is longer, so longer lines are cut.
_BLOCK, _LONGEST_LINE = 1 << 20, 8192

_PLAINTEXT = "went to a tcp: address, which is plaintext, so their tunnel is `none`"
_SSH = "went through SSH. Name its cipher: Proxmox's default is --tunnel ssh:aes128-ctr"
_NO_COUNTS = "have no count of bytes, as they ended before one was logged. "
_SIZES = "Give `advise` their sizes in a VM list, with --vms"
_NOVA_COUNTS = "Nova logs one every 30 s, or every 5 s with `debug = true` in nova.conf. "


def tunnel_option(typed: str | None) -> str:
    if typed is None or typed.lower() == UNKNOWN_TUNNEL:
        return UNKNOWN_TUNNEL
    with located("--tunnel"):
        return typed if tunnel_name(typed).is_users else tunnel(typed).name


class Import:
    """Context manager that parses migration logs into CSV rows, held in a temporary database."""

    def __init__(self, paths: Sequence[Path], typed_tunnel: str) -> None:
        self._paths = list({path.resolve(): path for path in paths}.values())
        self._typed_tunnel = typed_tunnel
        self._unrecognized: list[Path] = []
        self.outcomes: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()

    def __enter__(self) -> "Import":
        self._rows = sqlite3.connect("")
        try:
            self._rows.execute("CREATE TABLE rows (id UNIQUE, start, outcome, tunnel, size, line)")
            for migration in self._read():
                self._add(migration)
            summary = "SELECT count(*), outcome, tunnel, size FROM rows GROUP BY 2, 3, 4"
            for count, outcome, *notes in self._rows.execute(summary):
                self.outcomes[outcome] += count
                self._notes.update(dict.fromkeys(filter(None, notes), count))
        except sqlite3.Error as error:
            raise InputError(f"cannot keep the rows in the temporary folder: {error}") from None
        except (ValueError, OverflowError) as error:
            raise InputError(f"a log holds a figure that cannot be right: {error}") from None
        if not self.outcomes:
            raise InputError(
                f"no migration was found in {', '.join(map(str, self._paths))}. `secmig import "
                "--help` lists what it reads, which must be in English and from the source host"
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._rows.close()

    def csv_lines(self) -> Iterator[bytes]:
        yield _csv_line(_HEADER)
        for (line,) in self._rows.execute("SELECT line FROM rows ORDER BY start, rowid"):
            yield line

    def warnings(self) -> list[str]:
        return [
            *(f"no migration was found in {path}" for path in self._unrecognized),
            *(f"{count:,} of the migrations {note}" for note, count in self._notes.items()),
        ]

    def _read(self) -> Iterator[LoggedMigration]:
        """Yields each logged migration. A file may mix formats, so several readers may run."""
        readers = [make() for make in LOG_READERS]
        started: set[LogReader] = set()
        for path in _oldest_first(self._paths):
            present: set[LogReader] = set()
            for block in _blocks(path):
                for reader in set(readers) - present:
                    if any(mark in block for mark in reader.marks):
                        present.add(reader)
                started |= present
                lines = [line[:_LONGEST_LINE] for line in block.split("\n")]
                with located(str(path)):
                    for reader in filter(started.__contains__, readers):
                        yield from reader.read(lines)
            if not present:
                self._unrecognized.append(path)
        for reader in readers:
            yield from reader.finish()

    def _add(self, migration: LoggedMigration) -> None:
        name, transport_note, size_note = self._typed_tunnel, "", ""
        if migration.transport and migration.transport != tunnel_name(name).transport:
            transport_note = _PLAINTEXT if migration.transport == "none" else _SSH
            name = "none" if migration.transport == "none" else "ssh:default"
        if migration.outcome is Outcome.COMPLETED and not migration.memory_bytes:
            size_note = _NO_COUNTS + (_NOVA_COUNTS if migration.driver == "nova" else "") + _SIZES
        migration.vm = migration.vm and guard(migration.vm)
        migration.reason = migration.reason and guard(migration.reason)
        start = migration.start and migration.start.isoformat(timespec="seconds")
        throttled = _FLAGS[migration.auto_converge]
        cells = ["migration", name, throttled, *_VALUES(migration), start, RecordSource.LOG]
        notes = transport_note, size_note
        row = _identity(migration), start, migration.outcome, *notes, _csv_line(cells)
        # An earlier copy of a log may hold the same migration without its end.
        conflict = "IGNORE" if migration.failure_code is FailureCode.END_NOT_LOGGED else "REPLACE"
        self._rows.execute(f"INSERT OR {conflict} INTO rows VALUES (?, ?, ?, ?, ?, ?)", row)


def _identity(migration: LoggedMigration) -> str | None:
    """Returns a key that is unique to a migration, or None if its log gives too little."""
    counts = migration.bytes_sent and (migration.total_time_s, migration.bytes_sent)
    mark = migration.uid or migration.start or counts
    return f"{migration.driver} {migration.vm} {mark}" if mark else None


def _csv_line(cells: Sequence[object]) -> bytes:
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(cells)
    return line.getvalue().encode()


def _oldest_first(paths: Sequence[Path]) -> list[Path]:
    """Sorts logs by their first time stamps, unstamped ones first. Logrotate numbers break ties."""
    given = set(map(str, paths))

    def age(path: Path) -> tuple[list[datetime], int]:
        # A pipe can be read only once.
        lines = next(_blocks(path), "").split("\n", 100)[:100] if path.is_file() else []
        current, _, number = str(path).removesuffix(".gz").rpartition(".")
        rotations = int(number) if number.isdecimal() and current in given else 0
        return [time for line in lines if (time := logged_time(line))], -rotations

    return sorted(paths, key=age)


def _blocks(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as log:
            while block := log.read(_BLOCK) + log.readline(_LONGEST_LINE):
                # A log that was pasted from a web page has no-break spaces.
                yield block.replace("\u00a0", " ")
    except (OSError, EOFError, zlib.error) as error:
        problem = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {problem}") from None
