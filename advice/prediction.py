"""Predicts a VM's migration under one value of the settings. Its own past moves come first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

from secmig.advice import rounds
from secmig.advice.dirtying import Curve
from secmig.advice.fit import ASSUMED_SCAN, MARGIN, Ends, Fit
from secmig.advice.moves import BYTES_PER_MBIT, QEMU_LIMIT_MS, USUAL_SWITCHOVER_S, Evidence
from secmig.advice.question import MOST_LIMIT_MS, Question
from secmig.advice.vm import PastMove, Vm
from secmig.platforms.contract import Platform
from secmig.platforms.switchover import MigrationSettings, SwitchoverRules
from secmig.records.units import PAGE_BYTES

#: The places in `Ends` and in `Dirtying`.
LIKELY, BEST, WORST = ENDS = range(3)
#: KVM starts to watch a page only shortly before QEMU first sends it. How much of the first
#: round comes after that depends on where the busy pages lie, and is half on average.
_EXPOSED = Ends(1, 0.5, 1)
#: A zero page crosses the wire as a header and one byte.
_ZERO_PAGE_WIRE_BYTES = 9
#: libxl suspends the guest after five rounds, whatever is left.
_XEN = SwitchoverRules((0,), most_rounds=5)
#: Each downtime limit that is tried is this much longer than the last.
_LIMIT_STEP = 1.25


@dataclass(frozen=True, slots=True)
class Span:
    """None stands for a migration that never ends."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, likely: float | None, best: float | None, worst: float | None) -> "Span":
        """Rounds and throttling come in steps, so the best case is not always the least."""
        known = [each for each in (likely, best, worst) if each is not None]
        ends = likely is not None and worst is not None
        return cls(likely, min(known, default=None), max(known) if ends else None)


class Course(NamedTuple):
    total_s: float
    #: The part of the total in which nothing is sent.
    fixed_s: float
    sent_bytes: float
    pause_s: float
    #: False where the hypervisor or the platform ended it with a longer pause than the limit.
    converges: bool
    throttle_pct: int = 0


@dataclass(frozen=True, slots=True)
class Prediction:
    rests_on: Evidence
    converges: bool
    #: Whatever the VM may dirty within its readings, `converges` is the same.
    decided: bool
    #: The two ends of the range disagree about `converges`.
    marginal: bool
    total_time_s: Span
    downtime_ms: Span
    sent_bytes: Span
    #: A downtime limit with which even the slow end of the range converges.
    sure_downtime_ms: int
    throttle_pct: int

    @property
    def ends(self) -> bool:
        return self.total_time_s.value is not None

    @property
    def surely_ends(self) -> bool:
        return self.total_time_s.high is not None


class _LikeMoves(NamedTuple):
    """Holds the past moves of a VM that bear on these settings."""

    #: They had this tunnel, and no more help.
    completed: list[PastMove]
    #: They completed with no more help, through another tunnel that was no faster.
    outrun: list[PastMove]
    #: They did not converge, though their stream was as fast.
    stalled: list[PastMove]


