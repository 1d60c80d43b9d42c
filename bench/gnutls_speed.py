"""Run on a host: print how many bytes GnuTLS encrypts with AES-128-GCM in a second of CPU."""

import ctypes
import time

AES_128_GCM = 10
BLOCK_BYTES = 16384


class KeyBytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_uint))


gnutls, cipher = ctypes.CDLL("libgnutls.so.30"), ctypes.c_void_p()
key, nonce = KeyBytes(bytes(16), 16), KeyBytes(bytes(12), 12)
if gnutls.gnutls_cipher_init(
    ctypes.byref(cipher), AES_128_GCM, ctypes.byref(key), ctypes.byref(nonce)
):
    raise SystemExit("GnuTLS has no AES-128-GCM")
block, done, start = ctypes.create_string_buffer(BLOCK_BYTES), 0, time.process_time()
while time.process_time() - start < 1:
    gnutls.gnutls_cipher_encrypt(cipher, block, ctypes.c_size_t(BLOCK_BYTES))
    done += BLOCK_BYTES
print(done)
