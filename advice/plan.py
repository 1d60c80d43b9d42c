"""Puts the advice together: the fits, the choice, each VM's outlook and each host's drain."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from secmig.advice import choice
from secmig.advice.choice import Ground, Option
from secmig.advice.drain import Drain, QueuedVm, Schedule
from secmig.advice.evidence import fit_all
from secmig.advice.moves import Evidence, history
from secmig.advice.prediction import Prediction, Predictor, Span
from secmig.advice.question import Question
from secmig.advice.remedies import Remedies, is_easy, remedies
from secmig.advice.safety import TunnelRecord
from secmig.advice.vm import Vm
from secmig.advice.vm_list import VmList, of_history
from secmig.analysis.load.sources import Sources
from secmig.analysis.stats.levels import PLAIN
from secmig.platforms.steps import PrintedSteps, printed
from secmig.records.errors import InputError


@dataclass(frozen=True, slots=True)
class Outlook:
    vm: Vm
    #: None if the VM was not measured, or if the sources hold nothing to move it with.
    prediction: Prediction | None = None
    #: None if the VM needs none.
    remedies: Remedies | None = None

    @property
    def never_ends(self) -> bool:
        return self.prediction is not None and not self.prediction.ends

    def overpauses(self, question: Question, slow_end: bool = False) -> bool:
        """Tells whether it ends with a longer pause than `--downtime` allows."""
        span = self.prediction.downtime_ms if self.prediction else Span()
        pause_ms = (slow_end and span.high) or span.value or 0
        return round(pause_ms) > (question.pause_ms or math.inf)


@dataclass(frozen=True)
class HostPlan:
    host: str | None
    outlooks: Sequence[Outlook]
    #: Why the host could not be surveyed.
    reason: str | None = None
    #: In both, a VM that would never finish has the downtime limit that is sure to do.
    schedule: Schedule | None = None
    plain_schedule: Schedule | None = None

    @property
    def urgency(self) -> tuple[bool, float]:
        never = any(each.never_ends for each in self.outlooks)
        return never, self.total_time_s(self.schedule, assisted=True).value or 0

    def total_time_s(self, schedule: Schedule | None, assisted: bool = False) -> Span:
        """Nothing bounds the time of a VM that was not measured."""
        if not schedule or (any(each.never_ends for each in self.outlooks) and not assisted):
            return Span()
        whole = all(each.prediction for each in self.outlooks) and not self.reason
        return schedule.total_time_s if whole else replace(schedule.total_time_s, high=None)

    def is_blocked(self, question: Question) -> bool:
        return any(each.never_ends or each.overpauses(question) for each in self.outlooks)

    def fits(self, question: Question) -> bool | None:
        """It fits if the slow ends of its time and pauses do, and not if a likely one does not."""
        total_s, window_s = self.total_time_s(self.schedule), question.window_s or math.inf
        if self.is_blocked(question) or (total_s.value or 0) > window_s:
            return False
        if any(each.overpauses(question, slow_end=True) for each in self.outlooks):
            return None
        return True if total_s.high is not None and total_s.high <= window_s else None


@dataclass(frozen=True)
class DrainPlan:
    question: Question
    vm_list: VmList
    #: Each option is predicted for this VM.
    hardest: Vm
    options: Sequence[Option]
    tunnels: Mapping[str, TunnelRecord]
    outlooks: Sequence[Outlook]
    hosts: Sequence[HostPlan]
    #: The option that the drain is planned with, under the settings that are printed. It is the
    #: operator's own, as it is today, if nothing can be recommended.
    chosen: Option | None = None
    rival: Option | None = None
    ground: Ground | None = None
    #: The VMs that did not converge in the sources, when the question is about a VM with no name.
    others: Sequence[Outlook] = ()

    @property
    def is_drain(self) -> bool:
        return bool(self.hardest.name or self.question.window_s)

    @property
    def fits(self) -> bool | None:
        verdicts = {host.fits(self.question) for host in self.hosts}
        return False if False in verdicts else None if None in verdicts else True

    @property
    def shown_options(self) -> list[Option]:
        """Returns each option as it was measured, and then the choice if its settings add to it."""
        if not self.chosen:
            return list(self.options)
        settings = replace(self.chosen.predictor.settings, concurrent={})
        if any(each.predictor.settings == settings for each in self.options):
            return list(self.options)
        return [*self.options, self.chosen]

    def steps(self) -> PrintedSteps | None:
        predictor = self.chosen and self.chosen.predictor
        if not predictor or not predictor.platform or predictor.settings.as_today:
            return None
        template = f"{predictor.platform.name}/move.txt"
        return printed(template, settings=predictor.settings, rules=predictor.rules)


def make_plan(
    sources: Sources, moves: pd.DataFrame, vm_list: VmList, question: Question
) -> DrainPlan:
    """A site has one set of settings, so the VMs that are hardest to move choose for all."""
    vms, demands = vm_list.vms, choice.Demands.of(vm_list)
    if not (deciding := demands.deciding):
        reasons = [*((vm.name, vm.reason) for vm in vms), *vm_list.unreached.items()]
        listed = "; ".join(f"{name}: {reason}" for name, reason in reasons[:4])
        raise InputError(f"no VM of the list was measured ({listed})")
    vm_list = replace(vm_list, warnings=[*vm_list.warnings, *sources.warnings])
    fits = fit_all(moves, question, vm_list.by_logged_name)
    by_tunnel = moves.groupby(moves.configuration.map(lambda each: each.tunnel))
    tunnels = {str(name): TunnelRecord(sources.trials, own) for name, own in by_tunnel}
    options = [
        choice.option(each, tunnels[each.configuration.tunnel], demands, question)
        for each in sorted(fits, key=lambda x: (x.configuration.tunnel, x.configuration.channels))
    ]
    today = [each for each in options if each.fit.configuration.evidence is Evidence.MOVES]
    usual = max(today, key=lambda each: len(each.fit.moves), default=None)
    best, rival, ground = choice.choose(options) or (usual, None, None)
    if not best:
        outlooks = [Outlook(vm) for vm in vms]
        hosts = _hosts(outlooks, vm_list)
        return DrainPlan(question, vm_list, deciding[0], options, tunnels, outlooks, hosts)
    predictor = choice.tuned(best, vms)
    wider = _wider(best, options)

    def outlook(vm: Vm) -> Outlook:
        prediction = predictor.predict(vm) if vm.dirtying else None
        if prediction and not is_easy(prediction):
            return Outlook(vm, prediction, remedies(vm, prediction, predictor, wider))
        return Outlook(vm, prediction)

    outlooks = list(map(outlook, vms))
    stalled = [] if deciding[0].name else of_history(history(moves[moves.stalled]), None).vms
    others = [outlook(vm) for vm in stalled if vm.dirtying]
    ways = [
        (each, Drain(each)) if each else None for each in (predictor, _plain(predictor, options))
    ]
    hosts = [_drained(host, *ways) for host in _hosts(outlooks, vm_list)]
    settings = replace(predictor.settings, concurrent=_concurrent(hosts) if vms[1:] else {})
    predictor = Predictor(predictor.fit, settings, predictor.platform, question)
    chosen = replace(best, predictor=predictor, prediction=predictor.predict(deciding[0]))
    return DrainPlan(
        question,
        vm_list,
        deciding[0],
        options,
        tunnels,
        outlooks,
        hosts,
        chosen,
        rival,
        ground,
        others,
    )


def _hosts(outlooks: Sequence[Outlook], vm_list: VmList) -> list[HostPlan]:
    by_host: dict[str | None, list[Outlook]] = {}
    for each in outlooks:
        by_host.setdefault(each.vm.host, []).append(each)
    return [
        HostPlan(host, by_host.get(host, []), vm_list.unreached.get(host))
        for host in {**by_host, **vm_list.unreached}
    ]


def _drained(host: HostPlan, *ways: tuple[Predictor, Drain] | None) -> HostPlan:
    def schedule(predictor: Predictor, drain: Drain) -> Schedule | None:
        jobs = []
        for each in host.outlooks:
            if each.prediction and each.prediction.ends:
                jobs.append(QueuedVm(each.vm, predictor))
            elif each.remedies and (limit_ms := each.remedies.sure_limit_ms):
                jobs.append(QueuedVm(each.vm, predictor.with_settings(downtime_limit_ms=limit_ms)))
        question = predictor.question
        return drain.schedule(jobs, None if host.is_blocked(question) else question.window_s)

    encrypted, plain = (schedule(*way) if way else None for way in ways)
    return replace(host, schedule=encrypted, plain_schedule=plain)


def _concurrent(hosts: Sequence[HostPlan]) -> dict[int, list[str]]:
    by_count: dict[int, list[str]] = {}
    for each in hosts:
        if each.schedule:
            by_count.setdefault(each.schedule.concurrent, []).append(repr(each.host))
    return dict(sorted(by_count.items(), key=lambda item: (-len(item[1]), item[0])))


def _wider(best: Option, options: Sequence[Option]) -> list[Option]:
    own = best.fit.configuration
    return [
        each
        for each in options
        if (other := each.fit.configuration).tunnel == own.tunnel and other.channels > own.channels
    ]


def _plain(predictor: Predictor, options: Sequence[Option]) -> Predictor | None:
    """Returns the same route without a cipher, set up as like the choice as was measured."""
    own = predictor.fit.configuration
    fits = [
        each.fit
        for each in options
        if (other := each.fit.configuration).tunnel in PLAIN and other.tunnel != own.tunnel
        if (other.route, other.evidence) == (own.route, own.evidence)
        if each.fit.fixed_rounds == predictor.fit.fixed_rounds
    ]
    nearest = min(
        fits,
        key=lambda each: (
            each.configuration.compression != own.compression,
            PLAIN.index(each.configuration.tunnel),
            abs(each.configuration.channels - own.channels),
            each.configuration.driver != own.driver,
        ),
        default=None,
    )
    if nearest is None:
        return None
    return Predictor(nearest, predictor.settings, predictor.platform, predictor.question)
