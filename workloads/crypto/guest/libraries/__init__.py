"""Ciphers by name. Each library has a module, and another beside it if it has RSA."""

from __future__ import annotations

import os
from importlib import import_module
from types import ModuleType

from ..cipher import BLOCK_BYTES, Cipher, Copy
from ..protocol import Spec, Unsupported
from ..rsa import Key

_NONCE_BYTES = {"arc4": 0, "chacha20": 12, "salsa20": 8}
_GCM_NONCE_BYTES = 12
_INSTALL = {
    "pycryptodome": "python3-pycryptodome (Debian) or pycryptodomex (pip)",
    "openssl": "OpenSSL 3 (libssl3t64 in Debian)",
    "nettle": "Nettle (libnettle8t64 in Debian)",
}


def version(spec: Spec) -> str | None:
    return str(_module(spec).version()) if spec.library else None


def symmetric(spec: Spec, key: bytes, iv: bytes) -> Cipher:
    cipher: Cipher = _module(spec).CIPHER(spec, key, iv)
    return cipher


def rsa(spec: Spec, key: Key | None) -> Cipher:
    cipher: Cipher = _module(spec, "_rsa").MODES[spec.mode](spec, key)
    return cipher


def with_new_key(spec: Spec) -> Cipher:
    if spec.algorithm == "none":
        return Copy(spec)
    if spec.algorithm == "rsa":
        return rsa(spec, None)
    keys = 2 if spec.mode == "xts" else 1
    return symmetric(spec, os.urandom(keys * spec.key_bits // 8), os.urandom(_iv_bytes(spec)))


def _iv_bytes(spec: Spec) -> int:
    if spec.mode == "gcm":
        return _GCM_NONCE_BYTES
    return (BLOCK_BYTES if spec.mode else _NONCE_BYTES)[spec.algorithm]


def _module(spec: Spec, suffix: str = "") -> ModuleType:
    try:
        return import_module(f".{spec.library}{suffix}", __name__)
    except (ImportError, OSError) as error:
        raise Unsupported(
            f"{spec.library} cannot be loaded ({error}): install {_INSTALL[spec.library]}"
        ) from error
