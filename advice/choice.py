"""Ranks the measured configurations, and finds settings that are safe for every VM in the list."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from secmig.advice.drain import TIE
from secmig.advice.evidence import with_audited_pauses
from secmig.advice.fit import ASSUMED_SWITCHOVER_S, QEMU_LIMIT_MS, Case, Fit
from secmig.advice.link import throughput
from secmig.advice.migrations import Evidence
from secmig.advice.prediction import Prediction, Predictor
from secmig.advice.question import Question
from secmig.advice.safety import Exclusion, Objection, Safety, TunnelRecord, preference
from secmig.advice.vm import Vm
from secmig.advice.vm_list import VmList
from secmig.platforms.contract import Platform
from secmig.platforms.switchover import MigrationSettings
from secmig.platforms.table import PLATFORMS
from secmig.records.tunnel import tunnel_name

#: A downtime limit (allowed pause minus switchover time) below this is too short to be used.
_LEAST_USEFUL_LIMIT_MS = 10


class Drawback(Enum):
    """What counts against a configuration, most serious first."""

    CBC = auto()
    REKEYS = auto()
    DOES_NOT_CONVERGE = auto()
    MARGINAL = auto()
    NOT_IN_USE = auto()
    UNAUDITED = auto()
    NO_PLATFORM = auto()
    WEAKER_EVIDENCE = auto()
    SLOWER = auto()
    NO_SIMPLER = auto()


@dataclass(frozen=True)
class Candidate:
    """A tunnel and tuning to consider, with its safety and a prediction for the hardest VM."""

    predictor: Predictor
    prediction: Prediction
    safety: Safety
    #: Whether a VM may send enough on a single channel to hit the crash on rekeying.
    may_rekey: bool
    #: The names of the platforms that have settings for this configuration.
    platforms: Sequence[str]

    @property
    def fit(self) -> Fit:
        return self.predictor.fit

    @property
    def rate(self) -> float:
        return self.predictor.throughput.rate.likely

    @property
    def drawbacks(self) -> Mapping[Drawback, int]:
        prediction, evidence = self.prediction, self.fit.configuration.evidence
        return {
            Drawback.CBC: str(self.safety.cipher).endswith("-cbc"),
            Drawback.REKEYS: self.may_rekey,
            Drawback.DOES_NOT_CONVERGE: not prediction.converges,
            Drawback.MARGINAL: prediction.converges and prediction.marginal,
            Drawback.NOT_IN_USE: evidence is not Evidence.MOVES,
            Drawback.UNAUDITED: not self.safety.audited,
            Drawback.NO_PLATFORM: not self.platforms,
            Drawback.WEAKER_EVIDENCE: evidence.rank,
        }

    @property
    def cost(self) -> float:
        total_s = self.prediction.total_time_s.value
        return total_s if total_s and self.prediction.converges else 1 / self.rate


def candidate(fit: Fit, record: TunnelRecord, vm_list: VmList, question: Question) -> Candidate:
    fit = with_audited_pauses(fit, record.audits) if len(record.audits) else fit
    configuration, asked = fit.configuration, question.platform
    safety = record.judge(configuration, question.policy)
    lacks = {
        name: _unsupported_part(other, fit, safety.cipher, vm_list)
        for name, other in PLATFORMS.items()
    }
    if asked and lacks[asked.name] and not safety.exclusion and not configuration.is_command:
        safety = replace(safety, exclusion=Exclusion(Objection.NO_SETTING, lacks[asked.name]))
    logged = configuration.evidence is Evidence.MOVES
    as_today = logged and (asked is None or safety.exclusion is not None)
    platform = PLATFORMS.get(configuration.driver or "", asked) if as_today else asked
    settings = MigrationSettings(
        configuration.tunnel,
        safety.cipher,
        _limit_ms(fit, question, platform, as_today),
        configuration.channels,
        configuration.compression,
        auto_converge=as_today and bool(fit.migrations.auto_converge.all()),
        policy=question.policy,
        local_disks=vm_list.has_disks or vm_list.incomplete,
        as_today=as_today,
    )
    platform = None if configuration.is_command else platform
    predictor = Predictor(fit, throughput(fit, question.link_mbit_s), settings, platform)
    risky = vm_list.incomplete or any(map(predictor.may_rekey, (vm_list.hardest, vm_list.largest)))
    return Candidate(
        predictor,
        predictor.predict(vm_list.hardest),
        safety,
        settings.rekeys and not settings.multifd and risky,
        [name for name, lack in lacks.items() if not lack],
    )


def allowed(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Returns each safe configuration on its slowest route, preferring routes common to all."""
    by_choice: dict[object, list[Candidate]] = {}
    for option in candidates:
        if not option.safety.exclusion:
            by_choice.setdefault(replace(option.fit.configuration, route=None), []).append(option)
    routes = [{option.fit.configuration.route for option in group} for group in by_choice.values()]
    shared = set.intersection(*routes) if routes else set()
    return [
        min(
            [option for option in group if option.fit.configuration.route in shared] or group,
            key=lambda option: option.rate,
        )
        for group in by_choice.values()
    ]


