"""Picks the heartbeat measurement windows before, during and after a guest's migration."""

import time
from collections.abc import Callable

from secmig.migration.beats import Beat, Window
from secmig.migration.description import Windows
from secmig.migration.drive import Ending, Stop
from secmig.migration.heartbeat import SILENCE_TIMEOUT_S, Heartbeat
from secmig.workloads.load import Load

#: A restored guest is slow at first: TCG translates its code again, and KVM maps its pages.
SETTLE_S = 0.3
#: A workload counts as hung after this many of its usual steps, plus this many seconds.
STEPS_TO_WAIT, PROGRESS_TIMEOUT_S = 30, 5


class ClientView:
    def __init__(
        self, heartbeat: Heartbeat, load: Load, windows: Windows, time_scale: int = 1
    ) -> None:
        self._heartbeat, self._load, self._windows = heartbeat, load, windows
        self._time_scale = time_scale

    def window_before(self, loaded_at: float) -> Window:
        """Lets the workload started at `loaded_at` settle, then measures the baseline window."""
        first = self._await_boundary(max(loaded_at + SETTLE_S, time.monotonic()))
        last = self._await_boundary(time.monotonic() + self._windows.before_s)
        if self._load.unit and last.work <= first.work:
            last = self._await_progress(lambda beat: beat.work > first.work)
        # Take the window now: a later beat can correct the clock offset and shift a stall into it.
        return self.window(first.at, last.at)

    def window(self, start: float, end: float) -> Window:
        return Window.of(self._heartbeat.beats(), start, end)

    def await_running(self, since: float) -> None:
        timeout_s = SILENCE_TIMEOUT_S * self._time_scale
        self._heartbeat.await_beat(lambda beat: beat.at >= since, timeout_s, "it to run again")

    def window_unfinished(self, before: Window, ending: Ending) -> Window | None:
        """Returns the heartbeats of an abandoned migration, or None if a build may never end."""
        if not self._load.whole_builds:
            return self.window(ending.started_at, ending.ended_at)
        # After a timeout the guest may stand still, and never end its build.
        if ending.stop is Stop.TIMEOUT:
            return None
        return self.window(before.beats[-1].at, self._await_boundary(ending.ended_at).at)

    def windows_since(self, before: Window, start: float, end: float) -> tuple[Window, Window]:
        """Returns the window of a migration from `start` to `end`, and the window after it."""
        if self._load.whole_builds:
            start, end = before.beats[-1].at, self._await_boundary(end).at
        # Downtime can outlast the migration's reported end. It counts only in the `during` window.
        self.await_running(end)
        resumed_at, after_s = self.window(start, end).beats[-1].at, self._windows.after_s
        last = self._await_boundary(max(end + after_s, resumed_at + after_s / 2))
        beats = self._heartbeat.beats()
        during = Window.of(beats, start, end)
        return during, Window.of(beats, during.beats[-1].at, last.at)

    def _await_boundary(self, due: float) -> Beat:
        """Waits for the beat that ends a window: the next build's first, or the first after `due`.

        By then the guest has answered each request that the client sent in the window.
        """
        now = time.monotonic()
        due = now if self._load.whole_builds else due
        beat = self._heartbeat.await_beat(
            lambda new: new.at - (new.waited_s or 0) >= due,
            max(due - now, 0) + SILENCE_TIMEOUT_S * self._time_scale,
            "an answer to the client",
        )
        if self._load.whole_builds:
            return self._await_progress(lambda new: new.builds != beat.builds)
        return beat

    def _await_progress(self, has_progressed: Callable[[Beat], bool]) -> Beat:
        timeout_s = STEPS_TO_WAIT * self._load.step_s + PROGRESS_TIMEOUT_S
        what = "the workload, which made no progress"
        return self._heartbeat.await_beat(has_progressed, timeout_s * self._time_scale, what)
