"""Reads the logs of Proxmox VE's migration tasks, one after another."""

import re
from collections.abc import Iterable
from typing import ClassVar

from secmig.platforms.logs import SIZE, LoggedMigration, logged_bytes, logged_time_s
from secmig.records.trial import Outcome

#: Every alternative begins with the same letters, which makes the search much quicker.
_EVENT = re.compile(
    r"migrat(?:ion of (?:VM (?P<vm>\d+)|(?P<container>CT) \d+)"
    r"|ion(?: downtime limit)?: (?P<limit_ms>\d+(?:\.\d+)?) ms"
    r"|(?P<stream_start>e command to)"
    r"|ion speed: .* - downtime (?P<downtime_ms>\d+) ms"
    rf"|ion completed, transferred (?P<sent>{SIZE})"
    r"|e failure - (?P<failure>.*)"
    r"|ion (?P<end>finished successfully|finished with problems|aborted)"
    r" \(duration (?P<duration>\d+:\d\d:\d\d)\))"
)
_PROGRESS = re.compile(rf"transferred ({SIZE}) of ({SIZE})")
_DISK = re.compile(rf"((?:drive|mirror)-\w+): transferred {SIZE} of ({SIZE})")


class TaskLogReader:
    marks: ClassVar[tuple[str, ...]] = ("starting migration of",)

    def __init__(self) -> None:
        self._task: _Task | None = None

    def read(self, line: str) -> LoggedMigration | None:
        task = self._task
        if "migrat" not in line:
            if task and ": transferred" in line and (disk := _DISK.search(line)):
                task.disks[disk[1]] = disk[2]
        elif task and "migration active" in line:
            task.progress = line
        elif event := _EVENT.search(line):
            if event["vm"] or event["container"]:
                self._task = _Task(event["vm"], line) if event["vm"] else None
                return task.unfinished() if task else None
            if task:
                task.events[str(event.lastgroup)] = event
                if event["end"]:
                    self._task = None
                    return task.finished()
        return None

    def finish(self) -> Iterable[LoggedMigration]:
        return filter(None, [self._task.unfinished() if self._task else None])


class _Task:
    """Keeps the last line of each kind, and parses them when the task ends."""

    def __init__(self, vm: str, first_line: str) -> None:
        self._vm, self._start_s = vm, logged_time_s(first_line)
        self.events: dict[str, re.Match[str]] = {}
        self.disks: dict[str, str] = {}
        self.progress = ""

    def unfinished(self) -> LoggedMigration | None:
        migration = self._migration()
        return migration.stopped() if migration else None

    def finished(self) -> LoggedMigration | None:
        if not (migration := self._migration()):
            return None
        end = self.events["duration"]
        hours, minutes, seconds = map(int, end["duration"].split(":"))
        migration.total_time_s = 3600 * hours + 60 * minutes + seconds
        if end["end"] != "finished successfully":
            failure = self._said("failure") or f"the task {end['end']}"
            if "interrupt" in failure:
                return migration.stopped("it was cancelled")
            return migration.ended(Outcome.FAILED, failure.strip())
        # The "average migration speed" is the VM's size over the time, and so is not the stream's.
        switchover = self.events.get("downtime_ms")
        stream_s = self._streamed_s(switchover.string) if switchover else None
        if sent := self._said("sent"):
            migration.bytes_sent = logged_bytes(sent)
        migration.streamed(stream_s or 0, None if sent else self._streamed_s(self.progress))
        return migration.ended(Outcome.COMPLETED)

    def _migration(self) -> LoggedMigration | None:
        """Returns None for a task that sent no memory, such as the move of a VM that is off."""
        if not (self.progress or self.events.keys() & {"stream_start", "downtime_ms"}):
            return None
        migration = LoggedMigration("proxmox", self._vm, auto_converge=True)
        migration.disk_bytes = sum(map(logged_bytes, self.disks.values())) or None
        if limit_ms := self._said("limit_ms"):
            migration.downtime_limit_ms = float(limit_ms)
        if downtime_ms := self._said("downtime_ms"):
            migration.downtime_reported_ms = float(downtime_ms)
        if progress := _PROGRESS.search(self.progress):
            migration.bytes_sent, migration.memory_bytes = map(logged_bytes, progress.groups())
            if self._start_s and (last_s := logged_time_s(self.progress)):
                migration.total_time_s = last_s - self._start_s
                migration.streamed(self._streamed_s(self.progress) or 0, None)
        return migration

    def _said(self, name: str) -> str | None:
        return self.events[name][name] if name in self.events else None

    def _streamed_s(self, line: str) -> float | None:
        start = self.events.get("stream_start")
        start_s, now_s = logged_time_s(start.string if start else ""), logged_time_s(line)
        return now_s - start_s if start_s and now_s else None
