"""Reads the certificates, keys and ciphers of a program that uses GnuTLS."""

from collections.abc import Collection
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
from secmig.records.check import Rule

RULES = (
    Rule.PEER_VERIFIED,
    Rule.CERTIFICATE_VALID,
    Rule.PEERS_TRUSTED,
    Rule.KEY_PROTECTED,
    Rule.CIPHER_POLICY,
)
#: oVirt's vdsm owns the keys that libvirt uses, and shares them through the group kvm.
_OVIRT_ACCOUNTS = ("vdsm", "qemu", "libvirt-qemu", "sanlock", "ovirtimg")


def identities(
    host: HostReader, certificate: str, key: str, numbering: str | None
) -> list[TlsIdentity]:
    """Newer releases load up to four more pairs, whose names end as `numbering` has it."""
    in_use = [TlsIdentity(certificate, key)] if host.status(certificate) else []
    for number in range(4):
        ending = f"{numbering}.pem".format(number)
        path = certificate.removesuffix(".pem") + ending
        if not numbering or not host.status(path):
            break
        in_use.append(TlsIdentity(path, key.removesuffix(".pem") + ending))
    return in_use or [TlsIdentity(certificate, key)]


def read(host: HostReader, settings: HostSettings, endpoint: TlsEndpoint) -> dict[str, TlsSide]:
    """Fills in the endpoint from its files. Returns its sides, or none if a file is unreadable."""
    with settings.reading(Rule.CIPHER_POLICY, Rule.PEERS_TRUSTED, Rule.SETTINGS_IN_EFFECT):
        allowed = gnutls.expand(host, endpoint.program, endpoint.priority)
        endpoint.policy_files = [allowed.policy] if allowed.policy else []
        if allowed.suites:
            endpoint.offer = allowed.offer(endpoint.program)
        else:
            endpoint.rejected_priority = allowed.priority
    with settings.reading(Rule.KEY_PROTECTED, Rule.PEER_VERIFIED):
        endpoint.spare_keys = _read_access(host, settings, endpoint)
    with settings.reading(*RULES):
        for side in endpoint.sides.values():
            side.authorities = _blocks(host, side.authority_path, "CERTIFICATE")
            side.revocations = _blocks(host, side.revocations_path, "CRL")
            for identity in side.identities:
                identity.chain = _blocks(host, identity.path, "CERTIFICATE")
        settings.tls.append(endpoint)
        return endpoint.sides
    return {}


def public_key(host: HostReader, path: str) -> str | None:
    """Derives a private key's public half on the host. Returns None if the key cannot be used."""
    command = ("openssl", "pkey", "-pubout", "-passin", "pass:", "-in", path)
    if (reply := host.attempt(*command)).status == NOT_FOUND:
        raise UnreadableError("command-failed", command=command, error=reply.error)
    return None if reply.status else reply.output


def _blocks(host: HostReader, path: str, label: str) -> str | None:
    """Returns one kind of PEM block, so that a private key in the same file stays on the host."""
    block = f"-----BEGIN (X509 )?{label}[^-]*-----[^-]*-----END [^-]*-----"
    blocks = host.from_file("grep", "-azoE", "-e", block, "--", path)
    return blocks and blocks.replace("\0", "\n")


def _read_access(host: HostReader, settings: HostSettings, endpoint: TlsEndpoint) -> list[SpareKey]:
    """Reads who can read the keys and change the authorities, and returns the keys not in use."""
    sides, server = endpoint.sides.values(), endpoint.sides["server"]
    keys = dict.fromkeys(identity.key_path for side in sides for identity in side.identities)
    accounts, vdsm = endpoint.accounts, host.account("vdsm")
    if vdsm and any((status := host.status(key)) and status.uid == vdsm.uid for key in keys):
        accounts = [*_OVIRT_ACCOUNTS, *accounts]
    for key in keys:
        files.read_key(host, settings, key, accounts)
    trusted = [path for side in sides for path in (side.authority_path, side.revocations_path)]
    files.read_writers(host, settings, trusted, accounts)
    public = (server.authority_path, server.identities[0].path)
    spare_keys = []
    for path in _private_keys(host, {str(PurePosixPath(path).parent) for path in public}):
        if path not in keys:
            files.read_key(host, settings, path, accounts)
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
