"""Runs commands through the OpenSSH client, so the user's configuration and agent apply.

`SshHost` keeps a folder and long-running processes on a host. `ShellSession` changes nothing there,
and runs many short commands in one shell, which is much quicker than an ssh process for each.
"""

import hashlib
import logging
import os
import re
import secrets
import shlex
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from socket import socket, socketpair
from subprocess import PIPE, STDOUT, Popen

from secmig.hosts.host import START_TIMEOUT_S, Host
from secmig.hosts.images.cache import CHECKSUMS, Image
from secmig.hosts.process import Process, run_here
from secmig.hosts.profiles import SshProfile
from secmig.hosts.shell import Command
from secmig.hosts.templates import SCRIPTS, script
from secmig.records.errors import CommandError, MachineError, SecmigError
from secmig.records.units import MIB

log = logging.getLogger(__name__)

#: A host that hears nothing from the controller for this long ends all that secmig started.
LEASE_S = 30
MOST_OUTPUT_BYTES = 4 * MIB
#: A shell session ends once all its waits add up to this many times the timeout of one.
TIMEOUTS_IN_ALL = 6
LOGIN_FIX = (
    "`ssh {} true` must work without a prompt, for the user that runs secmig: under sudo that is "
    "root, and SSH hosts need no sudo"
)

