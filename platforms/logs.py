"""What every reader of a platform's log returns, and what the readers share."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import ClassVar, Protocol

from secmig.records.columns.imported import FailureCode
from secmig.records.trial import Outcome

#: The tunnel of an imported migration, unless its log or the user names it.
UNKNOWN_TUNNEL = "unknown"
_PREFIXES = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
#: A size as libvirt, QEMU and Proxmox print it. libvirt takes the decimal sign from the locale.
SIZE = rf"\d+(?:[.,]\d+)? +(?:{'|'.join(_PREFIXES)})"
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?")
_SYSLOG_TIME = re.compile(r"([A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d)(\.\d+)?")
#: A stopped migration counts as not converging once it has sent its memory this many times.
_DIVERGED_PASSES = 2
#: None of these falls during a migration.
_COUNTERS = ("total_time_s", "bytes_sent", "zero_pages", "rounds")
#: The error messages of libvirt, QEMU, GnuTLS, OpenSSH, Nova and Proxmox. The first match decides.
_CAUSES = {
    FailureCode.CANCELLED: r"cancell?ed|interrupted by signal|received interrupt",
    FailureCode.TUNNEL: r"\btls|certificate|handshake|\bssh:|tunnel|(?:host|public) key|broken pipe"
    r"|connection (?:reset|refused|timed out|closed)|no route to host"
    r"|(?:read from|write to|connect to) (?:the )?(?:socket|server|channel)",
    FailureCode.REFUSED: r"unsafe|operation is not valid|unsupported|not supported|already exists"
    r"|cpu (?:doesn't|does not|is incompatible)|cannot access storage|state change lock"
    r"|cannot allocate memory|can(?:'t|not) (?:live )?migrate|non-migratable",
}


@dataclass(slots=True)
class LoggedMigration:
    """One migration in a log. None is what the log lacks."""

    driver: str
    vm: str | None = None
    mode: str = "precopy"
    memory_bytes: int | None = None
    disk_bytes: int | None = None
    downtime_limit_ms: float | None = None
    auto_converge: bool | None = None
    outcome: Outcome | None = None
    failure_code: FailureCode | None = None
    reason: str | None = None
    total_time_s: float | None = None
    platform_time_s: float | None = None
    disk_time_s: float | None = None
    bytes_sent: int | None = None
    remaining_bytes: int | None = None
    zero_pages: int | None = None
    rounds: int | None = None
    downtime_reported_ms: float | None = None
    #: `none` or `ssh`, where the log shows which.
    transport: str | None = None
    start: datetime | None = None
    #: The platform's own identifier of this migration.
    uid: str | None = None

    def ended(
        self, outcome: Outcome, code: FailureCode | None = None, reason: str | None = None
    ) -> "LoggedMigration":
        self.outcome, self.failure_code, self.reason = outcome, code, reason
        if outcome is Outcome.COMPLETED:
            self.remaining_bytes = None
        return self

    def stopped(
        self,
        code: FailureCode = FailureCode.END_NOT_LOGGED,
        reason: str = "the log does not show its end",
    ) -> "LoggedMigration":
        """Ends a migration that was still running when it was stopped, or when the log ended."""
        passes = (self.bytes_sent or 0) / self.memory_bytes if self.memory_bytes else 0
        diverged = passes >= _DIVERGED_PASSES
        return self.ended(Outcome.NOT_CONVERGED if diverged else Outcome.TIMED_OUT, code, reason)

    def cancelled(self) -> "LoggedMigration":
        return self.stopped(FailureCode.CANCELLED, "it was cancelled by the operator")

    def failed(
        self, message: str, otherwise: FailureCode = FailureCode.UNEXPLAINED
    ) -> "LoggedMigration":
        """Ends a migration with the platform's error message, which may report a cancel."""
        code = failure_in(message, otherwise)
        if code is FailureCode.CANCELLED:
            return self.cancelled()
        return self.ended(Outcome.FAILED, code, message.strip())

    def streamed(self, stream_s: float, counted_s: float | None) -> None:
        """Takes the stream's time, and extends a count of bytes that was logged before its end."""
        if self.total_time_s is not None and stream_s > 0:
            self.platform_time_s = round(max(self.total_time_s - stream_s, 0), 3)
        if self.bytes_sent and counted_s is not None:
            late_enough = counted_s >= stream_s / 2 > 0
            scale = max(stream_s / counted_s, 1) if late_enough else 0
            self.bytes_sent = round(self.bytes_sent * scale) or None


