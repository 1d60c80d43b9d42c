"""Starts a capture on a host, and reads what it saw."""

import io
import json
import queue
import re
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from secmig.audit.capture.program.links import LIST_LINKS, Link, LinkRole, parse_links
from secmig.audit.capture.program.sources import tcpdump_command
from secmig.audit.capture.traffic import Stream, Traffic
from secmig.hosts.host import Host
from secmig.hosts.process import Process
from secmig.records.errors import CommandError, SecmigError

#: A capture that lags answers only when it has worked through its queue.
REPLY_TIMEOUT_S = 900
# dpkt's own __init__ imports some seventy protocols, which would take a host most of a second.
_DPKT_MODULES = ("compat", "dns", "dpkt", "ssl", "ssl_ciphersuites", "utils")


class CaptureError(SecmigError):
    """A host's traffic cannot be captured. `rule` is the line of sudoers that would allow it."""

    def __init__(self, problem: str, rule: str | None = None) -> None:
        self.problem = problem
        self.fix = rule and (
            f"log in there as root, or install tcpdump and allow it with this sudo rule: {rule}"
        )
        super().__init__(f"{problem}: {self.fix}" if rule else problem)


class CaptureStatus(NamedTuple):
    #: The interface (such as a tap) that carried the VM's packets since the last poll, or None.
    port: str | None
    #: When traffic that could be the migration last passed, by this machine's `time.monotonic()`.
    moving_at: float | None


class Capture:
    def __init__(self, host: Host, command: list[str]) -> None:
        self._host = host
        self._replies: queue.Queue[tuple[str, Any]] = queue.Queue()
        self.process = Process(host.name, command, host.wrap(command), self._queue_reply)

    def follow(self, ssh_connection: str) -> None:
        """Tells the capture which SSH session is the VM's, so that it can locate the VM."""
        self.process.tell(f"follow {ssh_connection}")

    def begin(self) -> None:
        """Tells the capture that the migration command starts now."""
        self.process.tell("begin")
        self.await_reply("begin")

    def forget(self) -> None:
        """Clears the VM's recorded location, so that the next poll shows where it is now."""
        self.process.tell("forget")
        self.await_reply("forget")

    def poll(self) -> CaptureStatus:
        asked_at = time.monotonic()
        self.process.tell("poll")
        port, idle_s = self.await_reply("seen")
        return CaptureStatus(port, None if idle_s is None else asked_at - idle_s)

    def finish(self) -> Traffic:
        """Stops the capture and returns its traffic, including packets that were still queued."""
        self.process.tell("stop")
        return TypeAdapter(Traffic).validate_python(self.await_reply("traffic"))

    def await_reply(self, wanted: str) -> Any:
        name, deadline = self._host.name, time.monotonic() + REPLY_TIMEOUT_S
        while time.monotonic() < deadline:
            if ended := not self.process.running:
                self.process.end()
            with suppress(queue.Empty):
                word, value = self._replies.get(timeout=0.2)
                if word == wanted:
                    return value
                if word == "refused":
                    problem = f"no right to capture on {name} ({' '.join(str(value).split())})"
                    raise CaptureError(problem, sudo_rule(self._host))
                continue
            if ended:
                error = self.process.error("ended")
                raise CaptureError(f"the capture, which needs Python 3.9, failed: {error}")
        raise CaptureError(f"the capture on {name} gave no answer in {REPLY_TIMEOUT_S} s")

    def _queue_reply(self, line: str) -> bool:
        if reply := re.search(
            r"secmig-(watching|refused|follow|begin|forget|poll|seen|stop|traffic) (.*)", line
        ):
            self._replies.put((reply[1], json.loads(reply[2])))
        return bool(reply)


def links(host: Host) -> list[Link]:
    try:
        return parse_links(host.run(LIST_LINKS))
    except (CommandError, ValueError) as error:
        raise CaptureError(
            f"cannot list the interfaces of {host.name} ({error}): install iproute2 there"
        ) from None


@contextmanager
def capturing(
    host: Host,
    peer_addresses: Iterable[str],
    markers: Mapping[str, str],
    interface: str | None = None,
) -> Iterator[Capture]:
    """Captures on every NIC of `host.port_owner`, and on `interface` if the host has it."""
    owner = host.port_owner
    listed = links(owner)
    if not any(link.role is LinkRole.CARD or link.name == interface for link in listed):
        raise CaptureError(f"{owner.name} has no network card: name one with --interface")
    addresses = [address for link in listed for address in link.addresses]
    settings = {
        "own": addresses if owner is host else [*addresses, host.address],
        "peers": list(peer_addresses),
        "markers": dict(markers),
        "cards": [interface],
        "port": None,
    }
    with _capture(owner, settings) as capture:
        yield capture


@contextmanager
def handshake(host: Host, port: int) -> Iterator[Callable[[], Stream | None]]:
    """Captures on `port`, and yields a function that returns the first handshake seen, or None.

    The capture exits at the ServerHello, so it does not slow the rest of the stream.
    Call the function when the connection has been made: it ends the capture.
    """
    owner = host.port_owner
    cards = [link.name for link in links(owner) if link.role is not LinkRole.STACKED]
    settings = {"own": [], "peers": [], "markers": {}, "cards": cards, "port": port}
    with _capture(owner, settings) as capture:
        yield lambda: next((stream for stream in capture.finish().streams if stream.cipher), None)


def sudo_rule(host: Host) -> str:
    """Gives the line of sudoers that lets the user who is logged in to this host capture."""
    user = re.sub(r"([\\,:=!() ])", r"\\\1", host.run(["id", "-un"]))
    command = tcpdump_command(host.find("tcpdump") or "/usr/bin/tcpdump", user)
    return f"{user} ALL=(root) NOPASSWD: {' '.join(command)}"


@contextmanager
def _capture(host: Host, settings: Mapping[str, object]) -> Iterator[Capture]:
    if not (python := host.find("python3")):
        raise CaptureError(f"{host.name} has no python3: install version 3.9 or later there")
    with host.workspace({"capture.zip": _archive(settings)}) as folder:
        capture = Capture(host, [python, "-I", "-S", "-B", str(folder / "capture.zip")])
        with capture.process:
            capture.await_reply("watching")
            yield capture


def _archive(settings: Mapping[str, object]) -> bytes:
    """Zips the program with its settings, so that no marker shows in an argument list or a log."""
    content = io.BytesIO()
    dpkt = distribution("dpkt")
    with zipfile.ZipFile(content, "w") as files:
        files.writestr("__main__.py", f"from program.main import main\nmain({dict(settings)!a})\n")
        for path in Path(__file__).parent.glob("program/*.py"):
            files.writestr(f"program/{path.name}", path.read_bytes())
        files.writestr("dpkt/__init__.py", "")
        for name in (f"dpkt/{module}.py" for module in _DPKT_MODULES):
            files.writestr(name, dpkt.locate_file(name).read_text())
    return content.getvalue()
