"""Reads the hosts side by side, asks each about the others, and judges the answers."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from secmig.audit.check import certificates, ciphers, logins, peers, wording
from secmig.audit.check.targets import CheckTarget, host_name
from secmig.hosts.ssh_shell import HostLostError, connected
from secmig.platforms.reading.host import HostReader
from secmig.platforms.reading.settings import HostSettings
from secmig.platforms.table import READERS
from secmig.records.check import CertificateRecord, CheckRecord, HostCheck, Rule
from secmig.records.policy import Policy
from secmig.records.rollout import RolloutStage

HOSTS_AT_ONCE = 128
#: What parsing raises when a host's answer does not have the form that was asked for.
_GARBLED = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)


@dataclass(frozen=True)
class CheckRequest:
    targets: Sequence[CheckTarget]
    policy: Policy
    ssh_config: Path | None
    timeout_s: float


@dataclass
class _HostReading:
    platform: str | None = None
    settings: HostSettings = field(default_factory=HostSettings)
    certificates: list[CertificateRecord] = field(default_factory=list)
    #: The login, if it is still open for the questions about peers.
    host: HostReader | None = None


def check(request: CheckRequest, stage: RolloutStage) -> tuple[CheckRecord, bool]:
    """Also returns whether every rule that is due at this stage of the rollout is met."""
    now = datetime.now(UTC).replace(microsecond=0)
    with ExitStack() as kept_open, ThreadPoolExecutor(HOSTS_AT_ONCE) as pool:
        results = pool.map(partial(_read, request, kept_open), request.targets)
        readings = dict(zip((each.destination for each in request.targets), results, strict=True))
        fleet = {name: reading.settings for name, reading in readings.items()}
        ask = partial(_ask_about_peers, request, fleet)
        list(pool.map(ask, request.targets, (reading.host for reading in readings.values())))
    for target in request.targets:
        _judge(readings[target.destination], target, request.policy)
    peers.note_pairs(fleet)
    hosts = [
        HostCheck(
            host=name,
            platform=reading.platform,
            observations=list(dict.fromkeys(map(wording.finding, reading.settings.observations))),
            certificates=reading.certificates,
            ciphers=ciphers.offers(reading.settings),
        )
        for name, reading in readings.items()
    ]
    record = CheckRecord(
        started=now,
        secmig_version=version("secmig"),
        policy=request.policy,
        hosts=hosts,
        changes=[],
    )
    stages = list(RolloutStage)
    is_ready = all(
        seen.status.acceptable or stages.index(seen.due) > stages.index(stage)
        for settings in fleet.values()
        for seen in settings.observations
    )
    return record, is_ready


@contextmanager
def _guarded(settings: HostSettings, *rules: Rule) -> Iterator[None]:
    """Makes these rules unknown if the host is lost, or its answers make no sense."""
    try:
        with settings.reading(*rules):
            yield
    except HostLostError as error:
        settings.cannot_tell(rules, "lost", error=str(error))
    except _GARBLED as error:
        settings.cannot_tell(rules, "garbled", error=repr(error))


@contextmanager
def _logged_in(request: CheckRequest, target: CheckTarget) -> Iterator[HostReader]:
    others = [host_name(other.destination) for other in request.targets if other != target]
    with connected(target.destination, request.ssh_config, request.timeout_s) as session:
        yield HostReader(session, others)


def _read(request: CheckRequest, kept_open: ExitStack, target: CheckTarget) -> _HostReading:
    failed = _HostReading()
    with _guarded(failed.settings, *Rule), ExitStack() as login:
        host = login.enter_context(_logged_in(request, target))
        for reader in READERS:
            if settings := reader.read_settings(host):
                if len(request.targets) > HOSTS_AT_ONCE:
                    return _HostReading(reader.name, settings)
                kept_open.push(login.pop_all())
                return _HostReading(reader.name, settings, host=host)
        failed.settings.cannot_tell(Rule, "no-platform")
    return failed


def _ask_about_peers(
    request: CheckRequest,
    fleet: Mapping[str, HostSettings],
    target: CheckTarget,
    kept: HostReader | None,
) -> None:
    settings = fleet[target.destination]
    if settings.tls or settings.ssh:
        rule = Rule.CERTIFICATE_VALID if settings.tls else Rule.PEER_VERIFIED
        login = nullcontext(kept) if kept else _logged_in(request, target)
        with _guarded(settings, rule, Rule.PEERS_TRUSTED), login as host:
            peers.ask(host, fleet, target.destination, target.address)


def _judge(reading: _HostReading, target: CheckTarget, policy: Policy) -> None:
    settings = reading.settings
    with _guarded(settings, *Rule):
        for endpoint in settings.tls:
            certificates.note_validity(settings, endpoint, datetime.now(UTC))
            certificates.note_authorities(settings, endpoint)
            peers.note_name(settings, endpoint, target.address)
            reading.certificates += certificates.inventory(endpoint)
        if settings.ssh:
            logins.note_passwords(settings, settings.ssh)
        ciphers.note_policy(settings, policy)
