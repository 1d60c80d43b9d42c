"""Chooses one configuration, and the settings that make it safe for every VM in the list."""

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from secmig.advice.fit import MARGIN, PAYLOAD, Ends, Fit, Limit
from secmig.advice.moves import BYTES_PER_MBIT, QEMU_LIMIT_MS, USUAL_SWITCHOVER_S, Evidence
from secmig.advice.prediction import WORST, Prediction, Predictor
from secmig.advice.question import Question
from secmig.advice.safety import Exclusion, Objection, Safety, TunnelRecord, preference
from secmig.advice.vm import Vm
from secmig.advice.vm_list import VmList
from secmig.platforms.contract import Platform
from secmig.platforms.switchover import MigrationSettings
from secmig.platforms.table import PLATFORMS
from secmig.records.qemu_limits import REKEY_BYTES

#: Predictions this close are a tie, which goes to the simpler and stronger configuration.
TIE = 1.05
#: The share of its own speed that a channel keeps among others. Two to eight TLS channels on a
#: Xeon Gold 6430 kept 79% to 85%.
CHANNEL_SHARE = 0.8
#: Where the switchover leaves less of the pause than this, no limit can keep to that pause.
_LEAST_USEFUL_LIMIT_MS = 10


class Ground(Enum):
    """The reasons to prefer a configuration, gravest first."""

    NO_REKEYING = auto()
    CONVERGES = auto()
    NOT_MARGINAL = auto()
    REAL_MOVES = auto()
    AUDITED = auto()
    NOT_CBC = auto()
    SETTABLE = auto()
    EVIDENCE = auto()
    QUICKER = auto()
    SIMPLER = auto()


@dataclass(frozen=True)
class Option:
    predictor: Predictor
    #: It is for the VM that is hardest to move.
    prediction: Prediction
    safety: Safety
    #: Some VM may send enough on its one channel for the crash on rekeying.
    may_rekey: bool
    #: The platforms that can be set to use it.
    platforms: Sequence[str]

    @property
    def fit(self) -> Fit:
        return self.predictor.fit

    @property
    def flaws(self) -> Mapping[Ground, int]:
        prediction, evidence = self.prediction, self.fit.configuration.evidence
        cbc = str(self.safety.cipher).endswith("-cbc")
        return {
            Ground.NO_REKEYING: self.may_rekey or cbc,
            Ground.CONVERGES: not prediction.converges,
            Ground.NOT_MARGINAL: prediction.converges and prediction.marginal,
            Ground.REAL_MOVES: evidence is not Evidence.MOVES,
            Ground.AUDITED: not self.safety.audited,
            Ground.NOT_CBC: cbc,
            Ground.SETTABLE: not self.platforms,
            Ground.EVIDENCE: evidence.rank,
        }

    @property
    def cost(self) -> float:
        total_s = self.prediction.total_time_s.value
        return total_s if total_s and self.prediction.converges else 1 / self.fit.rate.likely


@dataclass(frozen=True)
class Demands:
    """What a list asks of the settings. It is small, so each configuration costs the same."""

    #: The measured VMs that decide the choice: the busiest, and then the largest.
    deciding: Sequence[Vm]
    unmeasured: bool
    local_disks: bool

    @classmethod
    def of(cls, vm_list: VmList) -> "Demands":
        def busyness(vm: Vm) -> tuple[bool, float, float]:
            dirtied = vm.dirtying.likely(QEMU_LIMIT_MS / 1000) if vm.dirtying else 0
            return not all(move.completed for move in vm.past), dirtied, vm.data_bytes

        measured = [vm for vm in vm_list.vms if vm.dirtying]
        largest = heapq.nlargest(5, measured, key=lambda vm: vm.data_bytes)
        return cls(
            heapq.nlargest(5, measured, key=busyness) + largest,
            bool(vm_list.unreached) or len(measured) < len(vm_list.vms),
            any(vm.local_disk_bytes for vm in vm_list.vms),
        )


def option(fit: Fit, record: TunnelRecord, demands: Demands, question: Question) -> Option:
    configuration, asked = fit.configuration, question.platform
    safety = record.judge(configuration, question.policy)
    lacks = {name: _lack(each, fit, safety.cipher, demands) for name, each in PLATFORMS.items()}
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
        auto_converge=as_today and bool(fit.moves.auto_converge.all()),
        policy=question.policy,
        local_disks=demands.local_disks or demands.unmeasured,
        as_today=as_today,
    )
    predictor = Predictor(fit, settings, None if configuration.is_command else platform, question)
    risky = demands.unmeasured or any(outlasts_a_key(predictor, vm) for vm in demands.deciding)
    return Option(
        predictor,
        predictor.predict(demands.deciding[0]),
        safety,
        settings.rekeys and not settings.multifd and risky,
        [name for name, lack in lacks.items() if not lack],
    )


def choose(options: Sequence[Option]) -> tuple[Option, Option | None, Ground | None] | None:
    """Returns the best option that is allowed, the next best, and the ground between them."""
    candidates = _on_worst_route([each for each in options if not each.safety.exclusion])
    if not candidates:
        return None
    best = _best(candidates)
    if not (others := [each for each in candidates if each is not best]):
        return best, None, None
    rival = min(others, key=lambda each: (not each.prediction.converges, each.cost))
    graver = (ground for ground, flaw in best.flaws.items() if flaw != rival.flaws[ground])
    ground = next(graver, Ground.QUICKER if TIE * best.cost < rival.cost else Ground.SIMPLER)
    if ground is Ground.NO_REKEYING and not rival.may_rekey:
        ground = Ground.NOT_CBC
    return best, rival, ground


