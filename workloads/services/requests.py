"""A service's client: requests at a fixed rate from the client host, and what became of them."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from secmig.hosts.images.programs import Program
from secmig.hosts.process import Process
from secmig.hosts.shell import Command
from secmig.records.errors import CommandError, SecmigError, UnsupportedError
from secmig.workloads.contract import Peer

CLIENT = Program("service_client", Path(__file__).parent / "client")
#: A request fails after this long without a connection, or without its answer.
REQUEST_TIMEOUT_S = 30
START_TIMEOUT_S = 300


class ClientRequest(NamedTuple):
    number: int
    due_at: float
    #: From when it was due, so the time that it spent waiting behind a stall counts.
    latency_s: float
    answered: bool
    #: Its connection broke.
    dropped: bool

    @property
    def ended_at(self) -> float:
        return self.due_at + self.latency_s


@dataclass(frozen=True)
class Served:
    """Moments are `time.monotonic()`."""

    requests: tuple[ClientRequest, ...]
    writes_acknowledged: int
    #: Null if the server could not be asked, with the reason.
    writes_lost: int | None
    reason: str | None = None


class ServiceClient:
    _sender: Process

    def __init__(self, client: Peer, login: Command) -> None:
        self._client, self._login = client, login
        self._requests: dict[int, ClientRequest] = {}
        #: All requests before this one have ended.
        self._first_open = 0
        self._offset_s = float("inf")
        self._ended = threading.Condition()

    def finish(self) -> Served:
        """Wait for each request that is due by now, and then look for each write."""
        until = time.monotonic()

        def caught_up() -> bool:
            last = self._requests.get(self._first_open - 1)
            return bool(last and last.due_at + self._offset_s >= until)

        with self._ended:
            complete = self._ended.wait_for(caught_up, 2 * REQUEST_TIMEOUT_S + 5)
        if not complete:
            raise self._sender.error("left requests without an answer or a failure")
        self._sender.end()
        requests = tuple(
            request._replace(due_at=request.due_at + self._offset_s)
            for _, request in sorted(self._requests.items())
        )
        acknowledged = {
            request.number for request in requests if request.answered and request.number % 2
        }
        try:
            listing = self._client.run(self._command("list"), START_TIMEOUT_S)
        except SecmigError as error:
            return Served(requests, len(acknowledged), None, f"the writes were not listed: {error}")
        held = set(map(int, listing.rpartition("held")[2].split()))
        return Served(requests, len(acknowledged), len(acknowledged - held))

    @contextmanager
    def _sending(self, rows: int, requests_per_s: float) -> Iterator[None]:
        command = [*self._command("send"), rows, str(requests_per_s)]
        with self._client.spawn(command, self._note) as self._sender:
            self._sender.expect("^sending$", START_TIMEOUT_S)
            yield

    def _command(self, action: str) -> Command:
        return [*CLIENT.as_module(self._client.programs), action, *self._login]

    def _note(self, line: str) -> bool:
        if not line.startswith("ended "):
            return False
        _, number, due, ended, how = line.split()
        latency_s = float(ended) - float(due)
        request = ClientRequest(
            int(number), float(due), latency_s, how == "answered", how == "dropped"
        )
        with self._ended:
            # The line that came soonest gives the difference between the two clocks best.
            self._offset_s = min(self._offset_s, time.monotonic() - float(ended))
            self._requests[request.number] = request
            while self._first_open in self._requests:
                self._first_open += 1
            self._ended.notify_all()
        return True


@contextmanager
def service_client(
    client: Peer, server: str, address: str, admit: Callable[[str], object], rows: int, rate: float
) -> Iterator[ServiceClient]:
    """`admit` makes the server accept a password, which lasts for this trial."""
    admit(password := secrets.token_hex(16))
    with client.workspace({"password": password}) as folder:
        made = ServiceClient(client, [server, address, folder / "password", REQUEST_TIMEOUT_S])
        try:
            with made._sending(rows, rate):
                yield made
        except CommandError as error:
            if "No module named" not in error.output:
                raise
            raise UnsupportedError(
                "the client needs the servers' libraries: install python3-redis and "
                f"python3-psycopg2 on {client.name}"
            ) from None
