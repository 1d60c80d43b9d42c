"""Questions about a host. Each is one fixed command, so that a sudo rule can allow just that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from secmig.hosts.ssh import ShellReply, ShellSession
from secmig.hosts.templates import script
from secmig.records.errors import SecmigError

NOT_FOUND = 127


class UnreadableError(SecmigError):
    """Something on the host cannot be read. `topic` and `facts` are those of an observation."""

    def __init__(self, topic: str, **facts: object) -> None:
        super().__init__(topic)
        self.topic, self.facts = topic, facts


@dataclass(frozen=True)
class FileStatus:
    uid: int
    gid: int
    mode: int
    #: The inode's time, because a file that is moved into place keeps its modification time.
    changed_at: float


@dataclass(frozen=True)
class HostProcess:
    pid: int
    uid: int
    gid: int
    started_at: float
    in_container: bool
    arguments: list[str]


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    home: str


class HostReader:
    def __init__(self, session: ShellSession, peers: Sequence[str]) -> None:
        self._session = session
        self._replies: dict[tuple[str, ...], ShellReply] = {}
        #: The names of the other hosts in this check.
        self.peers = peers

    def ask(self, *command: str, text: str = "") -> ShellReply:
        """Runs a command as the login's own account, once, with `text` as its input."""
        if (key := (*command, text)) not in self._replies:
            self._replies[key] = self._session.run(command, text)
        return self._replies[key]

    def attempt(self, *command: str, as_root: bool = False, text: str = "") -> ShellReply:
        """Runs a command, through sudo if it needs root or is denied without."""
        if not as_root or self.login == "root":
            reply = self.ask(*command, text=text)
            if "Permission denied" not in reply.error or self.login == "root":
                return reply
        words = (self.locate(command[0]) or command[0], *command[1:])
        if self.ask("sudo", "-n", "-l", *words).status == 0:
            reply = self.ask("sudo", "-n", *words, text=text)
            if not re.search("^sudo: .*(password|authentication|tty)", reply.error, re.MULTILINE):
                return reply
        raise UnreadableError("needs-sudo", login=self.login, command=words)

    def as_account(self, uid: int, gid: int, *command: str) -> tuple[str, ...]:
        """Returns a command with which root runs another as a service's account."""
        if uid == 0:
            return command
        return ("setpriv", f"--reuid={uid}", f"--regid={gid}", "--init-groups", "--", *command)

    def output(self, *command: str, as_root: bool = False) -> str:
        reply = self.attempt(*command, as_root=as_root)
        if reply.status:
            raise UnreadableError("command-failed", command=command, error=reply.error)
        return reply.output

    def from_file(self, *command: str) -> str | None:
        """Returns the output of a command that reads a file, or None if there is no such file."""
        reply = self.attempt(*command)
        if reply.status not in (0, NOT_FOUND) and "No such file or directory" in reply.error:
            return None
        # Status 1 with no message is how grep says that no line matches.
        return "" if reply == ShellReply(1, "", "") else self.output(*command)

    def lines(self, path: str, pattern: str = "^[^#]") -> str | None:
        """Returns the lines that match. The others, which may hold passwords, stay on the host."""
        return self.from_file("grep", "-aE", "-e", pattern, "--", path)

    def status(self, path: str) -> FileStatus | None:
        if not (fields := self.from_file("stat", "-Lc", "%u/%g/%a/%.9Z", "--", path)):
            return None
        uid, gid, mode, changed_at = fields.split("/")
        return FileStatus(int(uid), int(gid), int(mode, 8), float(changed_at))

    def real_path(self, path: str) -> PurePosixPath:
        # With -m it would pass over a folder that the login cannot enter.
        return PurePosixPath((self.from_file("realpath", "-e", "--", path) or path).rstrip("\n"))

    def conf_files(self, folder: str) -> list[str]:
        names = (self.from_file("ls", "--", folder) or "").splitlines()
        return [f"{folder}/{name}" for name in sorted(names) if name.endswith(".conf")]

    def locate(self, program: str) -> str | None:
        return self.ask("sh", "-c", 'command -v "$0"', program).output.strip() or None

    def processes(self, name: str) -> list[HostProcess]:
        """Returns the processes whose name matches this pattern, with the oldest first."""
        command = map(str, script(Path(__file__).with_name("processes.sh"), name))
        if (reply := self.ask(*command)).status:
            raise UnreadableError("no-processes", error=reply.error)
        *lines, clocks = reply.output.strip("\n").split("\n")
        ticks_per_s, uptime_s, now = map(float, clocks.split())
        processes = []
        for pid, uid, gid, ticks, ours, *words in (line.rstrip("\t").split("\t") for line in lines):
            started_at = now - uptime_s + int(ticks) / ticks_per_s
            ids = int(pid), int(uid), int(gid)
            processes.append(HostProcess(*ids, started_at, ours == "no", words))
        return sorted(processes, key=lambda process: process.started_at)

    def account(self, name: str | int) -> Account | None:
        fields = self.ask("getent", "passwd", "--", str(name)).output.split(":")
        return Account(fields[0], int(fields[2]), int(fields[3]), fields[5]) if fields[0] else None

    def members(self, gid: int) -> set[str]:
        listed = self.ask("getent", "group", str(gid)).output.strip().rpartition(":")[2]
        primary = self.lines("/etc/passwd", f"^[^:]*:[^:]*:[^:]*:{gid}:") or ""
        names = {*listed.split(","), *(line.partition(":")[0] for line in primary.splitlines())}
        return names - {""}

    def source_address(self, destination: str) -> str | None:
        """Asks the kernel from which address it would reach another."""
        route = re.search(r" src (\S+)", self.ask("ip", "-o", "route", "get", destination).output)
        return route[1] if route else None

    @cached_property
    def login(self) -> str:
        return self.ask("id", "-un").output.strip()

    @cached_property
    def name(self) -> str:
        return self.ask("uname", "-n").output.strip()

    @cached_property
    def full_name(self) -> str:
        """Gives the name that libvirt tells senders to dial, with the domain if that is known."""
        if "." in self.name:
            return self.name
        canonical = self.ask("getent", "ahosts", "--", self.name).output.split()[2:3]
        return next((name for name in canonical if not name.startswith("localhost")), self.name)

    @cached_property
    def addresses(self) -> list[str]:
        return re.findall(r" inet6? ([^/ ]+)", self.output("ip", "-o", "address"))

    @cached_property
    def listening_ports(self) -> set[str]:
        tables = (self.lines(f"/proc/net/{name}", ":0000 0A ") for name in ("tcp", "tcp6"))
        sockets = "".join(filter(None, tables))
        return {str(int(port, 16)) for port in re.findall(r":(\w{4}) 0+:0000 0A ", sockets)}
