"""Reads what `virsh domjobinfo` prints, once or again and again while a migration runs."""

import re
from collections.abc import Iterable
from typing import ClassVar

from secmig.platforms.logs import SIZE, LoggedMigration, logged_bytes
from secmig.records.trial import Outcome

#: virsh prints no name, but a transcript of the shell has the command.
_COMMAND = re.compile(r"""domjobinfo\s+(?:--\S+\s+)*['"]?([\w.+][\w.+-]*)""")
_FIGURE = re.compile(rf"({SIZE})|\d+")
_FIELDS = {
    *("Job type", "Operation", "Time elapsed", "Iteration", "Total downtime", "File total"),
    *("Memory processed", "Memory remaining", "Memory total", "Memory bandwidth"),
    *("Constant pages", "Postcopy requests", "Auto converge throttle"),
}


class JobInfoReader:
    marks: ClassVar[tuple[str, ...]] = ("Job type:", "domjobinfo")

    def __init__(self) -> None:
        self._named: str | None = None
        self._fields: dict[str, str] = {}
        #: The latest reading of a job, which the next reading may continue.
        self._latest: LoggedMigration | None = None

    def read(self, line: str) -> LoggedMigration | None:
        if "domjobinfo" in line and (command := _COMMAND.search(line)):
            self._named = command[1]
        elif "Job type:" in line:
            ended = self._close_reading()
            self._fields = {"vm": self._named or "", "Job type": line.rpartition(":")[2].strip()}
            self._named = None
            return ended
        elif self._fields:
            name, _, value = line.strip().partition(":")
            if name in _FIELDS:
                self._fields.setdefault(name, value.strip())
        return None

    def finish(self) -> Iterable[LoggedMigration]:
        return filter(None, [self._close_reading(), self._latest])

    def _close_reading(self) -> LoggedMigration | None:
        if not (reading := _migration(self._fields)):
            return None
        earlier, self._latest = self._latest, reading
        if earlier and earlier.outcome in (Outcome.TIMED_OUT, Outcome.NOT_CONVERGED):
            later = (reading.total_time_s or 0) >= (earlier.total_time_s or 0)
            if later and reading.memory_bytes == earlier.memory_bytes:
                reading.vm = reading.vm or earlier.vm
                return None
        return earlier


def _migration(fields: dict[str, str]) -> LoggedMigration | None:
    figures = {
        name: logged_bytes(figure[1]) if figure[1] else int(figure[0])
        for name, value in fields.items()
        if (figure := _FIGURE.match(value))
    }
    if "migration" not in fields.get("Operation", "migration") or "Time elapsed" not in figures:
        return None
    migration = LoggedMigration(
        "libvirt",
        fields["vm"] or None,
        "postcopy" if figures.get("Postcopy requests") else "precopy",
        memory_bytes=figures.get("Memory total"),
        disk_bytes=figures.get("File total") or None,
        auto_converge=True if figures.get("Auto converge throttle") else None,
        total_time_s=figures["Time elapsed"] / 1000,
        bytes_sent=figures.get("Memory processed"),
        remaining_bytes=figures.get("Memory remaining"),
        zero_pages=figures.get("Constant pages"),
        rounds=figures.get("Iteration"),
        downtime_reported_ms=figures.get("Total downtime"),
    )
    if fields["Job type"] == "Completed":
        # Only a completed job's bandwidth is the mean of the whole stream.
        if migration.bytes_sent and (rate := figures.get("Memory bandwidth")):
            migration.streamed(migration.bytes_sent / rate, None)
        return migration.ended(Outcome.COMPLETED)
    if fields["Job type"] == "Failed":
        return migration.ended(Outcome.FAILED, "libvirt reported that the job failed")
    if fields["Job type"] == "Cancelled":
        return migration.stopped("it was cancelled")
    return migration.stopped()
