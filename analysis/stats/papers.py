"""Lists the claims of the five published studies, and how each is measured."""

import math
from collections.abc import Callable, Sequence

import pandas as pd

from secmig.analysis.load.frames import numbers
from secmig.analysis.stats import factorial
from secmig.analysis.stats.cells import (
    COMPLETED,
    MEASURED,
    Cells,
    Flags,
    ended,
    flagged,
    holds,
    levels_of,
    ordinary,
    values,
    varying,
    where,
    with_disk,
)
from secmig.analysis.stats.claims import (
    Agreement,
    Claim,
    ClaimResult,
    Effect,
    Gap,
    Paper,
    Within,
    decide,
    first_of,
    repeated,
)
from secmig.analysis.stats.intervals import Estimate
from secmig.analysis.stats.levels import DOWNTIME, RATE, TIME, UNLIMITED, WRITE_RATE
from secmig.analysis.stats.pairing import pair
from secmig.analysis.stats.ratios import ratio
from secmig.records.errors import InputError
from secmig.records.factors import Scalar
from secmig.records.tunnel import tunnel_name
from secmig.records.units import GIB, MIB

_Measure = Callable[[pd.DataFrame, str], ClaimResult]
_About = dict[str, Sequence[Scalar]]

#: The paper's baseline is an SSH tunnel without a cipher, which a relay is closest to.
_CONTROLS = ("relay", "stunnel:null", "none")
_AES, _DES = "ssh:aes128-cbc", "ssh:3des-cbc"
_FAST, _TO_SLOW, _FROM_SLOW = "fast->fast", "fast->slow", "slow->fast"
#: A finding that is published only as a plot is assumed to be an effect of 10% or more.
_PLOTTED_HIGHER, _PLOTTED_LOWER = Effect(1.1, math.inf), Effect(1 / 1.1, 0)


def _estimate(ours: pd.DataFrame, theirs: pd.DataFrame, by: str, metric: str) -> Estimate | None:
    return repeated(ratio(pair(ours, theirs, by), metric))


def _ratio(published: Effect | Within, by: str, level: Scalar, *baselines: Scalar) -> _Measure:
    def measure(trials: pd.DataFrame, metric: str) -> ClaimResult:
        ours, theirs = where(trials, **{by: level}), trials[first_of(trials, by, baselines)]
        return decide(published, _estimate(ours, theirs, by, metric))

    return measure


def _hu_settings(trials: pd.DataFrame) -> dict[str, Flags]:
    precopy, working_set = (
        flagged(trials, "mode", "precopy"),
        numbers(trials, "working_set_bytes").to_numpy(),
    )
    scans = flagged(trials, "workload", "memory-write", "memory-read")
    by_command = holds(trials, ["tunnel"], lambda cell: tunnel_name(cell["tunnel"]).is_command)
    return {
        "memory_bytes": flagged(trials, "memory_bytes", GIB),
        "link_mbit_s": flagged(trials, "link_mbit_s", 1000),
        "latency_ms": flagged(trials, "latency_ms", None, 0),
        "loss_pct": flagged(trials, "loss_pct", None, 0),
        "qemu_settings": flagged(trials, "qemu_settings", None, "default"),
        "downtime_limit_ms": ~precopy | flagged(trials, "downtime_limit_ms", 30),
        "postcopy_after_rounds": flagged(trials, "postcopy_after_rounds", None, 0),
        "working_set_bytes": ~scans | ((working_set >= 64 * MIB) & (working_set <= 768 * MIB)),
        "hypervisor": flagged(trials, "hypervisor", None, "kvm", "tcg"),
        "set-up": ordinary(trials) & ~with_disk(trials) & ~by_command,
    }


