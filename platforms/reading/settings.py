"""What was read from one host. `audit/check/` judges it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from secmig.platforms.reading.host import UnreadableError
from secmig.records.check import CipherOffer, Rule


@dataclass(frozen=True)
class FileAccess:
    """Who can read a private key, or replace a file that says whom the host trusts."""

    path: str
    #: The account that the file belongs to, or should.
    owner: str
    accounts: list[str]
    #: Those of the accounts that are neither root nor the program's own.
    strangers: list[str]
    #: A folder above the file that none of the strangers can enter.
    closed_folder: str | None


@dataclass(frozen=True)
class DaemonState:
    name: str
    #: The rules that hold only if the daemon has loaded its files.
    rules: Sequence[Rule] = ()
    #: When it last read its files, or None if it is not running.
    loaded_at: float | None = None
    #: When each of those files last changed.
    changed_at: Mapping[str, float] = field(default_factory=dict)
    starts_on_demand: bool = False


@dataclass
class TlsIdentity:
    path: str
    key_path: str
    #: The certificate and any intermediates as PEM, or None if the file is missing.
    chain: str | None = None
    #: The key's public half as PEM. Empty if the key is unusable, and None if it was not derived.
    public_key: str | None = None


@dataclass(frozen=True)
class ChainVerdict:
    """What a host's GnuTLS says of a chain of certificates."""

    refusal: str | None
    subject: str
    #: Whether the certificate has the name that senders dial to reach that host.
    has_name: bool


@dataclass
class TlsSide:
    """What a program shows and trusts as a server, or as a client."""

    authority_path: str
    revocations_path: str
    identities: list[TlsIdentity]
    authorities: str | None = None
    revocations: str | None = None
    #: Whether the program itself was seen to load these files.
    is_loaded: bool = False
    #: The program's reason for not loading them.
    refusal: str | None = None
    #: The verdict on each chain in the fleet, under these authorities.
    verdicts: dict[str, ChainVerdict] = field(default_factory=dict)


@dataclass(frozen=True)
class SpareKey:
    """A private key that lies among a program's certificates, and that it does not use."""

    path: str
    public_key: str | None
    #: The accounts other than root that can read it.
    readers: list[str]


@dataclass
class TlsEndpoint:
    #: The program that speaks TLS. Only endpoints of the same program meet.
    program: str
    #: The accounts that exist to run the program. The first opens the files.
    accounts: list[str]
    #: By role, which is "server" or "client".
    sides: dict[str, TlsSide]
    verifies_clients: bool
    priority: str | None
    #: Patterns for the subjects of the clients that it accepts, or None for any.
    allowed_subjects: list[str] | None = None
    #: Whether the host's GnuTLS has answered for both sides.
    has_verdicts: bool = False
    spare_keys: list[SpareKey] = field(default_factory=list)
    offer: CipherOffer | None = None
    #: The priority string, if GnuTLS rejects it.
    rejected_priority: str | None = None
    #: The files of GnuTLS's own settings, which the program reads when it starts.
    policy_files: list[str] = field(default_factory=list)


#: What `sshd -T` or `ssh -G` prints, by option. An option that is not printed has no values.
SshOptions = Mapping[str, list[str]]


@dataclass(frozen=True)
class SshRoute:
    source: str
    destination: str
    port: str


@dataclass(frozen=True)
class SshLogin:
    """What sshd applies to root's login from one peer."""

    address: str
    #: The peer's name if sshd looks names up, and otherwise its address.
    name: str
    options: SshOptions
    authorized_lines: list[str]


@dataclass(frozen=True)
class SshClient:
    """How root's ssh would connect to one peer. Keys are in base64."""

    offer: CipherOffer
    identities: set[str]
    #: None where a certificate authority vouches for host keys.
    known_keys: set[str] | None
    #: Whether it refuses a host that it does not know, and does not ask.
    strict: bool
    #: None if the peer's name does not resolve, or the connection goes through a proxy.
    route: SshRoute | None


@dataclass
class SshEndpoint:
    offer: CipherOffer
    host_keys: set[str]
    clients: Mapping[str, SshClient]
    #: The arguments with which the running sshd overrides its files.
    arguments: list[str]
    #: The options that hold for root where no `Match` block names the address.
    options: SshOptions
    root_groups: list[str]
    #: Whether the platform's migration forwards a socket.
    forwards: bool = False
    #: The host's address on the platform's migration network, if it has one.
    migration_address: str | None = None
    logins: dict[SshRoute, SshLogin] = field(default_factory=dict)


@dataclass
class HostSettings:
    #: Why the evidence for some rules could not be read.
    unread: list[tuple[Sequence[Rule], UnreadableError]] = field(default_factory=list)
    keys: list[FileAccess] = field(default_factory=list)
    trusted_files: list[FileAccess] = field(default_factory=list)
    daemons: list[DaemonState] = field(default_factory=list)
    tls: list[TlsEndpoint] = field(default_factory=list)
    #: The programs that could speak TLS, but have no certificates and need none.
    unused: set[str] = field(default_factory=set)
    ssh: SshEndpoint | None = None
    #: The values of `StrictHostKeyChecking` with which root's ssh would dial its peers.
    host_key_checking: list[str] = field(default_factory=list)
    #: By program, the name or address that the platform tells senders to dial.
    dialled: dict[str, str] = field(default_factory=dict)
    #: What senders dial unless the platform or their caller gives another name.
    default_name: str | None = None

    @contextmanager
    def reading(self, *rules: Rule) -> Iterator[None]:
        """Records an unreadable answer as missing evidence for these rules, and carries on."""
        try:
            yield
        except UnreadableError as error:
            self.unread.append((rules, error))
