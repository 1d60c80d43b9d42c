"""Lists the claims of the five published studies, and how each is measured."""

from collections.abc import Callable, Sequence

import numpy as np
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
from secmig.analysis.stats.claims import Agreement, Bounds, Claim, ClaimResult, Gap, Paper, first_of
from secmig.analysis.stats.intervals import geometric_mean
from secmig.analysis.stats.levels import DOWNTIME, RATE, TIME, UNLIMITED, WRITE_RATE
from secmig.analysis.stats.pairing import pair
from secmig.analysis.stats.ratios import between
from secmig.records.errors import InputError
from secmig.records.factors import Scalar
from secmig.records.proofs import is_command
from secmig.records.units import GIB, MIB

_Measure = Callable[[pd.DataFrame], ClaimResult]

#: The paper's baseline is an SSH tunnel without a cipher, which a relay is closest to.
_CONTROLS = ("relay", "stunnel:null", "none")
_AES, _DES = "ssh:aes128-cbc", "ssh:3des-cbc"
_LEVEL, _DOWN, _UP = "fast->fast", "fast->slow", "slow->fast"
_PRE, _POST = {"mode": ["precopy"]}, {"mode": ["postcopy"]}


def _ratio(
    bounds: Bounds, by: str, level: Scalar, baselines: Sequence[Scalar], *metrics: str
) -> _Measure:
    """Measures the first of `metrics` that both sides have."""

    def measure(trials: pd.DataFrame) -> ClaimResult:
        ours, theirs = where(trials, **{by: level}), trials[first_of(trials, by, baselines)]
        estimates = (between(ours, theirs, by, metric).estimate for metric in metrics)
        return bounds.judge(next(filter(None, estimates), None))

    return measure


def _hu_settings(trials: pd.DataFrame) -> dict[str, Flags]:
    precopy, working_set = (
        flagged(trials, "mode", "precopy"),
        numbers(trials, "working_set_bytes").to_numpy(),
    )
    scans = flagged(trials, "workload", "memory-write", "memory-read")
    own = holds(trials, ["tunnel"], lambda cell: is_command(cell["tunnel"]))
    return {
        "memory_bytes": flagged(trials, "memory_bytes", GIB),
        "link_mbit_s": flagged(trials, "link_mbit_s", 1000),
        "downtime_limit_ms": ~precopy | flagged(trials, "downtime_limit_ms", 30),
        "postcopy_after_rounds": flagged(trials, "postcopy_after_rounds", None, 0),
        "working_set_bytes": ~scans | ((working_set >= 64 * MIB) & (working_set <= 768 * MIB)),
        "hypervisor": flagged(trials, "hypervisor", None, "kvm", "tcg"),
        "set-up": ordinary(trials) & ~with_disk(trials) & ~own,
    }


def _convergence(trials: pd.DataFrame) -> ClaimResult:
    """The paper gives no write rate. Any rate can bear it out, and only full speed refute it."""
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
        rates = levels_of(both[agree[cells.ids]], WRITE_RATE)
        return ClaimResult(Agreement.REPRODUCED, cells=counts, rates_bytes_per_s=rates)
    if not (tried & full_speed).any():
        departures = [WRITE_RATE] if tried.any() else []
        gap = Gap.SETTINGS if departures else Gap.CELLS
        return ClaimResult(Agreement.NOT_TESTED, gap=gap, departures=departures)
    refuted = (always(des, finished) | always(~des, stuck))[tried & full_speed].all()
    return ClaimResult(Agreement.CONTRADICTED if refuted else Agreement.UNDECIDED, cells=counts)


def _overrun(trials: pd.DataFrame) -> ClaimResult:
    cells, overruns = Cells(trials, varying(trials)), values(trials, "overrun_pct") / 100
    samples = overruns if len(cells) == 1 else cells.mean(overruns)
    return Bounds(low=2).judge(geometric_mean(samples[samples > 0]))