class Predictor:
    """`platform` is the one whose rules end the migration. Without one, QEMU's own do."""

    def __init__(
        self, fit: Fit, settings: MigrationSettings, platform: Platform | None, question: Question
    ) -> None:
        self.fit, self.settings, self.platform, self.question = fit, settings, platform, question
        self.rules = (
            platform.switchover(settings) if platform else SwitchoverRules.of_qemu(settings)
        )
        if fit.fixed_rounds:
            self.rules = _XEN
        self.fixed_s = fit.fixed_s or Ends(0, 0, 0)
        self.switchover_s = fit.switchover_s or Ends(1, 0, 1).times(USUAL_SWITCHOVER_S)
        self._name = fit.configuration.name
        self._variants: dict[tuple[tuple[str, Any], ...], Predictor] = {}

    def with_settings(self, **changes: Any) -> "Predictor":
        if (key := tuple(changes.items())) not in self._variants:
            settings = replace(self.settings, **changes)
            self._variants[key] = Predictor(self.fit, settings, self.platform, self.question)
        return self._variants[key]

    def predict(self, vm: Vm) -> Prediction:
        likely, _, worst = courses = [self.course(vm, end) for end in ENDS]
        converges, quick, slow = (bool(each and each.converges) for each in courses)
        own = self._own_course(vm, LIKELY) or self._like_moves(vm).stalled
        decided = quick == slow or bool(own)
        if not decided:
            others = (self._modelled(vm, self._curve(vm, end), LIKELY) for end in (BEST, WORST))
            decided = all(bool(each and each.converges) == converges for each in others)
        pauses_ms = [1000 * each.pause_s if each else None for each in courses]
        if worst and not self._own_course(vm, WORST) and not self.fit.fixed_rounds:
            # QEMU may stop the guest as soon as the rest fits, however little of it is dirty.
            early_s = min(self.settings.downtime_limit_ms / 1000, worst.total_s - worst.fixed_s)
            pauses_ms[WORST] = 1000 * max(worst.pause_s, early_s + self.switchover_s.worst)
        return Prediction(
            Evidence.OWN_MOVES if own else self.fit.configuration.evidence,
            converges,
            decided,
            quick != slow,
            Span.of(*(each.total_s if each else None for each in courses)),
            Span.of(*pauses_ms),
            Span.of(*(each.sent_bytes if each else None for each in courses)),
            self.limit_that_does_ms(vm, WORST),
            likely.throttle_pct if likely else 0,
        )

    def surely_converges(self, vm: Vm) -> bool:
        """Tells whether a VM converges at the likely rate, with any of its readings."""
        if (slowest := self.course(vm, WORST)) and slowest.converges:
            return True
        prediction = self.predict(vm)
        return prediction.converges and prediction.decided

    def course(self, vm: Vm, end: int = LIKELY, share: float = 1) -> Course | None:
        """`share` is the part of its own rate that the stream keeps beside other migrations."""
        curve = self._curve(vm, end)
        if not (observed := self._own_course(vm, end)):
            return self._modelled(vm, curve, end, share)
        if share == 1:
            return observed
        alone, shared = (self._modelled(vm, curve, end, each) for each in (1, share))
        if not (alone and shared):
            return None
        slowdown = (shared.total_s - shared.fixed_s) / (alone.total_s - alone.fixed_s)
        total_s = observed.fixed_s + (observed.total_s - observed.fixed_s) * slowdown
        return observed._replace(total_s=total_s, converges=shared.converges or not alone.converges)

    def limit_that_does_ms(self, vm: Vm, end: int) -> int:
        """Returns the least limit that needs no throttle, rounded as an operator would set it.

        A platform may double the limit or give up before then, so its rules have to bear it out.
        """
        needed_s = self._curve(vm, end).settles_at_s(self.fit.rate[end])
        if self.fit.fixed_rounds and (forced := self.course(vm, end)):
            needed_s = forced.pause_s - self.switchover_s[end]
        limit_ms = _round_limit_above(1000 * needed_s)
        own = [move for move in vm.past if move.name == self._name]
        unaided = [move for move in own if not (move.postcopy or move.auto_converge)]
        if all(move.completed for move in own):
            limit_ms = min([limit_ms, *(math.ceil(x.limit_ms) for x in unaided if x.limit_ms > 0)])
        if min(self.rules.doubling_rises, self.rules.timeout_s_per_gib) == math.inf:
            return limit_ms
        limit_ms = max(limit_ms, self.settings.downtime_limit_ms)
        while limit_ms <= MOST_LIMIT_MS:
            tried = self.with_settings(downtime_limit_ms=limit_ms)
            courses = (tried.course(vm, each) for each in (ENDS if end == WORST else [end]))
            if all(each and each.converges for each in courses):
                break
            limit_ms = _round_limit_above(_LIMIT_STEP * limit_ms)
        return limit_ms

    def timeout_s(self, vm: Vm) -> float | None:
        """Returns the time after which the platform gives up, if it ever does."""
        gib = self.rules.counted_gib(vm.memory_bytes, vm.local_disk_bytes)
        return seconds if (seconds := self.rules.timeout_s_per_gib * gib) < math.inf else None

    def scan_s(self, vm: Vm, end: int = LIKELY) -> float:
        if self.fit.by_size or self.fit.fixed_rounds:
            return 0
        on_the_wire = self.fit.rate[end] * PAGE_BYTES / _ZERO_PAGE_WIRE_BYTES
        return vm.zero_bytes / min((self.fit.scan or ASSUMED_SCAN)[end], on_the_wire)

    def disk_s(self, vm: Vm, end: int = LIKELY, share: float = 1) -> float:
        return vm.local_disk_bytes / self.fit.rate[end] / min(self.fit.disk_share, share)

    def _modelled(self, vm: Vm, curve: Curve, end: int, share: float = 1) -> Course | None:
        fit, disk_s = self.fit, self.disk_s(vm, end, share)
        given = rounds.Conditions(
            curve,
            fit.rate[end] * share,
            self.scan_s(vm, end),
            disk_s,
            _EXPOSED[end],
            overlaps=end != WORST,
            older_qemu=end == WORST,
        )
        size = vm.memory_bytes if fit.by_size or fit.fixed_rounds else vm.data_bytes
        gib = self.rules.counted_gib(vm.memory_bytes, vm.local_disk_bytes)
        if not (stream := rounds.follow(size, gib, given, self.rules)):
            return None
        return Course(
            self.fixed_s[end] + disk_s + stream.seconds,
            self.fixed_s[end],
            stream.sent_bytes,
            stream.last_round_s + self.switchover_s[end],
            stream.last_round_s <= self.settings.downtime_limit_ms / 1000 * (1 + 1e-9),
            stream.throttle_pct,
        )

    def _own_course(self, vm: Vm, end: int) -> Course | None:
        """Returns the course that a VM's past moves give, where they overrule the model."""
        if not vm.past:
            return None
        completed, outrun, stalled = self._like_moves(vm)
        outvoted = stalled and (len(stalled) >= len(completed), False, True)[end]
        if completed and not outvoted:
            return self._observed(vm, completed, end)
        ends = self._modelled(vm, self._curve(vm, end), end)
        if completed and ends:
            return self._observed(vm, completed, end)
        if outrun and not (stalled or ends or end == WORST):
            return self._observed(vm, outrun, end)
        return None

    def _observed(self, vm: Vm, moves: Sequence[PastMove], end: int) -> Course:
        def figure(values: list[float], otherwise: float, margin: float = 0) -> float:
            known = [value for value in values if value > 0] or [otherwise]
            return (median(known), min(known) * (1 - margin), max(known) * (1 + margin))[end]

        total_s = figure([move.total_s for move in moves], 0, MARGIN)
        planned_s = self.settings.downtime_limit_ms / 1000 + self.switchover_s[end]
        pause_s = figure([move.downtime_s for move in moves], planned_s)
        return Course(
            total_s,
            min(self.fixed_s[end], total_s * (1 - MARGIN)),
            figure([move.sent_bytes for move in moves], vm.data_bytes, MARGIN),
            pause_s,
            1000 * pause_s <= max(self.question.pause_ms or math.inf, 1000 * planned_s),
        )

    def _curve(self, vm: Vm, end: int) -> Curve:
        """A migration that did not converge shows that the VM keeps what was left of it dirty."""
        assert vm.dirtying
        curve = vm.dirtying[end]
        if vm.past and (stalled := self._like_moves(vm).stalled):
            move = stalled[-1]
            limit_s = (move.limit_ms if move.limit_ms > 0 else QEMU_LIMIT_MS) / 1000
            too_much = self.fit.rate.best * limit_s * (1 + MARGIN)
            left = move.remaining_bytes if move.remaining_bytes > 0 else curve.sizes_bytes[-1]
            curve = curve.at_least(max(left, too_much))
        return curve

    def _like_moves(self, vm: Vm) -> _LikeMoves:
        like = _LikeMoves([], [], [])
        rate, link_mbit_s = self.fit.rate.likely, self.question.link_mbit_s
        for move in vm.past:
            if abs(move.memory_bytes / vm.memory_bytes - 1) > MARGIN:
                continue
            same = move.name == self._name and move.link_mbit_s in (math.inf, link_mbit_s)
            mean_rate = move.sent_bytes / move.total_s
            too_fast = mean_rate > link_mbit_s * BYTES_PER_MBIT * self.fit.compression_ratio
            if not move.completed:
                if same or mean_rate * (1 + MARGIN) >= rate:
                    like.stalled.append(move)
            elif not (self._had_more_help(move) or too_fast):
                if same:
                    like.completed.append(move)
                elif move.sent_bytes <= rate * (1 + MARGIN) * (move.total_s - self.fixed_s.likely):
                    like.outrun.append(move)
        return like

    def _had_more_help(self, move: PastMove) -> bool:
        settings = self.settings
        if settings.as_today and self.question.pause_ms is None:
            return False
        # Proxmox logs the limit to which it has doubled, and would do so again.
        longer = (
            move.limit_ms > settings.downtime_limit_ms and self.rules.doubling_rises == math.inf
        )
        return (
            (longer and not 1000 * move.downtime_s <= settings.downtime_limit_ms)
            or (move.auto_converge and not self.rules.auto_converge)
            or (move.postcopy and not settings.postcopy)
        )


def _round_limit_above(milliseconds: float) -> int:
    needed_ms = math.floor(milliseconds) + 1
    step_ms: int = 10 ** max(len(str(needed_ms)) - 2, 0)
    return math.ceil(needed_ms / step_ms) * step_ms
