"""The migration of memory between two QEMU processes, with or without a guest."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from secmig.hosts.route import StreamPath
from secmig.hosts.shell import Shell
from secmig.hypervisors.contract import USERFAULTFD_FIX, Move, MoveSettings, MoveStatus, Usage
from secmig.hypervisors.qemu.endpoints import add_credentials, bytes_per_s, uri
from secmig.hypervisors.qemu.gaps import gap
from secmig.hypervisors.qemu.monitor import Monitor, NoAnswerError, RefusedError
from secmig.hypervisors.qemu.options import dirty_pages, passes
from secmig.hypervisors.qemu.process import Qemu
from secmig.records.errors import CommandError, SecmigError, UnsupportedError
from secmig.records.qemu_limits import ZLIB_0

LAST_WORDS_S = 0.3
CANCEL_TIMEOUT_S = 5
PAUSE_TIMEOUT_S = 20
_BROKEN = {"failed", "postcopy-paused"}
_PAST_LAST_ROUND = ("completed", "failed", "cancelled", "postcopy-active")


class MemoryMove(Move):
    def __init__(
        self, source: Qemu, destination: Qemu, path: StreamPath, settings: MoveSettings
    ) -> None:
        self._ends = (source, destination)
        self._source, self._destination = source.monitor, destination.monitor
        self._destination.signal = self._source.signal
        self._path, self._multifd = path, settings.multifd
        self._latest = MoveStatus()
        self._expected_ms: float | None = None
        self._memory_started_at: float | None = None
        try:
            self._configure(settings, path)
        except RefusedError as error:
            denied = "ostcopy is not supported" in str(error)
            raise UnsupportedError(
                f"{error}; {USERFAULTFD_FIX}" if denied else str(error)
            ) from None
        oldest = min(self._source.version(), self._destination.version())
        if reason := gap(oldest, settings, relayed=path.source_process is not None):
            raise UnsupportedError(reason)
        if keys := path.credentials:
            add_credentials(self._source, self._destination, keys, "tls")
        self._destination.execute("migrate-incoming", {"uri": uri(path.listen)})

    def _configure(self, settings: MoveSettings, path: StreamPath) -> None:
        wanted = {
            "events": True,
            # As under libvirt, the source waits for the destination's word. Otherwise it hangs
            # up at once, and stunnel drops what it has not yet read from a Unix socket.
            "return-path": True,
            "postcopy-ram": settings.postcopy,
            "postcopy-blocktime": settings.postcopy,
            "postcopy-preempt": settings.preempt,
            "multifd": settings.multifd,
            "xbzrle": settings.compression == "xbzrle",
            "auto-converge": settings.auto_converge,
        }
        parameters: dict[str, object] = {
            "max-bandwidth": bytes_per_s(settings.cap_mbit_s),
            "max-postcopy-bandwidth": bytes_per_s(settings.cap_mbit_s),
        }
        if settings.downtime_limit_ms is not None:
            parameters["downtime-limit"] = round(settings.downtime_limit_ms)
        if settings.multifd:
            parameters["multifd-channels"] = settings.channels
        if settings.compression == "zstd":
            parameters["multifd-compression"] = "zstd"
        elif settings.compression == ZLIB_0:
            parameters |= {"multifd-compression": "zlib", "multifd-zlib-level": 0}
        if keys := path.credentials:
            parameters |= {"tls-creds": "tls", "tls-hostname": keys.hostname}
        for monitor in (self._source, self._destination):
            set_capabilities(monitor, {name: True for name, state in wanted.items() if state})
            monitor.execute("migrate-set-parameters", {**parameters, **settings.qemu.parameters})
            if settings.qemu.capabilities:
                set_capabilities(monitor, settings.qemu.capabilities)

    def start(self) -> None:
        self._source.events.clear()
        self._start_memory()

    def _start_memory(self) -> None:
        self._memory_started_at = time.monotonic()
        try:
            self._source.execute("migrate", {"uri": uri(self._path.dial)})
        except RefusedError as error:
            raise UnsupportedError(str(error)) from None

    def switch_to_postcopy(self) -> None:
        self._source.execute("migrate-start-postcopy")

    def poll(self, wait_s: float) -> MoveStatus:
        self._source.signal.wait(wait_s)
        self._source.signal.clear()
        return self._look()

    def _look(self) -> MoveStatus:
        if (info := self._query()) is None:
            return dataclasses.replace(self._latest, stopped_at=self._source.stopped_at())
        receiver = self._ends[1].process
        if info["status"] in _BROKEN or not receiver.running:
            state = info["status"] if receiver.running else "the destination's QEMU ended"
            problem = info.get("error-desc", state)
            # The destination often knows the cause, and its words may still be on their way.
            with suppress(CommandError):
                receiver.expect(".", LAST_WORDS_S * self._ends[1].host.time_scale)
            said = f"; the destination said: {receiver.output[-300:]}" if receiver.output else ""
            raise SecmigError(f"the migration broke off: {problem}{said}")
        if "expected-downtime" in info and not self._switched():
            self._expected_ms = info["expected-downtime"]
        self._latest = self._status(info, self._finished_at(info))
        return self._latest

    def _query(self) -> Any:
        """Null during the last round, in which QEMU answers nothing, however long it lasts."""
        try:
            return None if self._in_last_round() else self._source.execute("query-migrate")
        except NoAnswerError:
            if self._in_last_round():
                return None
            raise

    def _in_last_round(self) -> bool:
        past = any(self._source.first("MIGRATION", state) for state in _PAST_LAST_ROUND)
        alive = all(end.process.running for end in self._ends)
        return alive and not past and self._source.stopped_at() is not None

    def _finished_at(self, info: Any) -> float | None:
        # QEMU 7.2 can say `completed` before it has worked out its times.
        if info["status"] != "completed" or not info["total-time"]:
            return None
        return self._arrived_at()

    def _arrived_at(self) -> float | None:
        return self._destination.first("MIGRATION", "completed")

    def _switched(self) -> bool:
        return self._source.first("MIGRATION", "postcopy-active") is not None

    def _status(self, info: Any, finished_at: float | None) -> MoveStatus:
        if "ram" not in info:
            return MoveStatus()
        ram, switched = info["ram"], self._switched()
        xbzrle = info.get("xbzrle-cache", {})
        # A page whose changes overflow is sent whole, and QEMU counts it both ways.
        encoded = xbzrle.get("pages", 0) - xbzrle.get("overflow", 0)
        pages = ram["normal"] + ram["duplicate"] + encoded
        arrival = self._destination.execute("query-migrate") if finished_at and switched else {}
        stopped_at = self._source.stopped_at()
        return MoveStatus(
            round=passes(ram["dirty-sync-count"], stopped_at is not None),
            bytes_sent=ram["transferred"],
            remaining_bytes=ram["remaining"],
            pages_sent=pages,
            zero_pages=ram["duplicate"],
            dirty_pages=dirty_pages(pages, ram["remaining"], ram["total"]),
            dirty_pages_per_s=None if stopped_at else ram["dirty-pages-rate"],
            downtime_expected_ms=self._expected_ms,
            downtime_ms=info["downtime"] if finished_at else None,
            total_time_s=info["total-time"] / 1000 if finished_at else None,
            # This counter leaves out the multifd channels.
            last_round_bytes=ram["downtime-bytes"] if finished_at and not self._multifd else None,
            network_faults=ram["postcopy-requests"] if switched else None,
            blocktime_ms=arrival.get("postcopy-blocktime"),
            switched=switched,
            stopped_at=stopped_at,
            recoverable=switched and self._destination.first("RESUME") is not None,
            finished_at=finished_at,
        )

    def recover(self, reopen: Callable[[], StreamPath]) -> None:
        timeout_s = PAUSE_TIMEOUT_S * self._ends[0].host.time_scale
        self._source.await_migration("postcopy-paused", timeout_s)
        # The destination's main loop may itself be waiting for a page, and then answers only
        # out of band.
        self._destination.await_event("MIGRATION", "postcopy-paused", timeout_s)
        path = reopen()
        self._destination.execute("migrate-recover", {"uri": uri(path.listen)}, out_of_band=True)
        self._source.execute("migrate", {"uri": uri(path.dial), "resume": True})
        # Before 9.1, QEMU goes on saying `postcopy-paused` until the new connection is up.
        self._source.await_migration("postcopy-active", timeout_s, or_else="completed")

    def cancel(self) -> bool:
        if self._switched():
            return False
        self._ask_to_cancel()
        # Only shutting the sockets down ends a last round, or a cancel over a stalled tunnel.
        with suppress(RefusedError):
            self._source.execute("yank", {"instances": [{"type": "migration"}]}, out_of_band=True)
        deadline = time.monotonic() + CANCEL_TIMEOUT_S * self._ends[0].host.time_scale
        while time.monotonic() < deadline:
            self._source.signal.clear()
            # Until memory starts, the status is still that of the guest's own restore.
            if (
                self._memory_started_at
                and self._source.execute("query-migrate")["status"] == "completed"
            ):
                return False
            if self._source.execute("query-status")["running"]:
                return True
            self._source.signal.wait(0.1)
        raise self._source.error("left the guest stopped after its migration was cancelled")

    def _ask_to_cancel(self) -> None:
        if not self._in_last_round():
            self._source.execute("migrate_cancel")

    def usage(self) -> tuple[Usage, Usage]:
        return self._ends[0].usage(), self._ends[1].usage()

    def arrived(self) -> Shell:
        raise NotImplementedError("memory with no guest has no shell")

    def accepted(self) -> bool | None:
        # An answer follows every event that its QEMU has sent, and shows that it is still there.
        try:
            self._destination.execute("query-status")
            offered = self._source.execute("query-migrate").get("status") == "failed"
        except SecmigError:
            offered = False
        if self._destination.first("MIGRATION", "active"):
            return True
        return False if offered else None

    def process_ids(self) -> tuple[int | None, int | None]:
        return self._ends[0].pid, self._ends[1].pid


def set_capabilities(monitor: Monitor, capabilities: Mapping[str, bool]) -> None:
    states = [{"capability": name, "state": state} for name, state in capabilities.items()]
    monitor.execute("migrate-set-capabilities", {"capabilities": states})
