"""A QEMU process with its monitor attached."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.process import Process
from secmig.hosts.shell import Command
from secmig.hypervisors.contract import Usage
from secmig.hypervisors.qemu import options
from secmig.hypervisors.qemu.monitor import Monitor

log = logging.getLogger("secmig.commands")

MONITOR_TIMEOUT_S = 30
_REMARK = re.compile(r"\S+: (-\S+ .*: )?(warning|info): ")


@dataclass(frozen=True)
class Qemu:
    host: Host
    process: Process
    #: QEMU's own id, which differs from the process's if a wrapper script runs it as a child.
    pid: int
    monitor: Monitor

    def usage(self) -> Usage:
        if usage := options.usage(self.host, self.pid):
            return usage
        raise self.process.error("died")


@contextmanager
def start(host: Host, command: Command, folder: PurePosixPath) -> Iterator[Qemu]:
    """Its warnings go to the log alone, so that none is quoted as the cause of a failure."""

    def log_remark(line: str) -> bool:
        if remark := bool(_REMARK.match(line)):
            log.debug("%s> %s", host.name, line)
        return remark

    socket, pid_file = folder / "monitor", folder / "pid"
    control: Command = [
        "-qmp",
        f"unix:{option_text(socket)},server=on,wait=off",
        "-pidfile",
        pid_file,
    ]
    with host.spawn([*command, *control], log_remark) as process:
        host.await_listener(process, socket)
        monitor = Monitor(process, MONITOR_TIMEOUT_S * host.time_scale)
        with host.reach(socket) as local, monitor.connected(local):
            yield Qemu(host, process, int(host.run(["cat", pid_file])), monitor)


def option_text(value: object) -> str:
    """Within a list of options, a comma is written twice."""
    return str(value).replace(",", ",,")
