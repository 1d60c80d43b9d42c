"""Runs on a host. Prints what its GnuTLS makes of a priority string, under the system's policy."""

import ctypes
import itertools
import json
import sys

INVALID_PRIORITY = 3
_NO_MORE_SUITES = -56


def main(priority: str) -> None:
    gnutls, cache = ctypes.CDLL("libgnutls.so.30"), ctypes.c_void_p()
    if gnutls.gnutls_priority_init(ctypes.byref(cache), priority.encode(), None):
        sys.exit(INVALID_PRIORITY)

    def text(function: str, argument: object) -> str:
        call = getattr(gnutls, "gnutls_" + function)
        call.restype = ctypes.c_char_p
        return str((call(argument) or b"").decode())

    def listed(kind: str) -> "list[str]":
        numbers = ctypes.POINTER(ctypes.c_uint)()
        count = getattr(gnutls, f"gnutls_priority_{kind}_list")(cache, ctypes.byref(numbers))
        return [text(f"{kind}_get_name", number) for number in numbers[:count]]

    suites = []
    for position in itertools.count():
        index, exchange, cipher = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint()
        status = gnutls.gnutls_priority_get_cipher_suite_index(cache, position, ctypes.byref(index))
        if status == _NO_MORE_SUITES:
            break
        if status == 0:
            parts = ctypes.byref(exchange), ctypes.byref(cipher)
            gnutls.gnutls_cipher_suite_info(ctypes.c_size_t(index.value), None, *parts, None, None)
            suites.append([text("kx_get_name", exchange), text("cipher_get_name", cipher)])
    print(json.dumps([text("check_version", None), listed("protocol"), listed("group"), suites]))


if __name__ == "__main__":
    main(sys.argv[1])