class LogReader(Protocol):
    """Follows the migrations of one format through every file, oldest file first."""

    #: A log in its format holds one of these no later than its first migration.
    marks: ClassVar[tuple[str, ...]]

    def read(self, lines: Iterable[str]) -> Iterator[LoggedMigration]:
        """Yields the migrations that these lines end. Most lines are about other things."""

    def finish(self) -> Iterator[LoggedMigration]:
        """Yields the migrations that are left after the last file."""


class Polls:
    """Joins the successive readings of a polled migration into one."""

    def __init__(self) -> None:
        #: The last reading and the setup time of each running migration, by VM and memory size.
        self._running: dict[tuple[str | None, int | None], tuple[LoggedMigration, int | None]] = {}
        self._previous: LoggedMigration | None = None

    def add(
        self, reading: LoggedMigration, running: bool, setup_ms: int | None
    ) -> Iterator[LoggedMigration]:
        """Yields the migrations of which there will be no later reading."""
        if reading == self._previous:
            return
        self._previous = replace(reading)
        for vm, memory_bytes in reversed(self._running):
            if reading.vm in (vm, None) and reading.memory_bytes in (memory_bytes, None):
                earlier, earlier_setup_ms = self._running.pop((vm, memory_bytes))
                other_setup = setup_ms and earlier_setup_ms and setup_ms != earlier_setup_ms
                if other_setup or _counts_fell(earlier, reading):
                    yield earlier
                else:
                    for name in ("vm", "memory_bytes", *_COUNTERS):
                        if getattr(reading, name) is None:
                            setattr(reading, name, getattr(earlier, name))
                break
        if running:
            self._running[reading.vm, reading.memory_bytes] = reading, setup_ms
        else:
            yield reading

    def finish(self) -> Iterator[LoggedMigration]:
        return (reading for reading, _ in self._running.values())


def _counts_fell(earlier: LoggedMigration, later: LoggedMigration) -> bool:
    pairs = ((getattr(earlier, name), getattr(later, name)) for name in _COUNTERS)
    return any(before and after is not None and after < before for before, after in pairs)


def failure_in(message: str, otherwise: FailureCode = FailureCode.UNEXPLAINED) -> FailureCode:
    """Returns the code for a platform's error message."""
    causes = (code for code, words in _CAUSES.items() if re.search(words, message.lower()))
    return next(causes, otherwise)


def logged_bytes(size: str) -> int:
    number, prefix = size.split()
    return round(float(number.replace(",", ".")) * (1 << 10 * _PREFIXES.index(prefix)))


def logged_time(line: str) -> datetime | None:
    """Returns a line's time stamp. One without a year is taken to be from the past 12 months."""
    try:
        if stamp := _ISO_TIME.search(line):
            return datetime.fromisoformat(stamp[0])
        if stamp := _SYSLOG_TIME.match(line):
            # The host that wrote it may be in a later time zone. 2000 had a February 29.
            latest = datetime.now() + timedelta(days=2)
            time = datetime.strptime(f"2000 {stamp[1]}", "%Y %b %d %H:%M:%S")
            year = latest.year - 1 if time > latest.replace(year=2000) else latest.year
            since_first = timedelta(days=time.day - 1, seconds=float(stamp[2] or 0))
            return time.replace(year=year, day=1) + since_first
    except ValueError:
        pass
    return None


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    """Returns None if a time stamp is missing, or if the clock was put back."""
    return (end - start).total_seconds() if start and end and start <= end else None
