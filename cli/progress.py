"""A line for each trial that ends, and a bar with the time left."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from secmig.analysis.present import labels
from secmig.analysis.stats.levels import with_limits
from secmig.cli.plan_view import varying
from secmig.cli.terminal import plain_console
from secmig.records.trial import Trial
from secmig.records.units import show_duration
from secmig.study.plan import Plan, PlannedTrial

#: Until about this much of the plan has run, its own estimate outweighs the pace so far.
_PRIOR_S = 60


class RunProgress:
    def __init__(self, plan: Plan, bar: Progress) -> None:
        self._plan, self._bar, self._columns = plan, bar, varying(plan)

    def start(self, pending: list[PlannedTrial]) -> None:
        self._done = len(self._plan.trials) - len(pending)
        costs_s = self._plan.costs_s(pending)
        self._total_s, self._costs_s = sum(costs_s), iter(costs_s)
        self._covered_s, self._since = 0.0, time.monotonic()
        self._task = self._bar.add_task(self._state(), total=self._total_s or None)

    def advance(self, planned: PlannedTrial, trial: Trial) -> None:
        self._done += 1
        self._covered_s += next(self._costs_s)
        state = self._state()
        self._bar.update(self._task, completed=self._covered_s, description=state)
        outcome = f"{trial.outcome}: {trial.reason}" if trial.reason else trial.outcome
        cell = (
            labels.label(with_limits({**trial.factors, "kind": trial.kind}), self._columns)
            or trial.kind
        )
        self._bar.console.print(f"[{state}] {cell}: {outcome}", soft_wrap=True)

    def _state(self) -> str:
        pace = (time.monotonic() - self._since + _PRIOR_S) / (self._covered_s + _PRIOR_S)
        left = show_duration(max(self._total_s - self._covered_s, 0) * pace)
        return f"{self._done}/{len(self._plan.trials)}, {left} left"


@contextmanager
def showing_progress(plan: Plan) -> Iterator[RunProgress]:
    console = plain_console(stderr=True)
    columns = (BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    # One refresh a second keeps the bar from competing with what is being timed.
    with Progress(*columns, console=console, transient=True, refresh_per_second=1) as bar:
        yield RunProgress(plan, bar)
