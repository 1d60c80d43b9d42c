"""RSA over a file: each block on its own."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from math import gcd
from typing import NamedTuple

from .cipher import Cipher, CipherPass
from .protocol import Mismatch, Spec

PUBLIC_EXPONENT = 65537


class Key(NamedTuple):
    n: int
    e: int
    d: int
    p: int
    q: int

    @classmethod
    def from_primes(cls, bits: int, prime: Callable[[int], int]) -> Key:
        """For sizes that a library's own generator refuses. `prime` draws one of so many bits."""
        while True:
            p, q = prime(bits // 2), prime(bits // 2)
            totient = (p - 1) * (q - 1)
            if p != q and (p * q).bit_length() == bits and gcd(PUBLIC_EXPONENT, totient) == 1:
                return cls(p * q, PUBLIC_EXPONENT, pow(PUBLIC_EXPONENT, -1, totient), p, q)


class RsaCipher(Cipher):
    @abstractmethod
    def __init__(self, spec: Spec, key: Key | None) -> None:
        """Generates a key if it is given none."""
        super().__init__(spec)

    @abstractmethod
    def encrypt_block(self, block: bytes) -> bytes: ...

    @abstractmethod
    def decrypt_block(self, block: bytes) -> bytes:
        """Raises ValueError for a block that this key did not make."""

    def start(self, encrypt: bool, tag: bytes = b"") -> CipherPass:
        if encrypt:
            return _BlockByBlock(self.encrypt_block, self.blocks.plain, self.blocks.sealed)
        return _BlockByBlock(self.decrypt_block, self.blocks.sealed, self.blocks.plain)


class _BlockByBlock(CipherPass):
    def __init__(self, convert: Callable[[bytes], bytes], takes: int, gives: int) -> None:
        self._convert = convert
        self._takes = takes
        self._gives = gives

    def update(self, source: memoryview, target: memoryview) -> None:
        convert, takes, gives = self._convert, self._takes, self._gives
        try:
            for index in range(len(source) // takes):
                block = source[index * takes : (index + 1) * takes].tobytes()
                target[index * gives : (index + 1) * gives] = convert(block)
        except ValueError as error:
            raise Mismatch(f"RSA rejected a block: {error}") from error
