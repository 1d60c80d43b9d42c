"""One interface over every library: whole blocks in, whole blocks out, into the caller's buffer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from .protocol import Spec

CHUNK_BYTES = 1 << 20
TAG_BYTES = 16
BLOCK_BYTES = {"aes": 16, "twofish": 16, "des": 8, "3des": 8, "cast128": 8, "blowfish": 8}

# Two SHA-1 digests and two bytes (RFC 8017, 7.1.1).
_OAEP_OVERHEAD_BYTES = 42


class Blocks(NamedTuple):
    """The unit that a cipher takes, and what that unit becomes."""

    plain: int
    sealed: int

    @classmethod
    def of(cls, spec: Spec) -> Blocks:
        if spec.algorithm == "rsa":
            modulus = spec.key_bits // 8
            return cls(modulus - (_OAEP_OVERHEAD_BYTES if spec.mode == "oaep" else 1), modulus)
        size = BLOCK_BYTES[spec.algorithm] if spec.mode in ("cbc", "xts") else 1
        return cls(size, size)

    @property
    def plain_chunk(self) -> int:
        """The most input whose ciphertext fits one chunk."""
        return CHUNK_BYTES // self.sealed * self.plain

    def needed(self, plain_bytes: int) -> int:
        return -(-plain_bytes // self.plain)

    def padded(self, plain_bytes: int) -> int:
        return self.needed(plain_bytes) * self.plain

    def sealed_bytes(self, plain_bytes: int) -> int:
        return self.needed(plain_bytes) * self.sealed


class CipherPass(ABC):
    """One message, in one direction."""

    @abstractmethod
    def update(self, source: memoryview, target: memoryview) -> None:
        """Both buffers are writable, and `target` is exactly as long as the result."""

    def finish(self) -> bytes:
        """Encrypting, return the tag if the mode has one. Decrypting, check it."""
        return b""


class Cipher(ABC):
    """An algorithm with its key."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.blocks = Blocks.of(spec)

    @abstractmethod
    def start(self, encrypt: bool, tag: bytes = b"") -> CipherPass: ...

    def seal(self, plain: bytes) -> tuple[bytes, bytes]:
        """The ciphertext and tag of a short message of whole blocks."""
        sealed = bytearray(self.blocks.sealed_bytes(len(plain)))
        stream = self.start(encrypt=True)
        stream.update(memoryview(bytearray(plain)), memoryview(sealed))
        return bytes(sealed), stream.finish()

    def unseal(self, sealed: bytes, tag: bytes) -> bytes:
        plain = bytearray(len(sealed) // self.blocks.sealed * self.blocks.plain)
        stream = self.start(encrypt=False, tag=tag)
        stream.update(memoryview(bytearray(sealed)), memoryview(plain))
        stream.finish()
        return bytes(plain)


class Symmetric(Cipher):
    def __init__(self, spec: Spec, key: bytes, iv: bytes) -> None:
        super().__init__(spec)
        self.key = key
        self.iv = iv

    def tweak(self, unit: int) -> bytes:
        """XTS numbers its data units, and here each `update` is one."""
        return ((int.from_bytes(self.iv, "little") + unit) % (1 << 128)).to_bytes(16, "little")


class Copy(Cipher, CipherPass):
    """`algorithm = "none"`: the same path through buffers and files, without a cipher."""

    def start(self, encrypt: bool, tag: bytes = b"") -> CipherPass:
        return self

    def update(self, source: memoryview, target: memoryview) -> None:
        target[:] = source
