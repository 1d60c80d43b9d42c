"""Reaches the operator's VM over an SSH connection that may break while it moves."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from secmig.hosts.host import START_TIMEOUT_S, Host
from secmig.hosts.process import Process
from secmig.hosts.shell import DEFAULT_TIMEOUT_S, Command, Shell
from secmig.hosts.templates import script
from secmig.records.errors import SecmigError
from secmig.records.units import MIB

log = logging.getLogger(__name__)

#: After a session ends, the VM waits this long for a new one before it removes secmig's files.
GRACE_S = 15
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.01, 1
#: The pause between requests is a multiple of the shortest recent round trip.
ROUND_TRIPS_PER_PAUSE, RECENT_ANSWERS = 10, 10
RESTART_PAUSE_S = 0.5
#: /var/tmp is used only if it has this much room, so that the VM's own work keeps some.
DISK_ROOM_BYTES = 20 * MIB


def pause_s(recent_waits_s: Sequence[float]) -> float:
    """Returns the pause between pings. Faster pings would keep a slow VM from converging."""
    return min(max(ROUND_TRIPS_PER_PAUSE * min(recent_waits_s), SHORTEST_PAUSE_S), LONGEST_PAUSE_S)


class OwnVm(Shell):
    """The operator's VM. `connect` returns its SSH connection, and reconnects if that broke."""

    def __init__(self, name: str, connect: Callable[[], Host]) -> None:
        self.name, self._connect, self._connecting = name, connect, threading.Lock()
        folder_name = f"secmig-{secrets.token_hex(8)}"
        self.memory_folder = PurePosixPath("/dev/shm", folder_name)
        self.disk_folder = PurePosixPath("/var/tmp", folder_name) if self._has_disk() else None
        #: The VM's own address in its SSH session.
        self.address = ""
        #: When each request was sent, and when it was answered.
        self._requests: list[tuple[float, float]] = []
        self._asked_at = time.monotonic()
        self._answered = threading.Condition()

    @property
    def host(self) -> Host:
        with self._connecting:
            return self._connect()

    def lines(self, command: Command, timeout_s: float = DEFAULT_TIMEOUT_S) -> Iterator[str]:
        return self.host.lines(command, timeout_s)

    @contextmanager
    def session(self, connected: Callable[[str], None]) -> Iterator[None]:
        """Makes secmig's folders in the VM, and pings it. The VM removes them if secmig dies.

        `connected` is given the `SSH_CONNECTION` of the session, and of each that replaces it.
        """

        def consume(line: str, session: Process) -> bool:
            if connection := line.partition("secmig-connection ")[2]:
                self.address = connection.split()[2]
                connected(connection)
            return self._record_answer(line, session)

        folders = list(filter(None, (self.memory_folder, self.disk_folder)))
        command = script(Path(__file__).with_name("session.sh"), GRACE_S, *folders)
        with self.kept_running(command, consume) as self._session:
            try:
                if not self.answers_after(0, START_TIMEOUT_S):
                    places = " and ".join(str(folder.parent) for folder in folders)
                    raise self._session().error(f"could not make a folder in {places}")
                yield
            finally:
                try:
                    self._session().tell("end")
                    self._session().expect("^secmig-removed$", START_TIMEOUT_S)
                except SecmigError:
                    log.warning(
                        "%s did not confirm that it removed %s. It does so by itself, %d s after "
                        "it notices that the connection has ended.",
                        *(self.name, " and ".join(map(str, folders)), GRACE_S),
                    )

    def end_with_session(self, process_ids: list[int]) -> None:
        self.host.write(self.memory_folder / "pids", " ".join(map(str, process_ids)))

    def answers_after(self, moment: float, timeout_s: float) -> bool:
        """Waits for the VM to answer a ping sent after `moment`. Returns False on a timeout."""
        with self._answered:
            return self._answered.wait_for(
                lambda: bool(self._requests) and self._requests[-1][0] >= moment, timeout_s
            )

    def longest_wait_ms(self, since: float) -> float:
        with self._answered:
            return 1000 * max(end - start for start, end in self._requests if end >= since)

    @contextmanager
    def kept_running(
        self, command: Command, consume: Callable[[str, Process], bool]
    ) -> Iterator[Callable[[], Process]]:
        """Runs a command in the VM, again after each reconnect. Yields a getter of its process."""
        done, starting = threading.Event(), threading.Lock()
        attempts: list[tuple[Host, Process]] = []

        def start() -> None:
            with starting:
                host = self.host
                attempts.append((host, Process(self.name, command, host.wrap(command), on_line)))

        def on_line(line: str) -> bool:
            with starting:
                process = attempts[-1][1]
            return consume(line, process)

        def restart_when_lost() -> None:
            while not done.wait(RESTART_PAUSE_S):
                host, process = attempts[-1]
                if not host.alive:
                    with suppress(SecmigError):
                        process.end()
                        start()

        start()
        threading.Thread(target=restart_when_lost, daemon=True).start()
        try:
            yield lambda: attempts[-1][1]
        finally:
            done.set()
            attempts[-1][1].end()

    def _has_disk(self) -> bool:
        facts = self.run(["sh", "-c", "[ ! -w /var/tmp ] || stat -f -c '%a %S %T' /var/tmp"])
        blocks, block_bytes, kind = facts.split(maxsplit=2) or ("0", "0", "")
        return kind not in ("tmpfs", "ramfs") and int(blocks) * int(block_bytes) >= DISK_ROOM_BYTES

    def _record_answer(self, line: str, session: Process) -> bool:
        if not line.endswith("secmig-answer"):
            return False
        with self._answered:
            self._requests.append((self._asked_at, time.monotonic()))
            self._answered.notify_all()
        time.sleep(pause_s([end - start for start, end in self._requests[-RECENT_ANSWERS:]]))
        self._asked_at = time.monotonic()
        session.tell("request")
        return True
