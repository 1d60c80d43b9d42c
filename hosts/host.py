"""Somewhere to run commands. Each type of host says only how a command gets there."""

import random
import re
import secrets
import shlex
import subprocess
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO

from secmig.hosts.images.cache import Image
from secmig.hosts.process import Process
from secmig.hosts.shell import DEFAULT_TIMEOUT_S, Command, Shell
from secmig.hosts.templates import SCRIPTS, script, show, source
from secmig.hosts.xen_room import XL_CONF, xen_room_bytes
from secmig.records.errors import CommandError, SecmigError, UnsupportedError
from secmig.records.factors import Scalar
from secmig.records.run_folder import Provenance
from secmig.records.units import GIB, KIB

#: libvirt's range for migration, which a hypervisor host's firewall tends to allow already.
MIGRATION_PORTS = range(49152, 49216)
#: RHEL and Rocky have only the second, which is on no PATH.
QEMU_PATHS = ("qemu-system-x86_64", "/usr/libexec/qemu-kvm")
COPY_TIMEOUT_S = 3600
SLOWEST_COPY_BYTES_PER_S = 2e6
START_TIMEOUT_S = 20


class Host(Shell):
    #: lab, nested or ssh
    type: str
    #: Where the other hosts reach this one.
    address: str
    #: Private to this run, and removed with it.
    folder: PurePosixPath
    #: Holds saved guests. Hosts with the same store can restore each other's.
    store: PurePosixPath
    #: Names the host's software, where `store` is a folder of this machine's. A guest that is
    #: saved there can then be kept for a later run.
    software: str | None = None
    #: How many paused guests may stay up on it between trials, and with how much memory.
    standing_guests = 6
    standing_bytes = 4 * GIB
    #: The bridge that guests join; without one their network stays private.
    bridge: str | None = None
    ports: range = MIGRATION_PORTS
    #: Where to look for QEMU, in order.
    qemu_paths: tuple[str, ...] = QEMU_PATHS
    #: The level of the factor `qemu` that takes the place of the host's own QEMU.
    build: str | None = None
    #: Put before a command, runs it among that build's own libraries and firmware.
    in_build: tuple[str, ...] = ()
    #: secmig made this host: it is root there, and limits the link at the host's port.
    owned = True
    emulated = False
    #: It runs on this machine's kernel.
    shares_kernel = False
    #: The round trip and the loss that netem adds on it, with the link's speed; null for none.
    distance: object = None
    #: What every process on the host must have in its environment.
    environment: Mapping[str, str] = {}

    def __init__(self, name: str, programs: Image | None) -> None:
        self.name = name
        self._programs = programs
        self._port_turn = random.randrange(1 << 16)
        self._located: dict[str, str] = {}
        #: The daemons that several guests share while they run here, by name.
        self.daemons: dict[str, object] = {}

    @abstractmethod
    def wrap(self, command: Command) -> Command:
        """What to run on this machine so that `command` runs on the host."""

    @abstractmethod
    def stage(self, image: Image) -> PurePosixPath:
        """Where the host can read the image, copying it there if need be."""

    @abstractmethod
    def reach(self, socket: PurePosixPath) -> AbstractContextManager[Path]:
        """A Unix socket on this machine that leads to one on the host."""

    def limit_link(self, mbit_s: float | None) -> None:
        """Limit the host's port in each direction, if it has one of secmig's."""

    def limit_cpu(self, limited: bool) -> None:
        """Lift the host's CPU limit for work that is not timed, or apply it again."""

    def throttled_s(self) -> float | None:
        """How long the host's CPU limit has held it back so far; null without a limit."""
        return None

    def limits(self) -> dict[str, Scalar]:
        return {}

    @property
    def port_owner(self) -> "Host":
        """Where this host's traffic is best watched."""
        return self

    @property
    def alive(self) -> bool:
        return True

    @property
    def time_scale(self) -> int:
        """What to multiply a deadline by: an emulated host is slower at everything."""
        return 10 if self.emulated else 1

    def copy_timeout_s(self, size_bytes: int) -> float:
        """A deadline for filling, checking, saving or restoring this much of a guest's memory."""
        return (60 + size_bytes / SLOWEST_COPY_BYTES_PER_S) * self.time_scale

    @cached_property
    def cores(self) -> float:
        """How many cores' worth of time its processes may use together."""
        return int(self.run(["nproc"]))

    @cached_property
    def programs(self) -> PurePosixPath:
        assert self._programs
        return self.stage(self._programs)

    def spawn(
        self, command: Command, consume: Callable[[str], bool] = lambda line: False
    ) -> Process:
        supervised = script(SCRIPTS / "supervise.sh", *command)
        return Process(self.name, command, self.wrap(supervised), consume, supervised=True)

    def lines(self, command: Command, timeout_s: float = DEFAULT_TIMEOUT_S) -> Iterator[str]:
        with self.spawn(command) as process:
            yield from process.lines(timeout_s)

    @contextmanager
    def listening(self, command: Command, endpoint: int | PurePosixPath) -> Iterator[Process]:
        """Start a server, and wait until it listens on this port or Unix socket."""
        with self.spawn(command) as process:
            self.await_listener(process, endpoint)
            yield process

    def await_listener(self, process: Process, endpoint: int | PurePosixPath) -> None:
        if isinstance(endpoint, int):
            table, pattern = "/proc/net/tcp* /proc/net/udp*", f":{endpoint:04X} 0+:0000 0[A7] "
        else:
            # Some servers bind a temporary name beside the socket and then rename it.
            table, pattern = "/proc/net/unix", f" 00010000 .* {re.escape(str(endpoint))}"
        wait = script(SCRIPTS / "await-listener.sh", table, pattern, process.pid)
        try:
            self.run(wait, START_TIMEOUT_S * self.time_scale)
        except CommandError:
            process.end()
            raise process.error(f"did not listen on {endpoint}") from None

    @contextmanager
    def finally_running(self, command: Command) -> Iterator[None]:
        """Run a command on leaving, even if the controller is killed or cut off."""
        armed = script(SCRIPTS / "on-close.sh", *command)
        with Process(self.name, armed, self.wrap(armed)) as process:
            process.expect("armed$", START_TIMEOUT_S * self.time_scale)
            yield

    @contextmanager
    def workspace(self, files: Mapping[str, str | bytes] = {}) -> Iterator[PurePosixPath]:
        """A private folder that holds these files, and is removed on leaving."""
        folder = self.folder / secrets.token_hex(3)
        self.run(["mkdir", "-m", "700", folder])
        try:
            for name, content in files.items():
                self.write(folder / name, content)
            yield folder
        finally:
            # A host that has dropped off removes its own folder.
            with suppress(SecmigError):
                self.run(["rm", "-rf", "--one-file-system", folder])

    def write(self, path: PurePosixPath, content: str | bytes | IO[bytes]) -> None:
        """Write a file that only its owner can read. The content appears in no argument or log."""
        self.feed(["sh", "-c", 'umask 077; cat >"$0"', path], content)

    def feed(self, command: Command, content: str | bytes | IO[bytes]) -> None:
        data = content.encode() if isinstance(content, str) else content
        summary = shlex.join(show([str(word) for word in command]))
        try:
            subprocess.run(
                [str(word) for word in self.wrap(command)],
                input=data if isinstance(data, bytes) else None,
                stdin=None if isinstance(data, bytes) else data,
                capture_output=True,
                timeout=DEFAULT_TIMEOUT_S if isinstance(data, bytes) else COPY_TIMEOUT_S,
                check=True,
            )
        except subprocess.SubprocessError as error:
            output = (getattr(error, "stderr", None) or b"").decode(errors="replace")
            raise CommandError(self.name, summary, "failed", output) from None

    def read(self, *patterns: str) -> str:
        """The files that match, joined. Those that vanish meanwhile, as in /proc, are left out."""
        command = ["sh", "-c", "cat $* 2>/dev/null; true", "cat", *patterns]
        lines: list[str] = []

        def keep(line: str) -> bool:
            lines.append(line)
            return True

        with Process(self.name, ["cat", *patterns], self.wrap(command), keep) as process:
            list(process.lines(DEFAULT_TIMEOUT_S))
        return "\n".join(lines)

    def free_port(self) -> int:
        table = self.read("/proc/net/tcp", "/proc/net/tcp6")
        taken = {int(port, 16) for port in re.findall(r"\d+: \w+:(\w{4}) ", table)}
        # In turn, as a port that was handed out may not be listened on yet.
        for _ in self.ports:
            self._port_turn += 1
            if (port := self.ports[self._port_turn % len(self.ports)]) not in taken:
                return port
        raise SecmigError(f"on {self.name}, ports {self.ports[0]}-{self.ports[-1]} are all in use")

    def find(self, *programs: str) -> str | None:
        """The path of the first of these programs that the host has."""
        for program in programs:
            if program not in self._located:
                try:
                    self._located[program] = self.run(["sh", "-c", 'command -v "$0"', program])
                except CommandError as error:
                    if error.output:
                        raise
                    continue
            return self._located[program]
        return None

    def locate(self, program: str, package: str) -> str:
        """A program's path. Without it the cell is unsupported, as secmig installs nothing."""
        if path := self.find(program):
            return path
        raise UnsupportedError(f"{self.name} has no {program}: install {package} there")

    def python(self, path: Path, *arguments: object) -> Command:
        """A command that runs one Python file of ours, which the host has no copy of."""
        interpreter = self.locate("python3", "Python 3.9 or later")
        return [interpreter, "-ISBc", f"# {path.name}\n{source(path)}", *map(str, arguments)]

    def room_bytes(self) -> int:
        """Memory that guests can take now."""
        own_bytes = int(self.read("/proc/meminfo").partition("MemAvailable:")[2].split()[0]) * KIB
        if self.read("/proc/xen/capabilities").endswith("control_d"):
            with suppress(CommandError):
                return xen_room_bytes(self.run(["xl", "info"]), self.read(XL_CONF), own_bytes)
        return own_bytes

    def free_disk_bytes(self) -> int:
        return int(self.run(["df", "-B1", "--output=avail", self.folder]).split()[-1])

    def provenance(self, with_versions: bool = True) -> Provenance:
        # Several builds can run under one host's name, so each trial names its own.
        qemu = "" if self.build or not with_versions else self.find(*self.qemu_paths) or ""
        lines = self.lines(script(SCRIPTS / "describe.sh", *([qemu] if with_versions else [])))
        facts = dict(line.split("=", 1) for line in lines if "=" in line)
        return Provenance(
            host=self.name,
            type=self.type,
            cpu=facts["cpu"],
            cores=int(facts["cores"]),
            memory_bytes=int(facts["memory_kib"]) * KIB,
            kernel=facts["kernel"],
            versions={
                key.removeprefix("version."): value
                for key, value in facts.items()
                if key.startswith("version.")
            },
            limits=self.limits(),
        )
