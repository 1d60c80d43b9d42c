"""Fits every configuration, and lets stronger evidence replace or correct the weaker."""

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
    """Returns a fit for each configuration that no stronger evidence replaces."""
    sizes = {name: vm.memory_bytes for name, vm in vms.items()}
    listed = table.vm.map(lambda name: sizes.get(name.lower()), na_action="ignore").astype(float)
    table = table.assign(memory_bytes=table.memory_bytes.fillna(listed))
    undisturbed = table[~(table.failed | table.fault_injected | table.concurrent | table.altered)]
    groups = undisturbed.groupby("configuration", sort=False)
    fits = [own for key, group in groups if (own := fit(cast(Configuration, key), group))]
    if not fits:
        raise InputError(
            "the sources hold no migration with both its time and its bytes or memory, other than "
            "trials with a disk, latency, loss or `qemu_settings`. Give the memory of the logged "
            "VMs with --vms, import a log "
            "that has counts (Nova's needs debug = true), or use `secmig run advise`"
        )
    by_name: dict[tuple[str, bool], list[Fit]] = {}
    for own in sorted(fits, key=lambda own: own.configuration.evidence.rank):
        by_name.setdefault((own.configuration.name, own.fixed_rounds), []).append(own)
    scan = next(filter(None, (own.scan for own in fits)), None)
    logged = [own for own in fits if own.configuration.evidence is Evidence.MOVES]
    real = max(logged, key=lambda own: len(own.migrations), default=None)
    same_tunnel = by_name[real.configuration.name, real.fixed_rounds] if real else []
    platform_s = None
    if platform:
        tried = (own.fixed_s for own in fits if own.configuration.driver == platform.name)
        platform_s = next(filter(None, tried), Range(*platform.abilities.usual_fixed_s))
    return [
        _corrected(_filled_in(own, by_name, scan), real, same_tunnel, platform_s)
        for alike in by_name.values()
        for own in alike
        if own.configuration.evidence is alike[0].configuration.evidence
    ]


def with_audited_pauses(own: Fit, audits: pd.DataFrame) -> Fit:
    """Adds the pauses of the operator's audits, which were timed from outside.

    An audit does not show its last round, so its whole pause counts as the switchover.
    """
    audited_s, seen = switchover_s(audits.assign(rate=1.0, limit_ms=0.0))
    if not audited_s:
        return own
    likely_s, best_s, worst_s = map(max, audited_s, own.switchover_s or audited_s)
    return replace(own, switchover_s=Range(likely_s, best_s, worst_s), pause_seen=seen)


def _filled_in(
    own: Fit, by_name: Mapping[tuple[str, bool], Sequence[Fit]], scan: Range | None
) -> Fit:
    """Takes what a fit lacks from the other fits of its tunnel."""
    configuration, fixed_s = own.configuration, own.fixed_s
    others = [other for other in by_name[configuration.name, own.fixed_rounds] if other is not own]
    if configuration.evidence is Evidence.CEILING:
        fixed_s = next(filter(None, (other.fixed_s for other in others)), fixed_s)
    paused = next((other for other in (own, *others) if other.switchover_s), own)
    one_channel = by_name.get((configuration.tunnel, own.fixed_rounds), [own])[0]
    return replace(
        own,
        fixed_s=fixed_s,
        scan=own.scan or scan,
        switchover_s=paused.switchover_s,
        pause_seen=paused.pause_seen,
        pause_emulated=paused.configuration.evidence is Evidence.EMULATED,
        disk_rate=(own if configuration.name == configuration.tunnel else one_channel).disk_rate,
    )


def _corrected(
    own: Fit, real: Fit | None, same_tunnel: Sequence[Fit], platform_s: Range | None
) -> Fit:
    """Adjusts a trial's fit to the fixed time, pause and rate of the operator's migrations.

    Every rate is scaled by the ratio of the `real` migrations to trials of the `same_tunnel`.
    Without such trials, the real rate of a channel is the upper limit.
    """
    configuration = own.configuration
    if configuration.evidence is Evidence.MOVES or configuration.is_command or own.fixed_rounds:
        return own
    if configuration.driver == "qmp" or configuration.evidence is Evidence.CEILING:
        own = replace(own, fixed_s=platform_s or own.fixed_s)
    if not real:
        return own
    tried = (
        other for other in same_tunnel if other.configuration.evidence is configuration.evidence
    )
    per_channel = own.median_rate * real.configuration.channels / configuration.channels
    reference_rate = next((other.median_rate for other in tried), per_channel)
    own = own.slowed(min(real.median_rate / reference_rate, 1))
    disk_share = min(real.disk_rate * real.configuration.channels / real.median_rate, 1)
    return replace(
        own,
        disk_rate=own.disk_rate * disk_share,
        fixed_s=real.fixed_s or own.fixed_s,
        switchover_s=real.switchover_s or own.switchover_s,
        pause_seen=real.pause_seen,
    )
