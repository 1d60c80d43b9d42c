"""One SSH connection to a shell, bounded in time and in how much the host may print.

Unlike an `SshHost`, it makes no folder on the host, and so suits a command that only reads.
"""

import os
import re
import secrets
import selectors
import shlex
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

from secmig.hosts.ssh import ADD_SBIN, ssh_command
from secmig.records.errors import SecmigError
from secmig.records.units import MIB

MOST_OUTPUT_BYTES = 4 * MIB
#: A host that is slow with every answer gets this many timeouts in all.
TIMEOUTS_IN_ALL = 6


class HostLostError(SecmigError):
    """The host did not answer in time, or its answers cannot be used."""


@dataclass(frozen=True)
class ShellReply:
    status: int
    output: str
    error: str


class ShellSession:
    def __init__(self, ssh: Popen[bytes], timeout_s: float) -> None:
        assert ssh.stdin and ssh.stdout
        self._input, self._output = ssh.stdin, ssh.stdout
        os.set_blocking(self._input.fileno(), False)
        self._timeout_s = timeout_s
        #: Only the time spent waiting for this host's answers counts.
        self._allowed_s = TIMEOUTS_IN_ALL * timeout_s
        self._received_bytes = 0
        self._mark = secrets.token_hex(8)
        self._exchange(f"export LC_ALL=C {ADD_SBIN}")

    def run(self, command: Sequence[str], text: str = "") -> ShellReply:
        """Runs a command with `text` on its standard input."""
        # `timeout` ends a command that hangs, which would otherwise outlive the connection.
        words = shlex.join(["timeout", f"{self._timeout_s + 1:.3f}", *command])
        words = f"printf %s {shlex.quote(text)} | {words}" if text else f"{words} </dev/null"
        answer = self._exchange(
            f"{{ error=$({words} 2>&1 >&3); }} 3>&1; printf '{self._mark} %s %s' $? \"$error\""
        )
        output, _, ending = answer.rpartition(self._mark)
        if not (parts := re.fullmatch(r" (\d{1,3}) (.*)", ending, re.DOTALL)):
            raise HostLostError("its shell gave an answer that is not a POSIX shell's")
        return ShellReply(int(parts[1]), output, parts[2])

    def _exchange(self, line: str) -> str:
        request = f"{line}; printf '%s.\\n' {self._mark}\n".encode()
        answer, ending = bytearray(), f"{self._mark}.\n".encode()
        asked_at = time.monotonic()
        deadline = asked_at + min(self._allowed_s, self._timeout_s)
        with selectors.PollSelector() as waiting:
            waiting.register(self._output, selectors.EVENT_READ)
            waiting.register(self._input, selectors.EVENT_WRITE)
            while ending not in answer[-65536:]:
                left_s = deadline - time.monotonic()
                if left_s <= 0 or not (ready := waiting.select(left_s)):
                    raise HostLostError(self._lateness())
                if all(key.fileobj is self._input for key, _ in ready):
                    if not (request := self._unsent(request)):
                        waiting.unregister(self._input)
                    continue
                if not (chunk := self._output.read(32768)):
                    last_lines = answer.decode(errors="replace").strip().splitlines()[-2:]
                    raise HostLostError(" ".join(last_lines) or "the connection closed")
                answer += chunk
                self._received_bytes += len(chunk)
                if self._received_bytes > MOST_OUTPUT_BYTES:
                    raise HostLostError(f"it printed more than {MOST_OUTPUT_BYTES // MIB} MiB")
        self._allowed_s -= time.monotonic() - asked_at
        return answer.partition(ending)[0].decode(errors="replace")

    def _unsent(self, request: bytes) -> bytes:
        """Writes as much as the pipe takes, and returns the rest."""
        try:
            return request[self._input.write(request) :]
        except BrokenPipeError:
            return b""

    def _lateness(self) -> str:
        if self._timeout_s < self._allowed_s:
            return f"it did not answer within {self._timeout_s:g} s"
        return f"it did not finish within {TIMEOUTS_IN_ALL * self._timeout_s:g} s"


@contextmanager
def connected(destination: str, config: Path | None, timeout_s: float) -> Iterator[ShellSession]:
    command = [*ssh_command(destination, config, "ControlMaster=no"), "exec sh"]
    with Popen(command, 0, stdin=PIPE, stdout=PIPE, stderr=STDOUT, start_new_session=True) as ssh:
        try:
            yield ShellSession(ssh, timeout_s)
        finally:
            # The group holds ssh and its ProxyCommand.
            os.killpg(ssh.pid, signal.SIGKILL)
