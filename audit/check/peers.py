"""Finds the pairs of hosts that would refuse each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from ipaddress import ip_address
from itertools import permutations

from secmig.audit.check import certificates, ciphers
from secmig.audit.check.targets import host_name
from secmig.platforms.reading.settings import HostSettings, SshClient, SshEndpoint, TlsEndpoint
from secmig.records.check import Rule, RuleStatus

_RULE = Rule.PEERS_TRUSTED


@dataclass(frozen=True)
class _Objection:
    topic: str
    program: str
    status: RuleStatus = RuleStatus.FAIL


def note_pairs(fleet: Mapping[str, HostSettings], now: datetime) -> None:
    """Gives all the hosts of one fault the same observation, so that it is reported once."""
    refusers: dict[tuple[_Objection, str], list[str]] = defaultdict(list)
    compared: dict[str, set[str]] = {name: set() for name in fleet}
    for owner, judge in permutations(fleet, 2):
        for objection in _objections(fleet, owner, judge, now):
            compared[owner].add(judge)
            if objection:
                refusers[objection, owner].append(judge)
    owners = defaultdict(list)
    for (objection, owner), judges in refusers.items():
        owners[objection, tuple(dict.fromkeys(judges))].append(owner)
    for (objection, refusing), refused in owners.items():
        facts = {"program": objection.program, "owners": refused, "judges": refusing}
        for name in {*refused, *refusing}:
            fleet[name].note(_RULE, objection.status, objection.topic, **facts)
    for name, settings in fleet.items():
        if not settings.tls and not settings.ssh:
            continue
        if compared[name] or len(fleet) == 1:
            facts = {"count": str(len(compared[name])), "others": str(len(fleet) - 1)}
            settings.note(_RULE, RuleStatus.PASS, "peers-accept", **facts)
        else:
            settings.note(_RULE, RuleStatus.UNKNOWN, "no-peer")


def _objections(
    fleet: Mapping[str, HostSettings], owner: str, judge: str, now: datetime
) -> Iterator[_Objection | None]:
    """Yields the result of each comparison that can be made, which is None where it holds."""
    ours, theirs = fleet[owner], fleet[judge]
    for endpoint in ours.tls:
        if endpoint.program in theirs.unused:
            yield _Objection("peer.unused", endpoint.program)
        for other in theirs.tls:
            if other.program == endpoint.program:
                yield _tls_objection(endpoint, other, now)
    if ours.ssh and theirs.ssh:
        if client := _client_for(ours.ssh, judge, theirs):
            yield _login_objection(client, theirs.ssh)
        if client := _client_for(theirs.ssh, owner, ours):
            yield _host_key_objection(client, ours.ssh)


def _tls_objection(owner: TlsEndpoint, judge: TlsEndpoint, now: datetime) -> _Objection | None:
    for role in ("server", "client") if judge.verifies_clients else ("server",):
        if reason := certificates.distrust(owner, role, judge, now):
            return _Objection(f"peer.{reason}", owner.program)
    if not ciphers.can_agree(owner.offer, judge.offer):
        return _Objection("peer.no-cipher", owner.program)
    return None


def _client_for(endpoint: SshEndpoint, destination: str, peer: HostSettings) -> SshClient | None:
    names = (host_name(destination), *(name.partition(".")[0] for name in peer.names[:1]))
    return next((endpoint.clients[name] for name in names if name in endpoint.clients), None)


def _login_objection(client: SshClient, server: SshEndpoint) -> _Objection | None:
    if not ciphers.can_agree(client.offer, server.offer):
        return _Objection("peer.no-cipher", "SSH")
    if server.authorized_keys is None or not client.identities:
        return _Objection("peer.login-unseen", "SSH", RuleStatus.UNKNOWN)
    if not client.identities & server.authorized_keys:
        return _Objection("peer.not-authorized", "SSH")
    return None


def _host_key_objection(client: SshClient, server: SshEndpoint) -> _Objection | None:
    if client.known_keys is None or not server.host_keys:
        return _Objection("peer.host-key-unseen", "SSH", RuleStatus.UNKNOWN)
    if not client.known_keys:
        status = RuleStatus.FAIL if client.strict else RuleStatus.WARN
        return _Objection("peer.host-key-unknown", "SSH", status)
    if not client.known_keys & server.host_keys:
        return _Objection("peer.host-key-changed", "SSH")
    return None


def note_name(settings: HostSettings, endpoint: TlsEndpoint, address: str | None) -> None:
    """Notes a server certificate that lacks the name or address which a sender dials."""
    if not (chain := certificates.parse(endpoint.server.chain)):
        return
    certified = certificates.names(chain[0])
    dialled = settings.dialled.get(endpoint.program) or address
    wanted = [dialled] if dialled else settings.names
    if not any(_matches(pattern, name) for pattern in certified for name in wanted):
        facts = {"path": endpoint.server.path, "names": certified, "dialled": dialled}
        if dialled:
            settings.note(_RULE, RuleStatus.FAIL, "lacks-address", **facts)
        else:
            settings.note(_RULE, RuleStatus.WARN, "names-another", **facts)


def _matches(pattern: str, name: str) -> bool:
    with suppress(ValueError):
        return str(ip_address(name)) == pattern
    return pattern.lower() in (name.lower(), f"*.{name.lower().partition('.')[2]}")
