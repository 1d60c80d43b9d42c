"""A blocking QMP client that stamps each event as it arrives."""

import asyncio
import json
import logging
import threading
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from qemu.qmp import ExecuteError, QMPClient, QMPError

from secmig.hosts.process import Process
from secmig.records.errors import SecmigError

log = logging.getLogger("secmig.commands")
# The library logs each lost connection itself; here that becomes an error with its cause.
logging.getLogger("qemu.qmp").setLevel(logging.CRITICAL + 1)

T = TypeVar("T")


class RefusedError(SecmigError):
    """QEMU understood a command and said no."""


class NoAnswerError(SecmigError):
    """QEMU lives, and did not answer in time."""


@dataclass(frozen=True)
class Event:
    at: float
    name: str
    #: The new state, for a MIGRATION event.
    status: str | None


class Monitor:
    def __init__(self, qemu: Process, timeout_s: float) -> None:
        self.events: list[Event] = []
        #: Set at each event. Two monitors can be given the same one.
        self.signal = threading.Event()
        self._qemu = qemu
        self._timeout_s = timeout_s

    @contextmanager
    def connected(self, path: Path) -> Iterator[None]:
        self._wait("connect", self._connect(path))
        listener = asyncio.run_coroutine_threadsafe(self._listen(), _loop())
        try:
            yield
        finally:
            listener.cancel()
            with suppress(SecmigError):
                self._wait("disconnect", self._client.disconnect())

    def execute(
        self, command: str, arguments: dict[str, object] | None = None, out_of_band: bool = False
    ) -> Any:
        if not command.startswith("query-"):
            log.debug("%s qmp %s %s", self._qemu.where, command, json.dumps(arguments or {}))
        message = self._client.make_execute_msg(command, arguments, oob=out_of_band)
        return self._wait(command, self._client.execute_msg(message))

    def version(self) -> tuple[int, int]:
        numbers = self.execute("query-version")["qemu"]
        return numbers["major"], numbers["minor"]

    def first(self, name: str, status: str | None = None) -> float | None:
        """When this event first came."""
        matches = (
            event.at for event in self.events if (event.name, event.status) == (name, status)
        )
        return next(matches, None)

    def stopped_at(self) -> float | None:
        """When the guest stopped, unless it has run again since."""
        changes = [event for event in self.events if event.name in ("STOP", "RESUME")]
        return changes[-1].at if changes and changes[-1].name == "STOP" else None

    def await_event(self, name: str, status: str, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not self.first(name, status):
            if not self.signal.wait(deadline - time.monotonic()):
                raise self.error(f"had not reached {status} after {timeout_s:.0f} s")
            self.signal.clear()

    def await_migration(self, wanted: str, timeout_s: float, or_else: str = "") -> None:
        deadline = time.monotonic() + timeout_s
        while True:
            self.signal.clear()
            info = self.execute("query-migrate")
            if info.get("status") in (wanted, or_else):
                return
            if info.get("status") == "failed":
                raise self.error(f"failed: {info.get('error-desc', 'no reason given')}")
            if time.monotonic() > deadline:
                raise self.error(f"was {info.get('status')}, not {wanted}, after {timeout_s:.0f} s")
            self.signal.wait(0.1)

    def error(self, problem: str) -> SecmigError:
        return self._qemu.error(problem)

    async def _connect(self, path: Path) -> None:
        self._client = QMPClient()
        await self._client.connect(str(path))

    async def _listen(self) -> None:
        async for message in self._client.events:
            data: Any = message.get("data", {})
            self.events.append(Event(time.monotonic(), str(message["event"]), data.get("status")))
            self.signal.set()

    def _wait(self, action: str, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, _loop())
        try:
            return future.result(self._timeout_s)
        except ExecuteError as error:
            raise RefusedError(f"QEMU on {self._qemu.where} refused {action}: {error}") from None
        except TimeoutError:
            future.cancel()
            silent = self.error(f"did not answer {action} within {self._timeout_s:.0f} s")
            raise NoAnswerError(str(silent)) from None
        except (QMPError, OSError, EOFError):
            self._qemu.end()
            raise self.error(f"died before it answered {action}") from None


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
