"""What was read from one host. The check judges its certificates and ciphers later."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from secmig.platforms.reading.host import HostReader, UnreadableError
from secmig.records.check import CipherOffer, Rule, RuleStatus
from secmig.records.rollout import RolloutStage


@dataclass(frozen=True)
class Observation:
    rule: Rule
    status: RuleStatus
    #: The entry of a `findings.toml` that words the facts.
    topic: str
    facts: Mapping[str, object]
    #: The stage of the rollout by which it must be acceptable.
    due: RolloutStage


@dataclass(frozen=True)
class TlsIdentity:
    path: str
    #: The certificate and any intermediates as PEM, or None if the file is missing.
    chain: str | None
    key_path: str
    #: The public half of the private key as PEM, or None if it could not be derived.
    public_key: str | None


@dataclass(frozen=True)
class TlsEndpoint:
    #: The program that speaks TLS. Only endpoints of the same program meet.
    program: str
    authority_path: str
    authorities: str | None
    revocations: str | None
    server: TlsIdentity
    client: TlsIdentity
    verifies_clients: bool
    #: Patterns for the subjects of the clients that it accepts, or None for any.
    allowed_subjects: list[str] | None
    offer: CipherOffer | None


@dataclass(frozen=True)
class SshClient:
    """How root's ssh would connect to one peer. Keys are in base64."""

    offer: CipherOffer
    identities: set[str]
    #: None where a certificate authority vouches for host keys.
    known_keys: set[str] | None
    #: Whether it refuses a host that it does not know, and does not ask.
    strict: bool


@dataclass(frozen=True)
class SshEndpoint:
    offer: CipherOffer
    host_keys: set[str]
    #: None where a command or a certificate authority also admits keys.
    authorized_keys: set[str] | None
    clients: Mapping[str, SshClient]


@dataclass
class HostSettings:
    observations: list[Observation] = field(default_factory=list)
    tls: list[TlsEndpoint] = field(default_factory=list)
    #: The programs that could speak TLS, but have no certificates and need none.
    unused: set[str] = field(default_factory=set)
    ssh: SshEndpoint | None = None
    #: The host's names and addresses.
    names: list[str] = field(default_factory=list)
    #: By program, the name or address that the platform tells senders to dial.
    dialled: dict[str, str] = field(default_factory=dict)
    #: What senders dial unless the platform or their caller gives another name.
    default_name: str | None = None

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

    @contextmanager
    def reading(self, *rules: Rule) -> Iterator[None]:
        """Makes these rules unknown if something inside cannot be read."""
        try:
            yield
        except UnreadableError as error:
            self.cannot_tell(rules, error.topic, **error.facts)


class SettingsReader(Protocol):
    name: str

    def read_settings(self, host: HostReader) -> HostSettings | None:
        """Returns None if the host does not run this platform."""
