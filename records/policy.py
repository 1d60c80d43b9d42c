"""Defines the cipher policies by which the audit, the check, the advice and reports judge."""

import re
from enum import StrEnum

#: The ciphers that secmig can recommend, with the best first.
PREFERRED = (
    "aes256-gcm",
    "aes128-gcm",
    "chacha20-poly1305",
    "aes256-ctr",
    "aes128-ctr",
    "aes256-cbc",
    "aes128-cbc",
)
LEAST_KEY_BITS = 2048

_AES = re.compile(r"aes(128|192|256)-(gcm|ccm|ctr|cbc)")
_FIPS_EXCHANGE = re.compile(
    r"secp\d+r1|ecdh-sha2-nistp\d+|(ff)?dhe\d+|.*mlkem.*|diffie-hellman-group.*-sha(256|512)"
)


class Weakness(StrEnum):
    NO_CIPHER = "no-cipher"
    SMALL_BLOCK = "small-block"
    BROKEN_CIPHER = "broken-cipher"
    UNLISTED_CIPHER = "unlisted-cipher"
    SSH_CBC = "ssh-cbc"
    BROKEN_MAC = "broken-mac"
    OBSOLETE_VERSION = "obsolete-version"
    NO_FORWARD_SECRECY = "no-forward-secrecy"
    SHORT_KEY = "short-key"
    NOT_FIPS = "not-fips"
    ANONYMOUS = "anonymous"
    NO_SENDER_CREDENTIAL = "no-sender-credential"


#: What each weakness means, as a clause that can follow the name of a stream or a cipher.
MEANINGS = {
    Weakness.NO_CIPHER: "it does not encrypt",
    Weakness.SMALL_BLOCK: "its cipher has a 64-bit block, which repeats within a migration",
    Weakness.BROKEN_CIPHER: "RC4 is broken",
    Weakness.UNLISTED_CIPHER: "the policy does not list its cipher",
    Weakness.SSH_CBC: "SSH's CBC mode can leak plaintext",
    Weakness.BROKEN_MAC: "its MAC uses MD5",
    Weakness.OBSOLETE_VERSION: "its protocol version is obsolete",
    Weakness.NO_FORWARD_SECRECY: "its key exchange has no forward secrecy",
    Weakness.SHORT_KEY: f"its key exchange has fewer than {LEAST_KEY_BITS} bits",
    Weakness.NOT_FIPS: "FIPS 140 does not approve its cipher or its key exchange",
    Weakness.ANONYMOUS: "anonymous TLS authenticates neither host",
    Weakness.NO_SENDER_CREDENTIAL: "its sender showed no certificate",
}


class Policy(StrEnum):
    DEFAULT = "default"
    FIPS = "fips"

    def cipher_weakness(self, cipher: str, in_ssh: bool = False) -> Weakness | None:
        """Judges a cipher that is spelled as in a tunnel's name, such as `aes128-gcm`."""
        if cipher in ("null", "none"):
            return Weakness.NO_CIPHER
        if unfit := _unfit_cipher(cipher):
            return unfit
        if in_ssh and cipher.endswith("-cbc"):
            return Weakness.SSH_CBC
        if cipher == "chacha20-poly1305":
            return Weakness.NOT_FIPS if self is Policy.FIPS else None
        return None if _AES.fullmatch(cipher) else Weakness.UNLISTED_CIPHER

    def exchange_weakness(self, key_exchange: str) -> Weakness | None:
        """Judges a TLS group or an SSH key exchange, such as `x25519` or `dhe1024`."""
        bits = key_exchange.removeprefix("dhe")
        if key_exchange in ("rsa", "dh", "ecdh", "psk"):
            return Weakness.NO_FORWARD_SECRECY
        if "-group1-" in key_exchange or (bits.isdigit() and int(bits) < LEAST_KEY_BITS):
            return Weakness.SHORT_KEY
        if self is Policy.FIPS and not _FIPS_EXCHANGE.fullmatch(key_exchange):
            return Weakness.NOT_FIPS
        return None

    def mac_weakness(self, mac: str) -> Weakness | None:
        """Judges an SSH MAC, such as `hmac-sha2-256-etm`."""
        if "md5" in mac:
            return Weakness.BROKEN_MAC
        return Weakness.NOT_FIPS if self is Policy.FIPS and "hmac-sha" not in mac else None

    def version_weakness(self, version: str) -> Weakness | None:
        """Judges a version that is spelled as `TLS 1.2` or `SSH 2.0`."""
        return Weakness.OBSOLETE_VERSION if version in ("SSL 3.0", "TLS 1.0", "TLS 1.1") else None


def unfit(algorithm: str, key_bits: int | None = None) -> bool:
    """Tells whether an algorithm of the in-guest studies, or a cipher, is unfit for new use."""
    if algorithm == "rsa":
        return key_bits is not None and key_bits < LEAST_KEY_BITS
    return _unfit_cipher(algorithm) is not None


def _unfit_cipher(cipher: str) -> Weakness | None:
    if cipher.startswith(("3des", "des", "blowfish", "cast128", "idea", "rc2")):
        return Weakness.SMALL_BLOCK
    return Weakness.BROKEN_CIPHER if cipher.startswith(("rc4", "arc4", "arcfour")) else None
