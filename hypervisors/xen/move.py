"""One `xl migrate`, with its stream counted on the way."""

import dataclasses
import json
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

from secmig.hosts.cpu import family_cpu_s
from secmig.hosts.host import Host
from secmig.hosts.images.programs import Program
from secmig.hosts.process import Process
from secmig.hosts.route import StreamPath, Tcp
from secmig.hosts.shell import Command, Shell
from secmig.hypervisors.contract import Machine, Move, MoveSettings, MoveStatus, Usage
from secmig.hypervisors.xen.domain import XenDomain, reserve
from secmig.records.errors import SecmigError

METER = Program("secmig_meter", Path(__file__).parent / "meter")
PROGRESS_EVERY_S = 0.25

#: Outlives its command, so that the command's CPU time can still be read.
_LINGERING = ["sh", "-c", '"$@"; echo "secmig-exit $?"; exec sleep infinity', "sh"]


@contextmanager
def xl_move(
    source: XenDomain, machine: Machine, destination: Host, path: StreamPath, settings: MoveSettings
) -> Iterator[Move]:
    with reserve(destination, machine, source.name) as arrival, ExitStack() as stack:
        yield XlMove(stack, source, arrival, path, settings)


class XlMove(Move):
    precopy_end = "round-limit"

    def __init__(
        self,
        stack: ExitStack,
        source: XenDomain,
        arrival: XenDomain,
        path: StreamPath,
        settings: MoveSettings,
    ) -> None:
        self._stack, self._source, self._arrival = stack, source, arrival
        self._status = MoveStatus()
        self._moments: dict[str, float] = {}
        self._problem: str | None = None
        self._changed = threading.Event()
        self._sender: Process | None = None
        self._socket = source.folder / "meter"
        # The destination's files have other paths, and xl sends it a configuration from here.
        self._config = source.folder / "arrival.cfg"
        source.host.write(self._config, arrival.host.run(["cat", arrival.config]) + "\n")
        self._receiver = self._receive(path)
        self._meter = self._count(path, settings)

    def _receive(self, path: StreamPath) -> Process:
        if isinstance(end := path.listen, Tcp):
            accept = f"TCP4-LISTEN:{end.port},bind={end.address},reuseaddr,nodelay"
            accept += f",range={path.source_address or self._source.host.address}/32"
        else:
            accept = f"UNIX-LISTEN:{end}"
        command = [*_LINGERING, "socat", accept, "EXEC:xl migrate-receive -e,nofork"]
        return self._serve(self._arrival.host, command, end.port if isinstance(end, Tcp) else end)

    def _count(self, path: StreamPath, settings: MoveSettings) -> Process:
        host, end = self._source.host, path.dial
        host.locate("python3", "Python 3")
        target = f"tcp:{end.address}:{end.port}" if isinstance(end, Tcp) else f"unix:{end}"
        cap = ["--mbit", str(settings.cap_mbit_s)] if settings.cap_mbit_s else []
        meter: Command = [*_LINGERING, *METER.as_module(host.programs), self._socket, target, *cap]
        # Each line costs an emulated dom0 time that the migration needs.
        timing: Command = ["--idle-s", 86400, "--every-s", str(PROGRESS_EVERY_S * host.time_scale)]
        return self._serve(host, [*meter, *timing], self._socket)

    def _serve(self, host: Host, command: Command, endpoint: int | PurePosixPath) -> Process:
        process = self._stack.enter_context(host.spawn(command, self._notice))
        host.await_listener(process, endpoint)
        return process

    def _notice(self, line: str) -> bool:
        """xl reports no figures, so its log lines are timed as they reach the controller."""
        for moment in (
            "guest has suspended",
            "Domain started success",
            "reports successful startup",
        ):
            if moment in line:
                self._moments[moment] = time.monotonic()
        if line.startswith('{"event"'):
            self._take(json.loads(line))
        elif line.startswith("secmig-exit ") and line != "secmig-exit 0":
            self._problem = self._problem or "xl failed"
        self._changed.set()
        return False

    def _take(self, counts: dict[str, int]) -> None:
        if "reason" in counts:
            self._problem = str(counts["reason"])
            return
        self._status = MoveStatus(
            round=max(counts["round"], 1),
            bytes_sent=counts["bytes"],
            pages_sent=counts["pages"],
            zero_pages=counts["zero_pages"],
            dirty_pages=counts["pages"] - counts["first_round_pages"],
            pages_dirtied=counts["pages_dirtied"],
        )
        if str(counts["event"]) == "end":
            self._moments["end"] = time.monotonic()

    def start(self) -> None:
        transport = f"exec socat -b 262144 - UNIX-CONNECT:{self._socket}"
        migrate: Command = [
            "xl",
            "-vvv",
            "migrate",
            "-s",
            "",
            "-C",
            self._config,
            self._source.name,
        ]
        sender = self._source.host.spawn([*_LINGERING, *migrate, transport], self._notice)
        self._sender = self._stack.enter_context(sender)

    def poll(self, wait_s: float) -> MoveStatus:
        assert self._sender
        self._changed.wait(wait_s)
        self._changed.clear()
        if self._problem or not (self._sender.running and self._receiver.running):
            said = [
                line for end in (self._sender, self._receiver) for line in end.output.splitlines()
            ]
            errors = " | ".join([line for line in said if "debug" not in line][-6:])
            raise SecmigError(
                f"the migration broke off: {self._problem or 'a host is gone'}: {errors}"
            )
        moments = dict(self._moments)
        status = dataclasses.replace(self._status, stopped_at=moments.get("guest has suspended"))
        if not {"end", "Domain started success", "reports successful startup"} <= moments.keys():
            return status
        reported_at = moments["reports successful startup"]
        return dataclasses.replace(
            status,
            finished_at=moments["Domain started success"],
            downtime_ms=status.stopped_at and 1000 * (reported_at - status.stopped_at),
        )

    def cancel(self) -> bool:
        # xl has no cancel. Once it is killed, nothing says what state the domain is in.
        self._stack.close()
        return False

    def usage(self) -> tuple[Usage, Usage]:
        senders = filter(None, (self._meter, self._sender))
        source_s = sum(family_cpu_s(self._source.host, sender.pid) or 0 for sender in senders)
        return Usage(source_s), Usage(family_cpu_s(self._arrival.host, self._receiver.pid) or 0)

    def arrived(self) -> Shell:
        return self._stack.enter_context(self._arrival.console())

    def accepted(self) -> bool | None:
        # xl sends nothing until the receiver's greeting has come back through the tunnel.
        alive = self._receiver.running and self._meter.running
        return bool(self._status.bytes_sent) or (False if alive else None)
