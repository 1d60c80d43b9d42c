"""PyCryptodome's symmetric ciphers."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import Cryptodome

from ..cipher import CipherPass, Symmetric
from ..protocol import Mismatch, Spec, Unsupported

_MODULES = {
    "aes": "AES",
    "des": "DES",
    "3des": "DES3",
    "arc4": "ARC4",
    "cast128": "CAST",
    "blowfish": "Blowfish",
    "chacha20": "ChaCha20",
    "salsa20": "Salsa20",
}


def version() -> str:
    return str(Cryptodome.__version__)


class PycryptodomeCipher(Symmetric):
    def __init__(self, spec: Spec, key: bytes, iv: bytes) -> None:
        super().__init__(spec, key, iv)
        self._module = import_module(f"Cryptodome.Cipher.{_MODULES[spec.algorithm]}")
        # Older releases take no ARC4 key below 40 bits.
        if spec.algorithm == "arc4" and len(key) not in self._module.key_size:
            raise Unsupported(
                f"pycryptodome {version()} takes no {8 * len(key)}-bit ARC4 key: "
                "install 3.20 or later"
            )

    def start(self, encrypt: bool, tag: bytes = b"") -> CipherPass:
        if self.spec.algorithm == "arc4":
            return _Copying(self._new(), encrypt, tag)
        return (_PycryptodomeGcm if self.spec.mode == "gcm" else _Direct)(self._new(), encrypt, tag)

    def _new(self) -> Any:
        module, key, iv = self._module, self.key, self.iv
        if self.spec.mode == "cbc":
            return module.new(key, module.MODE_CBC, iv=iv)
        if self.spec.mode == "ctr":
            return module.new(key, module.MODE_CTR, nonce=b"", initial_value=iv)
        if self.spec.mode == "gcm":
            return module.new(key, module.MODE_GCM, nonce=iv)
        return module.new(key=key, nonce=iv) if iv else module.new(key)


class _Direct(CipherPass):
    def __init__(self, cipher: Any, encrypt: bool, tag: bytes) -> None:
        self._cipher = cipher
        self._encrypt = encrypt
        self._tag = tag
        self._convert = cipher.encrypt if encrypt else cipher.decrypt

    def update(self, source: memoryview, target: memoryview) -> None:
        self._convert(source, output=target)


class _Copying(_Direct):
    """ARC4 alone takes no output buffer."""

    def update(self, source: memoryview, target: memoryview) -> None:
        target[:] = self._convert(source)


class _PycryptodomeGcm(_Direct):
    def finish(self) -> bytes:
        if self._encrypt:
            return bytes(self._cipher.digest())
        try:
            self._cipher.verify(self._tag)
        except ValueError as error:
            raise Mismatch("the GCM tag does not match") from error
        return b""


CIPHER = PycryptodomeCipher
