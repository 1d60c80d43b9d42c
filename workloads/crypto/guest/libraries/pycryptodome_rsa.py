"""PyCryptodome's RSA."""

from __future__ import annotations

from typing import Any

from Cryptodome.Math.Numbers import Integer
from Cryptodome.Util.number import getPrime

from ..protocol import Spec
from ..rsa import Key, RsaCipher

_SMALLEST_GENERATED_BITS = 1024


class PycryptodomeOaep(RsaCipher):
    def __init__(self, spec: Spec, key: Key | None) -> None:
        from Cryptodome.Cipher import PKCS1_OAEP
        from Cryptodome.PublicKey import RSA

        super().__init__(spec, key)
        if key is None and spec.key_bits >= _SMALLEST_GENERATED_BITS:
            pair = RSA.generate(spec.key_bits)
        else:
            numbers = key or Key.from_primes(spec.key_bits, getPrime)
            pair = RSA.construct(numbers, consistency_check=False)
        self._oaep = PKCS1_OAEP.new(pair)

    def encrypt_block(self, block: bytes) -> bytes:
        return self._oaep.encrypt(block)

    def decrypt_block(self, block: bytes) -> bytes:
        return self._oaep.decrypt(block)


class PycryptodomeRaw(RsaCipher):
    def __init__(self, spec: Spec, key: Key | None) -> None:
        super().__init__(spec, key)
        key = key or Key.from_primes(spec.key_bits, getPrime)
        self._n = Integer(key.n)
        # The library's stubs want an int for an exponent, which it would convert for each block.
        self._e: Any = Integer(key.e)
        self._d: Any = Integer(key.d)

    def encrypt_block(self, block: bytes) -> bytes:
        return Integer.from_bytes(block).inplace_pow(self._e, self._n).to_bytes(self.blocks.sealed)

    def decrypt_block(self, block: bytes) -> bytes:
        return Integer.from_bytes(block).inplace_pow(self._d, self._n).to_bytes(self.blocks.plain)


MODES = {"oaep": PycryptodomeOaep, "raw": PycryptodomeRaw}
