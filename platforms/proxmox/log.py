"""Reads the logs of Proxmox VE's migration tasks, one after another."""

import re
from collections.abc import Iterable, Iterator
from typing import ClassVar

from secmig.platforms.logs import SIZE, LoggedMigration, logged_bytes, logged_time, seconds_between
from secmig.records.columns.imported import FailureCode
from secmig.records.errors import InputError
from secmig.records.files import warn
from secmig.records.trial import Outcome

#: Every alternative begins with the same letters, which makes the search much quicker.
_EVENT = re.compile(
    r"migrat(?:ion of (?P<kind>VM|CT) (?P<vm>\d+) to"
    r"|ion(?: downtime limit)?: (?P<limit_ms>\d+(?:\.\d+)?) ms"
    r"|(?:e command to|ion on) (?P<address>(?:unix|tcp):\S+)"
    r"|ion speed: .* - downtime (?P<downtime_ms>\d+) ms"
    rf"|ion completed, transferred (?P<sent>{SIZE})"
    r"|ion status: (?P<completed>completed)"
    r"|ion status error: (?P<status_error>.*)"
    r"|e failure - (?P<failure>.*)"
    r"|ion (?P<end>finished successfully|finished with problems|aborted)"
    r" \(duration (?P<duration>\d+:\d\d:\d\d)\))"
)
#: Before Proxmox VE 6.4, progress was in bytes with no unit.
_PROGRESS = re.compile(rf"transferred ({SIZE}|\d+)(?: of|, remaining .*total) ({SIZE}|\d+)")
_DISK = re.compile(
    rf"((?:drive|mirror)-\w+): transferred.*? (?:of|total:) ({SIZE}|\d+)(?:.* in ([\dhms ]+s))?"
)
_SECONDS = {"h": 3600, "m": 60, "s": 1}


class TaskLogReader:
    """Only a task's first line names its VM, so tasks whose lines are mixed are refused."""

    marks: ClassVar[tuple[str, ...]] = ("starting migration of", " (duration ")

    def __init__(self) -> None:
        self._task: _Task | None = None
        #: The last task that had not ended when another began.
        self._interrupted: _Task | None = None

    def read(self, lines: Iterable[str]) -> Iterator[LoggedMigration]:
        for line in lines:
            task = self._task
            if task and "transferred" in line and "completed," not in line:
                task.add_progress(line)
            elif "migrat" in line and (event := _EVENT.search(line)):
                yield from self._add(event)
            elif task and ("ERROR: " in line or "WS tunnel" in line):
                task.add_remark(line)

    def finish(self) -> Iterator[LoggedMigration]:
        if self._task:
            yield from self._task.migration()

    def _add(self, event: re.Match[str]) -> Iterator[LoggedMigration]:
        task = self._task
        if event["vm"]:
            yield from self.finish()
            self._task = _Task(event, task)
            self._interrupted = task or self._interrupted
        elif task:
            task.add_event(event)
            if event["end"]:
                self._task = None
                yield from task.migration()
        elif event["end"] and self._interrupted:
            raise _mixed(self._interrupted)
        elif event["end"]:
            warn(f"the log lacks the start of the task that ends {event.string.strip()[:80]!r}")