def _direction(trials: pd.DataFrame) -> ClaimResult:
    """Divides the share of bandwidth that AES keeps one way by the share the other way."""
    control = trials[first_of(trials, "tunnel", _CONTROLS)]
    pairing = pair(where(trials, tunnel=_AES), control, "tunnel")
    rates = values(pairing.trials, RATE)
    plain = pairing.cells.mean(np.where(pairing.ours | (rates <= 0), np.nan, rates))
    kept = pairing.trials.assign(kept_pct=100 * rates / plain[pairing.cells.ids])[pairing.ours]
    return _ratio(Bounds(high=1, size=0.93), "route", _DOWN, [_UP], "kept_pct")(kept)


def _network_faults(trials: pd.DataFrame) -> ClaimResult:
    """Having most faults means having more than the closer of the two other routes."""
    rivals = [
        between(where(trials, route=_UP), where(trials, route=route), "route", "network_faults")
        for route in (_LEVEL, _DOWN)
    ]
    estimates = [rival.estimate for rival in rivals if rival.estimate]
    closest = min(estimates, key=lambda each: each.value) if len(estimates) == 2 else None
    return Bounds(low=1).judge(closest)


def _reading(trials: pd.DataFrame) -> ClaimResult:
    """The paper writes as fast as it can, so reads stand against the fastest writes that end."""
    reads, writes = (where(trials, workload=f"memory-{way}") for way in ("read", "write"))
    rates = reversed(levels_of(writes, WRITE_RATE))
    ratios = (
        between(reads, where(writes, **{WRITE_RATE: rate}), "workload", TIME) for rate in rates
    )
    return Bounds(high=1).judge(next(filter(None, (each.estimate for each in ratios)), None))


def _tunnel(bounds: Bounds, tunnel: str, *metrics: str) -> _Measure:
    return _ratio(bounds, "tunnel", tunnel, _CONTROLS, *metrics)


def _aes_bandwidth(bounds: Bounds) -> _Measure:
    """The claim is made of both modes, so the mode that agrees less decides it."""

    def measure(trials: pd.DataFrame) -> ClaimResult:
        of_mode = _tunnel(bounds, _AES, RATE)
        results = (of_mode(where(trials, mode=mode)) for mode in levels_of(trials, "mode"))
        estimates = [result.estimate for result in results if result.estimate]
        weaker = min if bounds.low > 0 else max
        return bounds.judge(weaker(estimates, key=lambda each: each.value, default=None))

    return measure


def _pace(bounds: Bounds) -> _Measure:
    """A workload's pace is measured whole even in a pre-copy that never converges."""
    measure = _ratio(bounds, "mode", "postcopy", ["precopy"], "pace_pct")

    def with_unconverged(trials: pd.DataFrame) -> ClaimResult:
        outcomes = trials["outcome"].astype(object)
        return measure(trials.assign(outcome=outcomes.replace("not-converged", "completed")))

    return with_unconverged


_DOWNTIMES = ("downtime_reported_ms", DOWNTIME)
_HU = (
    Claim("3des-convergence", _convergence, _PRE | {"workload": ["memory-write"]}),
    Claim("3des-precopy-downtime", _tunnel(Bounds(low=1, size=4), _DES, *_DOWNTIMES), _PRE),
    Claim("3des-postcopy-downtime", _tunnel(Bounds(high=2), _DES, *_DOWNTIMES), _POST),
    Claim("downtime-overrun", _overrun, _PRE | {"tunnel": [*_CONTROLS, _AES]}),
    Claim("aes-fast-hosts", _aes_bandwidth(Bounds(low=0.95)), {"route": [_LEVEL]}),
    Claim("aes-slow-host", _aes_bandwidth(Bounds(high=1, size=0.87)), {"route": [_DOWN, _UP]}),
    Claim("aes-direction", _direction, _POST | {"route": [_DOWN, _UP]}),
    Claim("network-faults", _network_faults, _POST),
    Claim("reading", _reading, _PRE | {"workload": ["memory-read", "memory-write"]}),
    Claim("netperf", _pace(Bounds(high=1)), {"workload": ["netperf-in", "netperf-out"]}),
    Claim(
        "kernbench",
        _pace(Bounds(low=1, size=1.077)),
        {"workload": ["kernbench"], "tunnel": [_DES]},
    ),
)


def _on_hardware(trials: pd.DataFrame) -> dict[str, Flags]:
    """A ratio of two hypervisors under emulation describes the emulator."""
    return {"emulated": ~flagged(trials, "emulated", True)}


