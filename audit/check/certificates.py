"""Judges and lists a host's certificates, using the answers of its QEMU, libvirt and GnuTLS."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from cryptography.hazmat.primitives.hashes import SHA256

from secmig.audit.check import pem
from secmig.audit.check.observations import CheckedHost
from secmig.platforms.reading.settings import TlsEndpoint, TlsIdentity, TlsSide
from secmig.records.check import CertificateRecord, Rule, RuleStatus

WARNING = timedelta(days=30)
_RULE = Rule.CERTIFICATE_VALID


def note_validity(host: CheckedHost, endpoint: TlsEndpoint, now: datetime) -> None:
    contents = {path: text for _, path, text in _files(endpoint)}
    absent = [path for path, text in contents.items() if text is None]
    if absent:
        host.note(_RULE, RuleStatus.FAIL, "absent", program=endpoint.program, paths=absent)
    if not_pem := [path for path, text in contents.items() if text == ""]:
        host.note(_RULE, RuleStatus.FAIL, "not-pem", program=endpoint.program, paths=not_pem)
    if absent or not_pem:
        return
    for role, side in endpoint.sides.items():
        if side.refusal:
            facts = {"program": endpoint.program, "user": endpoint.accounts[0]}
            host.note(_RULE, RuleStatus.FAIL, "refused", reason=side.refusal, **facts)
        _note_strength_and_expiry(host, side.authority_path, side.authorities, side, now)
        for identity in side.identities:
            _note_strength_and_expiry(host, identity.path, identity.chain, side, now)
            _note_identity(host, role, side, identity)


def _note_strength_and_expiry(
    host: CheckedHost, path: str, text: str | None, side: TlsSide, now: datetime
) -> None:
    if not (certificates := pem.certificates(text)):
        return
    if any(map(pem.is_weak, certificates)):
        host.note(_RULE, RuleStatus.FAIL, "weak-certificate", path=path)
    first = min(certificates, key=lambda certificate: certificate.not_valid_after_utc)
    until = first.not_valid_after_utc
    facts = {"path": path, "subject": first.subject.rfc4514_string(), "until": until.date()}
    if until < now:
        # Newer QEMU and libvirt releases ignore an expired CA that nothing depends on.
        is_overlooked = side.is_loaded and path == side.authority_path
        status = RuleStatus.WARN if is_overlooked else RuleStatus.FAIL
        host.note(_RULE, status, "expired", **facts)
    elif until < now + WARNING:
        host.note(_RULE, RuleStatus.WARN, "expiring", **facts)


def _note_identity(host: CheckedHost, role: str, side: TlsSide, identity: TlsIdentity) -> None:
    # If GnuTLS could not be asked, the rule is already marked unknown.
    if not (verdict := side.verdicts.get(identity.chain or "")):
        return
    facts: dict[str, object] = {"path": identity.path, "key": identity.key_path, "role": role}
    if verdict.refusal:
        facts |= {"authority": side.authority_path, "reason": verdict.refusal}
        host.note(_RULE, RuleStatus.FAIL, "not-verified", **facts)
    elif not (chain := pem.certificates(identity.chain)):
        host.note(_RULE, RuleStatus.UNKNOWN, "not-listed", **facts)
    elif identity.public_key is not None and not pem.has_key(chain[0], identity.public_key):
        host.note(_RULE, RuleStatus.FAIL, "wrong-key", **facts)
    elif not pem.may_sign(chain[0]):
        host.note(_RULE, RuleStatus.FAIL, "wrong-purpose", **facts)
    elif not pem.is_meant_for(chain[0], role):
        # QEMU and libvirt overlook a purpose that is not marked critical.
        status = RuleStatus.WARN if side.is_loaded else RuleStatus.FAIL
        host.note(_RULE, status, "wrong-purpose", **facts)
    elif not side.refusal:
        until = chain[0].not_valid_after_utc.date()
        host.note(_RULE, RuleStatus.PASS, "valid", until=until, **facts)


def note_authorities(host: CheckedHost, endpoint: TlsEndpoint) -> None:
    """Flags trust in public CAs, and CA private keys that were left on the host."""
    bundles = {side.authority_path: side.authorities for side in endpoint.sides.values()}
    for path, bundle in bundles.items():
        authorities = pem.certificates(bundle)
        if len(authorities) < (bundle or "").count("-----BEGIN"):
            host.note(Rule.PEER_VERIFIED, RuleStatus.UNKNOWN, "not-listed", path=path)
        if not pem.public_names():
            host.note(Rule.PEER_VERIFIED, RuleStatus.WARN, "no-public-list", path=path)
        issuers = [authority.issuer for authority in authorities]
        if names := [name.rfc4514_string() for name in issuers if name in pem.public_names()]:
            # tls_allowed_dn_list still keeps out certificates with other subjects.
            status = RuleStatus.FAIL if endpoint.allowed_subjects is None else RuleStatus.WARN
            facts = {"path": path, "count": len(names), "name": names[0]}
            host.note(Rule.PEER_VERIFIED, status, "public-authority", **facts)
    for use, path, text in _files(endpoint):
        signers = pem.certificates(text)[0 if use == "authority" else 1 :]
        for key in endpoint.spare_keys:
            if any(pem.has_key(signer, key.public_key) for signer in signers):
                status = RuleStatus.FAIL if key.readers else RuleStatus.WARN
                facts = {"path": key.path, "authority": path, "readers": key.readers}
                host.note(Rule.KEY_PROTECTED, status, "authority-key", **facts)


def inventory(endpoint: TlsEndpoint) -> Iterator[CertificateRecord]:
    for role, path, text in _files(endpoint):
        for position, certificate in enumerate(pem.certificates(text)):
            is_leaf = role != "authority" and position == 0
            yield CertificateRecord(
                path=path[:300],
                use=f"{endpoint.program} {role if is_leaf else 'authority'}",
                subject=certificate.subject.rfc4514_string()[:300],
                issuer=certificate.issuer.rfc4514_string()[:300],
                names=[name[:300] for name in pem.names(certificate)[:50]] if is_leaf else [],
                key=pem.key_name(certificate),
                not_before=certificate.not_valid_before_utc,
                not_after=certificate.not_valid_after_utc,
                sha256=certificate.fingerprint(SHA256()).hex(),
            )


def _files(endpoint: TlsEndpoint) -> list[tuple[str, str, str | None]]:
    """Lists each certificate file's role (authority, server or client), path and content."""
    sides = endpoint.sides
    files = [("authority", side.authority_path, side.authorities) for side in sides.values()]
    for role, side in sides.items():
        files += [(role, identity.path, identity.chain) for identity in side.identities]
    return list(dict.fromkeys(files))
