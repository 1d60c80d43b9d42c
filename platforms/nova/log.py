"""Reads the logs of nova-compute on source nodes, in which several migrations may overlap."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from typing import ClassVar

from secmig.platforms.logs import LoggedMigration, logged_time, seconds_between
from secmig.records.columns.imported import FailureCode
from secmig.records.trial import Outcome

_INSTANCE = "[instance: "
_EVENT = re.compile(
    r"\[instance: (?P<instance>[^\]]+)\] (?:"
    r"Migration running for (?P<running>\d{1,9}) secs"
    r"|Took (?P<prepared>\d{1,9}(?:\.\d+)?) seconds for pre_live_migration"
    r"|(?P<unprepared>Pre live migration failed.*)"
    r"|Increasing downtime to (?P<limit_ms>\d+) ms after (?P<waited>\d{1,9}) sec"
    r"|(?P<postcopy>Switching to post-copy)"
    r"|(?P<timeout>Live migration not completed after)"
    r"|Live Migration failure: (?P<failure>.*)"
    r"|(?P<completed>Migration operation has completed)"
    r"|Migration operation (?P<stopped>has aborted|was cancelled)"
    r"|(?P<cleanup_error>Post live migration at destination .*)"
    r"|(?P<cleaned_up>Migrating instance to \S+ finished successfully))"
)
_COUNTS = re.compile(r"bytes processed=(\d+), remaining=(\d+), total=(\d+)")
#: For each line that ends a migration, the kinds of line that may still belong to it.
_MAY_FOLLOW = {
    "unprepared": (),
    "completed": ("failure", "cleanup_error", "cleaned_up"),
    "stopped": ("failure",),
    "cleaned_up": (),
}

#: The last line of each kind about one migration.
_Events = dict[str, re.Match[str]]


class ComputeLogReader:
    """Sorts each instance's lines by time, which joins rotated files and drops repeated lines."""

    marks: ClassVar[tuple[str, ...]] = (_INSTANCE,)

    def __init__(self) -> None:
        # A database without a name is a temporary file, so a long log needs no more memory.
        self._lines = sqlite3.connect("")
        self._lines.execute("CREATE TABLE lines (instance, time, line, UNIQUE (time, line))")

    def read(self, lines: Iterable[str]) -> Iterator[LoggedMigration]:
        for line in lines:
            if "igrat" in line and (event := _EVENT.search(line)):
                time = logged_time(line[: event.start()])
                row = event["instance"], time and time.isoformat(), line[event.start() :].strip()
                self._lines.execute("INSERT OR IGNORE INTO lines VALUES (?, ?, ?)", row)
        return iter(())

    def finish(self) -> Iterator[LoggedMigration]:
        rows = self._lines.execute("SELECT * FROM lines ORDER BY instance, time, rowid")
        for instance, logged in groupby(rows, itemgetter(0)):
            events: _Events = {}
            for event in filter(
                None, (_EVENT.search(f"{time} {line}") for _, time, line in logged)
            ):
                if events and _begins_another(event, events):
                    yield _migration(instance, events)
                    events = {}
                events[str(event.lastgroup)] = event
                if event["waited"]:
                    events.setdefault("first_step", event)
            yield _migration(instance, events)
        self._lines.close()


def _begins_another(event: re.Match[str], events: _Events) -> bool:
    kind = str(event.lastgroup)
    if kind in ("running", "waited") and kind in events:
        if int(event[kind]) < int(events[kind][kind]):
            return True
    elif kind in ("prepared", "unprepared") or (kind == "failure" and kind in events):
        return True
    return any(end in events and kind not in later for end, later in _MAY_FOLLOW.items())


def _time(events: _Events, kind: str, elapsed: str | None = None) -> datetime | None:
    """Returns the time of a line, less the seconds that it says have elapsed."""
    time = logged_time(events[kind].string.partition(" ")[0]) if kind in events else None
    return time - timedelta(seconds=float(events[kind][elapsed])) if time and elapsed else time


def _migration(instance: str, events: _Events) -> LoggedMigration:
    stream_start = _time(events, "first_step", "waited") or _time(events, "running", "running")
    start = _time(events, "prepared", "prepared") or stream_start
    migration = LoggedMigration("nova", instance, start=start or _time(events, next(iter(events))))
    migration.mode = "postcopy" if "postcopy" in events else "precopy"
    if step := events.get("waited"):
        migration.downtime_limit_ms = int(step["limit_ms"])
    if progress := events.get("running"):
        migration.total_time_s = int(progress["running"])
        counts = [[int(count) for count in triple] for triple in _COUNTS.findall(progress.string)]
        if counts and counts[0][2]:
            migration.bytes_sent, migration.remaining_bytes, migration.memory_bytes = counts[0]
        migration.disk_bytes = (counts[1][2] or None) if len(counts) > 1 else None
    if events.keys() & {"completed", "cleanup_error", "cleaned_up"}:
        return _completed(migration, events, start, stream_start)
    if line := events.get("unprepared"):
        return migration.ended(Outcome.FAILED, FailureCode.REFUSED, line["unprepared"])
    if "timeout" in events:
        reason = "Nova gave up at its completion timeout"
        return migration.ended(Outcome.NOT_CONVERGED, FailureCode.TIMEOUT, reason)
    if "stopped" in events and events["stopped"]["stopped"] == "was cancelled":
        return migration.cancelled()
    if line := events.get("failure"):
        return migration.failed(line["failure"])
    return migration.failed("Nova aborted it") if "stopped" in events else migration.stopped()


def _completed(
    migration: LoggedMigration,
    events: _Events,
    start: datetime | None,
    stream_start: datetime | None,
) -> LoggedMigration:
    counted_s, stream_end = migration.total_time_s, _time(events, "completed")
    total_s = seconds_between(start, _time(events, "cleaned_up") or stream_end)
    if total_s is None:
        reason = "the log lacks its start or its time stamps, so its time is a lower bound"
        return migration.ended(Outcome.COMPLETED, reason=reason)
    migration.total_time_s = round(total_s, 3)
    stream_s = seconds_between(stream_start, stream_end)
    if stream_s and not migration.disk_bytes:
        migration.streamed(stream_s, counted_s)
    elif stream_s and counted_s and migration.disk_bytes and migration.bytes_sent:
        # Disks go first, and Nova does not log when they end, so the bytes share out the time.
        share = migration.disk_bytes / (migration.disk_bytes + migration.bytes_sent)
        migration.disk_time_s = disk_s = round(share * counted_s, 3)
        migration.streamed(stream_s - disk_s, counted_s - disk_s)
    else:
        migration.bytes_sent = None
    if line := events.get("cleanup_error"):
        return migration.ended(Outcome.COMPLETED, FailureCode.CLEANUP, line["cleanup_error"])
    return migration.ended(Outcome.COMPLETED)
