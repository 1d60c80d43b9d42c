"""Finds the pairs of hosts that would reject each other's certificates, keys or ciphers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import permutations

from secmig.audit.check import ciphers, logins, pem
from secmig.audit.check.observations import CheckedHost
from secmig.audit.check.targets import host_name
from secmig.platforms.reading import gnutls, ssh
from secmig.platforms.reading.host import HostReader
from secmig.platforms.reading.settings import (
    HostSettings,
    SshClient,
    SshEndpoint,
    SshRoute,
    TlsEndpoint,
)
from secmig.records.check import Rule, RuleStatus
from secmig.records.rollout import RolloutStage

_RULE = Rule.PEERS_TRUSTED
_Fleet = Mapping[str, HostSettings]


@dataclass(frozen=True)
class _Rejection:
    topic: str
    program: str
    status: RuleStatus = RuleStatus.FAIL
    #: GnuTLS's error text, the rejected subject, or the sshd option that blocks the login.
    reason: str = ""


_NOT_ASKED = _Rejection("peer.not-asked", "SSH", RuleStatus.UNKNOWN)


def ask(host: HostReader, fleet: _Fleet, name: str, address: str | None) -> None:
    """Verifies all chains with this host's GnuTLS, and reads its sshd settings for each peer."""
    settings = fleet[name]
    for endpoint in settings.tls:
        chains = {
            identity.chain
            for peer in fleet.values()
            for other in peer.tls
            for side in other.sides.values()
            for identity in side.identities
            if identity.chain and other.program == endpoint.program
        }
        dialled = _dialled_name(settings, endpoint, address)
        with settings.reading(Rule.CERTIFICATE_VALID, _RULE):
            for side in endpoint.sides.values():
                side.verdicts = gnutls.verify(host, side, sorted(chains), dialled)
            endpoint.has_verdicts = True
    if server := settings.ssh:
        for route in (route for peer in fleet for route in _routes(fleet, peer, name)):
            with settings.reading(Rule.PEER_VERIFIED, _RULE):
                server.logins[route] = ssh.login(host, settings, server, route)


def note_pairs(hosts: Mapping[str, CheckedHost]) -> None:
    """Records whether each pair of hosts trusts each other. A shared fault is reported once."""
    fleet = {name: host.settings for name, host in hosts.items()}
    rejected_by: dict[tuple[_Rejection, str], list[str]] = defaultdict(list)
    compared: dict[str, set[str]] = {name: set() for name in fleet}
    for owner, checker in permutations(fleet, 2):
        for rejection in _rejections(fleet, owner, checker):
            compared[owner].add(checker)
            if rejection:
                rejected_by[rejection, owner].append(checker)
    owners = defaultdict(list)
    for (rejection, owner), checkers in rejected_by.items():
        owners[rejection, tuple(dict.fromkeys(checkers))].append(owner)
    for (rejection, refusing), refused in owners.items():
        facts = {"program": rejection.program, "reason": rejection.reason}
        for name in {*refused, *refusing}:
            hosts[name].note(
                _RULE, rejection.status, rejection.topic, owners=refused, judges=refusing, **facts
            )
    for name, settings in fleet.items():
        if not settings.tls and not settings.ssh:
            continue
        if compared[name] or len(fleet) == 1:
            facts = {"count": str(len(compared[name])), "others": str(len(fleet) - 1)}
            hosts[name].note(_RULE, RuleStatus.PASS, "peers-accept", **facts)
        else:
            hosts[name].note(_RULE, RuleStatus.UNKNOWN, "no-peer")


def _rejections(fleet: _Fleet, owner: str, checker: str) -> Iterator[_Rejection | None]:
    """Yields why `checker` would reject `owner` in each comparison, or None if it would not."""
    ours, theirs = fleet[owner], fleet[checker]
    for endpoint in ours.tls:
        if endpoint.program in theirs.unused:
            yield _Rejection("peer.unused", endpoint.program)
        for other in theirs.tls:
            if other.program == endpoint.program and other.has_verdicts:
                yield _tls_rejection(endpoint, other)
    if ours.ssh and theirs.ssh:
        if client := _client_for(ours.ssh, checker, theirs):
            if not client.route:
                yield _NOT_ASKED
            for route in _routes(fleet, owner, checker):
                yield _login_rejection(client, theirs.ssh, route)
        if client := _client_for(theirs.ssh, owner, ours):
            yield _host_key_rejection(client, ours.ssh)


