"""Reads the log of KubeVirt's virt-launcher. KubeVirt has no tunnel to set, so it has no more."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar

from secmig.platforms.logs import LoggedMigration, logged_time
from secmig.records.columns.imported import FailureCode
from secmig.records.trial import Outcome
from secmig.records.units import MIB

_INFO = re.compile(r"Migration info for ([^\s:]*): TimeElapsed:\d")
_FIGURE = re.compile(r"(\w+):(\d+)(MiB)?")
_NAME = re.compile(r'"name": ?"([^"]+)"')
_NAMESPACE = re.compile(r'"namespace": ?"([^"]+)"')
_REASON = re.compile(r'"reason": ?"((?:[^"\\]|\\.)*)"')
_END = re.compile(
    r"(?P<completed>migration completed successfully|Live migration succeeded"
    r"|Migration has been completed)"
    r"|(?P<cancelled>Live migration abort succeeded)"
    r'|Live migration abort detected(?: with reason: )?(?P<timeout>[^"]*)'
    r"|(?P<failed>Live migration failed|migration failed with error)"
)


@dataclass
class _Lines:
    #: Empty for a migration that failed before its first figures.
    uid: str = ""
    #: The first line that counts some memory, and the last of all.
    first: str = ""
    last: str = ""
    end: re.Match[str] | None = None


class LauncherLogReader:
    """Holds each VM's migration until its next, as the last figures may follow the last word."""

    marks: ClassVar[tuple[str, ...]] = ("Migration info for", '"virt-launcher"')

    def __init__(self) -> None:
        self._by_vm: dict[str | None, _Lines] = {}

    def read(self, lines: Iterable[str]) -> Iterator[LoggedMigration]:
        for line in lines:
            if "igration" not in line:
                continue
            if info := _INFO.search(line):
                vm = _vm(line)
                if (held := self._by_vm.get(vm)) and held.last and held.uid == info[1]:
                    held.first = (
                        line if _figures(held.first).get("DataProcessed") == 0 else held.first
                    )
                    held.last = max(line, held.last, key=lambda text: _figures(text)["TimeElapsed"])
                else:
                    yield from self._begin(vm, _Lines(info[1], line, line))
            elif end := _END.search(line):
                held = self._by_vm.get(vm := _vm(line))
                if held and not held.end:
                    held.end = end
                elif vm and end["failed"] and (not held or (held.end and held.end["completed"])):
                    yield from self._begin(vm, _Lines(end=end))

    def finish(self) -> Iterator[LoggedMigration]:
        return (_migration(vm, lines) for vm, lines in self._by_vm.items())

    def _begin(self, vm: str | None, lines: _Lines) -> Iterator[LoggedMigration]:
        if earlier := self._by_vm.get(vm):
            yield _migration(vm, earlier)
        self._by_vm[vm] = lines


def _figures(line: str) -> dict[str, int]:
    """Returns sizes in bytes. Releases 0.55 to 1.0 log them so, and the others in MiB."""
    return {
        name: int(figure) * (MIB if unit else 1) for name, figure, unit in _FIGURE.findall(line)
    }


def _vm(line: str) -> str | None:
    name, namespace = _NAME.search(line), _NAMESPACE.search(line)
    return "/".join(part[1] for part in (namespace, name) if part) if name else None


def _migration(vm: str | None, lines: _Lines) -> LoggedMigration:
    first, last, end = _figures(lines.first), _figures(lines.last), lines.end

    def size_bytes(part: str, figures: dict[str, int] = last) -> int:
        return figures.get(f"Memory{part}", figures.get(f"Data{part}", 0))

    migration = LoggedMigration(
        "kubevirt",
        vm,
        "postcopy" if last.get("PostcopyRequests") else "precopy",
        memory_bytes=size_bytes("Total") or None,
        disk_bytes=max(last.get("DataTotal", 0) - size_bytes("Total"), 0) or None,
        total_time_s=last.get("TimeElapsed", 0) / 1000 or None,
        bytes_sent=size_bytes("Processed") or None,
        remaining_bytes=size_bytes("Remaining") if last else None,
        zero_pages=last.get("ConstantPages"),
        rounds=last.get("Iteration"),
        downtime_reported_ms=last.get("Downtime"),
        uid=lines.uid,
    )
    if time := logged_time(lines.first or (end.string if end else "")):
        migration.start = time - timedelta(milliseconds=first.get("TimeElapsed", 0))
    # Older releases log rates that are 64 times too low, so the rate comes from the counts.
    sent_between = size_bytes("Processed") - size_bytes("Processed", first)
    if sent_between > size_bytes("Processed") / 2:
        between_s = (last.get("TimeElapsed", 0) - first.get("TimeElapsed", 0)) / 1000
        migration.streamed(between_s * size_bytes("Processed") / sent_between, None)
    if end and end["failed"]:
        reason = _REASON.search(end.string)
        return migration.failed(reason[1] if reason else "KubeVirt reported that it failed")
    if end and end["cancelled"]:
        return migration.cancelled()
    if end and not end["completed"]:
        return migration.stopped(FailureCode.TIMEOUT, end["timeout"] or "KubeVirt gave up")
    if end or (migration.bytes_sent and last.get("DataRemaining") == 0):
        return migration.ended(Outcome.COMPLETED)
    return migration.stopped()