_SETTINGS = [
    "BatchMode=yes",
    "ControlPersist=no",
    "ForwardAgent=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
]
# An ordinary user's PATH often lacks the folders that hold sshd and xl.
_WITH_SBIN = ("sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin:/usr/local/sbin; exec "$@"', "sh")


def ssh_command(profile: SshProfile, command: Command, *settings: str) -> list[str]:
    """Builds every login, with no prompt and none of the user's forwards."""
    options = [f"-o{setting}" for setting in (*settings, *_SETTINGS)]
    config = ["-F", str(profile.config)] if profile.config else []
    remote = shlex.join(map(str, ["exec", *_WITH_SBIN, *command]))
    return ["ssh", "-Tx", *config, *options, "--", profile.target, remote]


def host_key(profile: SshProfile) -> str | None:
    """Logs in, and gives the type and fingerprint of the key that the host showed."""
    debug_log = run_here(ssh_command(profile, ["true"], "ControlPath=none", "LogLevel=DEBUG1"))
    # A jump host's key comes before the host's own.
    keys = re.findall(r"Server host (?:key|certificate): (\S+ [^\s,]+)", debug_log)
    return keys[-1] if keys else None


class SshHost(Host):
    type = "ssh"
    owned = False
    # Each takes two of the ten sessions that sshd allows a connection.
    standing_guests = 3

    def __init__(
        self, name: str, programs: Image | None, profile: SshProfile, settings: Sequence[str] = ()
    ) -> None:
        super().__init__(name, programs)
        self._profile = profile
        self._settings = settings
        self._staged: dict[str, PurePosixPath] = {}
        self.bridge = profile.bridge
        self.ports = profile.ports
        if profile.qemu:
            self.qemu_paths = (profile.qemu,)

    @contextmanager
    def connected(self, scratch: Path) -> Iterator[None]:
        """One connection carries every command, and the host's folder lasts as long as it does."""
        self._scratch = scratch
        self._control = scratch / f"ssh-{secrets.token_hex(3)}"
        lease_s = LEASE_S * self.time_scale
        keeper = script(SCRIPTS / "keeper.sh", lease_s)
        alive = [f"ServerAliveInterval={lease_s // 3}", "ServerAliveCountMax=3"]
        master = self._ssh(keeper, "ControlMaster=yes", *alive)
        done = threading.Event()

        def renew_lease() -> None:
            while not done.wait(LEASE_S / 6):
                self._master.tell("renew")

        with Process(self.name, keeper, master) as self._master:
            try:
                match = self._master.expect("secmig-folder (.*)", START_TIMEOUT_S * self.time_scale)
            except CommandError as error:
                cause, fix = error.output or "no answer", LOGIN_FIX.format(self._profile.target)
                raise MachineError(f"cannot log in to {self.name}: {cause}. {fix}") from None
            threading.Thread(target=renew_lease, daemon=True).start()
            try:
                self.folder = self.store = PurePosixPath(match[1])
                self.address = (
                    self._profile.address or self.run(["printenv", "SSH_CONNECTION"]).split()[2]
                )
                yield
                self._master.tell("end")
            finally:
                done.set()

    @property
    def alive(self) -> bool:
        return self._master.running

    def wrap(self, command: Command) -> Command:
        if not self.alive:
            raise SecmigError(f"the connection to {self.name} is lost: {self._master.output}")
        # Past the server's MaxSessions, ssh would log in again, outside the keeper's lease.
        return self._ssh(command, "ControlMaster=no", "ProxyCommand=false", "LogLevel=ERROR")

    def stage(self, image: Image) -> PurePosixPath:
        if image.digest not in self._staged:
            folder = image.ensure()
            checksum = hashlib.sha256((folder / CHECKSUMS).read_bytes()).hexdigest()[:16]
            home = PurePosixPath(self.run(["printenv", "HOME"]))
            target = home / ".cache" / "secmig" / f"{image.name}-{checksum}"
            if not self.run(["sh", "-c", 'ls -d "$0" 2>/dev/null; true', target]):
                log.info("Copying the %s image to %s", image.name, self.name)
                with Popen(["tar", "-cS", "-f", "-", "-C", folder, "."], stdout=PIPE) as tar:
                    assert tar.stdout
                    self.feed(script(SCRIPTS / "receive-image.sh", target), tar.stdout)
            self._staged[image.digest] = target
        return self._staged[image.digest]

    @contextmanager
    def reach(self, socket: PurePosixPath) -> Iterator[Path]:
        local = self._scratch / f"forward-{secrets.token_hex(4)}"
        # No configuration is read here, or the user's own forwards would be requested too.
        control = ["ssh", "-F", "none", "-S", str(self._control), "-L", f"{local}:{socket}"]
        run_here([*control, "-O", "forward", "host"])
        try:
            yield local
        finally:
            with suppress(CommandError):
                run_here([*control, "-O", "cancel", "host"])
            local.unlink(missing_ok=True)

    def _ssh(self, command: Command, *settings: str) -> Command:
        ssh, *arguments = ssh_command(self._profile, command, *settings, *self._settings)
        return [ssh, "-S", self._control, *arguments]


class HostLostError(SecmigError):
    """The host did not answer in time, or its answers cannot be used."""


@dataclass(frozen=True)
class ShellReply:
    status: int
    output: str
    error: str


class ShellSession:
    """A shell on a host, with limits on how long it may take and how much it may print."""

    def __init__(self, shell: socket, timeout_s: float) -> None:
        self._shell, self._timeout_s = shell, timeout_s
        #: Only the time spent waiting for this host's answers counts.
        self._allowed_s = TIMEOUTS_IN_ALL * timeout_s
        self._received_bytes = 0
        self._mark = secrets.token_hex(8)
        self._exchange("export LC_ALL=C")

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
        answer, ending = bytearray(), f"{self._mark}.\n".encode()
        asked_at, limit_s = time.monotonic(), min(self._allowed_s, self._timeout_s)
        try:
            self._wait_until(asked_at + limit_s)
            with suppress(ConnectionError):
                self._shell.sendall(f"{line}; printf '%s.\\n' {self._mark}\n".encode())
            while ending not in answer[-65536:]:
                self._wait_until(asked_at + limit_s)
                if not (chunk := self._shell.recv(32768)):
                    raise ConnectionError
                answer += chunk
                self._received_bytes += len(chunk)
                if self._received_bytes > MOST_OUTPUT_BYTES:
                    raise HostLostError(f"it printed more than {MOST_OUTPUT_BYTES // MIB} MiB")
        except ConnectionError:
            last_lines = answer.decode(errors="replace").strip().splitlines()[-2:]
            raise HostLostError(" ".join(last_lines) or "the connection closed") from None
        except TimeoutError:
            if limit_s == self._timeout_s:
                raise HostLostError(f"it did not answer within {limit_s:g} s") from None
            total_s = TIMEOUTS_IN_ALL * self._timeout_s
            raise HostLostError(f"it did not finish within {total_s:g} s") from None
        self._allowed_s -= time.monotonic() - asked_at
        return answer.partition(ending)[0].decode(errors="replace")

    def _wait_until(self, deadline: float) -> None:
        if (left_s := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._shell.settimeout(left_s)


@contextmanager
def shell_session(profile: SshProfile, timeout_s: float) -> Iterator[ShellSession]:
    command = ssh_command(profile, ["sh"], "ControlMaster=no")
    ours, theirs = socketpair()
    with theirs:
        end = theirs.fileno()
        ssh = Popen(command, stdin=end, stdout=end, stderr=STDOUT, start_new_session=True)
    with ours, ssh:
        try:
            yield ShellSession(ours, timeout_s)
        finally:
            # The group holds ssh and its ProxyCommand.
            os.killpg(ssh.pid, signal.SIGKILL)
