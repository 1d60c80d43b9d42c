"""Reads what `virsh domjobinfo` prints, once or again and again while a migration runs."""

import re
from collections.abc import Iterable, Iterator
from typing import ClassVar

from secmig.platforms.logs import SIZE, LoggedMigration, Polls, logged_bytes
from secmig.records.trial import Outcome

#: virsh prints no name, but a transcript of the shell has the command.
_COMMAND = re.compile(r"""domjobinfo\s+(?:--\S+\s+)*['"]?([\w.+][\w.+-]*)""")
_FIGURE = re.compile(rf"({SIZE})|\d+")
_FIELDS = {
    *("Operation", "Time elapsed", "Iteration", "Total downtime", "Setup time", "Error message"),
    *("Memory processed", "Memory remaining", "Memory total", "Memory bandwidth", "File total"),
    *("Data remaining", "Constant pages", "Postcopy requests", "Auto converge throttle"),
}


class JobInfoReader:
    marks: ClassVar[tuple[str, ...]] = ("Job type:", "domjobinfo")

    def __init__(self) -> None:
        self._named: str | None = None
        self._fields: dict[str, str] = {}
        self._polls = Polls()

    def read(self, lines: Iterable[str]) -> Iterator[LoggedMigration]:
        for line in lines:
            if "domjobinfo" in line and (command := _COMMAND.search(line)):
                self._named = command[1]
            elif "Job type:" in line:
                yield from self._close_reading()
                self._fields = {"vm": self._named or "", "type": line.rpartition(":")[2].strip()}
                self._named = None
            elif self._fields:
                name, _, value = line.strip().partition(":")
                if name in _FIELDS:
                    self._fields.setdefault(name, value.strip())

    def finish(self) -> Iterator[LoggedMigration]:
        yield from self._close_reading()
        yield from self._polls.finish()

    def _close_reading(self) -> Iterator[LoggedMigration]:
        fields = self._fields
        figures = {
            name: logged_bytes(figure[1]) if figure[1] else int(figure[0])
            for name, value in fields.items()
            if (figure := _FIGURE.match(value))
        }
        # Without --anystats, virsh prints no figures for a job that failed or was cancelled.
        ended = fields.get("type") in ("Completed", "Failed", "Cancelled")
        is_job = "Time elapsed" in figures or (ended and "Operation" in fields)
        if is_job and "migration" in fields.get("Operation", "migration"):
            reading = _migration(fields, figures)
            yield from self._polls.add(reading, not ended, figures.get("Setup time"))


def _migration(fields: dict[str, str], figures: dict[str, int]) -> LoggedMigration:
    migration = LoggedMigration(
        "libvirt",
        fields["vm"] or None,
        "postcopy" if figures.get("Postcopy requests") else "precopy",
        memory_bytes=figures.get("Memory total"),
        disk_bytes=figures.get("File total") or None,
        auto_converge=True if figures.get("Auto converge throttle") else None,
        total_time_s=figures["Time elapsed"] / 1000 if "Time elapsed" in figures else None,
        bytes_sent=figures.get("Memory processed"),
        remaining_bytes=figures.get("Memory remaining"),
        zero_pages=figures.get("Constant pages"),
        rounds=figures.get("Iteration"),
        downtime_reported_ms=figures.get("Total downtime"),
    )
    if fields["type"] == "Completed":
        # Only a completed job's bandwidth is the mean of the whole stream.
        if migration.bytes_sent and (rate := figures.get("Memory bandwidth")):
            migration.streamed(migration.bytes_sent / rate, None)
        return migration.ended(Outcome.COMPLETED)
    if fields["type"] == "Failed":
        return migration.failed(fields.get("Error message", "libvirt reported that the job failed"))
    if fields["type"] == "Cancelled":
        return migration.cancelled()
    if migration.bytes_sent and figures.get("Data remaining") == 0:
        return migration.ended(Outcome.COMPLETED)
    return migration.stopped()
