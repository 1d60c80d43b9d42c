"""Writes a plan as one HTML page that needs no other file, for a change request."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from matplotlib.ticker import MaxNLocator

from secmig.advice.plan import DrainPlan
from secmig.advice.present import summary, tables, wording
from secmig.records.display import pages

_MOST_TIMELINES, _MOST_ROWS = 50, 2000


def as_page(plan: DrainPlan, asked: Sequence[tuple[str, str]]) -> str:
    """Renders the page. `asked` lists the command's inputs, each with its heading."""
    hosts = tables.hosts_in_order(plan)
    drawn = [host for host in hosts if host.schedule][:_MOST_TIMELINES]
    spans = [host.total_time_s(host.schedule, assisted=True) for host in drawn]
    longest_s = max((span.high or span.value or 0 for span in spans), default=0)
    window_s = plan.question.window_s
    # A window that is far longer than the drain would leave nothing of the bars to see.
    axis_s = 1.02 * max(longest_s, window_s if window_s and window_s < 3 * longest_s else 0) or 1
    unit, unit_s = ("s", 1) if axis_s < 300 else ("min", 60) if axis_s < 18000 else ("h", 3600)
    ticks = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, axis_s / unit_s)
    return pages.render(
        __package__,
        "drain.html",
        plan=plan,
        summary=summary,
        tables=tables,
        wording=wording,
        most_rows=_MOST_ROWS,
        asked=asked,
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC by secmig {version('secmig')}",
        timelines=list(zip(drawn, spans, strict=True)),
        axis_s=axis_s,
        ticks=[
            (tick * unit_s, f"{tick:g} {unit}") for tick in ticks if tick * unit_s < 0.97 * axis_s
        ],
    )
