"""Collects what the check concludes about one host."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import CertificateRecord, Rule, RuleStatus
from secmig.records.rollout import RolloutStage


@dataclass(frozen=True)
class Observation:
    rule: Rule
    status: RuleStatus
    #: The key of the message template, under `findings/`, that is rendered with `facts`.
    topic: str
    facts: Mapping[str, object]
    #: The rollout stage from which an unacceptable status makes the fleet not ready.
    due: RolloutStage


@dataclass
class CheckedHost:
    settings: HostSettings = field(default_factory=HostSettings)
    #: None if the host could not be read, or runs no platform that secmig knows.
    platform: str | None = None
    certificates: list[CertificateRecord] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)

    def note(
        self,
        rule: Rule,
        status: RuleStatus,
        topic: str,
        due: RolloutStage = RolloutStage.CERTIFICATES,
        /,
        **facts: object,
    ) -> None:
        self.observations.append(Observation(rule, status, topic, facts, due))

    def cannot_tell(self, rules: Iterable[Rule], topic: str, /, **facts: object) -> None:
        for rule in rules:
            self.note(rule, RuleStatus.UNKNOWN, topic, **facts)
