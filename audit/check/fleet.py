"""Reads the hosts side by side, and then judges each alone and against the others."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from secmig.audit.check import certificates, ciphers, peers, wording
from secmig.audit.check.targets import CheckTarget, host_name
from secmig.platforms.reading.host import HostReader
from secmig.platforms.reading.session import HostLostError, connected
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


def check(request: CheckRequest, stage: RolloutStage) -> tuple[CheckRecord, bool]:
    """Also returns whether every rule that is due at this stage of the rollout is met."""
    now = datetime.now(UTC).replace(microsecond=0)
    with ThreadPoolExecutor(HOSTS_AT_ONCE) as pool:
        results = pool.map(partial(_examine, request), request.targets)
        readings = dict(zip((each.destination for each in request.targets), results, strict=True))
    fleet = {name: reading.settings for name, reading in readings.items()}
    peers.note_pairs(fleet, datetime.now(UTC))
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


def _examine(request: CheckRequest, target: CheckTarget) -> _HostReading:
    others = [host_name(other.destination) for other in request.targets if other != target]
    failed = _HostReading()
    try:
        with (
            failed.settings.reading(*Rule),
            connected(target.destination, request.ssh_config, request.timeout_s) as session,
        ):
            host = HostReader(session, others)
            for reader in READERS:
                if settings := reader.read_settings(host):
                    return _judged(reader.name, settings, target, request.policy)
            failed.settings.cannot_tell(Rule, "no-platform")
    except HostLostError as error:
        failed.settings.cannot_tell(Rule, "lost", error=str(error))
    except _GARBLED as error:
        failed.settings.cannot_tell(Rule, "garbled", error=repr(error))
    return failed


def _judged(
    platform: str, settings: HostSettings, target: CheckTarget, policy: Policy
) -> _HostReading:
    reading = _HostReading(platform, settings)
    for endpoint in settings.tls:
        certificates.note_validity(settings, endpoint, datetime.now(UTC))
        peers.note_name(settings, endpoint, target.address)
        reading.certificates += certificates.inventory(endpoint)
    ciphers.note_policy(settings, policy)
    return reading
