"""What every reader of a platform's log returns, and what the readers share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Protocol

from secmig.records.columns.imported import Failure
from secmig.records.trial import Outcome

#: The tunnel of an imported migration, unless the user names it. No log does.
UNKNOWN_TUNNEL = "unknown"
_PREFIXES = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
#: A size as libvirt and Proxmox print it. libvirt takes the decimal sign from the locale.
SIZE = rf"\d+(?:[.,]\d+)? +(?:{'|'.join(_PREFIXES)})"
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?")
_SYSLOG_TIME = re.compile(r"[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d")
#: A stopped migration counts as not converging once it has sent its memory this many times.
_DIVERGED_PASSES = 2
#: The error messages of libvirt, QEMU, GnuTLS, OpenSSH, Nova and Proxmox. The first match decides.
_CAUSES = {
    Failure.CANCELLED: r"cancell?ed|interrupted by signal|received interrupt",
    Failure.TUNNEL: r"\btls|certificate|handshake|\bssh\b|tunnel|host key|broken pipe"
    r"|connection (?:reset|refused|timed out|closed)|no route to host"
    r"|(?:read from|write to|connect to) (?:the )?(?:socket|server|channel)",
    Failure.REFUSED: r"unsafe|operation is not valid|unsupported|not supported|already exists"
    r"|cpu (?:doesn't|does not|is incompatible)|cannot access storage|state change lock"
    r"|cannot allocate memory|can(?:'t|not) (?:live )?migrate|non-migratable",
}


@dataclass(slots=True)
class LoggedMigration:
    """One migration in a log. The fields are exported columns, and None is what the log lacks."""

    driver: str
    vm: str | None = None
    mode: str = "precopy"
    memory_bytes: int | None = None
    disk_bytes: int | None = None
    downtime_limit_ms: float | None = None
    auto_converge: bool | None = None
    outcome: Outcome | None = None
    reason: str | None = None
    total_time_s: float | None = None
    platform_time_s: float | None = None
    bytes_sent: int | None = None
    remaining_bytes: int | None = None
    zero_pages: int | None = None
    rounds: int | None = None
    downtime_reported_ms: float | None = None

    def ended(self, outcome: Outcome, reason: str | None = None) -> "LoggedMigration":
        self.outcome, self.reason = outcome, reason
        if outcome is Outcome.COMPLETED:
            self.remaining_bytes = None
        return self

    def stopped(self, reason: str = "the log does not show its end") -> "LoggedMigration":
        """Ends a migration that was cancelled, or that was still running when the log ended."""
        passes = (self.bytes_sent or 0) / self.memory_bytes if self.memory_bytes else 0
        diverged = passes >= _DIVERGED_PASSES
        return self.ended(Outcome.NOT_CONVERGED if diverged else Outcome.TIMED_OUT, reason)

    def streamed(self, stream_s: float, counted_s: float | None) -> None:
        """Takes the stream's time, and extends a count of bytes that was logged before its end."""
        if self.total_time_s is not None and stream_s > 0:
            self.platform_time_s = round(max(self.total_time_s - stream_s, 0), 3)
        if self.bytes_sent and counted_s is not None:
            late_enough = counted_s >= stream_s / 2 > 0
            scale = max(stream_s / counted_s, 1) if late_enough else 0
            self.bytes_sent = round(self.bytes_sent * scale) or None


class LogReader(Protocol):
    """Follows the migrations in one file. It keeps only those that have not yet ended."""

    #: A file in its format holds one of these no later than its first migration.
    marks: ClassVar[tuple[str, ...]]

    def read(self, line: str) -> LoggedMigration | None:
        """Returns the migration that this line ends. Most lines of a log are about other things."""

    def finish(self) -> Iterable[LoggedMigration]:
        """Returns the migrations that were left when the file ended."""


def failure_in(message: str) -> Failure:
    """Returns the code for a platform's error message."""
    causes = (code for code, words in _CAUSES.items() if re.search(words, message.lower()))
    return next(causes, Failure.UNEXPLAINED)


def logged_bytes(size: str) -> int:
    number, prefix = size.split()
    return round(float(number.replace(",", ".")) * (1 << 10 * _PREFIXES.index(prefix)))


def logged_time_s(line: str) -> float | None:
    """Returns a line's time stamp in seconds, of which only differences have a meaning."""
    try:
        if stamp := _ISO_TIME.search(line):
            return (datetime.fromisoformat(stamp[0]) - datetime.min).total_seconds()
        if stamp := _SYSLOG_TIME.match(line):
            moment = datetime.strptime(f"2000 {stamp[0]}", "%Y %b %d %H:%M:%S")
            return (moment - datetime.min).total_seconds()
    except ValueError:
        pass
    return None
