"""The two ways to protect a message. Each also authenticates a context that is not sent."""

from __future__ import annotations

import os
from typing import Protocol

from Cryptodome.Cipher import AES, PKCS1_OAEP
from Cryptodome.Hash import SHA256
from Cryptodome.PublicKey.RSA import RsaKey
from Cryptodome.Signature import pss

from .wire import Rejected, pack, unpack

AES_KEY_BYTES = 16
_NONCE_BYTES = 12
_OAEP_OVERHEAD = 2 * SHA256.digest_size + 2


class RpcSuite(Protocol):
    def seal(self, plain: bytes, context: bytes) -> bytes: ...

    def open(self, sealed: bytes, context: bytes) -> bytes: ...


class AesSuite:
    """AES-GCM under a key that both ends hold."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def seal(self, plain: bytes, context: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        cipher = AES.new(self._key, AES.MODE_GCM, nonce=nonce)
        cipher.update(context)
        return pack(nonce, *cipher.encrypt_and_digest(plain))

    def open(self, sealed: bytes, context: bytes) -> bytes:
        nonce, ciphertext, tag = unpack(sealed, 3)
        try:
            cipher = AES.new(self._key, AES.MODE_GCM, nonce=nonce)
            cipher.update(context)
            return cipher.decrypt_and_verify(ciphertext, tag)
        except ValueError:
            raise Rejected("wrong authentication tag") from None


class RsaSuite:
    """OAEP to the peer's key, block by block, then one PSS signature over the blocks."""

    def __init__(self, own: RsaKey, peer: RsaKey) -> None:
        self._own = own
        self._peer = peer

    def seal(self, plain: bytes, context: bytes) -> bytes:
        ciphertext = self.encrypt(plain, context)
        return pack(ciphertext, self.sign(ciphertext, context))

    def open(self, sealed: bytes, context: bytes) -> bytes:
        ciphertext, signature = unpack(sealed, 2)
        self.verify(ciphertext, signature, context)
        return self.decrypt(ciphertext, context)

    def encrypt(self, plain: bytes, context: bytes) -> bytes:
        cipher = PKCS1_OAEP.new(self._peer, SHA256, label=context)
        room = self._peer.size_in_bytes() - _OAEP_OVERHEAD
        return b"".join(map(cipher.encrypt, _blocks(plain, room)))

    def decrypt(self, ciphertext: bytes, context: bytes) -> bytes:
        cipher = PKCS1_OAEP.new(self._own, SHA256, label=context)
        try:
            return b"".join(map(cipher.decrypt, _blocks(ciphertext, self._own.size_in_bytes())))
        except ValueError:
            raise Rejected("the message does not decrypt") from None

    def sign(self, ciphertext: bytes, context: bytes) -> bytes:
        return pss.new(self._own).sign(SHA256.new(pack(context, ciphertext)))

    def verify(self, ciphertext: bytes, signature: bytes, context: bytes) -> None:
        try:
            pss.new(self._peer).verify(SHA256.new(pack(context, ciphertext)), signature)
        except ValueError:
            raise Rejected("wrong signature") from None


def _blocks(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]
