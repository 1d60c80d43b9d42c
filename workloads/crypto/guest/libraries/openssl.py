"""OpenSSL's symmetric ciphers, through libcrypto's EVP interface."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from ..cipher import TAG_BYTES, CipherPass, Symmetric
from ..protocol import Failure, Mismatch, Spec, Unsupported
from .shared_object import address, declare

LIBCRYPTO = ctypes.CDLL("libcrypto.so.3")

_VERSION_STRING = 6
_GET_TAG, _SET_TAG = 0x10, 0x11
_KEEP_DIRECTION = -1
_LEGACY = {"des": "DES-CBC", "arc4": "RC4", "cast128": "CAST5-CBC", "blowfish": "BF-CBC"}


def checked(name: str, returns: str, takes: str) -> Callable[..., Any]:
    """A function that fails by returning null, zero or less."""
    function = declare(LIBCRYPTO, name, returns, takes)

    def call(*arguments: object) -> Any:
        result = function(*arguments)
        if result is None or result <= 0:
            raise Failure(f"OpenSSL's {name} failed")
        return result

    return call


_version = declare(LIBCRYPTO, "OpenSSL_version", "s", "i")
_load_provider = declare(LIBCRYPTO, "OSSL_PROVIDER_try_load", "p", "psi")
_fetch = declare(LIBCRYPTO, "EVP_CIPHER_fetch", "p", "pss")
_final = declare(LIBCRYPTO, "EVP_CipherFinal_ex", "i", "ppp")
_free = declare(LIBCRYPTO, "EVP_CIPHER_CTX_free", "v", "p")
_new = checked("EVP_CIPHER_CTX_new", "p", "")
_init = checked("EVP_CipherInit_ex", "i", "pppppi")
_set_key_length = checked("EVP_CIPHER_CTX_set_key_length", "i", "pi")
_set_padding = checked("EVP_CIPHER_CTX_set_padding", "i", "pi")
_control = checked("EVP_CIPHER_CTX_ctrl", "i", "piip")
_update = checked("EVP_CipherUpdate", "i", "ppppi")


def version() -> str:
    return str(_version(_VERSION_STRING).decode())


@cache
def _implementation(spec: Spec) -> int:
    if spec.algorithm in _LEGACY:
        keep_default_provider = 1
        if not _load_provider(None, b"legacy", keep_default_provider):
            raise Unsupported(
                f"{spec.algorithm} needs OpenSSL's legacy provider: "
                "install openssl-provider-legacy (Debian)"
            )
        name = _LEGACY[spec.algorithm]
    elif spec.algorithm == "3des":
        name = "DES-EDE3-CBC" if spec.key_bits == 192 else "DES-EDE-CBC"
    elif spec.algorithm == "aes":
        name = f"AES-{spec.key_bits}-{spec.mode}"
    else:
        name = spec.algorithm
    implementation = _fetch(None, name.encode(), None)
    if not implementation:
        raise Unsupported(f"OpenSSL {version()} is built or configured without {name}")
    return int(implementation)


class OpensslCipher(Symmetric):
    def __init__(self, spec: Spec, key: bytes, iv: bytes) -> None:
        # OpenSSL takes ChaCha20's block counter as the first word of the IV.
        super().__init__(spec, key, bytes(4) + iv if spec.algorithm == "chacha20" else iv)
        self.implementation = _implementation(spec)

    def start(self, encrypt: bool, tag: bytes = b"") -> CipherPass:
        return (_OpensslXts if self.spec.mode == "xts" else _Evp)(self, encrypt, tag)


class _Evp(CipherPass):
    def __init__(self, cipher: OpensslCipher, encrypt: bool, tag: bytes) -> None:
        self._cipher = cipher
        self._encrypt = encrypt
        self._tag = ctypes.create_string_buffer(tag, TAG_BYTES)
        self._written = ctypes.byref(ctypes.c_int())
        self._context = _new()
        _init(self._context, cipher.implementation, None, None, None, encrypt)
        _set_key_length(self._context, len(cipher.key))
        _init(self._context, None, None, cipher.key, cipher.iv or None, encrypt)
        _set_padding(self._context, 0)

    def update(self, source: memoryview, target: memoryview) -> None:
        _update(self._context, address(target), self._written, address(source), len(source))

    def finish(self) -> bytes:
        try:
            return self._settle_tag() if self._cipher.spec.mode == "gcm" else b""
        finally:
            _free(self._context)

    def _settle_tag(self) -> bytes:
        if not self._encrypt:
            _control(self._context, _SET_TAG, TAG_BYTES, self._tag)
        if _final(self._context, ctypes.create_string_buffer(TAG_BYTES), self._written) <= 0:
            raise Mismatch("the GCM tag does not match")
        if self._encrypt:
            _control(self._context, _GET_TAG, TAG_BYTES, self._tag)
        return self._tag.raw


class _OpensslXts(_Evp):
    _unit = 0

    def update(self, source: memoryview, target: memoryview) -> None:
        _init(self._context, None, None, None, self._cipher.tweak(self._unit), _KEEP_DIRECTION)
        self._unit += 1
        super().update(source, target)


CIPHER = OpensslCipher
