"""Reads the certificates, keys and ciphers of a program that uses GnuTLS."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from secmig.platforms.reading import files, gnutls
from secmig.platforms.reading.host import NOT_FOUND, HostReader, UnreadableError
from secmig.platforms.reading.settings import (
    HostSettings,
    SpareKey,
    TlsEndpoint,
    TlsIdentity,
    TlsSide,
)
from secmig.records.check import Rule, RuleStatus

RULES = (
    Rule.PEER_VERIFIED,
    Rule.CERTIFICATE_VALID,
    Rule.PEERS_TRUSTED,
    Rule.KEY_PROTECTED,
    Rule.CIPHER_POLICY,
)
#: oVirt's vdsm owns the keys that libvirt uses, and shares them through the group kvm.
_OVIRT_ACCOUNTS = ("vdsm", "qemu", "libvirt-qemu", "sanlock", "ovirtimg")


@dataclass(frozen=True)
class TlsFiles:
    """The paths that a program opens as a server, or as a client."""

    authority: str
    revocations: str
    #: The paths of each certificate and its key.
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class TlsOptions:
    """A program's effective TLS settings."""

    program: str
    #: The accounts that exist to run the program. The first opens the files.
    accounts: Sequence[str]
    server: TlsFiles
    client: TlsFiles
    verifies_clients: bool
    priority: str | None
    allowed_subjects: list[str] | None = None


def pairs_in_use(
    host: HostReader, certificate: str, key: str, numbering: str | None
) -> list[tuple[str, str]]:
    """Newer releases load up to four more pairs, whose names end as `numbering` has it."""
    pairs = [(certificate, key)] if host.status(certificate) else []
    for number in range(4):
        ending = f"{numbering}.pem".format(number)
        pair = certificate.removesuffix(".pem") + ending, key.removesuffix(".pem") + ending
        if not numbering or not host.status(pair[0]):
            break
        pairs.append(pair)
    return pairs or [(certificate, key)]


def read(host: HostReader, settings: HostSettings, options: TlsOptions) -> TlsEndpoint:
    endpoint = TlsEndpoint(
        options.program, options.accounts[0], options.verifies_clients, options.allowed_subjects
    )
    with settings.reading(Rule.CIPHER_POLICY, Rule.PEERS_TRUSTED, Rule.SETTINGS_IN_EFFECT):
        allowed = gnutls.expand(host, options.program, options.priority)
        endpoint.policy_files = [allowed.policy] if allowed.policy else []
        if allowed.suites:
            endpoint.offer = allowed.offer(options.program)
        else:
            facts = {"program": options.program, "priority": allowed.priority}
            settings.note(Rule.CIPHER_POLICY, RuleStatus.FAIL, "bad-priority", **facts)
    with settings.reading(Rule.KEY_PROTECTED, Rule.PEER_VERIFIED):
        endpoint.spare_keys = _read_access(host, settings, options)
    with settings.reading(*RULES):
        sides = {"server": options.server, "client": options.client}
        endpoint.sides = {role: _side(host, paths) for role, paths in sides.items()}
        settings.tls.append(endpoint)
    return endpoint


def public_key(host: HostReader, path: str) -> str | None:
    """Derives a private key's public half on the host. Returns None if the key cannot be used."""
    command = ("openssl", "pkey", "-pubout", "-passin", "pass:", "-in", path)
    if (reply := host.attempt(*command)).status == NOT_FOUND:
        raise UnreadableError("command-failed", command=command, error=reply.error)
    return None if reply.status else reply.output


def _side(host: HostReader, paths: TlsFiles) -> TlsSide:
    return TlsSide(
        paths.authority,
        _blocks(host, paths.authority, "CERTIFICATE"),
        _blocks(host, paths.revocations, "CRL"),
        [TlsIdentity(path, _blocks(host, path, "CERTIFICATE"), key) for path, key in paths.pairs],
    )


def _blocks(host: HostReader, path: str, label: str) -> str | None:
    """Returns one kind of PEM block, so that a private key in the same file stays on the host."""
    block = f"-----BEGIN (X509 )?{label}[^-]*-----[^-]*-----END [^-]*-----"
    blocks = host.from_file("grep", "-azoE", "-e", block, "--", path)
    return blocks and blocks.replace("\0", "\n")


def _read_access(host: HostReader, settings: HostSettings, options: TlsOptions) -> list[SpareKey]:
    """Notes who can read the keys and change the authorities, and returns the keys not in use."""
    sides = (options.server, options.client)
    keys = dict.fromkeys(key for side in sides for _, key in side.pairs)
    accounts = list(options.accounts)
    vdsm = host.account("vdsm")
    if vdsm and any((status := host.status(key)) and status.uid == vdsm.uid for key in keys):
        accounts = [*_OVIRT_ACCOUNTS, *accounts]
    for key in keys:
        files.note_key(host, settings, key, accounts)
    trusted = [path for side in sides for path in (side.authority, side.revocations)]
    files.note_writers(host, settings, trusted, accounts)
    public = (options.server.authority, options.server.pairs[0][0])
    spare_keys = []
    for path in _private_keys(host, {str(PurePosixPath(path).parent) for path in public}):
        if path not in keys:
            files.note_key(host, settings, path, accounts)
            readers = sorted(files.permitted(host, path) - {"root"})
            spare_keys.append(SpareKey(path, public_key(host, path), readers))
    return spare_keys


def _private_keys(host: HostReader, folders: Collection[str]) -> list[str]:
    """Lists the files in and below these folders that hold a private key."""
    pattern = "-----BEGIN [A-Z0-9 ]*PRIVATE KEY"
    command = ("grep", "-RlZE", "--devices=skip", "-e", pattern, "--", *sorted(folders))
    reply = host.attempt(*command)
    # A missing folder and a dangling link hold no key.
    errors = [line for line in reply.error.splitlines() if "No such file" not in line]
    if errors or reply.status > 2:
        raise UnreadableError("command-failed", command=command, error=reply.error)
    return sorted(reply.output.split("\0")[:-1])
