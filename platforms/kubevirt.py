"""Reads the log of KubeVirt's virt-launcher. KubeVirt has no tunnel to set, so it has no more."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from secmig.platforms.logs import LoggedMigration
from secmig.records.trial import Outcome
from secmig.records.units import MIB

_INFO = re.compile(r"Migration info for ([^\s:]*): TimeElapsed:")
_FIGURE = re.compile(r"(\w+):(\d+)")
_NAME = re.compile(r'"name": ?"([^"]+)"')
_NAMESPACE = re.compile(r'"namespace": ?"([^"]+)"')
_END = re.compile(
    r"(?P<completed>migration completed successfully|Live migration succeeded"
    r"|Migration has been completed)"
    r"|(?P<cancelled>Live migration abort (?:succeeded|detected))"
    r"|(?P<failed>Live migration failed|migration failed with error)"
)


@dataclass
class _Lines:
    uid: str
    #: The first line that counts some memory, and the last of all.
    first: str
    last: str
    end: str | None = None


class LauncherLogReader:
    """Holds each VM's migration until its next, as the last figures may follow the last word."""

    marks: ClassVar[tuple[str, ...]] = ("Migration info for",)

    def __init__(self) -> None:
        self._by_vm: dict[str | None, _Lines] = {}
        self._vms: dict[str, str | None] = {}

    def read(self, line: str) -> LoggedMigration | None:
        if "igration" not in line:
            return None
        if "TimeElapsed:" in line and (info := _INFO.search(line)):
            return self._read_info(info[1], line)
        ends = "Live migration" in line or "completed" in line or "failed" in line
        if ends and self._by_vm and (end := _END.search(line)):
            lines = self._by_vm.get(_vm(line))
            if lines and not lines.end:
                lines.end = end.lastgroup
        return None

    def finish(self) -> Iterable[LoggedMigration]:
        return [_migration(vm, lines) for vm, lines in self._by_vm.items()]

    def _read_info(self, uid: str, line: str) -> LoggedMigration | None:
        if uid in self._vms:
            lines = self._by_vm[self._vms[uid]]
            lines.first = line if "MemoryProcessed:0M" in lines.first else lines.first
            lines.last = line
            return None
        vm = self._vms[uid] = _vm(line)
        earlier, self._by_vm[vm] = self._by_vm.get(vm), _Lines(uid, line, line)
        if not earlier:
            return None
        del self._vms[earlier.uid]
        return _migration(vm, earlier)


def _vm(line: str) -> str | None:
    name, namespace = _NAME.search(line), _NAMESPACE.search(line)
    return "/".join(part[1] for part in (namespace, name) if part) if name else None


def _migration(vm: str | None, lines: _Lines) -> LoggedMigration:
    first, last = (
        {name: int(figure) for name, figure in _FIGURE.findall(line)}
        for line in (lines.first, lines.last)
    )

    def size_bytes(part: str, figures: dict[str, int] = last) -> int:
        return MIB * figures.get(f"Memory{part}", figures.get(f"Data{part}", 0))

    migration = LoggedMigration(
        "kubevirt",
        vm,
        "postcopy" if last.get("PostcopyRequests") else "precopy",
        memory_bytes=size_bytes("Total") or None,
        disk_bytes=max(MIB * last.get("DataTotal", 0) - size_bytes("Total"), 0) or None,
        total_time_s=last.get("TimeElapsed", 0) / 1000,
        bytes_sent=size_bytes("Processed") or None,
        remaining_bytes=size_bytes("Remaining"),
        zero_pages=last.get("ConstantPages"),
        rounds=last.get("Iteration"),
        downtime_reported_ms=last.get("Downtime"),
    )
    # Older releases log rates that are 64 times too low, so the rate comes from the counts.
    sent_between = size_bytes("Processed") - size_bytes("Processed", first)
    if sent_between > size_bytes("Processed") / 2:
        between_s = (last.get("TimeElapsed", 0) - first.get("TimeElapsed", 0)) / 1000
        migration.streamed(between_s * size_bytes("Processed") / sent_between, None)
    if lines.end == "failed":
        return migration.ended(Outcome.FAILED, "KubeVirt reported that it failed")
    if lines.end == "cancelled":
        return migration.stopped("it was cancelled")
    if lines.end == "completed" or (migration.bytes_sent and last.get("DataRemaining") == 0):
        return migration.ended(Outcome.COMPLETED)
    return migration.stopped()
