"""Runs several migrations at once, as when a host is drained."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

#: A call that blocks until every guest of a concurrent migration has reached it.
Barrier = Callable[[], object]


def together(trials: Sequence[Callable[[Barrier], T]]) -> tuple[T, ...]:
    barrier = threading.Barrier(len(trials))
    results: list[Future[T]] = [Future() for _ in trials]

    def run(index: int) -> None:
        try:
            results[index].set_result(trials[index](barrier.wait))
        except Exception as error:
            results[index].set_exception(error)
            barrier.abort()

    # Daemon threads, so that an interrupted run does not wait for their deadlines.
    for index in range(len(trials)):
        threading.Thread(target=run, args=(index,), daemon=True).start()
    errors = filter(None, [result.exception() for result in results])
    if causes := [error for error in errors if not isinstance(error, threading.BrokenBarrierError)]:
        raise causes[0]
    return tuple(result.result() for result in results)
