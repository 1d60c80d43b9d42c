"""One worker of the server. It takes connections in turn from a listener that all share."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Callable
from contextlib import closing, suppress

from .timing import Times, now_ms
from .wire import MessageLink, Rejected, contexts

#: Takes a client's name, its request, the two contexts, and somewhere to note the time of steps.
Handler = Callable[[bytes, bytes, tuple[bytes, bytes], Times], bytes]

ACCEPTED, REFUSED = b"+", b"-"


def serve(listener: socket.socket, handle: Handler) -> None:
    while True:
        with closing(MessageLink(listener.accept()[0])) as link, suppress(ConnectionError):
            _converse(link, handle)


def _converse(link: MessageLink, handle: Handler) -> None:
    name = link.receive()
    greeting = os.urandom(16)
    link.send(greeting)
    log: list[Times] = []
    while request := link.receive():
        times = {"received_ms": now_ms()}
        try:
            reply = handle(name, request, contexts(greeting, len(log)), times)
        except Rejected as cause:
            link.send(REFUSED + str(cause).encode())
            return
        times["finished_ms"] = now_ms()
        link.send(ACCEPTED + reply)
        log.append(times)
    # An empty request asks for the server's times, which so stay off the measured path.
    for times in log:
        link.send(json.dumps(times).encode())