def _cipher_settings(trials: pd.DataFrame) -> dict[str, Flags]:
    large = numbers(trials, "size_bytes").to_numpy() >= 0.75 * GIB
    return _on_hardware(trials) | {"size_bytes": large | flagged(trials, "algorithm", "rsa")}


def _against_kvm(
    name: str, level: str, metric: str, bounds: Bounds, **about: Sequence[Scalar]
) -> Claim:
    measure = _ratio(bounds, "hypervisor", level, ["kvm"], metric)
    return Claim(name, measure, about | {"hypervisor": [level, "kvm"]})


def _against_native(name: str, level: str, metric: str, bounds: Bounds, *nics: str) -> Claim:
    about: dict[str, Sequence[Scalar]] = {"hypervisor": [level, "native"]}
    about |= {"benchmark": [None, metric.partition("_")[0]]}
    about |= {"nic": [None, *nics]} if nics else {}
    return Claim(name, _ratio(bounds, "hypervisor", level, ["native"], metric), about)


def _effect(name: str, metric: str, factor: str, published: float) -> Claim:
    """An effect is half the step in log10 time, so the ratio is 100 to its power."""

    def measure(trials: pd.DataFrame) -> ClaimResult:
        trials = trials[values(trials, metric) > 0]
        others = [each for each in ("key_bits", "clients", "hypervisor") if each in varying(trials)]
        try:
            model = factorial.fit(trials, metric, [*dict.fromkeys([factor, *others])], log=True)
        except InputError:
            return ClaimResult(Agreement.NOT_TESTED, gap=Gap.CELLS)
        effect = model.terms[0].effect
        return Bounds(low=1, size=100**published).judge(effect and effect.exponential(100))

    return Claim(name, measure, {"phase": [None, "setup"]})


def _salman_settings(trials: pd.DataFrame) -> dict[str, Flags]:
    published = {"key_bits": (1024, 2048), "clients": (1, 5)}
    return {name: flagged(trials, name, *levels) for name, levels in published.items()}


_TIME, _CPU = "encrypt_time_s", "encrypt_cpu_pct"
_PI, _STREAM, _IPERF = "pi_time_s", "stream_triad_bytes_per_s", "iperf_received_mbit_s"
_XEN = (
    _against_kvm("xen-time", "xen", _TIME, Bounds(low=1, size=1.1165)),
    _against_kvm("xen-cpu", "xen", _CPU, Bounds(low=1, size=1.11)),
    _against_kvm("xen-3des", "xen", _TIME, Bounds(high=1, size=0.968), algorithm=["3des"]),
)
_HYPERV = (
    _against_kvm("hyperv-time", "hyperv", _TIME, Bounds(low=1, size=1.1295)),
    _against_kvm("hyperv-cpu", "hyperv", _CPU, Bounds(low=1, size=1.102)),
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
    _against_native("kvm-pi", "kvm", _PI, Bounds(high=1.1)),
    _against_native("xen-pi", "xen", _PI, Bounds(low=2)),
    _against_native("kvm-stream", "kvm", _STREAM, Bounds(low=0.9)),
    _against_native("xen-stream", "xen", _STREAM, Bounds(high=1, size=0.81)),
    _against_native("kvm-virtio", "kvm", _IPERF, Bounds(low=0.9), "virtio"),
    Claim(
        "emulated-nic",
        _ratio(Bounds(high=1, size=0.16), "nic", "e1000", ["virtio"], _IPERF),
        {"hypervisor": ["kvm"], "nic": ["e1000", "virtio"]},
    ),
    _against_native("xen-routing", "xen", _IPERF, Bounds(high=1, size=0.61)),
)
PAPERS = (
    Paper("hu-findings", "migration", _HU, _hu_settings, ("tunnel", _CONTROLS)),
    Paper("abdulraheem-ciphers", "crypto", _XEN, _cipher_settings, ("hypervisor", ["kvm"])),
    Paper("abdel-karim-ciphers", "crypto", _HYPERV, _cipher_settings, ("hypervisor", ["kvm"])),
    Paper("salman-rpc", "rpc", _SALMAN, _salman_settings),
    Paper("mauricio-platform", "platform", _PLATFORM, _on_hardware, ("hypervisor", ["native"])),
)
