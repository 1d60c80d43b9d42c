"""Judges certificates as GnuTLS, QEMU and libvirt do, and lists them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from secmig.platforms.reading.settings import HostSettings, TlsEndpoint, TlsIdentity
from secmig.records.check import CertificateRecord, Rule, RuleStatus
from secmig.records.policy import LEAST_KEY_BITS

WARNING = timedelta(days=30)
_LONGEST_PATH = 8
_MOST_CERTIFICATES = 200
_PURPOSES = {"server": ExtendedKeyUsageOID.SERVER_AUTH, "client": ExtendedKeyUsageOID.CLIENT_AUTH}
_Extension = TypeVar("_Extension", bound=x509.ExtensionType)


class Distrust(StrEnum):
    """Why one end would refuse a certificate."""

    MISSING = "missing"
    OTHER_AUTHORITY = "other-authority"
    OUT_OF_DATE = "out-of-date"
    REVOKED = "revoked"
    WRONG_PURPOSE = "wrong-purpose"
    WRONG_KEY = "wrong-key"
    NOT_LISTED = "not-listed"


class _Misfit(Enum):
    """What QEMU and libvirt do with a certificate whose extensions do not fit its use."""

    REFUSED = auto()
    #: They overlook a purpose that is not marked critical.
    TOLERATED = auto()
    #: Older releases demand keyEncipherment, though no modern key exchange uses it.
    ONCE_REFUSED = auto()


@lru_cache(maxsize=4096)
def parse(pem: str | None) -> tuple[x509.Certificate, ...]:
    """Returns nothing for a file that is missing or damaged."""
    try:
        return tuple(x509.load_pem_x509_certificates((pem or "").encode())[:_MOST_CERTIFICATES])
    except (ValueError, x509.InvalidVersion):
        return ()


def identity_of(endpoint: TlsEndpoint, role: str) -> TlsIdentity:
    return endpoint.server if role == "server" else endpoint.client


def distrust(owner: TlsEndpoint, role: str, judge: TlsEndpoint, now: datetime) -> Distrust | None:
    """Tells why `judge` would refuse the owner's server or client certificate."""
    identity = identity_of(owner, role)
    if not (chain := parse(identity.chain)):
        return Distrust.MISSING
    if not _fits_key(chain[0], identity.public_key):
        return Distrust.WRONG_KEY
    if _misfit(chain[0], role) is _Misfit.REFUSED:
        return Distrust.WRONG_PURPOSE
    if not (path := _path(identity.chain, judge.authorities)):
        return Distrust.OTHER_AUTHORITY
    if not all(each.not_valid_before_utc <= now <= each.not_valid_after_utc for each in path):
        return Distrust.OUT_OF_DATE
    if any((each.issuer, each.serial_number) in _revoked(judge.revocations) for each in path):
        return Distrust.REVOKED
    if role == "client" and judge.allowed_subjects is not None:
        # libvirt spells a subject in the certificate's own order, which RFC 4514 reverses.
        subject = ",".join(part.rfc4514_string() for part in chain[0].subject.rdns)
        if not any(fnmatchcase(subject, pattern) for pattern in judge.allowed_subjects):
            return Distrust.NOT_LISTED
    return None


def note_validity(settings: HostSettings, endpoint: TlsEndpoint, now: datetime) -> None:
    rule = Rule.CERTIFICATE_VALID
    contents = {endpoint.authority_path: endpoint.authorities}
    contents |= {identity.path: identity.chain for identity in (endpoint.server, endpoint.client)}
    if absent := [path for path, pem in contents.items() if not parse(pem)]:
        settings.note(rule, RuleStatus.FAIL, "absent", program=endpoint.program, paths=absent)
        return
    for role in _PURPOSES:
        identity = identity_of(endpoint, role)
        leaf = parse(identity.chain)[0]
        path = _path(identity.chain, endpoint.authorities) or (leaf,)
        first = min(path, key=lambda each: each.not_valid_after_utc)
        facts: dict[str, object] = {
            "path": identity.path if first == leaf else endpoint.authority_path,
            "until": first.not_valid_after_utc.date(),
        }
        reason, misfit = distrust(endpoint, role, endpoint, now), _misfit(leaf, role)
        if misfit is _Misfit.TOLERATED:
            reason = Distrust.WRONG_PURPOSE
        if first.not_valid_after_utc < now:
            settings.note(rule, RuleStatus.FAIL, "expired", **facts)
        elif reason and reason is not Distrust.NOT_LISTED:
            facts = {"path": identity.path, "key": identity.key_path, "role": role}
            authority = endpoint.authority_path
            settings.note(rule, RuleStatus.FAIL, f"own.{reason}", authority=authority, **facts)
        elif any(map(_is_weak, path)):
            settings.note(rule, RuleStatus.FAIL, "weak-certificate", path=identity.path)
        elif first.not_valid_after_utc < now + WARNING:
            settings.note(rule, RuleStatus.WARN, "expiring", **facts)
        elif misfit is _Misfit.ONCE_REFUSED:
            settings.note(rule, RuleStatus.WARN, "no-encipherment", path=identity.path)
        else:
            settings.note(rule, RuleStatus.PASS, "valid", **facts | {"path": identity.path})


