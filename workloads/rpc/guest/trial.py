"""One trial: start the server, release the clients together, then try the forgeries."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from .client import Address, Client, RequestRefused
from .phase import Phase
from .processes import forked
from .server import serve
from .timing import Times, means
from .wire import Rejected


class TrialFailed(Exception):
    pass


@contextmanager
def serving(phase: Phase) -> Iterator[Address]:
    """A server with a worker process for each client."""
    with ExitStack() as workers:
        with socket.create_server(("127.0.0.1", 0), backlog=len(phase.names)) as listener:
            address: Address = listener.getsockname()
            for _ in phase.names:
                workers.enter_context(forked(partial(serve, listener, phase.handle)))
        yield address


def measure(phase: Phase, address: Address) -> Times:
    """The mean of each time over the clients."""
    with ExitStack() as clients:
        pipes = []
        for name in phase.names:
            ours, theirs = Pipe()
            pipes.append(clients.enter_context(ours))
            with theirs:
                clients.enter_context(forked(partial(_client, phase, address, name, theirs)))
        # Every client is connected before any begins, and all are done before any reports.
        for _ in ("connected", "done"):
            for pipe in pipes:
                _hear(pipe)
            for pipe in pipes:
                pipe.send(None)
        return means([_hear(pipe) for pipe in pipes])


def accepted_forgeries(phase: Phase, address: Address) -> list[str]:
    accepted = []
    for forgery, forge in phase.forgeries().items():
        with closing(Client(address, phase.names[0])) as client:
            try:
                client.call(forge(client.contexts()))
            except RequestRefused:
                continue
            accepted.append(forgery)
    return accepted


def _client(phase: Phase, address: Address, name: bytes, pipe: Connection) -> None:
    try:
        with closing(Client(address, name)) as client:
            _wait_for_the_rest(pipe)
            times = phase.converse(client)
            _wait_for_the_rest(pipe)
            pipe.send(times | means(client.round_trips()))
    except RequestRefused as cause:
        pipe.send(TrialFailed(f"the server refused {name.decode()}: {cause}"))
    except Rejected as cause:
        pipe.send(TrialFailed(f"{name.decode()} rejected a reply: {cause}"))
    except ConnectionError as cause:
        pipe.send(TrialFailed(f"{name.decode()} lost the server: {cause}"))


def _wait_for_the_rest(pipe: Connection) -> None:
    pipe.send({})
    pipe.recv()


def _hear(pipe: Connection) -> Times:
    try:
        message: Times | TrialFailed = pipe.recv()
    except EOFError:
        raise TrialFailed("a client process died") from None
    if isinstance(message, TrialFailed):
        raise message
    return message
