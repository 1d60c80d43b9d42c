"""Nettle's Twofish and AES. Its modes take any block cipher, as a context and a function."""

from __future__ import annotations

import ctypes

from ..cipher import TAG_BYTES, CipherPass, Symmetric
from ..protocol import Mismatch, Spec
from .shared_object import address, declare

_NETTLE = ctypes.CDLL("libnettle.so.8")

# sizeof(struct gcm_key) and sizeof(struct gcm_ctx), which the soname fixes.
_GCM_KEY_BYTES, _GCM_STATE_BYTES = 4096, 64
_SetKey = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)

_major = declare(_NETTLE, "nettle_version_major", "i", "")
_minor = declare(_NETTLE, "nettle_version_minor", "i", "")
_cbc_encrypt = declare(_NETTLE, "nettle_cbc_encrypt", "v", "ppzpzpp")
_cbc_decrypt = declare(_NETTLE, "nettle_cbc_decrypt", "v", "ppzpzpp")
_ctr = declare(_NETTLE, "nettle_ctr_crypt", "v", "ppzpzpp")
_xts_encrypt = declare(_NETTLE, "nettle_xts_encrypt_message", "v", "ppppzpp")
_xts_decrypt = declare(_NETTLE, "nettle_xts_decrypt_message", "v", "pppppzpp")
_gcm_set_key = declare(_NETTLE, "nettle_gcm_set_key", "v", "ppp")
_gcm_set_iv = declare(_NETTLE, "nettle_gcm_set_iv", "v", "ppzp")
_gcm_encrypt = declare(_NETTLE, "nettle_gcm_encrypt", "v", "ppppzpp")
_gcm_decrypt = declare(_NETTLE, "nettle_gcm_decrypt", "v", "ppppzpp")
_gcm_digest = declare(_NETTLE, "nettle_gcm_digest", "v", "ppppzp")


class _Description(ctypes.Structure):
    """struct nettle_cipher"""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("context_size", ctypes.c_uint),
        ("block_size", ctypes.c_uint),
        ("key_size", ctypes.c_uint),
        ("set_encrypt_key", _SetKey),
        ("set_decrypt_key", _SetKey),
        ("encrypt", ctypes.c_void_p),
        ("decrypt", ctypes.c_void_p),
    )


def version() -> str:
    return f"{_major()}.{_minor()}"


class NettleCipher(Symmetric):
    def __init__(self, spec: Spec, key: bytes, iv: bytes) -> None:
        super().__init__(spec, key, iv)
        self.block = _Description.in_dll(_NETTLE, f"nettle_{spec.algorithm}{spec.key_bits}")

    def start(self, encrypt: bool, tag: bytes = b"") -> CipherPass:
        if self.spec.mode == "gcm":
            return _NettleGcm(self, encrypt, tag)
        return _NettleXts(self, encrypt) if self.spec.mode == "xts" else _Chained(self, encrypt)

    def schedule(self, key: bytes, forward: bool) -> tuple[object, int]:
        """The context and the function for one direction of the block cipher."""
        context = ctypes.create_string_buffer(self.block.context_size)
        (self.block.set_encrypt_key if forward else self.block.set_decrypt_key)(context, key)
        return context, self.block.encrypt if forward else self.block.decrypt


class _Chained(CipherPass):
    """CBC and CTR, which both keep their state in the IV."""

    def __init__(self, cipher: NettleCipher, encrypt: bool) -> None:
        counting = cipher.spec.mode == "ctr"
        self._convert = _ctr if counting else _cbc_encrypt if encrypt else _cbc_decrypt
        self._block = cipher.schedule(cipher.key, forward=encrypt or counting)
        self._iv = ctypes.create_string_buffer(cipher.iv, len(cipher.iv))

    def update(self, source: memoryview, target: memoryview) -> None:
        self._convert(*self._block, len(self._iv), self._iv, *_span(source, target))


class _NettleXts(CipherPass):
    def __init__(self, cipher: NettleCipher, encrypt: bool) -> None:
        half = len(cipher.key) // 2
        data, convert = cipher.schedule(cipher.key[:half], forward=encrypt)
        tweaks, forward = cipher.schedule(cipher.key[half:], forward=True)
        self._blocks = (data, tweaks, convert) if encrypt else (data, tweaks, convert, forward)
        self._convert = _xts_encrypt if encrypt else _xts_decrypt
        self._cipher = cipher
        self._unit = 0

    def update(self, source: memoryview, target: memoryview) -> None:
        self._convert(*self._blocks, self._cipher.tweak(self._unit), *_span(source, target))
        self._unit += 1


class _NettleGcm(CipherPass):
    def __init__(self, cipher: NettleCipher, encrypt: bool, tag: bytes) -> None:
        block = cipher.schedule(cipher.key, forward=True)
        table = ctypes.create_string_buffer(_GCM_KEY_BYTES)
        state = ctypes.create_string_buffer(_GCM_STATE_BYTES)
        _gcm_set_key(table, *block)
        _gcm_set_iv(state, table, len(cipher.iv), cipher.iv)
        self._state = (state, table, *block)
        self._encrypt = encrypt
        self._tag = tag

    def update(self, source: memoryview, target: memoryview) -> None:
        (_gcm_encrypt if self._encrypt else _gcm_decrypt)(*self._state, *_span(source, target))

    def finish(self) -> bytes:
        tag = ctypes.create_string_buffer(TAG_BYTES)
        _gcm_digest(*self._state, TAG_BYTES, tag)
        if not self._encrypt and tag.raw != self._tag:
            raise Mismatch("the GCM tag does not match")
        return tag.raw


def _span(source: memoryview, target: memoryview) -> tuple[int, int, int]:
    return len(source), address(target), address(source)


CIPHER = NettleCipher