def names(certificate: x509.Certificate) -> list[str]:
    """GnuTLS falls back on the common name only where a certificate has no other names."""
    if other := _extension(certificate, x509.SubjectAlternativeName):
        addresses = map(str, other.get_values_for_type(x509.IPAddress))
        return [*other.get_values_for_type(x509.DNSName), *addresses]
    common = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return [str(name.value) for name in common]


def inventory(endpoint: TlsEndpoint) -> Iterator[CertificateRecord]:
    for role, path, pem in (
        ("authority", endpoint.authority_path, endpoint.authorities),
        ("server", endpoint.server.path, endpoint.server.chain),
        ("client", endpoint.client.path, endpoint.client.chain),
    ):
        for position, certificate in enumerate(parse(pem)):
            is_leaf = role != "authority" and position == 0
            yield CertificateRecord(
                path=path[:300],
                use=f"{endpoint.program} {role if is_leaf else 'authority'}",
                subject=certificate.subject.rfc4514_string()[:300],
                issuer=certificate.issuer.rfc4514_string()[:300],
                names=[name[:300] for name in names(certificate)[:50]] if is_leaf else [],
                key=_key_name(certificate),
                not_before=certificate.not_valid_before_utc,
                not_after=certificate.not_valid_after_utc,
                sha256=certificate.fingerprint(hashes.SHA256()).hex(),
            )


@lru_cache(maxsize=4096)
def _path(chain: str | None, authorities: str | None) -> tuple[x509.Certificate, ...]:
    """Returns the certificates from the leaf to a trusted one, or nothing if there is no path."""
    leaf, *intermediates = parse(chain)
    trusted = sorted(parse(authorities), key=lambda each: each.not_valid_after_utc, reverse=True)
    path = [leaf]
    while len(path) < _LONGEST_PATH:
        others = (each for each in (*trusted, *intermediates) if each not in path)
        if not (issuer := next((each for each in others if _issued(each, path[-1])), None)):
            break
        path.append(issuer)
    return tuple(path) if any(each in trusted for each in path) else ()


def _issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    constraints = _extension(issuer, x509.BasicConstraints)
    usage = _extension(issuer, x509.KeyUsage)
    if not constraints or not constraints.ca or (usage and not usage.key_cert_sign):
        return False
    with suppress(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        certificate.verify_directly_issued_by(issuer)
        return True
    return False


@lru_cache(maxsize=4096)
def _revoked(pem: str | None) -> frozenset[tuple[x509.Name, int]]:
    ending = "-----END X509 CRL-----"
    blocks = (pem or "").split(ending)[:-1]
    lists = [x509.load_pem_x509_crl((block + ending).encode()) for block in blocks]
    return frozenset((each.issuer, entry.serial_number) for each in lists for entry in each)


@lru_cache(maxsize=4096)
def _fits_key(certificate: x509.Certificate, public_key: str | None) -> bool:
    return not public_key or certificate.public_key() == load_pem_public_key(public_key.encode())


@lru_cache(maxsize=4096)
def _misfit(certificate: x509.Certificate, role: str) -> _Misfit | None:
    constraints = _extension(certificate, x509.BasicConstraints)
    purposes = _extension(certificate, x509.ExtendedKeyUsage)
    usage = _extension(certificate, x509.KeyUsage)
    critical = [each.value for each in certificate.extensions if each.critical]
    accepted = {_PURPOSES[role], ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
    if (constraints and constraints.ca) or (usage and not usage.digital_signature):
        return _Misfit.REFUSED
    if purposes and accepted.isdisjoint(purposes):
        return _Misfit.REFUSED if purposes in critical else _Misfit.TOLERATED
    if usage and usage in critical and not usage.key_encipherment:
        return _Misfit.ONCE_REFUSED
    return None


def _is_weak(certificate: x509.Certificate) -> bool:
    key = certificate.public_key()
    if isinstance(key, rsa.RSAPublicKey) and key.key_size < LEAST_KEY_BITS:
        return True
    # Nothing rests on a root's signature of itself.
    is_root = certificate.subject == certificate.issuer
    digest = certificate.signature_hash_algorithm
    return not is_root and isinstance(digest, hashes.MD5 | hashes.SHA1)


def _key_name(certificate: x509.Certificate) -> str:
    key = certificate.public_key()
    if isinstance(key, rsa.RSAPublicKey):
        return f"RSA {key.key_size}"
    if isinstance(key, ec.EllipticCurvePublicKey):
        return f"ECDSA {key.curve.name}"
    return type(key).__name__.removesuffix("PublicKey")


def _extension(certificate: x509.Certificate, kind: type[_Extension]) -> _Extension | None:
    values = (extension.value for extension in certificate.extensions)
    return next((value for value in values if isinstance(value, kind)), None)
