"""Turns SIGTERM and SIGHUP into exceptions, like Ctrl-C, so that cleanup runs."""

import signal
import sys
from typing import NoReturn

RETRY_S = 0.05


def unwind_on_signals() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    sys.unraisablehook = _raise_again


def _raise_again(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops what is raised inside a finalizer, and a signal can land in one."""
    ending = dropped.exc_value
    if not isinstance(ending, KeyboardInterrupt | SystemExit):
        sys.__unraisablehook__(dropped)
        return

    def again(*_: object) -> NoReturn:
        raise ending

    signal.signal(signal.SIGALRM, again)
    signal.setitimer(signal.ITIMER_REAL, RETRY_S)
