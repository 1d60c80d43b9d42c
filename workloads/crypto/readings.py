"""From the program's events, and the host's count as each arrives, to a trial's columns."""

import logging
import time
from collections.abc import Callable, Iterable

from secmig.records.errors import SecmigError
from secmig.records.factors import Scalar
from secmig.workloads.crypto.guest.meter import SHORTEST_FOR_HOST_S
from secmig.workloads.crypto.program import Event

log = logging.getLogger(__name__)

#: The program idles after each marker, so that the host's count holds the phase alone. The pause
#: is kept short, because an emulated CPU that has idled for 0.3 s is about a tenth slower after it.
SHORTEST_PAUSE_S = 0.04

_MOST_ERROR_SHARE = 0.05


class HostCount:
    """The CPU time that a phase took, by the host's count."""

    def __init__(
        self, read: Callable[[], float], step_s: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._read = read
        self._step_s = step_s
        self._clock = clock
        self._before = self._before_s = 0.0
        self.pause_s = SHORTEST_PAUSE_S + 2 * self._timed()[1]

    def begin(self) -> None:
        self._before, self._before_s = self._timed()

    def end(self, time_s: float) -> float | None:
        """Null if the phase was too short, or a reading so slow that it outlasted the pause."""
        if time_s < max(SHORTEST_FOR_HOST_S, self._step_s / _MOST_ERROR_SHARE):
            return None
        after, after_s = self._timed()
        overrun_s = sum(max(taken_s - self.pause_s, 0) for taken_s in (self._before_s, after_s))
        return None if overrun_s > _MOST_ERROR_SHARE * time_s else after - self._before

    def _timed(self) -> tuple[float, float]:
        """Returns the host's count, and how long it took to read."""
        asked_at = self._clock()
        return self._read(), self._clock() - asked_at


def read_trial(
    events: Iterable[Event], size_bytes: int, host: HostCount | None
) -> dict[str, Scalar]:
    columns: dict[str, Scalar] = {}
    measured: dict[str, Scalar] = {}
    for event in events:
        kind = event.pop("event")
        if kind == "site":
            columns |= event
        elif kind == "key":
            measured |= event
        elif kind == "begin" and host:
            host.begin()
        elif kind == "end":
            measured |= _phase(event, size_bytes, host.end(event["time_s"]) if host else None)
        elif kind == "verified":
            columns |= measured | {"verified": True}
        elif kind == "mismatch":
            # The times of a cipher that gave a wrong answer are not kept.
            log.warning("Verification failed: %s", event["reason"])
            columns["verified"] = False
    if "verified" not in columns:
        raise SecmigError("the crypto program ended without a result")
    return columns


def _phase(end: Event, size_bytes: int, host_cpu_s: float | None) -> dict[str, Scalar]:
    capacity_s = end["time_s"] * end["cpus"]
    metrics = {
        "time_s": end["time_s"],
        "throughput_bytes_per_s": size_bytes / end["time_s"],
        # Other tasks' clocks are read just outside the phase, which can add a little.
        "cpu_pct": min(100.0, 100 * end["cpu_s"] / capacity_s),
        "host_cpu_pct": None if host_cpu_s is None else 100 * host_cpu_s / capacity_s,
        "peak_memory_bytes": end["peak_memory_bytes"],
    }
    return {f"{end['phase']}_{metric}": value for metric, value in metrics.items()}
