"""Captures on the source and the destination, and locates the VM by its packets."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from secmig.audit.capture.program.links import LinkRole
from secmig.audit.capture.traffic import Traffic
from secmig.audit.capture.watch import Capture, CaptureError, capturing, links
from secmig.audit.observation import HostRole
from secmig.audit.vm import OwnVm
from secmig.hosts.host import Host
from secmig.hosts.route import Route
from secmig.records.audit import Sighting
from secmig.records.errors import InputError, SecmigError

ANSWER_TIMEOUT_S = 120
ATTEMPTS = 3

T = TypeVar("T")


@dataclass(frozen=True)
class PollResult:
    #: Where the VM's packets appeared since the last poll. None if on both hosts, or neither.
    vm_on: HostRole | None = None
    sighting: Sighting | None = None
    #: When traffic that could be the migration last passed, by `time.monotonic()`.
    moving_at: float = 0
    both_answered: bool = True


class CapturePair:
    def __init__(self, vm: OwnVm, hosts: Sequence[Host], captures: Sequence[Capture]) -> None:
        self._vm, self._captures = vm, captures
        self._names = dict(zip(HostRole, (host.name for host in hosts), strict=True))
        self.started_at = time.monotonic()
        self.last_sighting: Sighting | None = None

    def follow(self, ssh_connection: str) -> None:
        for capture in self._captures:
            capture.follow(ssh_connection)

    def begin(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Capture.begin, self._captures))

    def poll(self) -> PollResult:
        now, answers = datetime.now(UTC).isoformat(timespec="seconds"), self._on_both(Capture.poll)
        moving_at = max(answer.moving_at or 0 if answer else 0 for answer in answers.values())
        ports = {role: answer.port for role, answer in answers.items() if answer and answer.port}
        both_answered = None not in answers.values()
        if len(ports) != 1:
            return PollResult(None, None, moving_at, both_answered)
        ((role, port),) = ports.items()
        seen = Sighting(host=self._names[role], interface=port, vm_address=self._vm.address, at=now)
        self.last_sighting = seen
        return PollResult(role, seen, moving_at, both_answered)

    def locate(self) -> PollResult:
        """Waits for the VM to answer a request, and finds the host that the answer came from."""
        self._on_both(Capture.forget)
        for _ in range(ATTEMPTS):
            if not self._vm.answers_after(time.monotonic(), ANSWER_TIMEOUT_S):
                return PollResult()
            if (status := self.poll()).vm_on:
                break
        return status

    def finish(self) -> dict[HostRole, Traffic | None]:
        return self._on_both(Capture.finish)

    def _on_both(self, method: Callable[[Capture], T]) -> dict[HostRole, T | None]:
        """Calls a method of both captures at once. The result is None for one that has died."""

        def answer(capture: Capture) -> T | None:
            try:
                return method(capture)
            except SecmigError:
                return None

        with ThreadPoolExecutor() as pool:
            return dict(zip(HostRole, pool.map(answer, self._captures), strict=True))


@contextmanager
def capturing_both(
    vm: OwnVm, route: Route, markers: Mapping[str, str], interface: str | None
) -> Iterator[CapturePair]:
    hosts = (route.source, route.destination)
    listed = [links(host) for host in hosts]
    addresses = [{address for link in on_host for address in link.addresses} for on_host in listed]
    if addresses[0] == addresses[1]:
        raise InputError(f"{hosts[0].name} and {hosts[1].name} are the same host")
    usable = [
        link.name for on_host in listed for link in on_host if link.role is not LinkRole.LOOPBACK
    ]
    if interface and interface not in usable:
        raise InputError(f"--interface: neither host has a network card named {interface}")
    with capturing_on(dict(zip(hosts, addresses[::-1], strict=True)), markers, interface) as both:
        yield CapturePair(vm, hosts, both)


@contextmanager
def capturing_on(
    peers_by_host: Mapping[Host, set[str]], markers: Mapping[str, str], interface: str | None
) -> Iterator[list[Capture]]:
    """Starts a capture on each host in parallel. One error names all that fail, with fixes."""
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            starts = [
                pool.submit(stack.enter_context, capturing(host, peers, markers, interface))
                for host, peers in peers_by_host.items()
            ]
        errors = [start.exception() for start in starts]
        if refusals := [str(error) for error in errors if isinstance(error, CaptureError)]:
            raise CaptureError("\n".join(refusals))
        yield [start.result() for start in starts]
