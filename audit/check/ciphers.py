"""Checks the protocol versions and algorithms that a host offers against the cipher policy."""

from secmig.audit.check.observations import CheckedHost
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import CipherOffer, Rule, RuleStatus
from secmig.records.policy import Policy, Weakness

_RULE = Rule.CIPHER_POLICY
#: Weaknesses that GnuTLS's defaults allow, but only in a fallback from TLS 1.3.
_FALLBACKS = {Weakness.OBSOLETE_VERSION, Weakness.NO_FORWARD_SECRECY}


def offers(settings: HostSettings) -> list[CipherOffer]:
    offered = [endpoint.offer for endpoint in settings.tls if endpoint.offer]
    if settings.ssh:
        offered += [settings.ssh.offer, *(client.offer for client in settings.ssh.clients.values())]
    return list({offer.model_dump_json(): offer for offer in offered}.values())


def forbidden(offer: CipherOffer, policy: Policy) -> dict[Weakness, list[str]]:
    in_ssh = "SSH 2.0" in offer.versions
    judged = [(name, policy.version_weakness(name)) for name in offer.versions]
    judged += [(name, policy.cipher_weakness(name, in_ssh)) for name in offer.ciphers]
    judged += [(name, policy.exchange_weakness(name)) for name in offer.key_exchanges]
    judged += [(name, policy.mac_weakness(name)) for name in offer.macs]
    return {
        kind: [name for name, weakness in judged if weakness is kind] for _, kind in judged if kind
    }


def note_policy(host: CheckedHost, policy: Policy) -> None:
    for endpoint in host.settings.tls:
        if priority := endpoint.rejected_priority:
            program = endpoint.program
            host.note(_RULE, RuleStatus.FAIL, "bad-priority", program=program, priority=priority)
    for offer in offers(host.settings):
        weak = forbidden(offer, policy)
        names = [name for group in weak.values() for name in group]
        facts = {"use": offer.use, "policy": policy, "names": names, "weaknesses": list(weak)}
        is_fallback = weak.keys() <= _FALLBACKS and offer.versions[:1] == ["TLS 1.3"]
        if not weak:
            host.note(_RULE, RuleStatus.PASS, "ciphers-allowed", **facts)
        elif is_fallback and policy is Policy.DEFAULT:
            host.note(_RULE, RuleStatus.WARN, "weak-fallback", **facts)
        else:
            host.note(_RULE, RuleStatus.FAIL, "ciphers-forbidden", **facts)


def can_agree(client: CipherOffer | None, server: CipherOffer | None) -> bool:
    if not client or not server:
        return True
    parts = ("versions", "ciphers", "key_exchanges")
    return all(set(getattr(client, part)) & set(getattr(server, part)) for part in parts)