def _tls_rejection(owner: TlsEndpoint, checker: TlsEndpoint) -> _Rejection | None:
    for role, side in owner.sides.items():
        is_verified = role == "server" or checker.verifies_clients
        chains = [identity.chain for identity in side.identities if identity.chain]
        if side.refusal or (is_verified and not chains):
            return _Rejection("peer.unusable", owner.program)
        if not is_verified:
            continue
        verifier = checker.sides["client" if role == "server" else "server"]
        verdicts = [verifier.verdicts[chain] for chain in chains]
        if refusals := [verdict.refusal for verdict in verdicts if verdict.refusal]:
            # Only a handshake shows which of several certificates is chosen.
            status = RuleStatus.FAIL if len(refusals) == len(chains) else RuleStatus.UNKNOWN
            return _Rejection("peer.not-verified", owner.program, status, refusals[0])
        if role == "client" and (patterns := checker.allowed_subjects) is not None:
            for verdict in verdicts:
                if not any(fnmatchcase(verdict.subject, pattern) for pattern in patterns):
                    return _Rejection("peer.not-listed", owner.program, reason=verdict.subject)
    if not ciphers.can_agree(owner.offer, checker.offer):
        return _Rejection("peer.no-cipher", owner.program)
    return None


def _client_for(endpoint: SshEndpoint, destination: str, peer: HostSettings) -> SshClient | None:
    names = (host_name(destination), (peer.default_name or "").partition(".")[0])
    return next((endpoint.clients[name] for name in names if name in endpoint.clients), None)


def _routes(fleet: _Fleet, sender: str, receiver: str) -> list[SshRoute]:
    """Lists the connections that one host's migration makes to another's sshd."""
    ours, theirs = fleet[sender].ssh, fleet[receiver].ssh
    if sender == receiver or not ours or not theirs:
        return []
    client = _client_for(ours, receiver, fleet[receiver])
    if not client or not client.route:
        return []
    if ours.migration_address and theirs.migration_address:
        addresses = ours.migration_address, theirs.migration_address
        return [client.route, SshRoute(*addresses, client.route.port)]
    return [client.route]


def _login_rejection(client: SshClient, server: SshEndpoint, route: SshRoute) -> _Rejection | None:
    if not ciphers.can_agree(client.offer, server.offer):
        return _Rejection("peer.no-cipher", "SSH")
    if not (login := server.logins.get(route)):
        return _NOT_ASKED
    if option := next(logins.blocking_options(server, login), None):
        return _Rejection("peer.kept-out", "SSH", reason=option)
    if any(logins.admits_key(server, login, key) for key in client.identities):
        return None
    others = login.options["authorizedkeyscommand"] + login.options["trustedusercakeys"]
    if set(others) != {"none"} or not client.identities:
        return _Rejection("peer.login-unseen", "SSH", RuleStatus.UNKNOWN)
    return _Rejection("peer.not-authorized", "SSH")


def _host_key_rejection(client: SshClient, server: SshEndpoint) -> _Rejection | None:
    if client.known_keys is None or not server.host_keys:
        return _Rejection("peer.host-key-unseen", "SSH", RuleStatus.UNKNOWN)
    if not client.known_keys:
        status = RuleStatus.FAIL if client.strict else RuleStatus.WARN
        return _Rejection("peer.host-key-unknown", "SSH", status)
    if not client.known_keys & server.host_keys:
        return _Rejection("peer.host-key-changed", "SSH")
    return None


def _dialled_name(settings: HostSettings, endpoint: TlsEndpoint, address: str | None) -> str:
    return settings.dialled.get(endpoint.program) or address or settings.default_name or ""


def note_name(host: CheckedHost, endpoint: TlsEndpoint, address: str | None) -> None:
    """Flags a server certificate that lacks the name or address that the source connects to."""
    server, dialled = endpoint.sides["server"], _dialled_name(host.settings, endpoint, address)
    for identity in server.identities:
        verdict, chain = server.verdicts.get(identity.chain or ""), pem.certificates(identity.chain)
        if not verdict or not chain or verdict.has_name:
            continue
        facts = {"path": identity.path, "names": pem.names(chain[0]), "dialled": dialled}
        if endpoint.program in host.settings.dialled:
            host.note(_RULE, RuleStatus.FAIL, "lacks-address", RolloutStage.TLS, **facts)
        elif address:
            host.note(_RULE, RuleStatus.FAIL, "lacks-address", **facts)
        else:
            host.note(_RULE, RuleStatus.WARN, "names-another", **facts)