def _convergence(trials: pd.DataFrame, metric: str) -> ClaimResult:
    """Tests that pre-copy converges with AES but not 3DES. Only unthrottled writes refute it."""
    trials = trials[numbers(trials, "working_set_bytes").to_numpy() >= 128 * MIB]
    pairing = pair(where(trials, tunnel=_DES), where(trials, tunnel=_AES), "tunnel")
    cells, des, both = pairing.cells, pairing.ours, pairing.trials

    def always(side: Flags, flags: Flags) -> Flags:
        return cells.any(side & flags) & ~cells.any(side & ~flags)

    finished, stuck = ended(both, COMPLETED), flagged(both, "outcome", "not-converged")
    tried = cells.any(des & ended(both, MEASURED)) & pairing.shared
    agree = always(des, stuck) & always(~des, finished)
    full_speed = cells.count(flagged(both, WRITE_RATE, None, UNLIMITED)) > 0
    counts = int(agree.sum()), int(tried.sum())
    if agree.any():
        confirmed = agree & (cells.count(des) > 1) & (cells.count(~des) > 1)
        verdict = Agreement.REPRODUCED if confirmed.any() else Agreement.UNDECIDED
        rates = levels_of(both[agree[cells.ids]], WRITE_RATE)
        return ClaimResult(verdict, cells=counts, rates_bytes_per_s=rates)
    if not (tried & full_speed).any():
        departures = [WRITE_RATE] if tried.any() else []
        gap = Gap.SETTINGS if departures else Gap.CELLS
        return ClaimResult(Agreement.NOT_TESTED, gap=gap, departures=departures)
    refuted = (always(des, finished) | always(~des, stuck))[tried & full_speed].all()
    return ClaimResult(Agreement.CONTRADICTED if refuted else Agreement.UNDECIDED, cells=counts)


def _over(trials: pd.DataFrame, metric: str, constant: float) -> Estimate | None:
    return _estimate(trials, trials.assign(**{metric: constant}), "run", metric)


def _overrun(trials: pd.DataFrame, metric: str) -> ClaimResult:
    """Tests that downtime with AES or no cipher overruns its 30 ms limit, reaching 200-600 ms."""
    trials = trials[flagged(trials, "tunnel", _AES) | first_of(trials, "tunnel", _CONTROLS)]
    return decide(Effect(200 / 30, 600 / 30), _over(trials, metric, 30))


def _under_10_ms(trials: pd.DataFrame, metric: str) -> ClaimResult:
    """Tests that 3DES downtime is under 10 ms in every cell, and returns the worst result."""
    cells = Cells(where(trials, tunnel=_DES), varying(trials))
    results = [decide(Within(high=1), _over(cell, metric, 10)) for _, cell in cells]
    for verdict in (Agreement.CONTRADICTED, Agreement.UNDECIDED, Agreement.REPRODUCED):
        if alike := [result for result in results if result.verdict is verdict]:
            return max(alike, key=lambda result: result.estimate.value if result.estimate else 0)
    return ClaimResult(Agreement.NOT_TESTED, gap=Gap.CELLS)


def _direction(trials: pd.DataFrame, metric: str) -> ClaimResult:
    """Tests that AES costs more bandwidth when migrating to the slow host than from it."""
    routes = [where(trials, route=route) for route in (_TO_SLOW, _FROM_SLOW)]
    sizes = set.intersection(*({*levels_of(route, "working_set_bytes")} for route in routes))
    kept = _ratio(Within(), "tunnel", _AES, *_CONTROLS)
    to_slow, from_slow = (
        kept(route[flagged(route, "working_set_bytes", *sizes)], metric).estimate
        for route in routes
    )
    published = Effect(0.849 / 0.891, 0.88 / 0.977)
    if not (to_slow and from_slow):
        return decide(published, None)
    value = to_slow.value / from_slow.value
    if not (to_slow.high and from_slow.high):
        return decide(published, Estimate(value))
    # The routes are independent, so the margins of their log ratios add in quadrature.
    margins = math.log(to_slow.high / to_slow.value), math.log(from_slow.high / from_slow.value)
    factor = math.exp(math.hypot(*margins))
    return decide(published, Estimate(value, value / factor, value * factor))


def _network_faults(trials: pd.DataFrame, metric: str) -> ClaimResult:
    """Tests that post-copy has more network page faults from the slow host than on other routes."""
    rivals = (
        _estimate(where(trials, route=_FROM_SLOW), where(trials, route=route), "route", metric)
        for route in (_FAST, _TO_SLOW)
    )
    estimates = list(filter(None, rivals))
    closest = min(estimates, key=lambda estimate: estimate.value) if len(estimates) == 2 else None
    return decide(_PLOTTED_HIGHER, closest)


