"""Runs on a host, and asks its GnuTLS under the system's policy. The argument names the question,
standard input has its parameters as JSON, and the answer is JSON too."""

import ctypes
import itertools
import json
import sys
from ctypes import CDLL, byref, c_size_t, c_uint, c_void_p

_NO_MORE_SUITES = -56
_PEM = 1


class GnutlsText(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", c_uint))


def _datum(text: str) -> object:
    return byref(GnutlsText(text.encode(), len(text.encode())))


def _text(gnutls: CDLL, function: str, argument: object) -> str:
    call = getattr(gnutls, "gnutls_" + function)
    call.restype = ctypes.c_char_p
    return str((call(argument) or b"").decode())


def offer(gnutls: CDLL, program: str, priority: "str | None") -> "dict[str, object]":
    """Lists what a priority string allows. A string that GnuTLS rejects allows nothing."""
    policy_file = _text(gnutls, "get_system_config_file", None)
    # Systems with a crypto policy build QEMU and libvirt to follow it.
    built_in = f"@{program.upper()},SYSTEM" if "crypto-policies" in policy_file else "NORMAL"
    priority, cache = priority or built_in, c_void_p()
    version = _text(gnutls, "check_version", None)
    answer: dict[str, object] = {"version": version, "policy": policy_file, "priority": priority}
    if gnutls.gnutls_priority_init(byref(cache), priority.encode(), None):
        return answer
    for kind in ("protocol", "group"):
        numbers = ctypes.POINTER(c_uint)()
        count = getattr(gnutls, f"gnutls_priority_{kind}_list")(cache, byref(numbers))
        answer[f"{kind}s"] = [_text(gnutls, f"{kind}_get_name", n) for n in numbers[:count]]
    suites = []
    for position in itertools.count():
        index, exchange, cipher = c_uint(), c_uint(), c_uint()
        status = gnutls.gnutls_priority_get_cipher_suite_index(cache, position, byref(index))
        if status == _NO_MORE_SUITES:
            break
        if status == 0:
            parts = byref(exchange), byref(cipher), None, None
            gnutls.gnutls_cipher_suite_info(c_size_t(index.value), None, *parts)
            names = _text(gnutls, "kx_get_name", exchange), _text(gnutls, "cipher_get_name", cipher)
            suites.append(names)
    return dict(answer, suites=suites)


def verify(
    gnutls: CDLL, authorities: str, revocations: str, chains: "list[str]", name: str
) -> "list[dict[str, object]]":
    """Verifies each chain as a handshake does."""
    trust = c_void_p()
    gnutls.gnutls_x509_trust_list_init(byref(trust), 0)
    gnutls.gnutls_x509_trust_list_add_trust_mem(trust, _datum(authorities), None, _PEM, 0, 0)
    gnutls.gnutls_x509_trust_list_add_trust_mem(trust, None, _datum(revocations), _PEM, 0, 0)
    return [_verdict(gnutls, trust, chain, name) for chain in chains]


def _verdict(gnutls: CDLL, trust: c_void_p, pem: str, name: str) -> "dict[str, object]":
    chain, count, status, reason = ctypes.POINTER(c_void_p)(), c_uint(), c_uint(), GnutlsText()
    error = gnutls.gnutls_x509_crt_list_import2(byref(chain), byref(count), _datum(pem), _PEM, 0)
    error = error or gnutls.gnutls_x509_trust_list_verify_crt(
        trust, chain, count, 0, byref(status), None
    )
    if error:
        return {"refusal": _text(gnutls, "strerror", error), "subject": "", "has_name": False}
    gnutls.gnutls_certificate_verification_status_print(status, 1, byref(reason), 0)
    leaf, subject = c_void_p(chain[0]), ctypes.create_string_buffer(4096)
    gnutls.gnutls_x509_crt_get_dn(leaf, subject, byref(c_size_t(len(subject))))
    return {
        "refusal": reason.data.decode() if status.value else None,
        "subject": subject.value.decode(errors="replace"),
        "has_name": bool(gnutls.gnutls_x509_crt_check_hostname(leaf, name.encode())),
    }


if __name__ == "__main__":
    question = offer if sys.argv[1] == "offer" else verify
    print(json.dumps(question(CDLL("libgnutls.so.30"), *json.load(sys.stdin))))
