"""The request phase: clients that already hold their keys exchange HTTP messages."""

from __future__ import annotations

import os

from . import messages
from .client import Client
from .phase import Forgery, client_names, standing_key, tampered
from .suites import AES_KEY_BYTES, AesSuite, RpcSuite, RsaSuite
from .timing import Times, timed
from .wire import Rejected, contexts


class RequestPhase:
    """Under RSA with keys of `key_bits`, or under AES where that is null."""

    def __init__(self, clients: int, requests: int, key_bits: int | None) -> None:
        self.names = client_names(clients)
        self._requests = requests
        self._clients: dict[bytes, RpcSuite]
        self._server: dict[bytes, RpcSuite]
        self._impostor: RpcSuite
        if key_bits is None:
            self._clients = {name: AesSuite(os.urandom(AES_KEY_BYTES)) for name in self.names}
            self._server = self._clients
            self._impostor = AesSuite(os.urandom(AES_KEY_BYTES))
        else:
            # The clients share a pair: using a key costs the same whoever else holds it.
            server, client = standing_key(key_bits), standing_key(key_bits)
            self._clients = dict.fromkeys(self.names, RsaSuite(client, server.public_key()))
            self._server = dict.fromkeys(self.names, RsaSuite(server, client.public_key()))
            self._impostor = RsaSuite(server, server.public_key())

    def converse(self, client: Client) -> Times:
        suite = self._clients[client.name]
        times: Times = {}
        with timed(times, "overall_ms"):
            for _ in range(self._requests):
                asking, answering = client.contexts()
                request = messages.new_request()
                reply = client.call(suite.seal(request, asking))
                messages.check(request, suite.open(reply, answering))
        return times

    def handle(
        self, name: bytes, request: bytes, contexts: tuple[bytes, bytes], times: Times
    ) -> bytes:
        if name not in self._server:
            raise Rejected("this client has no session")
        asking, answering = contexts
        suite = self._server[name]
        return suite.seal(messages.answer(suite.open(request, asking)), answering)

    def rehearse(self) -> None:
        asking, answering = both = contexts(b"rehearsal", 0)
        suite = self._clients[self.names[0]]
        request = messages.new_request()
        reply = self.handle(self.names[0], suite.seal(request, asking), both, {})
        messages.check(request, suite.open(reply, answering))

    def forgeries(self) -> dict[str, Forgery]:
        suite = self._clients[self.names[0]]
        request = messages.new_request()
        return {
            "a tampered message": lambda both: tampered(suite.seal(request, both[0])),
            "an impostor's message": lambda both: self._impostor.seal(request, both[0]),
            "a replayed message": lambda _: suite.seal(request, contexts(b"earlier", 0)[0]),
        }
