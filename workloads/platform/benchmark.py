"""The platform kind of study: its factors, and which baseline a cell runs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from secmig.records.errors import InputError
from secmig.records.factors import Factor, Scalar, choice, whole
from secmig.records.units import GIB, MIB, show_size, size_bytes
from secmig.workloads.contract import Benchmark, Place, Site, SiteNeeds
from secmig.workloads.platform import iperf, pi, routing, stream

#: What a guest's kernel and agent keep for themselves.
_GUEST_RESERVE_BYTES = 128 * MIB


def _array_bytes(value: object) -> int:
    size = size_bytes(value)
    if size < MIB:
        raise InputError(f"{value!r} is too small: an array must be larger than the CPU's caches")
    return size


@dataclass(frozen=True)
class PlatformBenchmark(Benchmark):
    benchmark: str
    #: Once settled, each of these is null unless it is the benchmark's own.
    nic: str | None
    digits: int | None
    array_bytes: int | None

    factors = (
        Factor("benchmark", "pi", choice("pi", "stream", "iperf")),
        Factor("nic", None, choice("virtio", "e1000", "xen")),
        Factor("digits", 1 << 20, whole(1, 1 << 30)),
        Factor("array", "96MiB", _array_bytes, "bytes"),
    )
    programs = (pi.PROGRAM, stream.PROGRAM, routing.SWAP_SETTING)

    def settled(self, place: Place) -> Self:
        routes = self.benchmark == "iperf" and place.usual_nic
        return replace(
            self,
            nic=(self.nic or place.usual_nic) if routes else None,
            digits=self.digits if self.benchmark == "pi" else None,
            array_bytes=self.array_bytes if self.benchmark == "stream" else None,
        )

    def refusal(self, place: Place) -> str | None:
        if self.digits:
            factor, what = "digits", f"{self.digits} digits of pi"
            used = pi.BYTES_A_DIGIT * self.digits
        elif self.array_bytes:
            factor, what = "array", f"three arrays of {show_size(self.array_bytes)}"
            used = stream.ARRAYS * self.array_bytes
        else:
            return None
        needed, memory = used + _GUEST_RESERVE_BYTES, place.memory_bytes
        if memory is None or needed <= memory:
            return None
        return (
            f"{what} need a guest of {show_size(needed)}, and this one has {show_size(memory)}: "
            f"raise `memory`, or lower `{factor}`"
        )

    def needs(self) -> SiteNeeds:
        return SiteNeeds(peers=2, nic=self.nic) if self.benchmark == "iperf" else SiteNeeds()

    def estimate_s(self, emulated: bool) -> float:
        if self.digits:
            return (0.2 + 2 * math.pow(self.digits / (1 << 20), 1.2)) * (15 if emulated else 1)
        if self.array_bytes:
            return (0.1 + 12 * self.array_bytes / GIB) * (20 if emulated else 1)
        return iperf.DURATION_S + (5 if emulated else 2)

    def measure(self, site: Site, timeout_s: float) -> Mapping[str, Scalar]:
        # Each raises, with what it found, if its check fails.
        if self.digits:
            figures = pi.measure(site, self.digits, timeout_s)
        elif self.array_bytes:
            figures = stream.measure(site, self.array_bytes, timeout_s)
        else:
            figures = iperf.measure(site, timeout_s)
        return figures | {"verified": True}
