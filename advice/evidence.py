"""Fits every configuration, and lets stronger evidence replace or correct the weaker."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import pandas as pd

from secmig.advice.fit import FULL, Ends, Fit, Limit, fit
from secmig.advice.moves import Configuration, Evidence
from secmig.advice.question import Question
from secmig.advice.vm import Vm
from secmig.platforms.contract import Platform
from secmig.records.errors import InputError


def fit_all(moves: pd.DataFrame, question: Question, vms: Mapping[str, Vm]) -> list[Fit]:
    """Returns a fit for each configuration that no stronger evidence replaces."""
    listed = moves.vm.map(lambda name: vms.get(name.lower()), na_action="ignore").dropna()
    moves = moves.assign(
        memory_bytes=moves.memory_bytes.fillna(
            listed.map(lambda vm: vm.memory_bytes).astype(float)
        ),
        needed_bytes_per_s=pd.Series(
            map(_needed_bytes_per_s, listed, moves.limit_ms[listed.index]), listed.index, float
        ),
    )
    undisturbed = moves[~(moves.failed | moves.cut | moves.concurrent)]
    groups = undisturbed.groupby("configuration", sort=False)
    fits = [
        own
        for configuration, group in groups
        if (own := fit(cast(Configuration, configuration), group, question.link_mbit_s))
    ]
    if not fits:
        raise InputError(
            "the sources hold no migration with both its time and its bytes or memory, other than "
            "trials that move a disk: use `secmig import`, or a run such as `secmig run advise`"
        )
    by_name: dict[tuple[str, bool], list[Fit]] = {}
    for each in sorted(fits, key=lambda each: each.configuration.evidence.rank):
        by_name.setdefault((each.configuration.name, each.fixed_rounds), []).append(each)
    scan = next(filter(None, (each.scan for each in fits)), None)
    logged = [each for each in fits if each.configuration.evidence is Evidence.MOVES]
    real = max(logged, key=lambda each: len(each.moves), default=None)
    twins = by_name[real.configuration.name, real.fixed_rounds] if real else []
    fixed_s = _platform_fixed_s(fits, question.platform)
    return [
        _held_to_the_platform(_filled_in(each, by_name, scan), real, twins, fixed_s)
        for alike in by_name.values()
        for each in alike
        if each.configuration.evidence is alike[0].configuration.evidence
    ]


def _needed_bytes_per_s(vm: Vm, limit_ms: float) -> float:
    limit_s = limit_ms / 1000
    return vm.dirtying.least(limit_s) / limit_s if vm.dirtying and limit_s > 0 else 0


def _filled_in(
    own: Fit, by_name: Mapping[tuple[str, bool], Sequence[Fit]], scan: Ends | None
) -> Fit:
    """Takes what a fit lacks from the other fits of its tunnel."""
    configuration, fixed_s = own.configuration, own.fixed_s
    alike = by_name[configuration.name, own.fixed_rounds]
    if configuration.evidence is Evidence.CEILING:
        fixed_s = next(filter(None, (each.fixed_s for each in alike if each is not own)), fixed_s)
    channels = 1 if own.limit is Limit.LINK else configuration.channels
    disk_share = 1 / own.compression_ratio / channels
    untuned = by_name.get((configuration.tunnel, False))
    if untuned and untuned is not alike:
        disk_share = untuned[0].rate.likely / own.rate.likely
    return replace(
        own,
        fixed_s=fixed_s,
        scan=own.scan or scan,
        switchover_s=next(filter(None, (each.switchover_s for each in (own, *alike))), None),
        disk_share=disk_share,
    )


def _platform_fixed_s(fits: Sequence[Fit], platform: Platform | None) -> Ends | None:
    if not platform:
        return None
    tried = (each.fixed_s for each in fits if each.configuration.driver == platform.name)
    return next(filter(None, tried), Ends(*platform.abilities.usual_fixed_s))


def _held_to_the_platform(
    own: Fit, real: Fit | None, twins: Sequence[Fit], platform_fixed_s: Ends | None
) -> Fit:
    """Gives a trial the fixed time of the operator's platform, and no better a rate than it has.

    The `real` moves fall short of `twins`, the trials of their own tunnel, by some factor. That is
    applied to the other tunnels. Without such trials, each channel is held to a real one's rate.
    """
    configuration = own.configuration
    if configuration.evidence is Evidence.MOVES or configuration.is_command or own.fixed_rounds:
        return own
    if configuration.driver == "qmp" or configuration.evidence is Evidence.CEILING:
        own = replace(own, fixed_s=platform_fixed_s or own.fixed_s)
    if not real:
        return own
    tried = (x.rate.likely for x in twins if x.configuration.evidence is configuration.evidence)
    each_channel = own.rate.likely * real.configuration.channels / configuration.channels
    likely, _, worst = own.rate.times(min(real.rate.likely / next(tried, each_channel), 1))
    return replace(
        own,
        rate=Ends(likely, own.rate.best, worst),
        limit=Limit.TUNNEL if likely < FULL * own.rate.likely else own.limit,
        fixed_s=real.fixed_s or own.fixed_s,
        switchover_s=real.switchover_s or own.switchover_s,
    )
