"""OpenSSL's RSA. A process makes two keys at most, so nothing here is freed."""

from __future__ import annotations

import ctypes

from ..protocol import Spec
from ..rsa import Key, RsaCipher
from .openssl import LIBCRYPTO, checked
from .shared_object import declare

_OAEP_PADDING = 4
_KEY_PAIR = 0x87

_new_number = checked("BN_new", "p", "")
_read_number = checked("BN_bin2bn", "p", "pip")
_write_number = declare(LIBCRYPTO, "BN_bn2binpad", "i", "ppi")
_generate_prime = checked("BN_generate_prime_ex", "i", "piippp")
_new_scratch = checked("BN_CTX_new", "p", "")
_new_montgomery = checked("BN_MONT_CTX_new", "p", "")
_set_montgomery = checked("BN_MONT_CTX_set", "i", "ppp")
_power = checked("BN_mod_exp_mont", "i", "pppppp")

_context_by_name = checked("EVP_PKEY_CTX_new_from_name", "p", "pss")
_context_for_key = checked("EVP_PKEY_CTX_new", "p", "pp")
_keygen_init = checked("EVP_PKEY_keygen_init", "i", "p")
_set_bits = checked("EVP_PKEY_CTX_set_rsa_keygen_bits", "i", "pi")
_keygen = checked("EVP_PKEY_generate", "i", "pp")
_new_builder = checked("OSSL_PARAM_BLD_new", "p", "")
_push_number = checked("OSSL_PARAM_BLD_push_BN", "i", "psp")
_build = checked("OSSL_PARAM_BLD_to_param", "p", "p")
_import_init = checked("EVP_PKEY_fromdata_init", "i", "p")
_import = checked("EVP_PKEY_fromdata", "i", "ppip")
_set_padding = checked("EVP_PKEY_CTX_set_rsa_padding", "i", "pi")
_encrypt_init = checked("EVP_PKEY_encrypt_init", "i", "p")
_decrypt_init = checked("EVP_PKEY_decrypt_init", "i", "p")
_encrypt = checked("EVP_PKEY_encrypt", "i", "ppppz")
_decrypt = declare(LIBCRYPTO, "EVP_PKEY_decrypt", "i", "ppppz")


class OpensslOaep(RsaCipher):
    def __init__(self, spec: Spec, key: Key | None) -> None:
        super().__init__(spec, key)
        pair = _imported(key) if key else _generated(spec.key_bits)
        self._encrypting = _context_for_key(pair, None)
        _encrypt_init(self._encrypting)
        _set_padding(self._encrypting, _OAEP_PADDING)
        self._decrypting = _context_for_key(pair, None)
        _decrypt_init(self._decrypting)
        _set_padding(self._decrypting, _OAEP_PADDING)
        self._output = ctypes.create_string_buffer(self.blocks.sealed)

    def encrypt_block(self, block: bytes) -> bytes:
        length = ctypes.c_size_t(self.blocks.sealed)
        _encrypt(self._encrypting, self._output, ctypes.byref(length), block, len(block))
        return self._output.raw

    def decrypt_block(self, block: bytes) -> bytes:
        length = ctypes.c_size_t(self.blocks.sealed)
        if _decrypt(self._decrypting, self._output, ctypes.byref(length), block, len(block)) <= 0:
            raise ValueError("its padding is wrong")
        return self._output.raw[: length.value]


class OpensslRaw(RsaCipher):
    def __init__(self, spec: Spec, key: Key | None) -> None:
        super().__init__(spec, key)
        key = key or Key.from_primes(spec.key_bits, _prime)
        self._n, self._e, self._d = _number(key.n), _number(key.e), _number(key.d)
        self._base, self._result = _new_number(), _new_number()
        self._scratch, self._montgomery = _new_scratch(), _new_montgomery()
        _set_montgomery(self._montgomery, self._n, self._scratch)
        self._output = ctypes.create_string_buffer(self.blocks.sealed)

    def encrypt_block(self, block: bytes) -> bytes:
        return self._raised(block, self._e, self.blocks.sealed)

    def decrypt_block(self, block: bytes) -> bytes:
        return self._raised(block, self._d, self.blocks.plain)

    def _raised(self, block: bytes, exponent: int, length: int) -> bytes:
        _read_number(block, len(block), self._base)
        _power(self._result, self._base, exponent, self._n, self._scratch, self._montgomery)
        if _write_number(self._result, self._output, length) < 0:
            raise ValueError("its value is too large")
        return self._output.raw[:length]


def _number(value: int) -> int:
    digits = value.to_bytes((value.bit_length() + 7) // 8, "big")
    return int(_read_number(digits, len(digits), None))


def _prime(bits: int) -> int:
    prime, digits = _new_number(), ctypes.create_string_buffer((bits + 7) // 8)
    _generate_prime(prime, bits, 0, None, None, None)
    _write_number(prime, digits, len(digits))
    return int.from_bytes(digits.raw, "big")


def _generated(bits: int) -> ctypes.c_void_p:
    context, pair = _context_by_name(None, b"RSA", None), ctypes.c_void_p()
    _keygen_init(context)
    _set_bits(context, bits)
    _keygen(context, ctypes.byref(pair))
    return pair


def _imported(key: Key) -> ctypes.c_void_p:
    builder = _new_builder()
    for name, value in ((b"n", key.n), (b"e", key.e), (b"d", key.d)):
        _push_number(builder, name, _number(value))
    context, pair = _context_by_name(None, b"RSA", None), ctypes.c_void_p()
    _import_init(context)
    _import(context, ctypes.byref(pair), _KEY_PAIR, _build(builder))
    return pair


MODES = {"oaep": OpensslOaep, "raw": OpensslRaw}
