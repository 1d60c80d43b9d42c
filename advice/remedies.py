"""Works out what would get a VM migrated, if it may not finish with the planned settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from secmig.advice.link import PAYLOAD, LimitedBy
from secmig.advice.prediction import Prediction, Predictor, Simulation
from secmig.advice.question import MOST_LIMIT_MS
from secmig.advice.vm import Vm
from secmig.records.qemu_limits import MOST_CHANNELS

#: The share of single-channel speed that each multifd channel keeps. Two to eight TLS channels on a
#: Xeon Gold 6430 kept 79% to 85%.
_CHANNEL_SHARE = 0.8


@dataclass(frozen=True, slots=True)
class Remedies:
    """Ways to make a VM's migration finish. Each is None if useless or not available."""

    channels: int | None
    converging_limit_ms: int | None
    auto_converge: Simulation | None
    postcopy: Simulation | None
    #: Whether post-copy would send enough on its one channel to hit QEMU's TLS rekeying crash.
    postcopy_rekeys: bool


def find_remedies(
    vm: Vm, prediction: Prediction, predictor: Predictor, wider: Sequence[Predictor]
) -> Remedies | None:
    """Finds fixes if a VM may not converge unthrottled. `wider` has fits with more channels."""
    if prediction.converges and not (prediction.marginal or prediction.throttle_pct):
        return None
    settings, platform, fit = predictor.settings, predictor.platform, predictor.fit
    throttled = postcopy = None
    rekeys = False
    if not (prediction.converges or fit.fixed_rounds or fit.configuration.is_command):
        if not predictor.rules.auto_converge:
            throttled = predictor.with_settings(auto_converge=True).simulate(vm)
        if settings.transport != "libvirt" and (not platform or platform.abilities.postcopy):
            switched = predictor.with_settings(postcopy=True, auto_converge=False, as_today=False)
            rekeys = (settings.rekeys or settings.as_today) and switched.may_rekey(vm)
            share = min(fit.disk_rate / predictor.throughput.rate.likely, 1)
            postcopy = None if rekeys else switched.simulate(vm, share=share)
    channels = _channels(vm, prediction, predictor, wider)
    return Remedies(channels, _limit_ms(vm, prediction, predictor), throttled, postcopy, rekeys)


def can_add_channels(predictor: Predictor) -> bool:
    """Tells whether one channel's thread is the bottleneck, and the platform supports multifd."""
    platform, limited = predictor.platform, predictor.throughput.bottleneck is LimitedBy.TUNNEL
    parallel = predictor.settings.transport != "libvirt" and not predictor.fit.fixed_rounds
    return limited and parallel and (not platform or platform.abilities.multifd)


def _limit_ms(vm: Vm, prediction: Prediction, predictor: Predictor) -> int | None:
    """Returns a longer downtime limit with which the VM converges, or is throttled less."""
    limit_ms = predictor.converging_limit_ms(vm)
    if not predictor.settings.downtime_limit_ms < limit_ms <= MOST_LIMIT_MS:
        return None
    if not prediction.total_time_s.high:
        return limit_ms
    after = predictor.with_settings(downtime_limit_ms=limit_ms).predict(vm)
    return (
        limit_ms if prediction.converges and after.throttle_pct < prediction.throttle_pct else None
    )


def _channels(
    vm: Vm, prediction: Prediction, predictor: Predictor, wider: Sequence[Predictor]
) -> int | None:
    """Estimates how many channels would outrun the VM's dirty rate, or else fill the link."""
    if not (vm.dirtying and can_add_channels(predictor)):
        return None
    limit_s, fit = predictor.settings.downtime_limit_ms / 1000, predictor.fit
    # Auto-converge throttles a guest that dirties over half of what is sent.
    needed = vm.dirtying.likely(limit_s) / limit_s * (2 if prediction.throttle_pct else 1)
    if wider:
        enough = (
            other.settings.channels for other in wider if other.throughput.rate.worst > needed
        )
        return min(enough, default=None)
    measured = fit.configuration.channels
    per_channel = _CHANNEL_SHARE * predictor.throughput.rate.worst / measured
    needed = min(needed, PAYLOAD * predictor.throughput.link_bytes_per_s)
    return min(max(math.floor(needed / per_channel), measured) + 1, MOST_CHANNELS)
