"""A guest's shell, over its console. It needs no network, and moves with the guest."""

import logging
import re
import secrets
import shlex
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.shell import DEFAULT_TIMEOUT_S, PAYLOAD, Command, Shell
from secmig.hosts.templates import show
from secmig.records.errors import CommandError, SecmigError

log = logging.getLogger("secmig.commands")

BOOT_TIMEOUT_S = 180


class Console(Shell):
    def __init__(self, name: str, connection: socket.socket, last_words: Callable[[], str]) -> None:
        self.name = name
        self._connection = connection
        self._last_words = last_words
        self._unread = b""

    def await_boot(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        said = []
        try:
            while (line := self._line(deadline)) != "secmig-ready":
                said.append(line)
        except OSError as error:
            problem = f"did not end within {timeout_s:.0f} s"
            raise self._lost("boot", error, problem, said) from None

    def lines(self, command: Command, timeout_s: float = DEFAULT_TIMEOUT_S) -> Iterator[str]:
        words = [str(word) for word in command]
        # The console has no input but arguments, so a file's content comes as one, and is withheld.
        summary = shlex.join("…" if word.startswith(PAYLOAD) else word for word in show(words))
        end = f"secmig-{secrets.token_hex(4)}:"
        log.debug("%s$ %s", self.name, summary)
        deadline = time.monotonic() + timeout_s
        said = []
        try:
            self._connection.sendall(
                f"{shlex.join(words)} </dev/null 2>&1; echo {end}$?\n".encode()
            )
            while True:
                line, ended, status = self._line(deadline).partition(end)
                if line or not ended:
                    said.append(line)
                    yield line
                if ended:
                    break
        except OSError as error:
            problem = f"got no answer within {timeout_s:.0f} s"
            raise self._lost(summary, error, problem, said) from None
        if status != "0":
            raise CommandError(self.name, summary, f"exited with status {status}", "\n".join(said))

    def _line(self, deadline: float) -> str:
        while b"\n" not in self._unread:
            self._connection.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (received := self._connection.recv(65536)):
                raise ConnectionResetError
            self._unread += received
        raw, _, self._unread = self._unread.partition(b"\n")
        line = raw.decode(errors="replace").rstrip()
        log.debug("%s> %s", self.name, line)
        return line

    def _lost(self, action: str, error: OSError, late: str, said: list[str]) -> SecmigError:
        problem = late if isinstance(error, TimeoutError) else "ended with the guest gone"
        output = "\n".join([*said, self._last_words()])
        # A crash's cause comes before pages of registers.
        causes = re.findall(r".*(?:Kernel panic|KVM internal error).*", output)
        return CommandError(self.name, action, problem, "\n".join(causes) or output)


@contextmanager
def connect(host: Host, path: PurePosixPath) -> Iterator[socket.socket]:
    with host.reach(path) as local, socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(local))
        except OSError as error:
            raise SecmigError(f"cannot reach {path} on {host.name}: {error.strerror}") from None
        yield connection


@contextmanager
def console(
    host: Host, path: PurePosixPath, last_words: Callable[[], str] = lambda: ""
) -> Iterator[Console]:
    with connect(host, path) as connection:
        yield Console(f"the guest on {host.name}", connection, last_words)
