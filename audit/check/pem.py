"""Reads the fields of certificates. The host's own GnuTLS verifies them."""

import re
import ssl
import warnings
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from secmig.records.policy import LEAST_KEY_BITS

#: Where Debian, Red Hat and SUSE keep Mozilla's public CAs, separate from locally added ones.
_PUBLIC_LISTS = ("ca-certificates/mozilla/*", "pki/ca-trust-source/*.p11-kit", "pki/trust/*.pem")
_PURPOSES = {"server": ExtendedKeyUsageOID.SERVER_AUTH, "client": ExtendedKeyUsageOID.CLIENT_AUTH}
_Extension = TypeVar("_Extension", bound=x509.ExtensionType)


@lru_cache(maxsize=4096)
def certificates(text: str | None) -> tuple[x509.Certificate, ...]:
    """Parses each PEM block, and skips the damaged ones."""
    parsed = []
    for block in re.findall("-----BEGIN [^-]*-----[^-]*-----END [^-]*-----", text or ""):
        # Some public authorities have the serial number 0, of which the library warns.
        with suppress(ValueError, x509.InvalidVersion), warnings.catch_warnings(action="ignore"):
            parsed.append(x509.load_pem_x509_certificate(block.encode()))
    return tuple(parsed)


@cache
def public_names() -> frozenset[x509.Name]:
    """Returns the subject names of the public CAs installed on the machine that runs secmig."""
    files = [file for pattern in _PUBLIC_LISTS for file in Path("/usr/share").glob(pattern)]
    if not files and (usual := ssl.get_default_verify_paths().cafile):
        files = [Path(usual)]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    return frozenset(authority.subject for authority in certificates(text))


def names(certificate: x509.Certificate) -> list[str]:
    if other := _extension(certificate, x509.SubjectAlternativeName):
        addresses = map(str, other.get_values_for_type(x509.IPAddress))
        return [*other.get_values_for_type(x509.DNSName), *addresses]
    common = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return [str(name.value) for name in common]


def has_key(certificate: x509.Certificate, public_key: str | None) -> bool:
    return bool(public_key and _key(certificate) == load_pem_public_key(public_key.encode()))


def may_sign(certificate: x509.Certificate) -> bool:
    usage = _extension(certificate, x509.KeyUsage)
    return not usage or usage.digital_signature


def is_meant_for(certificate: x509.Certificate, role: str) -> bool:
    purposes = _extension(certificate, x509.ExtendedKeyUsage)
    accepted = {_PURPOSES[role], ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
    return not purposes or not accepted.isdisjoint(purposes)


def is_weak(certificate: x509.Certificate) -> bool:
    key = _key(certificate)
    if isinstance(key, rsa.RSAPublicKey) and key.key_size < LEAST_KEY_BITS:
        return True
    # Nobody verifies a root's own signature, so its hash does not matter.
    if not key or certificate.subject == certificate.issuer:
        return False
    return isinstance(certificate.signature_hash_algorithm, hashes.MD5 | hashes.SHA1)


def key_name(certificate: x509.Certificate) -> str:
    key = _key(certificate)
    if isinstance(key, rsa.RSAPublicKey):
        return f"RSA {key.key_size}"
    if isinstance(key, ec.EllipticCurvePublicKey):
        return f"ECDSA {key.curve.name}"
    return type(key).__name__.removesuffix("PublicKey") if key else "other"


def _key(certificate: x509.Certificate) -> object:
    """Returns the public key, or None if `cryptography` cannot load it, as for a new algorithm."""
    with suppress(ValueError, UnsupportedAlgorithm):
        return certificate.public_key()
    return None


def _extension(certificate: x509.Certificate, kind: type[_Extension]) -> _Extension | None:
    values = (extension.value for extension in certificate.extensions)
    return next((value for value in values if isinstance(value, kind)), None)
