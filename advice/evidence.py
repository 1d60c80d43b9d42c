"""Fits every configuration, preferring the operator's real migrations to lab trials."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import pandas as pd

from secmig.advice.fit import Fit, Range, fit, switchover_s
from secmig.advice.migrations import Configuration, Evidence
from secmig.advice.vm import Vm
from secmig.platforms.contract import Platform
from secmig.records.errors import InputError


def fit_all(table: pd.DataFrame, platform: Platform | None, vms: Mapping[str, Vm]) -> list[Fit]:
    """Fits the timing model to each configuration, keeping only its best class of evidence."""
    sizes = {name: vm.memory_bytes for name, vm in vms.items()}
    listed = table.vm.map(lambda name: sizes.get(name.lower()), na_action="ignore").astype(float)
    table = table.assign(memory_bytes=table.memory_bytes.fillna(listed))
    undisturbed = table[~(table.failed | table.fault_injected | table.concurrent | table.altered)]
    groups = undisturbed.groupby("configuration", sort=False)
    fits = [fitted for key, group in groups if (fitted := fit(cast(Configuration, key), group))]
    if not fits:
        raise InputError(
            "the sources hold no migration with both its time and its bytes or memory, other than "
            "trials with a disk, latency, loss or `qemu_settings`. Give the memory of the logged "
            "VMs with --vms, import a log "
            "that has counts (Nova's needs debug = true), or use `secmig run advise`"
        )
    by_name: dict[tuple[str, bool], list[Fit]] = {}
    for fitted in sorted(fits, key=lambda fitted: fitted.configuration.evidence.rank):
        by_name.setdefault((fitted.configuration.name, fitted.fixed_rounds), []).append(fitted)
    scan = next(filter(None, (fitted.scan for fitted in fits)), None)
    logged = [fitted for fitted in fits if fitted.configuration.evidence is Evidence.MOVES]
    real = max(logged, key=lambda fitted: len(fitted.migrations), default=None)
    same_tunnel = by_name[real.configuration.name, real.fixed_rounds] if real else []
    platform_s = None
    if platform:
        tried = (fitted.fixed_s for fitted in fits if fitted.configuration.driver == platform.name)
        platform_s = next(filter(None, tried), Range(*platform.abilities.usual_fixed_s))
    return [
        _corrected(_filled_in(fitted, by_name, scan), real, same_tunnel, platform_s)
        for alike in by_name.values()
        for fitted in alike
        if fitted.configuration.evidence is alike[0].configuration.evidence
    ]


def with_audited_pauses(fitted: Fit, audits: pd.DataFrame) -> Fit:
    """Updates a fit's switchover time with the pauses that audits timed from outside the guest.

    An audit does not show its last round, so its whole pause counts as the switchover.
    """
    audited_s, seen = switchover_s(audits.assign(rate=1.0, limit_ms=0.0))
    if not audited_s:
        return fitted
    likely_s, best_s, worst_s = map(max, audited_s, fitted.switchover_s or audited_s)
    return replace(fitted, switchover_s=Range(likely_s, best_s, worst_s), pause_seen=seen)


def _filled_in(
    fitted: Fit, by_name: Mapping[tuple[str, bool], Sequence[Fit]], scan: Range | None
) -> Fit:
    """Fills a fit's missing fixed time, scan rate, switchover and disk rate from related fits."""
    configuration, fixed_s = fitted.configuration, fitted.fixed_s
    others = [
        other for other in by_name[configuration.name, fitted.fixed_rounds] if other is not fitted
    ]
    if configuration.evidence is Evidence.CEILING:
        fixed_s = next(filter(None, (other.fixed_s for other in others)), fixed_s)
    paused = next((other for other in (fitted, *others) if other.switchover_s), fitted)
    one_channel = by_name.get((configuration.tunnel, fitted.fixed_rounds), [fitted])[0]
    return replace(
        fitted,
        fixed_s=fixed_s,
        scan=fitted.scan or scan,
        switchover_s=paused.switchover_s,
        pause_seen=paused.pause_seen,
        pause_emulated=paused.configuration.evidence is Evidence.EMULATED,
        disk_rate=(fitted if configuration.name == configuration.tunnel else one_channel).disk_rate,
    )


def _corrected(
    fitted: Fit, real: Fit | None, same_tunnel: Sequence[Fit], platform_s: Range | None
) -> Fit:
    """Adjusts a trial's fit to the fixed time, pause and rate of the operator's migrations.

    Every rate is scaled by the ratio of the `real` migrations to trials of the `same_tunnel`.
    Without such trials, the real rate of a channel is the upper limit.
    """
    configuration = fitted.configuration
    if configuration.evidence is Evidence.MOVES or configuration.is_command or fitted.fixed_rounds:
        return fitted
    if configuration.driver == "qmp" or configuration.evidence is Evidence.CEILING:
        fitted = replace(fitted, fixed_s=platform_s or fitted.fixed_s)
    if not real:
        return fitted
    tried = (
        other for other in same_tunnel if other.configuration.evidence is configuration.evidence
    )
    per_channel = fitted.median_rate * real.configuration.channels / configuration.channels
    reference_rate = next((other.median_rate for other in tried), per_channel)
    fitted = fitted.slowed(min(real.median_rate / reference_rate, 1))
    disk_share = min(real.disk_rate * real.configuration.channels / real.median_rate, 1)
    return replace(
        fitted,
        disk_rate=fitted.disk_rate * disk_share,
        fixed_s=real.fixed_s or fitted.fixed_s,
        switchover_s=real.switchover_s or fitted.switchover_s,
        pause_seen=real.pause_seen,
    )