class _Task:
    """Keeps the last line of each kind, and parses them when the task ends."""

    def __init__(self, first: re.Match[str], interrupted: "_Task | None") -> None:
        self.vm, self.start = first["vm"], logged_time(first.string)
        self._is_container = first["kind"] == "CT"
        #: The task that this one interrupted, whose lines may go on among its own.
        self._other = interrupted if interrupted and interrupted.vm != self.vm else None
        if interrupted:
            interrupted._other = None  # Or a chain of unfinished tasks would stay in memory.
        self._events: dict[str, re.Match[str]] = {}
        self._disks: dict[str, re.Match[str]] = {}
        self._progress: re.Match[str] | None = None
        self._error = ""
        self._to_other_cluster = False

    def add_progress(self, line: str) -> None:
        if "migration " in line and (progress := _PROGRESS.search(line)):
            if self._other and self._progress and progress[2] != self._progress[2]:
                raise _mixed(self._other)
            self._progress = progress
        elif (disk := _DISK.search(line)) and "ready" not in self._last_disk_line(disk[1]):
            self._disks[disk[1]] = disk

    def add_remark(self, line: str) -> None:
        self._to_other_cluster |= "WS tunnel" in line
        self._error = self._error or line.partition("ERROR: ")[2].strip()

    def add_event(self, event: re.Match[str]) -> None:
        self._events[str(event.lastgroup)] = event
        if other := self._other:
            ends_other = event["end"] and other.ends_with(event) and not self.ends_with(event)
            if ends_other or f"/{other.vm}.migrate" in event.string:
                raise _mixed(other)

    def ends_with(self, end: re.Match[str]) -> bool:
        elapsed_s = seconds_between(self.start, logged_time(end.string))
        return elapsed_s is not None and abs(elapsed_s - _duration_s(end)) <= 1

    def migration(self) -> Iterator[LoggedMigration]:
        """Yields nothing for a container, or for a VM that moved while it was off."""
        events, end = self._events, self._events.get("duration")
        switchover = events.get("downtime_ms") or events.get("sent") or events.get("completed")
        sent_any = self._progress or self._disks or "address" in events or switchover
        succeeded = end and end["end"] == "finished successfully"
        if self._is_container or (succeeded and not sent_any):
            return
        migration = self._figures()
        error = self._said("status_error") or self._said("failure") or self._error
        if end:
            migration.total_time_s = _duration_s(end)
            error = error or end.string[end.end() :].strip(": \n") or f"the task {end['end']}"
        # After the switchover, only a VM that does not resume has failed to move.
        arrived = switchover and "failure" not in events and "resume" not in error
        if end and (succeeded or arrived):
            stream_s = self._streamed_s(switchover)
            if sent := self._said("sent"):
                migration.bytes_sent = logged_bytes(sent)
            migration.streamed(stream_s or 0, None if sent else self._streamed_s(self._progress))
            problem = (None, None) if succeeded else (FailureCode.CLEANUP, error)
            yield migration.ended(Outcome.COMPLETED, *problem)
        elif error and switchover:
            yield migration.ended(Outcome.FAILED, FailureCode.UNEXPLAINED, error)
        elif error:
            yield migration.failed(
                error, FailureCode.UNEXPLAINED if sent_any else FailureCode.REFUSED
            )
        else:
            yield migration.stopped()

    def _figures(self) -> LoggedMigration:
        migration = LoggedMigration("proxmox", self.vm, auto_converge=True, start=self.start)
        # A move to another cluster forwards its socket over HTTPS. Old releases forwarded a port.
        if (address := self._said("address")) and not self._to_other_cluster:
            forwarded = address.startswith(("unix:", "tcp:localhost:"))
            migration.transport = "ssh" if forwarded else "none"
        if disks := self._disks.values():
            migration.disk_bytes = sum(_bytes(disk[2]) for disk in disks)
            # Disks are copied one after another.
            parts = re.findall(r"(\d+)([hms])", " ".join(disk[3] or "" for disk in disks))
            migration.disk_time_s = (
                sum(int(count) * _SECONDS[unit] for count, unit in parts) or None
            )
        if limit_ms := self._said("limit_ms"):
            migration.downtime_limit_ms = float(limit_ms)
        if downtime_ms := self._said("downtime_ms"):
            migration.downtime_reported_ms = float(downtime_ms)
        if progress := self._progress:
            migration.bytes_sent, migration.memory_bytes = map(_bytes, progress.groups())
            migration.total_time_s = seconds_between(self.start, logged_time(progress.string))
            migration.streamed(self._streamed_s(progress) or 0, None)
        return migration

    def _last_disk_line(self, disk: str) -> str:
        return self._disks[disk].string if disk in self._disks else ""

    def _said(self, name: str) -> str | None:
        return self._events[name][name] if name in self._events else None

    def _streamed_s(self, until: re.Match[str] | None) -> float | None:
        """The "average migration speed" is the VM's size over the time, so time stamps decide."""
        if until and (start := self._events.get("address")):
            return seconds_between(logged_time(start.string), logged_time(until.string))
        return None


def _bytes(size: str) -> int:
    return int(size) if size.isdigit() else logged_bytes(size)


def _duration_s(end: re.Match[str]) -> int:
    hours, minutes, seconds = map(int, end["duration"].split(":"))
    return 3600 * hours + 60 * minutes + seconds


def _mixed(task: _Task) -> InputError:
    return InputError(
        f"the task of VM {task.vm} ran beside another, and their lines are mixed. Only a task's "
        "first line names its VM, so give each task's own file from /var/log/pve/tasks"
    )
