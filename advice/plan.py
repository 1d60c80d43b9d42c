"""Builds the drain plan: the choice of settings, each host's schedule, and the verdict."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from secmig.advice import choice
from secmig.advice.choice import Candidate, Drawback
from secmig.advice.drain import QueuedVm, Schedule, Scheduler, Verdict
from secmig.advice.evidence import fit_all
from secmig.advice.migrations import Evidence, history
from secmig.advice.prediction import Forecast, Prediction, Predictor
from secmig.advice.question import MOST_LIMIT_MS, Question
from secmig.advice.safety import TunnelRecord
from secmig.advice.vm import PastMigration, Vm
from secmig.advice.vm_list import VmList
from secmig.analysis.load.frames import rows
from secmig.analysis.load.sources import Sources
from secmig.analysis.stats.levels import PLAIN
from secmig.platforms.steps import PrintedSteps, printed

#: A better verdict never justifies a candidate that adds one of these.
_RISKS = (Drawback.CBC, Drawback.REKEYS)


@dataclass(frozen=True)
class HostPlan:
    host: str | None
    #: Each VM's prediction for the planned drain, in start order. A prediction is None
    #: if the VM was not measured, or if no tunnel can be used.
    vms: Mapping[Vm, Prediction | None]
    #: Whether every VM of the host was measured, and every disk that it must copy.
    complete: bool
    #: A VM that would never finish is scheduled with a downtime limit that makes it converge.
    schedule: Schedule | None = None
    plain_schedule: Schedule | None = None

    @cached_property
    def never_ending(self) -> list[Vm]:
        return [vm for vm, prediction in self.vms.items() if prediction and not prediction.ends]

    def total_time_s(self, schedule: Schedule | None, assisted: bool = False) -> Forecast:
        if not schedule or (self.never_ending and not assisted):
            return Forecast()
        return schedule.total_time_s if self.complete else replace(schedule.total_time_s, high=None)

    def longest_pause_ms(self, schedule: Schedule | None) -> Forecast:
        if not schedule or self.never_ending:
            return Forecast()
        pause_ms = schedule.longest_pause_ms
        return pause_ms if self.complete else replace(pause_ms, high=None)

    def verdict(self, question: Question) -> Verdict:
        if self.never_ending or any(vm.last_migration_unfinished for vm in self.vms):
            return Verdict.NO_GO
        timed = self.schedule.verdict(question) if self.schedule else Verdict.UNDECIDED
        return timed if self.complete else max(timed, Verdict.UNDECIDED)


@dataclass(frozen=True)
class DrainPlan:
    question: Question
    vm_list: VmList
    candidates: Sequence[Candidate]
    tunnels: Mapping[str, TunnelRecord]
    hosts: Sequence[HostPlan]
    #: Whether the latest audit among the sources found plaintext or weak encryption.
    audit_failed: bool
    #: The last migration of each logged VM that is not in the list, if it did not finish.
    unlisted: Sequence[PastMigration]
    #: The configuration that the drain is planned with, under the printed settings. The operator's
    #: current tunnel and settings if nothing can be recommended.
    chosen: Candidate | None = None
    #: The quickest of the other candidates that are allowed, and why it lost.
    rival: tuple[Candidate, Drawback] | None = None

    @property
    def is_drain(self) -> bool:
        return bool(self.vm_list.hardest.name or self.question.window_s)

    @cached_property
    def vms(self) -> dict[Vm, Prediction | None]:
        """Returns every VM's prediction, in the order of the list."""
        predictions = (pair for host in self.hosts for pair in host.vms.items())
        return dict.fromkeys(self.vm_list.vms) | dict(predictions)

    @cached_property
    def wider(self) -> list[Predictor]:
        """Returns predictors for the chosen tunnel as measured with more channels."""
        chosen = self.chosen and self.chosen.fit.configuration
        return [
            candidate.predictor
            for candidate in self.candidates
            if chosen
            and candidate.fit.configuration.tunnel == chosen.tunnel
            and candidate.fit.configuration.channels > chosen.channels
        ]

    @cached_property
    def is_supported(self) -> bool:
        """Tells whether a go is possible: safe tunnel, list understood, no unexplained failure."""
        if not self.chosen or self.chosen.safety.exclusion or self.vm_list.not_understood:
            return False
        configuration = self.chosen.fit.configuration
        contradicted = self.audit_failed and configuration.evidence is Evidence.MOVES
        return not (contradicted or self.tunnels[configuration.tunnel].unexplained_failures())

    @property
    def unlisted_unfinished(self) -> list[str]:
        return [past.vm for past in self.unlisted]

    @cached_property
    def hosts_with_unlisted(self) -> set[str | None]:
        """Returns the hosts that may run an unlisted VM whose last migration did not finish."""
        if not self.vm_list.hardest.name:
            return set()
        listed, hosts = self.vm_list.by_host, set[str | None]()
        for past in self.unlisted:
            sources = [host for host in listed if host and _short(host) == _short(past.source)]
            hosts.update(sources or listed)
        return hosts

    def verdict(self, host: HostPlan | None = None) -> Verdict:
        """Returns one host's verdict, or the worst of all."""
        if host is None:
            return max(map(self.verdict, self.hosts))
        supported = self.is_supported and host.host not in self.hosts_with_unlisted
        return max(host.verdict(self.question), Verdict.GO if supported else Verdict.UNDECIDED)

    @cached_property
    def hosts_by_urgency(self) -> list[HostPlan]:
        def urgency(host: HostPlan) -> tuple[bool, float]:
            return bool(host.never_ending), host.total_time_s(
                host.schedule, assisted=True
            ).value or 0

        return sorted(self.hosts, key=urgency, reverse=True)

    @property
    def shown_candidates(self) -> list[Candidate]:
        """Returns the measured candidates, then the chosen one if its settings differ."""
        measured = [candidate.predictor.settings for candidate in self.candidates]
        if not self.chosen or self.chosen.predictor.settings in measured:
            return list(self.candidates)
        return [*self.candidates, self.chosen]

    def steps(self) -> PrintedSteps | None:
        predictor = self.chosen and self.chosen.predictor
        if not predictor or not predictor.platform or predictor.settings.as_today:
            return None
        by_count: dict[int, list[str]] = {}
        for host in self.hosts:
            if host.schedule and len(self.vms) > 1:
                by_count.setdefault(host.schedule.concurrent, []).append(repr(host.host))
        return printed(
            f"{predictor.platform.name}/move.txt",
            settings=predictor.settings,
            rules=predictor.rules,
            concurrent=dict(sorted(by_count.items(), key=lambda item: (-len(item[1]), item[0]))),
        )


