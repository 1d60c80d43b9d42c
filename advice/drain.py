"""Plans the emptying of one host: how many VMs move at once, in which order, and for how long."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from secmig.advice.choice import TIE
from secmig.advice.fit import MARGIN, PAYLOAD, Ends, Limit
from secmig.advice.moves import BYTES_PER_MBIT
from secmig.advice.prediction import BEST, LIKELY, WORST, Course, Predictor, Span
from secmig.advice.vm import Vm

#: More at once would load the hosts in ways that no trial shows.
MOST_AT_ONCE = 8


class QueuedVm(NamedTuple):
    vm: Vm
    predictor: Predictor


class Slot(NamedTuple):
    """One migration on the timeline of a drain."""

    vm: str | None
    lane: int
    start_s: float
    stream_start_s: float
    end_s: float


@dataclass(frozen=True)
class Schedule:
    concurrent: int
    #: They are in the order in which the migrations start.
    slots: Sequence[Slot]
    total_time_s: Span
    limit: Limit


class Drain:
    """The streams that run together share the link and the hosts' cores equally."""

    def __init__(self, predictor: Predictor) -> None:
        fit = predictor.fit
        self._limit, ratio = fit.limit, fit.compression_ratio
        link = PAYLOAD * predictor.question.link_mbit_s * BYTES_PER_MBIT * ratio
        cpu = float(fit.moves.cpu_bytes_per_s.median()) * ratio
        self.cpu_known = cpu > 0
        self._ceiling = Limit.CPU if cpu < link else Limit.LINK
        together = cpu if cpu < link else link
        rates = (
            fit.rate.likely if fit.limit in (Limit.LINK, Limit.UNKNOWN) else together,
            min(together * (1 + MARGIN), link / PAYLOAD),
            together * (1 - MARGIN) if self.cpu_known and fit.limit is Limit.TUNNEL else 0,
        )
        #: How many streams can run at their full rate, which is never less than one.
        self._streams = Ends(*(max(x / alone, 1) for x, alone in zip(rates, fit.rate, strict=True)))

    def schedule(self, jobs: Sequence[QueuedVm], window_s: float | None) -> Schedule | None:
        """Starts the longest first, and the fewest at once that come within a tie of the quickest.

        It never runs so many that a VM is throttled harder, or may no longer converge. Nor does
        it take a worse slow end than one at a time has, unless fewer would likely miss the window.
        """
        timed = [(course, job) for job in jobs if (course := job.predictor.course(job.vm))]
        if not timed:
            return None
        timed.sort(key=lambda pair: -pair[0].total_s)
        alone, jobs = [course for course, _ in timed], [job for _, job in timed]
        timelines, held_back = {1: self._timeline(jobs, alone, alone, LIKELY, 1)}, False
        for count in range(2, min(len(jobs), MOST_AT_ONCE) + 1):
            crowded = count > self._streams.likely
            shared = self._courses(jobs, LIKELY, count) if crowded else alone
            held_back = not shared or any(
                after.converges < before.converges or after.throttle_pct > before.throttle_pct
                for before, after in zip(alone, shared, strict=True)
            )
            if held_back:
                break
            timelines[count] = self._timeline(jobs, alone, shared, LIKELY, count)
            if crowded and _end_s(timelines[count]) >= _end_s(timelines[count - 1]):
                break
        quickest_s = min(map(_end_s, timelines.values()))
        count = min(n for n, slots in timelines.items() if _end_s(slots) <= TIE * quickest_s)
        slowest_s = self.total_s(jobs, WORST, count)
        serial_s = self.total_s(jobs, WORST, 1) if count > 1 else slowest_s
        while serial_s and (slowest_s or math.inf) > TIE * serial_s:
            if slowest_s and _end_s(timelines[count]) <= (window_s or 0) < _end_s(
                timelines[count - 1]
            ):
                break
            count, held_back = count - 1, True
            slowest_s = self.total_s(jobs, WORST, count)
        slots = timelines[count]
        total_s = Span.of(_end_s(slots), self.total_s(jobs, BEST, count), slowest_s)
        crowded = count >= (1 - MARGIN) * self._streams.likely
        # If the longest move takes the whole drain, nothing that the moves share is the limit.
        if count > 1 and TIE * alone[0].total_s >= _end_s(slots):
            crowded = held_back = False
        return Schedule(count, slots, total_s, self._cause(jobs, alone, crowded, held_back))

    def total_s(self, jobs: Sequence[QueuedVm], end: int, count: int) -> float | None:
        """Returns None if a migration would not end, or if the others would force its end."""
        alone = self._courses(jobs, end, 1)
        shared = self._courses(jobs, end, count) if alone and count > self._streams[end] else alone
        if not shared or any(x.converges > y.converges for x, y in zip(alone, shared, strict=True)):
            return None
        return _end_s(self._timeline(jobs, alone, shared, end, count))

    def _courses(self, jobs: Sequence[QueuedVm], end: int, count: int) -> list[Course]:
        """Returns none if any of the migrations would not end."""
        share, courses = min(self._streams[end] / count, 1), []
        for vm, predictor in jobs:
            if not (course := predictor.course(vm, end, share)):
                return []
            courses.append(course)
        return courses

    def _timeline(
        self,
        jobs: Sequence[QueuedVm],
        alone: Sequence[Course],
        shared: Sequence[Course],
        end: int,
        count: int,
    ) -> list[Slot]:
        """A migration first takes its fixed time, in which it leaves its share to the others.

        Its stream then advances at a pace between the one that it has alone and the one that it
        has among `count`, according to how many are streaming.
        """
        room = self._streams[end]
        slots: list[Slot] = []
        #: For each busy lane: its place in `slots`, and the part of its stream that is left.
        running: dict[int, tuple[int, float]] = {}
        now_s = 0.0
        while len(slots) < len(jobs) or running:
            for lane in range(count):
                if lane not in running and (index := len(slots)) < len(jobs):
                    start_s = now_s + alone[index].fixed_s
                    slots.append(Slot(jobs[index].vm.name, lane, now_s, start_s, math.inf))
                    running[lane] = index, 1
            waiting = [slots[index].stream_start_s for index, _ in running.values()]
            waiting = [start_s for start_s in waiting if start_s > now_s]
            excess = len(running) - len(waiting) - room
            crowding = excess / (count - room) if excess > 0 else 0
            streams = []
            for lane, (index, left) in running.items():
                if slots[index].stream_start_s <= now_s:
                    total_s, fixed_s = alone[index][:2]
                    whole_s = total_s - fixed_s + crowding * (shared[index].total_s - total_s)
                    streams.append((now_s + left * whole_s, whole_s, lane, index))
            now_s = min(waiting + [stream[0] for stream in streams])
            for end_s, whole_s, lane, index in streams:
                running[lane] = index, (end_s - now_s) / (whole_s or 1)
                if end_s <= now_s:
                    slots[index] = Slot(*slots[index][:4], now_s)
                    del running[lane]
        return slots

    def _cause(
        self, jobs: Sequence[QueuedVm], alone: Sequence[Course], crowded: bool, held_back: bool
    ) -> Limit:
        """Returns what takes over half of the time, or else what keeps the streams from more."""
        total_s, fixed_s = (sum(course[place] for course in alone) for place in (0, 1))
        resent_s = sum(
            (course.sent_bytes - vm.data_bytes) / predictor.fit.rate.likely
            for (vm, predictor), course in zip(jobs, alone, strict=True)
            if not (predictor.fit.by_size or predictor.fit.fixed_rounds)
        )
        if fixed_s >= total_s / 2:
            return Limit.FIXED_TIME
        if resent_s >= total_s / 2:
            return Limit.DIRTYING
        if self._limit in (Limit.LINK, Limit.UNKNOWN):
            return self._limit
        if crowded:
            return self._ceiling
        return Limit.DIRTYING if held_back else self._limit


def _end_s(slots: Sequence[Slot]) -> float:
    return max(slot.end_s for slot in slots)
