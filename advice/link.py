"""Scales a fitted rate from the links on which it was measured to the operator's link."""

import math
from enum import StrEnum
from typing import NamedTuple

from secmig.advice.fit import Fit, Range
from secmig.advice.migrations import BYTES_PER_MBIT

#: The share of a full Ethernet frame that is TCP payload.
PAYLOAD = 1448 / 1514
#: A stream that uses this share of its link is limited by the link.
_FULL = 0.8


class LimitedBy(StrEnum):
    LINK = "link"
    #: The CPU of the one thread that carries a channel.
    TUNNEL = "tunnel"
    CPU = "cpu"
    DIRTYING = "convergence"
    FIXED_TIME = "fixed-time"
    COMMAND = "command"
    #: The tunnel filled every link that it was tried on, and the operator's is faster.
    UNKNOWN = "unknown"


class Throughput(NamedTuple):
    """One stream's predicted rate and bottleneck. Capped at the link: data may not compress."""

    rate: Range
    bottleneck: LimitedBy
    link_bytes_per_s: float
    measured_link_mbit_s: float


def throughput(fit: Fit, link_mbit_s: float) -> Throughput:
    """Predicts a stream's rate on this link: the lowest from measured links at least as fast."""
    links = set(fit.migrations.link_mbit_s.tolist())
    usable = sorted(link for link in links if link >= link_mbit_s) or [max(links)]
    results = [_scaled(fit, measured, link_mbit_s) for measured in usable]
    rate = Range(*map(min, zip(*(result.rate for result in results), strict=True)))
    return min(results, key=lambda result: result.rate.likely)._replace(rate=rate)


def _scaled(fit: Fit, measured_mbit_s: float, link_mbit_s: float) -> Throughput:
    wire, measured_wire = link_mbit_s * BYTES_PER_MBIT, measured_mbit_s * BYTES_PER_MBIT
    rates = fit.migrations.rate[fit.migrations.link_mbit_s == measured_mbit_s]
    filled = rates.median() / fit.compression_ratio >= _FULL * measured_wire
    if filled and wire < measured_wire:
        # The overhead of each byte, beyond its time on the wire, is the same on a slower link.
        overhead_s = (1 / rates - 1 / (PAYLOAD * measured_wire)).clip(lower=0)
        rates = 1 / (1 / (PAYLOAD * wire) + overhead_s)
    likely, best, worst = Range.of_rates(rates.clip(upper=PAYLOAD * wire))
    bottleneck = LimitedBy.COMMAND if fit.configuration.is_command else LimitedBy.TUNNEL
    if likely >= _FULL * wire or (filled and wire <= measured_wire):
        bottleneck = LimitedBy.LINK
    elif filled:
        bottleneck, best = LimitedBy.UNKNOWN, wire if wire < math.inf else best
    return Throughput(Range(likely, min(best, wire), worst), bottleneck, wire, measured_mbit_s)
