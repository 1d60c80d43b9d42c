"""Works out what would get a VM moved, when the settings may not do so unaided."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from secmig.advice.choice import CHANNEL_SHARE, TIE, Option
from secmig.advice.fit import PAYLOAD, Limit
from secmig.advice.moves import BYTES_PER_MBIT, Evidence
from secmig.advice.prediction import LIKELY, WORST, Course, Prediction, Predictor
from secmig.advice.question import MOST_LIMIT_MS
from secmig.advice.vm import Vm
from secmig.records.qemu_limits import MOST_CHANNELS, REKEY_BYTES


@dataclass(frozen=True, slots=True)
class Remedies:
    """None is a remedy that would not do, that gains nothing, or that cannot be set."""

    channels: int | None
    #: The downtime limits that would probably do, and that would do even at the slow end.
    likely_limit_ms: int | None
    sure_limit_ms: int | None
    auto_converge: Course | None
    postcopy: Course | None
    #: Post-copy uses one channel, and would send enough on it for the crash on rekeying.
    postcopy_rekeys: bool


def is_easy(prediction: Prediction) -> bool:
    sure = prediction.converges and prediction.decided and not prediction.marginal
    return sure and not prediction.throttle_pct


def remedies(
    vm: Vm, prediction: Prediction, predictor: Predictor, tried: Sequence[Option]
) -> Remedies:
    """`tried` are the measured options that have this tunnel and more channels."""
    settings, platform, fit = predictor.settings, predictor.platform, predictor.fit
    likely_ms, sure_ms = _limits_ms(vm, prediction, predictor)
    throttled = postcopy = None
    rekeys = False
    if not (prediction.converges or fit.fixed_rounds or fit.configuration.is_command):
        if not predictor.rules.auto_converge:
            throttled = predictor.with_settings(auto_converge=True).course(vm)
        if settings.transport != "libvirt" and (not platform or platform.abilities.postcopy):
            switched = predictor.with_settings(postcopy=True, auto_converge=False, as_today=False)
            postcopy, worst = (
                switched.course(vm, end, min(fit.disk_share, 1)) for end in (LIKELY, WORST)
            )
            unsafe = settings.rekeys or settings.as_today
            rekeys = unsafe and (not worst or worst.sent_bytes >= REKEY_BYTES)
    return Remedies(
        _channels(vm, predictor, tried) if prediction.rests_on is not Evidence.OWN_MOVES else None,
        likely_ms,
        sure_ms,
        throttled,
        None if rekeys else postcopy,
        rekeys,
    )


def _limits_ms(
    vm: Vm, prediction: Prediction, predictor: Predictor
) -> tuple[int | None, int | None]:
    """A longer limit never shortens a pause. It can only end a migration, or spare a throttle."""
    set_ms, sure_ms = predictor.settings.downtime_limit_ms, prediction.sure_downtime_ms
    if not set_ms < sure_ms <= MOST_LIMIT_MS:
        return None, None
    if prediction.surely_ends:
        after = predictor.with_settings(downtime_limit_ms=sure_ms).course(vm)
        spared = prediction.converges and after and after.throttle_pct < prediction.throttle_pct
        return None, sure_ms if spared else None
    likely_ms = predictor.limit_that_does_ms(vm, LIKELY)
    return likely_ms if set_ms < likely_ms < sure_ms else None, sure_ms


def _channels(vm: Vm, predictor: Predictor, tried: Sequence[Option]) -> int | None:
    """Estimates the channels with which a VM converges, where one thread is the limit."""
    fit, settings, platform = predictor.fit, predictor.settings, predictor.platform
    settable = settings.transport != "libvirt" and (not platform or platform.abilities.multifd)
    if fit.limit is not Limit.TUNNEL or fit.fixed_rounds or not settable or not vm.dirtying:
        return None
    limit_s = settings.downtime_limit_ms / 1000
    needed = vm.dirtying.likely(limit_s) / limit_s
    if tried:
        enough = (each.fit.configuration.channels for each in tried if each.fit.rate.worst > needed)
        return min(enough, default=None)
    each_rate = CHANNEL_SHARE * fit.rate.worst / fit.compression_ratio / fit.configuration.channels
    channels = math.floor(needed / each_rate) + 1
    link = PAYLOAD * predictor.question.link_mbit_s * BYTES_PER_MBIT
    return (
        channels if TIE * needed < link and settings.channels < channels <= MOST_CHANNELS else None
    )