def make_plan(
    sources: Sources, table: pd.DataFrame, vm_list: VmList, question: Question
) -> DrainPlan:
    """Picks one set of settings for the whole site, and plans each host's drain with it."""
    vm_list = replace(vm_list, warnings=[*vm_list.warnings, *sources.warnings])
    audits, table = table[table.audit], table[~table.audit]
    fits = fit_all(table, question.platform, vm_list.by_logged_name)
    by_tunnel = table.groupby(table.configuration.map(lambda configuration: configuration.tunnel))
    tunnels = {
        str(name): TunnelRecord(sources.trials, attempts, audits) for name, attempts in by_tunnel
    }
    candidates = [
        choice.candidate(fit, tunnels[fit.configuration.tunnel], vm_list, question)
        for fit in sorted(
            fits, key=lambda fit: (fit.configuration.tunnel, fit.configuration.channels)
        )
    ]
    latest = rows(sources.trials.loc[audits.sort_values("started", na_position="first").index[-1:]])
    failed = any(row.get("plaintext_seen") or row.get("weakness_seen") for row in latest)
    hosts = [HostPlan(host, dict.fromkeys(vms), False) for host, vms in vm_list.by_host.items()]
    listed = {*vm_list.by_logged_name, *vm_list.stopped}
    last = (past[-1] for name, past in history(table).items() if name not in listed)
    unlisted = [past for past in last if not past.completed]
    plan = DrainPlan(question, vm_list, candidates, tunnels, hosts, failed, unlisted)
    in_use = [other for other in candidates if other.fit.configuration.evidence is Evidence.MOVES]
    allowed = choice.allowed(candidates)
    if not (allowed or in_use):
        return plan
    usable = allowed or [max(in_use, key=lambda candidate: len(candidate.fit.migrations))]
    best, predictor, hosts = _best_drain(usable, vm_list, question)
    if plain := _unencrypted(predictor, candidates):
        pairs = zip(hosts, _host_plans(vm_list.by_host, plain, vm_list, question), strict=True)
        hosts = [replace(host, plain_schedule=other.schedule) for host, other in pairs]
    rivals = (candidate for candidate in allowed if candidate is not best)
    rival = min(
        rivals, key=lambda other: (not other.prediction.converges, other.cost), default=None
    )
    return replace(
        plan,
        hosts=hosts,
        chosen=replace(best, predictor=predictor, prediction=predictor.predict(vm_list.hardest)),
        rival=(rival, choice.deciding_drawback(best, rival)) if rival else None,
    )


