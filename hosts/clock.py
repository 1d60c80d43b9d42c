"""Notices when the controller itself is suspended, since its clock times the migration."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TICK_S = 0.2
#: The controller may stand still for this long, as it does on a busy machine.
LONGEST_SUSPENSION_S = 1


class _Ticker:
    def __init__(self) -> None:
        self._ticked_at, self._longest_s = _now(), 0.0
        self._stopped = threading.Event()

    def run(self) -> None:
        while not self._stopped.wait(TICK_S):
            self._longest_s, self._ticked_at = self.suspended_s(), _now()

    def stop(self) -> None:
        self._longest_s = self.suspended_s()
        self._stopped.set()

    def suspended_s(self) -> float:
        if self._stopped.is_set():
            return self._longest_s
        return max(_now() - self._ticked_at - TICK_S, self._longest_s)


@contextmanager
def watching_for_suspension() -> Iterator[Callable[[], float]]:
    """Yields a function that gives the longest time so far in which the controller did not run."""
    ticker = _Ticker()
    threading.Thread(target=ticker.run, daemon=True).start()
    try:
        yield ticker.suspended_s
    finally:
        ticker.stop()


def _now() -> float:
    """This clock also counts the time for which the whole machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
