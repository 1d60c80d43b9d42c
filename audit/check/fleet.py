"""Runs the fleet check: reads all hosts in parallel, tests their mutual trust, and judges them."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from secmig.audit.check import certificates, ciphers, files, logins, peers, wording
from secmig.audit.check.observations import CheckedHost
from secmig.audit.check.platforms import JUDGES
from secmig.audit.check.targets import CheckTarget, host_name
from secmig.hosts.profiles import SshProfile
from secmig.hosts.ssh import LOGIN_FIX, HostLostError, shell_session
from secmig.platforms.reading.host import HostReader
from secmig.platforms.reading.settings import HostSettings
from secmig.platforms.table import READERS
from secmig.records.check import CheckRecord, HostCheck, Rule
from secmig.records.policy import Policy
from secmig.records.rollout import RolloutStage

HOSTS_AT_ONCE = 128
#: The exceptions that parsing raises on a host's malformed output.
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


def check(request: CheckRequest, stage: RolloutStage) -> tuple[CheckRecord, bool]:
    """Checks every host. Returns the record, and whether this stage of the rollout is done."""
    now, targets = datetime.now(UTC).replace(microsecond=0), request.targets
    with ExitStack() as kept_open, ThreadPoolExecutor(HOSTS_AT_ONCE) as pool:
        read, sessions = zip(*pool.map(partial(_read, request, kept_open), targets), strict=True)
        fleet = dict(zip((target.destination for target in targets), read, strict=True))
        settings = {name: host.settings for name, host in fleet.items()}
        list(pool.map(partial(_ask_about_peers, request, settings), targets, read, sessions))
    for target in targets:
        _judge(fleet[target.destination], target, request.policy)
    peers.note_pairs(fleet)
    hosts = [
        HostCheck(
            host=name,
            platform=host.platform,
            observations=list(dict.fromkeys(map(wording.finding, host.observations))),
            certificates=host.certificates,
            ciphers=ciphers.offers(host.settings),
        )
        for name, host in fleet.items()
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
        observation.status.acceptable or stages.index(observation.due) > stages.index(stage)
        for host in fleet.values()
        for observation in host.observations
    )
    return record, is_ready


@contextmanager
def _unknown_on_error(host: CheckedHost, *rules: Rule) -> Iterator[None]:
    """Marks `rules` unknown if the block loses the connection or cannot parse a host's output."""
    try:
        with host.settings.reading(*rules):
            yield
    except HostLostError as error:
        host.cannot_tell(rules, "lost", error=str(error), login_fix=LOGIN_FIX.format("HOST"))
    except _GARBLED as error:
        host.cannot_tell(rules, "garbled", error=repr(error))


@contextmanager
def _logged_in(request: CheckRequest, target: CheckTarget) -> Iterator[HostReader]:
    others = [host_name(other.destination) for other in request.targets if other != target]
    with shell_session(
        SshProfile(target.destination, request.ssh_config), request.timeout_s
    ) as session:
        yield HostReader(session, others)


def _read(
    request: CheckRequest, kept_open: ExitStack, target: CheckTarget
) -> tuple[CheckedHost, HostReader | None]:
    """Reads a host's settings. Also returns its open session, unless the fleet is too large."""
    failed = CheckedHost()
    with _unknown_on_error(failed, *Rule), ExitStack() as login:
        host = login.enter_context(_logged_in(request, target))
        for platform, read_settings in READERS:
            if settings := read_settings(host):
                if len(request.targets) > HOSTS_AT_ONCE:
                    return CheckedHost(settings, platform), None
                kept_open.push(login.pop_all())
                return CheckedHost(settings, platform), host
        failed.cannot_tell(Rule, "no-platform")
    return failed, None


def _ask_about_peers(
    request: CheckRequest,
    fleet: Mapping[str, HostSettings],
    target: CheckTarget,
    checked: CheckedHost,
    kept_login: HostReader | None,
) -> None:
    settings = checked.settings
    if settings.tls or settings.ssh:
        rule = Rule.CERTIFICATE_VALID if settings.tls else Rule.PEER_VERIFIED
        login = nullcontext(kept_login) if kept_login else _logged_in(request, target)
        with _unknown_on_error(checked, rule, Rule.PEERS_TRUSTED), login as host:
            peers.ask(host, fleet, target.destination, target.address)


def _judge(host: CheckedHost, target: CheckTarget, policy: Policy) -> None:
    settings = host.settings
    for rules, error in settings.unread:
        host.cannot_tell(rules, error.topic, **error.facts)
    with _unknown_on_error(host, *Rule):
        if host.platform:
            JUDGES[host.platform](host, settings)
        files.note_daemons(host)
        files.note_access(host)
        logins.note_host_key_checking(host)
        for endpoint in settings.tls:
            certificates.note_validity(host, endpoint, datetime.now(UTC))
            certificates.note_authorities(host, endpoint)
            peers.note_name(host, endpoint, target.address)
            host.certificates += certificates.inventory(endpoint)
        if settings.ssh:
            logins.note_passwords(host, settings.ssh)
        ciphers.note_policy(host, policy)