def _best_drain(
    candidates: Sequence[Candidate], vm_list: VmList, question: Question
) -> tuple[Candidate, Predictor, list[HostPlan]]:
    """Plans with the preferred candidate, unless auto-converge or another has a better verdict.

    The preference depends on dirtying. Trying every candidate, even a slower one with a
    shorter switchover, keeps VMs that dirty less from getting a worse verdict.
    """
    first = choice.preferred(candidates)
    others = [
        other
        for other in sorted(candidates, key=lambda other: (*other.drawbacks.values(), other.cost))
        if other is not first
        if all(other.drawbacks[risk] <= first.drawbacks[risk] for risk in _RISKS)
    ]
    tunings = (
        (candidate, predictor)
        for candidate in (first, *others)
        for predictor in choice.tunings(candidate, vm_list.vms, question)
    )
    best, predictor = next(tunings)
    hosts = list(_host_plans(vm_list.by_host, predictor, vm_list, question))
    for other, tuned in tunings:
        worst = max(hosts, key=lambda host: host.verdict(question))
        if (to_beat := worst.verdict(question)) is Verdict.GO or not question.window_s:
            break
        # The worst host comes first, since most candidates fail on it too.
        tried = _host_plans([worst.host, *vm_list.by_host], tuned, vm_list, question)
        if all(host.verdict(question) < to_beat for host in tried):
            best, predictor = other, tuned
            hosts = list(_host_plans(vm_list.by_host, tuned, vm_list, question))
    return best, predictor, hosts


def _host_plans(
    hosts: Iterable[str | None], predictor: Predictor, vm_list: VmList, question: Question
) -> Iterator[HostPlan]:
    scheduler = Scheduler(predictor)
    for host in hosts:
        vms, queue = vm_list.by_host[host], []
        unscheduled: dict[Vm, Prediction | None] = dict.fromkeys(vms)
        for vm in (vm for vm in vms if vm.dirtying):
            adjusted, prediction = predictor, predictor.predict(vm)
            if not prediction.ends:
                unscheduled[vm], limit_ms = prediction, predictor.converging_limit_ms(vm)
                adjusted = predictor.with_settings(downtime_limit_ms=min(limit_ms, MOST_LIMIT_MS))
                prediction = adjusted.predict(vm)
            if prediction.ends:
                queue.append(QueuedVm(vm, adjusted, prediction))
        schedule = scheduler.schedule(queue, question) if queue else None
        scheduled = schedule.queue if schedule else ()
        predictions = {vm: unscheduled.pop(vm) or prediction for vm, _, prediction in scheduled}
        # A rate fitted from durations alone includes zero pages, so it cannot time a disk copy.
        untimed_disk = predictor.fit.by_size and any(vm.local_disk_bytes for vm in vms)
        unknown = any(vm.unsized_disks or not vm.dirtying for vm in vms) or untimed_disk
        complete = not unknown and host not in vm_list.unreached
        yield HostPlan(host, {**predictions, **unscheduled}, complete, schedule)


def _short(host: str) -> str:
    return host.partition(".")[0].strip().casefold()


def _unencrypted(predictor: Predictor, candidates: Sequence[Candidate]) -> Predictor | None:
    """Returns a predictor for the unencrypted baseline: same route, closest measured tuning."""
    chosen = predictor.fit.configuration
    plain = [
        candidate
        for candidate in candidates
        if (other := candidate.fit.configuration).tunnel in PLAIN and other.tunnel != chosen.tunnel
        if (other.route, other.evidence) == (chosen.route, chosen.evidence)
        if candidate.fit.fixed_rounds == predictor.fit.fixed_rounds
    ]
    nearest = min(
        plain,
        key=lambda candidate: (
            candidate.fit.configuration.compression != chosen.compression,
            PLAIN.index(candidate.fit.configuration.tunnel),
            abs(candidate.fit.configuration.channels - chosen.channels),
            candidate.fit.configuration.driver != chosen.driver,
        ),
        default=None,
    )
    if not nearest:
        return None
    return replace(predictor, fit=nearest.fit, throughput=nearest.predictor.throughput)
