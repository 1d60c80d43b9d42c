"""Reads the certificates, keys and ciphers of a program that uses GnuTLS."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import TypeAdapter

from secmig.hosts.templates import source
from secmig.platforms.reading import files, gnutls_offer
from secmig.platforms.reading.host import NOT_FOUND, HostReader, UnreadableError
from secmig.platforms.reading.settings import HostSettings, TlsEndpoint, TlsIdentity
from secmig.records.check import CipherOffer, Rule, RuleStatus

RULES = (Rule.CERTIFICATE_VALID, Rule.PEERS_TRUSTED, Rule.KEY_PROTECTED, Rule.CIPHER_POLICY)
_CRYPTO_POLICY = "/etc/crypto-policies/back-ends/gnutls.config"
#: GnuTLS reads one of these when a program starts.
SYSTEM_POLICIES = (_CRYPTO_POLICY, "/etc/gnutls/config")
_OFFER = TypeAdapter(tuple[str, list[str], list[str], list[tuple[str, str]]])


@dataclass(frozen=True)
class TlsOptions:
    """A program's effective TLS settings."""

    program: str
    #: The account that opens the files.
    user: str
    authority: str
    revocations: str
    #: The paths of a certificate and its key.
    server: tuple[str, str]
    client: tuple[str, str]
    verifies_clients: bool
    priority: str | None
    allowed_subjects: list[str] | None = None
    key_has_passphrase: bool = False
    #: Accounts that exist only to run the program, and so may read its keys as well.
    service_accounts: tuple[str, ...] = ()


def read(host: HostReader, settings: HostSettings, options: TlsOptions) -> None:
    offer = None
    with settings.reading(Rule.CIPHER_POLICY, Rule.PEERS_TRUSTED):
        offer = _offer(host, settings, options)
    with settings.reading(Rule.CERTIFICATE_VALID):
        _note_unreadable(host, settings, options)
    for _, key in (options.server, options.client):
        files.note_key(host, settings, key, [options.user, *options.service_accounts])
    with settings.reading(*RULES):
        endpoint = TlsEndpoint(
            options.program,
            options.authority,
            _blocks(host, options.authority, "CERTIFICATE"),
            _blocks(host, options.revocations, "X509 CRL"),
            _identity(host, settings, options, *options.server),
            _identity(host, settings, options, *options.client),
            options.verifies_clients,
            options.allowed_subjects,
            offer,
        )
        settings.tls.append(endpoint)
        settings.names = host.own_names


def _blocks(host: HostReader, path: str, label: str) -> str | None:
    """Returns one kind of PEM block, so that a private key in the same file stays on the host."""
    return host.from_file("sed", "-n", f"/^-----BEGIN {label}-----/,/^-----/p", "--", path)


def _identity(
    host: HostReader, settings: HostSettings, options: TlsOptions, path: str, key: str
) -> TlsIdentity:
    chain, public_key = _blocks(host, path, "CERTIFICATE"), None
    if chain is not None:
        with settings.reading(Rule.CERTIFICATE_VALID, Rule.PEERS_TRUSTED):
            command = ("openssl", "pkey", "-pubout", "-passin", "pass:", "-in", key)
            reply = host.attempt(*command)
            if reply.status == NOT_FOUND:
                raise UnreadableError("command-failed", command=command, error=reply.error)
            if reply.status == 0:
                public_key = reply.output
            elif options.key_has_passphrase and host.status(key):
                settings.note(Rule.CERTIFICATE_VALID, RuleStatus.WARN, "key-locked", path=key)
            else:
                settings.note(Rule.CERTIFICATE_VALID, RuleStatus.FAIL, "key-unusable", path=key)
    return TlsIdentity(path, chain, key, public_key)


def _note_unreadable(host: HostReader, settings: HostSettings, options: TlsOptions) -> None:
    if options.user == "root":
        return
    needs = dict.fromkeys((options.authority, *options.server, *options.client), "r")
    needs |= {str(folder): "x" for folder in PurePosixPath(options.authority).parents}
    for path, permission in needs.items():
        accounts = files.permitted(host, path, permission)
        if accounts and not accounts & {options.user, files.EVERYONE}:
            facts = {"program": options.program, "user": options.user, "path": path}
            settings.note(Rule.CERTIFICATE_VALID, RuleStatus.FAIL, "closed-to-user", **facts)


def _offer(host: HostReader, settings: HostSettings, options: TlsOptions) -> CipherOffer | None:
    # Systems with a crypto policy build QEMU and libvirt to follow it.
    has_policy = host.status(_CRYPTO_POLICY)
    built_in = f"@{options.program.upper()},SYSTEM" if has_policy else "NORMAL"
    priority = options.priority or built_in
    reply = host.ask("python3", "-ISBc", source(Path(gnutls_offer.__file__)), priority)
    if reply.status == gnutls_offer.INVALID_PRIORITY:
        facts = {"program": options.program, "priority": priority}
        settings.note(Rule.CIPHER_POLICY, RuleStatus.FAIL, "bad-priority", **facts)
        return None
    if reply.status:
        raise UnreadableError("no-gnutls", error=reply.error)
    version, protocols, groups, suites = _OFFER.validate_json(reply.output)
    # A program with certificates cannot negotiate the anonymous, PSK or SRP suites.
    suites = [suite for suite in suites if not re.search("ANON|PSK|SRP", suite[0])]
    ciphers = (re.sub(r"-(\d+)-", r"\1-", cipher.lower()) for _, cipher in suites)
    exchanges = [group.lower().replace("-", "") for group in groups]
    if any(exchange == "RSA" for exchange, _ in suites):
        exchanges.append("rsa")
    return CipherOffer(
        use=options.program,
        library=f"GnuTLS {version}",
        versions=[f"{name[:3]} {name[3:]}" for name in protocols if not name.startswith("DTLS")],
        ciphers=list(dict.fromkeys(ciphers)),
        key_exchanges=exchanges,
    )