def _reading(trials: pd.DataFrame, metric: str) -> ClaimResult:
    """Tests that a reading guest migrates faster than the fastest-writing one that converged."""
    reads, writes = (where(trials, workload=f"memory-{way}") for way in ("read", "write"))
    estimates = (
        _estimate(reads, where(writes, **{WRITE_RATE: rate}), "workload", metric)
        for rate in reversed(levels_of(writes, WRITE_RATE))
    )
    return decide(_PLOTTED_LOWER, next(filter(None, estimates), None))


def _tunnel(published: Effect | Within, tunnel: str) -> _Measure:
    return _ratio(published, "tunnel", tunnel, *_CONTROLS)


def _writes(mode: str, *routes: str) -> _About:
    return {"mode": [mode], "route": routes or [_FAST], "workload": ["memory-write"]}


def _with_aes(mode: str, *routes: str) -> _About:
    return _writes(mode, *routes) | {"tunnel": [_AES, *_CONTROLS]}


def _both_modes(*workloads: str) -> _About:
    return {"mode": ["precopy", "postcopy"], "route": [_FAST], "workload": workloads}


# The paper uses the hypervisor's own timings: a client would see post-copy's page faults, not
# "under 10 ms".
_STOP, _BANDWIDTH = "downtime_reported_ms", "bandwidth_reported_mbit_s"
_AES_FREE, _AES_SLOW = _tunnel(Within(low=0.95), _AES), _tunnel(Effect(0.873, 0.851), _AES)
_HU = (
    Claim("3des-convergence", _convergence, "outcome", _writes("precopy")),
    Claim(
        "3des-precopy-downtime",
        _tunnel(Effect(2.5 / 0.6, 1 / 0.2), _DES),
        _STOP,
        _writes("precopy"),
        DOWNTIME,
    ),
    Claim(
        "3des-postcopy-downtime",
        _under_10_ms,
        _STOP,
        _writes("postcopy") | {"tunnel": [_DES]},
        DOWNTIME,
    ),
    Claim("downtime-overrun", _overrun, _STOP, _with_aes("precopy"), DOWNTIME),
    Claim("aes-fast-precopy", _AES_FREE, _BANDWIDTH, _with_aes("precopy"), RATE),
    Claim("aes-fast-postcopy", _AES_FREE, _BANDWIDTH, _with_aes("postcopy"), RATE),
    Claim("aes-to-slow", _AES_SLOW, _BANDWIDTH, _with_aes("precopy", _TO_SLOW), RATE),
    Claim("aes-from-slow", _AES_SLOW, _BANDWIDTH, _with_aes("precopy", _FROM_SLOW), RATE),
    Claim(
        "aes-direction", _direction, _BANDWIDTH, _with_aes("postcopy", _TO_SLOW, _FROM_SLOW), RATE
    ),
    Claim(
        "network-faults",
        _network_faults,
        "network_faults",
        _with_aes("postcopy", _FAST, _TO_SLOW, _FROM_SLOW),
    ),
    Claim(
        "reading",
        _reading,
        "total_time_reported_s",
        _writes("precopy") | {"workload": ["memory-read", "memory-write"]},
        TIME,
    ),
    Claim(
        "netperf",
        _ratio(_PLOTTED_LOWER, "mode", "postcopy", "precopy"),
        "pace_pct",
        _both_modes("netperf-in", "netperf-out"),
        needs_convergence=False,
    ),
    Claim(
        "kernbench",
        _ratio(Effect(1.077), "mode", "precopy", "postcopy"),
        "build_during_s",
        _both_modes("kernbench") | {"tunnel": [_DES]},
        needs_convergence=False,
    ),
)


def _on_hardware(trials: pd.DataFrame) -> dict[str, Flags]:
    """Excludes emulated trials, where a ratio of two hypervisors describes the emulator."""
    return {"emulated": ~flagged(trials, "emulated", True)}


def _cipher_settings(trials: pd.DataFrame) -> dict[str, Flags]:
    large = numbers(trials, "size_bytes").to_numpy() >= 0.75 * GIB
    return _on_hardware(trials) | {"size_bytes": large | flagged(trials, "algorithm", "rsa")}


