"""Schedules one host's drain: how many VMs migrate at once, in which order, and for how long."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from secmig.advice.fit import MARGIN, Case, Range
from secmig.advice.link import PAYLOAD, LimitedBy
from secmig.advice.prediction import Forecast, Prediction, Predictor, Simulation
from secmig.advice.question import Question
from secmig.advice.vm import Vm

#: Times within this ratio count as a tie, and the simpler plan wins.
TIE = 1.05
#: The most concurrent migrations to plan, since no trial measures the load of more.
_MOST_AT_ONCE = 8


class Verdict(IntEnum):
    GO = 0
    UNDECIDED = 1
    NO_GO = 2


class QueuedVm(NamedTuple):
    """A VM that is likely to finish, with the prediction of its migration."""

    vm: Vm
    predictor: Predictor
    prediction: Prediction


class Slot(NamedTuple):
    """One migration on the timeline of a drain."""

    lane: int
    start_s: float
    stream_start_s: float
    end_s: float


@dataclass(frozen=True)
class Schedule:
    concurrent: int
    #: The VMs in start order, each predicted while sharing bandwidth with the others.
    queue: Sequence[QueuedVm]
    #: The likely timeline, in the same order.
    slots: Sequence[Slot]
    total_time_s: Forecast
    bottleneck: LimitedBy

    @cached_property
    def longest_pause_ms(self) -> Forecast:
        pauses = [queued.prediction.downtime_ms for queued in self.queue]
        columns = zip(*((pause.value, pause.low, pause.high) for pause in pauses), strict=True)
        return Forecast(*(None if None in column else max(column) for column in columns))

    def verdict(self, question: Question) -> Verdict:
        time_s = verdict(self.total_time_s, question.window_s)
        return max(time_s, verdict(self.longest_pause_ms, question.pause_ms))


def verdict(forecast: Forecast, most: float | None) -> Verdict:
    """Returns go if all of the range is within `most`, no-go if the likely value exceeds it."""
    if most is None or (forecast.high is not None and forecast.high <= most * (1 + 1e-9)):
        return Verdict.GO
    return Verdict.NO_GO if (forecast.value or 0) > most * (1 + 1e-9) else Verdict.UNDECIDED


class Scheduler:
    """Schedules a host's drain, assuming that concurrent streams share link and CPU equally."""

    def __init__(self, predictor: Predictor) -> None:
        fit, (rate, self._bottleneck, wire, _) = predictor.fit, predictor.throughput
        cpu = float(fit.migrations.cpu_bytes_per_s.median()) * fit.compression_ratio
        self._ceiling = LimitedBy.CPU if cpu < PAYLOAD * wire else LimitedBy.LINK
        together = cpu if self._ceiling is LimitedBy.CPU else PAYLOAD * wire
        # In the worst case, a second stream adds throughput only if CPU use was measured.
        rates = Range(
            rate.likely if self._bottleneck in (LimitedBy.LINK, LimitedBy.UNKNOWN) else together,
            min(together * (1 + MARGIN), wire),
            together * (1 - MARGIN) if cpu > 0 and self._bottleneck is LimitedBy.TUNNEL else 0,
        )
        #: How many streams can run at their full rate, which is never less than one.
        self._streams = Range(*(max(rates[case] / rate[case], 1) for case in Case))

    def schedule(self, queue: Sequence[QueuedVm], question: Question) -> Schedule:
        """Schedules VMs longest first, at the lowest concurrency within 5% of the fastest.

        Two things outrank speed: a better verdict, and then a worst case that is no worse than
        migrating one VM at a time.
        """
        queue = sorted(queue, key=lambda queued: -(queued.prediction.total_time_s.value or 0))
        likely_s = dict(self._likely_times_s(queue))
        tied_s = TIE * min(likely_s.values())
        serial = self.at_once(queue, 1)
        tried = []
        for count in sorted(likely_s, key=lambda count: max(likely_s[count], tied_s)):
            schedule = self.at_once(queue, count) if count > 1 else serial
            rank = (schedule.verdict(question), _is_riskier(schedule, serial))
            if rank == (Verdict.GO, False):
                return schedule
            tried.append((rank, schedule))
        return min(tried, key=lambda pair: pair[0])[1]

    def at_once(self, queue: Sequence[QueuedVm], count: int) -> Schedule:
        """Predicts a drain of `count` VMs at a time. The worst case shares the link throughout."""
        shared = [self._shared(queue, case, count) for case in Case]
        timelines = [self._timeline(queue, shared[case], case, count) for case in Case]
        total_s = Forecast.of(_end_s(slots) for slots in timelines)
        slots, planned = timelines[Case.LIKELY], []
        for queued, slot, likely, _, worst in zip(queue, slots, *shared, strict=True):
            likely = likely and likely._replace(total_s=slot.end_s - slot.start_s)
            if worst and total_s.high:
                worst = worst._replace(total_s=min(worst.total_s, total_s.high))
            cases = likely, queued.prediction.cases[Case.BEST], worst
            planned.append(queued._replace(prediction=replace(queued.prediction, cases=cases)))
        return Schedule(count, planned, slots, total_s, self._limited_by(queue, count, slots))

    def _likely_times_s(self, queue: Sequence[QueuedVm]) -> Iterator[tuple[int, float]]:
        """Yields (concurrency, likely drain time) until more would throttle a VM or not help."""
        previous_s = math.inf
        for count in range(1, min(len(queue), _MOST_AT_ONCE) + 1):
            shared, slowed = self._shared(queue, Case.LIKELY, count), count > self._streams.likely
            if slowed and not all(run and run.converges and not run.throttle_pct for run in shared):
                return
            total_s = _end_s(self._timeline(queue, shared, Case.LIKELY, count)) or 0
            if slowed and total_s >= previous_s:
                return
            yield count, (previous_s := total_s)

    def _shared(self, queue: Sequence[QueuedVm], case: Case, count: int) -> list[Simulation | None]:
        if (share := self._streams[case] / count) >= 1:
            return [queued.prediction.cases[case] for queued in queue]
        return [queued.predictor.simulate(queued.vm, case, share) for queued in queue]

    def _timeline(
        self, queue: Sequence[QueuedVm], shared: Sequence[Simulation | None], case: Case, count: int
    ) -> list[Slot]:
        """Simulates when each migration starts and ends. Returns [] if one would never end.

        A migration uses no bandwidth during its fixed time. Its speed is then interpolated between
        running alone and running among `count`, by how many are streaming.
        """
        alone = [simulation for queued in queue if (simulation := queued.prediction.cases[case])]
        crowded = list(filter(None, shared))
        if min(len(alone), len(crowded)) < len(queue):
            return []
        room, now_s = self._streams[case], 0.0
        slots: list[Slot] = []
        #: For each busy lane: its place in `slots`, and the part of its stream that is left.
        running: dict[int, tuple[int, float]] = {}
        while len(slots) < len(queue) or running:
            for lane in range(count):
                if lane not in running and (index := len(slots)) < len(queue):
                    slots.append(Slot(lane, now_s, now_s + alone[index].fixed_s, math.inf))
                    running[lane] = index, 1
            starts_s = (slots[index].stream_start_s for index, _ in running.values())
            waiting = [start_s for start_s in starts_s if start_s > now_s]
            excess = len(running) - len(waiting) - room
            crowding = excess / (count - room) if excess > 0 else 0
            streams = []
            for lane, (index, left) in running.items():
                if slots[index].stream_start_s <= now_s:
                    total_s, fixed_s = alone[index][:2]
                    whole_s = total_s - fixed_s + crowding * (crowded[index].total_s - total_s)
                    streams.append((now_s + left * whole_s, whole_s, lane, index))
            now_s = min(waiting + [stream[0] for stream in streams])
            for end_s, whole_s, lane, index in streams:
                running[lane] = index, (end_s - now_s) / (whole_s or 1)
                if end_s <= now_s:
                    slots[index] = Slot(*slots[index][:3], now_s)
                    del running[lane]
        return slots

    def _limited_by(
        self, queue: Sequence[QueuedVm], count: int, slots: Sequence[Slot]
    ) -> LimitedBy:
        """Returns the bottleneck: fixed time or resends if half the total, else the rate limit."""
        total_s = fixed_s = resent_s = 0.0
        for vm, predictor, prediction in queue:
            if likely := prediction.cases[Case.LIKELY]:
                total_s, fixed_s = total_s + likely.total_s, fixed_s + likely.fixed_s
                resent_bytes = likely.sent_bytes - predictor.first_round_bytes(vm)
                resent_s += resent_bytes / predictor.throughput.rate.likely
        if fixed_s >= total_s / 2:
            return LimitedBy.FIXED_TIME
        if resent_s >= total_s / 2:
            return LimitedBy.DIRTYING
        # If the longest migration spans the whole drain, no shared resource is the bottleneck.
        shared = count == 1 or TIE * slots[0].end_s < (_end_s(slots) or 0)
        full = count >= (1 - MARGIN) * self._streams.likely
        if not shared or self._bottleneck in (LimitedBy.LINK, LimitedBy.UNKNOWN):
            return self._bottleneck
        if full:
            return self._ceiling
        return LimitedBy.DIRTYING if count < min(len(queue), _MOST_AT_ONCE) else self._bottleneck


def _is_riskier(schedule: Schedule, serial: Schedule) -> bool:
    """Tells whether `schedule`'s worst case is slower than `serial`'s, or converges fewer VMs."""
    converging, serially = (
        sum(queued.prediction.converges_in(Case.WORST) for queued in plan.queue)
        for plan in (schedule, serial)
    )
    slowest_s, serial_s = (plan.total_time_s.high or math.inf for plan in (schedule, serial))
    return converging < serially or slowest_s > TIE * serial_s


def _end_s(slots: Sequence[Slot]) -> float | None:
    return max((slot.end_s for slot in slots), default=None)
