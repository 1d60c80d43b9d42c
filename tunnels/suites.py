"""TLS cipher suites, as OpenSSL and GnuTLS name them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TlsSuite:
    openssl: str
    gnutls: str
    #: TLS 1.3 does not have it, and would silently take another cipher.
    needs_tls12: bool


SUITES = {
    "aes128-gcm": TlsSuite("TLS_AES_128_GCM_SHA256", "AES-128-GCM", False),
    "aes256-gcm": TlsSuite("TLS_AES_256_GCM_SHA384", "AES-256-GCM", False),
    "chacha20-poly1305": TlsSuite("TLS_CHACHA20_POLY1305_SHA256", "CHACHA20-POLY1305", False),
    "aes128-cbc": TlsSuite("ECDHE-ECDSA-AES128-SHA", "AES-128-CBC", True),
    "aes256-cbc": TlsSuite("ECDHE-ECDSA-AES256-SHA", "AES-256-CBC", True),
    "3des-cbc": TlsSuite("ECDHE-ECDSA-DES-CBC3-SHA", "3DES-CBC", True),
    "null": TlsSuite("ECDHE-ECDSA-NULL-SHA", "NULL", True),
}

NOT_IN_TLS = dict.fromkeys(("aes128-ctr", "aes256-ctr"), "TLS has no suite with plain CTR mode")