def preferred(candidates: Sequence[Candidate]) -> Candidate:
    """Picks the candidate with the mildest drawbacks, then the simplest within 5% of the best."""
    fewest = min(list(option.drawbacks.values()) for option in candidates)
    candidates = [option for option in candidates if list(option.drawbacks.values()) == fewest]
    quickest = min(option.cost for option in candidates)
    return min(
        (option for option in candidates if option.cost <= TIE * quickest),
        key=lambda option: (
            option.predictor.settings.compression != "none",
            option.predictor.settings.channels,
            preference(option.safety.cipher) > preference("chacha20-poly1305"),
            option.predictor.settings.transport != "tls",
            option.cost,
        ),
    )


def deciding_drawback(chosen: Candidate, rival: Candidate) -> Drawback:
    worse = (name for name, count in rival.drawbacks.items() if count > chosen.drawbacks[name])
    slower = Drawback.SLOWER if TIE * chosen.cost < rival.cost else Drawback.NO_SIMPLER
    return next(worse, slower)


def tunings(chosen: Candidate, vms: Sequence[Vm], question: Question) -> list[Predictor]:
    """Returns predictors to try: the recommended settings, then those plus auto-converge."""
    predictor, settings = chosen.predictor, chosen.predictor.settings
    if not predictor.platform or settings.as_today:
        return [predictor]
    one_channel = settings.rekeys and not settings.multifd
    if one_channel and (chosen.may_rekey or any(map(predictor.may_rekey, vms))):
        # The second channel was not measured, so assume that it adds no throughput.
        fit = chosen.fit.slowed(1 / chosen.fit.compression_ratio)
        compression = fit.configuration.on_channels(2).compression
        predictor = replace(predictor, fit=fit, throughput=throughput(fit, question.link_mbit_s))
        predictor = predictor.with_settings(channels=2, compression=compression)
    if predictor.rules.auto_converge:
        return [predictor]
    throttled = predictor.with_settings(auto_converge=True)
    doubtful = (vm for vm in vms if vm.dirtying and not predictor.simulate(vm, Case.WORST))
    return [throttled] if any(map(throttled.simulate, doubtful)) else [predictor, throttled]


def _limit_ms(fit: Fit, question: Question, platform: Platform | None, as_today: bool) -> int:
    """Returns the downtime limit: the allowed pause minus the worst switchover, or a default."""
    usual_ms = platform.abilities.default_limit_ms if platform and as_today else QEMU_LIMIT_MS
    if question.pause_ms is None:
        used_ms = fit.migrations.limit_ms.median()
        logged = fit.configuration.evidence is Evidence.MOVES
        return round(used_ms) if logged and used_ms > usual_ms else usual_ms
    switchover_s = (fit.switchover_s or ASSUMED_SWITCHOVER_S).worst
    left_ms = math.floor(question.pause_ms - 1000 * switchover_s + 1e-9)
    if left_ms < _LEAST_USEFUL_LIMIT_MS:
        left_ms = round(min(question.pause_ms, usual_ms))
    return max(left_ms, platform.abilities.least_limit_ms if platform else 1)


def _unsupported_part(
    platform: Platform, fit: Fit, cipher: str | None, vm_list: VmList
) -> str | None:
    """Returns the part of a configuration for which the platform has no setting."""
    configuration, abilities = fit.configuration, platform.abilities
    transport = tunnel_name(configuration.tunnel).transport
    lacking = {
        str(configuration.hypervisor): fit.fixed_rounds,
        configuration.tunnel: transport not in abilities.transports,
        "local disks in this tunnel": vm_list.has_disks and transport != abilities.transports[0],
        str(cipher): str(cipher).endswith("-cbc"),
        configuration.compression: configuration.compression
        not in ("none", *abilities.compressions)
        or configuration.on_channels(configuration.channels) != configuration,
        f"{configuration.channels} channels": configuration.channels > 1 and not abilities.multifd,
    }
    return next((part for part, lacked in lacking.items() if lacked), None)