def tuned(best: Option, vms: Sequence[Vm]) -> Predictor:
    """Returns the predictor of the settings to print, which are for every VM in the list."""
    predictor, settings = best.predictor, best.predictor.settings
    if not predictor.platform or settings.as_today:
        return predictor
    measured = [vm for vm in vms if vm.dirtying]
    exposed = settings.rekeys and not settings.multifd
    risky = best.may_rekey or (exposed and any(outlasts_a_key(predictor, vm) for vm in measured))
    if risky and predictor.platform.abilities.multifd:
        predictor = _on_two_channels(predictor)
    if predictor.rules.auto_converge:
        return predictor
    throttled = predictor.with_settings(auto_converge=True)
    doubtful = (vm for vm in measured if not predictor.surely_converges(vm))
    return throttled if any(map(throttled.course, doubtful)) else predictor


def outlasts_a_key(predictor: Predictor, vm: Vm) -> bool:
    worst = predictor.course(vm, WORST)
    return worst is None or worst.sent_bytes >= REKEY_BYTES


def _on_two_channels(predictor: Predictor) -> Predictor:
    """Nothing measured the second channel, so only the quick end of the range gains from it."""
    fit, question = predictor.fit, predictor.question
    compression = fit.configuration.on_channels(2).compression
    likely, best, worst = fit.rate.times(1 / fit.compression_ratio)
    if fit.limit is Limit.TUNNEL:
        full = PAYLOAD * question.link_mbit_s * BYTES_PER_MBIT
        best = max(best, min(2 * CHANNEL_SHARE * likely * (1 + MARGIN), full))
    fit = replace(fit, rate=Ends(likely, best, worst), compression_ratio=1, disk_share=1)
    settings = replace(predictor.settings, channels=2, compression=compression)
    return Predictor(fit, settings, predictor.platform, question)


def _limit_ms(fit: Fit, question: Question, platform: Platform | None, as_today: bool) -> int:
    """Returns what the longest switchover leaves of the pause, or else the usual limit."""
    usual_ms = platform.abilities.default_limit_ms if platform and as_today else QEMU_LIMIT_MS
    if question.pause_ms is None:
        used_ms = fit.moves.limit_ms.median()
        logged = fit.configuration.evidence is Evidence.MOVES
        return round(used_ms) if logged and used_ms > usual_ms else usual_ms
    switchover_s = fit.switchover_s.worst if fit.switchover_s else USUAL_SWITCHOVER_S
    left_ms = math.floor(question.pause_ms - 1000 * switchover_s + 1e-6)
    least_ms = platform.abilities.least_limit_ms if platform else 1
    if left_ms < _LEAST_USEFUL_LIMIT_MS:
        left_ms = round(min(question.pause_ms, usual_ms))
    return max(left_ms, least_ms)


def _lack(platform: Platform, fit: Fit, cipher: str | None, demands: Demands) -> str | None:
    """Returns the part of a configuration for which the platform has no setting."""
    configuration, abilities = fit.configuration, platform.abilities
    transport = configuration.tunnel.partition(":")[0]
    lacking = {
        str(configuration.hypervisor): fit.fixed_rounds,
        configuration.tunnel: transport not in abilities.transports,
        "local disks in this tunnel": demands.local_disks and transport != abilities.transports[0],
        str(cipher): str(cipher).endswith("-cbc"),
        configuration.compression: configuration.compression
        not in ("none", *abilities.compressions)
        or configuration.on_channels(configuration.channels) != configuration,
        f"{configuration.channels} channels": configuration.channels > 1 and not abilities.multifd,
    }
    return next((part for part, lacked in lacking.items() if lacked), None)


def _best(candidates: Sequence[Option]) -> Option:
    fewest = min(list(each.flaws.values()) for each in candidates)
    candidates = [each for each in candidates if list(each.flaws.values()) == fewest]
    quickest = min(each.cost for each in candidates)
    return min(
        (each for each in candidates if each.cost <= TIE * quickest),
        key=lambda each: (
            each.predictor.settings.compression != "none",
            each.predictor.settings.channels,
            preference(each.safety.cipher) > preference("chacha20-poly1305"),
            each.predictor.settings.transport != "tls",
            each.cost,
        ),
    )


def _on_worst_route(options: Sequence[Option]) -> list[Option]:
    """Keeps each tunnel's slowest route, among those that every tunnel took if there are any."""
    by_choice: dict[object, list[Option]] = {}
    for each in options:
        by_choice.setdefault(replace(each.fit.configuration, route=None), []).append(each)
    routes = [{each.fit.configuration.route for each in group} for group in by_choice.values()]
    shared = set.intersection(*routes) if routes else set()
    return [
        min(
            [each for each in group if each.fit.configuration.route in shared] or group,
            key=lambda each: each.fit.rate.likely,
        )
        for group in by_choice.values()
    ]
