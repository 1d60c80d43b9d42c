"""Defines the record of one check of a fleet's hosts."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, Field, computed_field

from secmig.records.display.text import printable
from secmig.records.policy import Policy
from secmig.records.trial import Record

#: Format 1 has no `format`, `skipped` or `is_new`.
FORMAT = 2


HostText = Annotated[str, AfterValidator(printable)]


class Rule(StrEnum):
    ENCRYPTION_REQUIRED = "encryption-required"
    PEER_VERIFIED = "peer-verified"
    CERTIFICATE_VALID = "certificate-valid"
    PEERS_TRUSTED = "peers-trusted"
    KEY_PROTECTED = "key-protected"
    SETTINGS_IN_EFFECT = "settings-in-effect"
    CONTROL_CHANNEL = "control-channel"
    CIPHER_POLICY = "cipher-policy"


class RuleStatus(StrEnum):
    """Lists the statuses from best to worst."""

    PASS = "pass"
    WARN = "warn"
    UNKNOWN = "unknown"
    FAIL = "fail"

    @property
    def acceptable(self) -> bool:
        return self in (RuleStatus.PASS, RuleStatus.WARN)


def worst(statuses: Iterable[RuleStatus]) -> RuleStatus:
    return max(statuses, key=list(RuleStatus).index, default=RuleStatus.UNKNOWN)


class RuleFinding(Record):
    rule: Rule
    status: RuleStatus
    detail: HostText
    fix: HostText | None


class CertificateRecord(Record):
    path: HostText
    #: Such as "QEMU server". The use of a certificate authority ends in "authority".
    use: HostText
    subject: HostText
    issuer: HostText
    names: list[HostText]
    key: HostText
    not_before: AwareDatetime
    not_after: AwareDatetime
    sha256: HostText
    #: An authority that `--since` found to be new, and that nobody has accepted yet.
    is_new: bool = False


class CipherOffer(Record):
    """Says what one end of a connection can negotiate, in its order of preference."""

    use: HostText
    library: HostText
    versions: list[HostText]
    ciphers: list[HostText]
    key_exchanges: list[HostText]
    macs: list[HostText] = Field(default_factory=list)


class HostCheck(Record):
    host: HostText
    platform: HostText | None
    #: Each thing that was seen. A rule can have several.
    observations: list[RuleFinding]
    certificates: list[CertificateRecord]
    ciphers: list[CipherOffer]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> RuleStatus:
        return worst(seen.status for seen in self.observations)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def findings(self) -> list[RuleFinding]:
        """Gives one finding for each rule that applies to the host's platform."""
        groups = ([seen for seen in self.observations if seen.rule is rule] for rule in Rule)
        return [_merged(group) for group in groups if group]


def _merged(observations: list[RuleFinding]) -> RuleFinding:
    shown = [seen for seen in observations if seen.status is not RuleStatus.PASS] or observations
    return RuleFinding(
        rule=shown[0].rule,
        status=worst(seen.status for seen in shown),
        detail=" ".join(seen.detail for seen in shown),
        fix=" ".join(dict.fromkeys(seen.fix for seen in shown if seen.fix)) or None,
    )


class HostChange(Record):
    host: HostText
    what: HostText
    before: HostText | None
    after: HostText | None


class CheckRecord(Record):
    format: int = FORMAT
    started: AwareDatetime
    secmig_version: HostText
    policy: Policy
    hosts: list[HostCheck]
    changes: list[HostChange]
    #: When the newest earlier check began. A host that it could not read is compared further back.
    since: AwareDatetime | None = None
    #: Why each earlier record that could not be used was skipped.
    skipped: list[HostText] = Field(default_factory=list)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> RuleStatus:
        return worst(host.verdict for host in self.hosts)
