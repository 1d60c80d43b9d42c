"""Reads the log of nova-compute on a source node, in which several migrations may overlap."""

import re
from collections.abc import Iterable
from typing import ClassVar

from secmig.platforms.logs import LoggedMigration, logged_time_s
from secmig.records.trial import Outcome

_INSTANCE = "[instance: "
_EVENT = re.compile(
    r"(?P<instance>[^\]]+)\] (?:"
    r"Migration running for (?P<running>\d+) secs"
    r"|Took (?P<prepared>\d+(?:\.\d+)?) seconds for pre_live_migration"
    r"|Increasing downtime to (?P<limit_ms>\d+) ms after (?P<waited>\d+) sec"
    r"|(?P<postcopy>Switching to post-copy)"
    r"|(?P<timeout>Live migration not completed after)"
    r"|Live Migration failure: (?P<failure>.*)"
    r"|(?P<completed>Migration operation has completed)"
    r"|Migration operation (?P<stopped>has aborted|was cancelled)"
    r"|(?P<cleaned_up>Migrating instance to \S+ finished successfully))"
)
_COUNTS = re.compile(r"bytes processed=(\d+), remaining=(\d+), total=(\d+)")

#: The last line of each kind about one migration.
_Events = dict[str, re.Match[str]]


class ComputeLogReader:
    marks: ClassVar[tuple[str, ...]] = (_INSTANCE,)

    def __init__(self) -> None:
        self._open: dict[str, _Events] = {}

    def read(self, line: str) -> LoggedMigration | None:
        if "igrat" not in line or (start := line.find(_INSTANCE)) < 0:
            return None
        if not (event := _EVENT.match(line, start + len(_INSTANCE))):
            return None
        instance, kind = event["instance"], str(event.lastgroup)
        events = self._open.setdefault(instance, {})
        if events and _begins_another(kind, event, events):
            self._open[instance] = {kind: event}
            return _migration(instance, events)
        events[kind] = event
        if kind == "waited":
            events.setdefault("first_step", event)
        if kind in ("stopped", "cleaned_up"):
            return _migration(instance, self._open.pop(instance))
        return None

    def finish(self) -> Iterable[LoggedMigration]:
        return filter(None, (_migration(*each) for each in self._open.items()))


def _begins_another(kind: str, event: re.Match[str], events: _Events) -> bool:
    if kind == "prepared" or ("completed" in events and kind != "cleaned_up"):
        return True
    return (
        kind in ("running", "waited")
        and kind in events
        and (int(event[kind]) < int(events[kind][kind]))
    )


def _migration(instance: str, events: _Events) -> LoggedMigration | None:
    if events.keys() <= {"failure", "cleaned_up"}:
        return None
    migration, counted_s = LoggedMigration("nova", instance), None
    migration.mode = "postcopy" if "postcopy" in events else "precopy"
    if step := events.get("waited"):
        migration.downtime_limit_ms = int(step["limit_ms"])
    if progress := events.get("running"):
        migration.total_time_s = counted_s = int(progress["running"])
        counts = [[int(count) for count in each] for each in _COUNTS.findall(progress.string)]
        if counts and counts[0][2]:
            migration.bytes_sent, migration.remaining_bytes, migration.memory_bytes = counts[0]
        migration.disk_bytes = (counts[1][2] or None) if len(counts) > 1 else None
    if "completed" in events:
        return _completed(migration, events, counted_s)
    if "timeout" in events:
        return migration.ended(Outcome.NOT_CONVERGED, "Nova gave up at its completion timeout")
    if "stopped" not in events:
        return migration.stopped()
    if events["stopped"]["stopped"] == "was cancelled":
        return migration.stopped("it was cancelled")
    failure = events["failure"]["failure"].strip() if "failure" in events else "Nova aborted it"
    return migration.ended(Outcome.FAILED, failure)


def _completed(
    migration: LoggedMigration, events: _Events, counted_s: float | None
) -> LoggedMigration:
    def time_s(kind: str, elapsed: str | None = None) -> float | None:
        """Returns the time of a line, less the seconds that it says have elapsed."""
        logged_s = logged_time_s(events[kind].string) if kind in events else None
        return logged_s - float(events[kind][elapsed]) if logged_s and elapsed else logged_s

    stream_start_s = time_s("first_step", "waited") or time_s("running", "running")
    start_s, stream_end_s = time_s("prepared", "prepared") or stream_start_s, time_s("completed")
    if not start_s or not stream_end_s:
        reason = "the log lacks its start or its time stamps, so its time is a lower bound"
        return migration.ended(Outcome.COMPLETED, reason)
    migration.total_time_s = round((time_s("cleaned_up") or stream_end_s) - start_s, 3)
    # A disk is copied while the migration is "running", so the memory's own time is not known.
    if stream_start_s and not migration.disk_bytes:
        migration.streamed(stream_end_s - stream_start_s, counted_s)
    else:
        migration.bytes_sent = None
    return migration.ended(Outcome.COMPLETED)