def _against_kvm(
    name: str, level: str, metric: str, published: float, **about: Sequence[Scalar]
) -> Claim:
    measure = _ratio(Effect(published), "hypervisor", level, "kvm")
    return Claim(name, measure, metric, about | {"hypervisor": [level, "kvm"]})


def _against_native(
    name: str, level: str, metric: str, published: Effect | Within, *nics: str
) -> Claim:
    about: _About = {"hypervisor": [level, "native"], "benchmark": [None, metric.partition("_")[0]]}
    about |= {"nic": [None, *nics]} if nics else {}
    return Claim(name, _ratio(published, "hypervisor", level, "native"), metric, about)


def _effect(name: str, metric: str, factor: str, published: float) -> Claim:
    """Builds a claim from a ±1-coded effect on log10 time, which is a time ratio of 100**effect."""

    def measure(trials: pd.DataFrame, metric: str) -> ClaimResult:
        trials = trials[values(trials, metric) > 0]
        others = [key for key in ("key_bits", "clients", "hypervisor") if key in varying(trials)]
        try:
            model = factorial.fit(trials, metric, [*dict.fromkeys([factor, *others])], log=True)
        except InputError:
            return ClaimResult(Agreement.NOT_TESTED, gap=Gap.CELLS)
        effect = model.terms[0].effect
        return decide(Effect(100**published), effect and effect.exponential(100))

    return Claim(name, measure, metric, {"phase": [None, "setup"]})


def _salman_settings(trials: pd.DataFrame) -> dict[str, Flags]:
    published = {"key_bits": (1024, 2048), "clients": (1, 5)}
    return {name: flagged(trials, name, *levels) for name, levels in published.items()}


_TIME, _CPU = "encrypt_time_s", "encrypt_cpu_pct"
_PI, _STREAM, _IPERF = "pi_time_s", "stream_triad_bytes_per_s", "iperf_received_mbit_s"
_XEN = (
    _against_kvm("xen-time", "xen", _TIME, 1.1165),
    _against_kvm("xen-cpu", "xen", _CPU, 1.11),
    _against_kvm("xen-3des", "xen", _TIME, 0.968, algorithm=["3des"]),
)
_HYPERV = (
    _against_kvm("hyperv-time", "hyperv", _TIME, 1.1295),
    _against_kvm("hyperv-cpu", "hyperv", _CPU, 1.102),
)
_SALMAN = (
    _effect("key-generation-bits", "key_generation_ms", "key_bits", 0.35),
    _effect("key-generation-clients", "key_generation_ms", "clients", 0.37),
    _effect("signature-bits", "signature_ms", "key_bits", 0.419),
    _effect("rt1-clients", "rt1_ms", "clients", 0.49),
    _effect("overall-bits", "overall_ms", "key_bits", 0.33),
    _effect("overall-clients", "overall_ms", "clients", 0.35),
)
_PLATFORM = (
    _against_native("kvm-pi", "kvm", _PI, Within(high=1.1)),
    _against_native("xen-pi", "xen", _PI, Effect(323 / 74)),
    _against_native("kvm-stream", "kvm", _STREAM, Within(low=0.9)),
    _against_native("xen-stream", "xen", _STREAM, Effect(0.81)),
    _against_native("kvm-virtio", "kvm", _IPERF, Within(low=0.9), "virtio"),
    Claim(
        "emulated-nic",
        _ratio(Effect(139 / 888), "nic", "e1000", "virtio"),
        _IPERF,
        {"hypervisor": ["kvm"], "nic": ["e1000", "virtio"]},
    ),
    _against_native("xen-routing", "xen", _IPERF, Effect(0.61)),
)
PAPERS = (
    Paper("hu-findings", "migration", _HU, _hu_settings, ("tunnel", _CONTROLS)),
    Paper("abdulraheem-ciphers", "crypto", _XEN, _cipher_settings, ("hypervisor", ["kvm"])),
    Paper("abdel-karim-ciphers", "crypto", _HYPERV, _cipher_settings, ("hypervisor", ["kvm"])),
    Paper("salman-rpc", "rpc", _SALMAN, _salman_settings),
    Paper("mauricio-platform", "platform", _PLATFORM, _on_hardware, ("hypervisor", ["native"])),
)
