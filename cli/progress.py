"""A line for each trial that ends, and a bar with the time left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from secmig.analysis.present import labels
from secmig.analysis.stats.costs import HEADLINES
from secmig.analysis.stats.levels import DOWNTIME, with_limits
from secmig.cli.plan_view import varying
from secmig.records.display.terminal import plain_console
from secmig.records.trial import Trial
from secmig.records.units import show_duration
from secmig.study.plan import Plan
from secmig.study.schedule import TrialSchedule


@contextmanager
def showing_progress(plan: Plan, schedule: TrialSchedule) -> Iterator[Callable[[Trial], None]]:
    """Yields the function to call with each trial that has ended."""
    console, factors = plain_console(stderr=True), varying(plan)
    columns = (BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    # One refresh a second keeps the bar from competing with what is being timed.
    with Progress(*columns, console=console, transient=True, refresh_per_second=1) as bar:
        task = bar.add_task("starting", total=None)

        def show(trial: Trial) -> None:
            left_s, elapsed_s = schedule.left_s, bar.tasks[task].elapsed or 0
            state = f"{schedule.done}/{schedule.total}, {show_duration(left_s)} left"
            bar.update(task, completed=elapsed_s, total=elapsed_s + left_s + 1, description=state)
            cell = labels.label(with_limits({**trial.factors, "kind": trial.kind}), factors)
            outcome = ", ".join([trial.outcome, *_figures(trial)])
            reason = f": {trial.reason}" if trial.reason else ""
            console.print(f"[{state}] {cell or trial.kind}: {outcome}{reason}")

        yield show


def _figures(trial: Trial) -> Iterator[str]:
    for metric in (*HEADLINES[trial.kind][1], DOWNTIME):
        if isinstance(value := trial.metrics.get(metric), int | float):
            figure = labels.figure(value / labels.scale(metric))
            yield f"{labels.heading(metric).lower()} {figure} {labels.unit(metric)}".rstrip()
