"""The set-up phase: a client makes a key pair, logs in, and is given a session key and a nonce."""

from __future__ import annotations

import hashlib
import hmac
import os

from Cryptodome.PublicKey import RSA

from .client import Client
from .phase import Forgery, client_names, standing_key, tampered
from .suites import AES_KEY_BYTES, RsaSuite
from .timing import Times, timed
from .wire import Rejected, contexts, pack, unpack

_PASSWORD_BYTES = 16
_NONCE_BYTES = 16


class SetupPhase:
    def __init__(self, clients: int, key_bits: int) -> None:
        self.names = client_names(clients)
        self.passwords = {name: os.urandom(_PASSWORD_BYTES) for name in self.names}
        self._key_bits = key_bits
        self._server_key = standing_key(key_bits)
        self._server_public = self._server_key.public_key()
        # The passwords are random, so a slow hash would protect nothing and only swell RT2.
        self._digests = {name: _digest(password) for name, password in self.passwords.items()}

    def converse(self, client: Client) -> Times:
        times: Times = {}
        asking, answering = client.contexts()
        with timed(times, "overall_ms"):
            with timed(times, "key_generation_ms"):
                key = RSA.generate(self._key_bits)
            request = self.login(key, client.name, self.passwords[client.name], asking, times)
            self.session(key, client.call(request), answering)
        return times

    def login(
        self, key: RSA.RsaKey, name: bytes, password: bytes, context: bytes, times: Times
    ) -> bytes:
        suite = RsaSuite(key, self._server_public)
        public = key.public_key().export_key("DER")
        # With the key in the context, nobody can sign these credentials again under their own.
        context += public
        with timed(times, "encryption_ms"):
            ciphertext = suite.encrypt(pack(name, password), context)
        with timed(times, "signature_ms"):
            signature = suite.sign(ciphertext, context)
        return pack(public, ciphertext, signature)

    def handle(
        self, name: bytes, request: bytes, contexts: tuple[bytes, bytes], times: Times
    ) -> bytes:
        asking, answering = contexts
        public, ciphertext, signature = unpack(request, 3)
        with timed(times, "key_reconstruction_ms"):
            suite = RsaSuite(self._server_key, self._client_key(public))
        with timed(times, "signature_verification_ms"):
            suite.verify(ciphertext, signature, asking + public)
        with timed(times, "decryption_ms"):
            credentials = suite.decrypt(ciphertext, asking + public)
        user, password = unpack(credentials, 2)
        if user != name or not hmac.compare_digest(self._digests.get(user, b""), _digest(password)):
            raise Rejected("wrong name or password")
        return suite.seal(pack(os.urandom(AES_KEY_BYTES), os.urandom(_NONCE_BYTES)), answering)

    def session(self, key: RSA.RsaKey, reply: bytes, context: bytes) -> tuple[bytes, bytes]:
        session_key, nonce = unpack(RsaSuite(key, self._server_public).open(reply, context), 2)
        if (len(session_key), len(nonce)) != (AES_KEY_BYTES, _NONCE_BYTES):
            raise Rejected("the reply holds no session key and nonce")
        return session_key, nonce

    def rehearse(self) -> None:
        asking, answering = both = contexts(b"rehearsal", 0)
        reply = self.handle(self.names[0], self._unmeasured_login(asking), both, {})
        self.session(self._server_key, reply, answering)

    def forgeries(self) -> dict[str, Forgery]:
        def wrongly_signed(context: bytes) -> bytes:
            public, ciphertext, _ = unpack(self._unmeasured_login(context), 3)
            of_another_message = unpack(self._unmeasured_login(context), 3)[2]
            return pack(public, ciphertext, of_another_message)

        return {
            "a tampered message": lambda both: tampered(self._unmeasured_login(both[0])),
            "a wrong signature": lambda both: wrongly_signed(both[0]),
            "a wrong password": lambda both: self._unmeasured_login(both[0], b"a guess"),
            "a replayed message": lambda _: self._unmeasured_login(contexts(b"earlier", 0)[0]),
        }

    def _unmeasured_login(self, context: bytes, password: bytes | None = None) -> bytes:
        """Borrows the server's pair as the client's, since another would take seconds to make."""
        name = self.names[0]
        return self.login(self._server_key, name, password or self.passwords[name], context, {})

    def _client_key(self, public: bytes) -> RSA.RsaKey:
        try:
            key = RSA.import_key(public)
        except (ValueError, IndexError, TypeError):
            raise Rejected("malformed public key") from None
        if key.size_in_bits() != self._key_bits:
            raise Rejected("the public key has the wrong size")
        return key


def _digest(password: bytes) -> bytes:
    return hashlib.sha256(password).digest()
