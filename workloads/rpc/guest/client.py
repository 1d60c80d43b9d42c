"""A client's connection, and the three round-trip times of each call on it."""

from __future__ import annotations

import json
import socket

from .server import ACCEPTED
from .timing import Times, now_ms
from .wire import MessageLink, contexts

Address = tuple[str, int]


class RequestRefused(Exception):
    """The server rejected a request."""


class Client:
    """Once it is made, a worker of the server is waiting for its first request."""

    def __init__(self, address: Address, name: bytes) -> None:
        self.name = name
        self._link = MessageLink(socket.create_connection(address))
        self._link.send(name)
        self._greeting = self._link.receive()
        self._calls: list[tuple[float, float]] = []

    def contexts(self) -> tuple[bytes, bytes]:
        """For the next call."""
        return contexts(self._greeting, len(self._calls))

    def call(self, request: bytes) -> bytes:
        sent_ms = now_ms()
        self._link.send(request)
        reply = self._link.receive()
        self._calls.append((sent_ms, now_ms()))
        if not reply.startswith(ACCEPTED):
            raise RequestRefused(reply[1:].decode())
        return reply[1:]

    def round_trips(self) -> list[Times]:
        """Ends the conversation. Each call's times include the steps that the server noted."""
        self._link.send(b"")
        trips = []
        for sent_ms, answered_ms in self._calls:
            times: Times = json.loads(self._link.receive())
            times["rt1_ms"] = times.pop("received_ms") - sent_ms
            times["rt2_ms"] = times.pop("finished_ms") - sent_ms
            times["rt3_ms"] = answered_ms - sent_ms
            trips.append(times)
        return trips

    def close(self) -> None:
        self._link.close()
