"""Lays out a drain plan as tables and paragraphs, for the terminal and the HTML page."""

from collections.abc import Iterator, Sequence
from itertools import islice

from secmig.advice.drain import Schedule
from secmig.advice.plan import DrainPlan, HostPlan
from secmig.advice.prediction import Prediction
from secmig.advice.present import summary, wording
from secmig.advice.present.wording import duration, pause, ranged
from secmig.analysis.stats.levels import PLAIN
from secmig.records.display.blocks import Block, Code, Entry, Number, Paragraph, Rows, TextTable
from secmig.records.display.text import count
from secmig.records.units import show_size

_WORST_FIRST = ("no", "unknown", "forced", "undecided", "throttled", "likely", "yes")
_TERMINAL_ROWS, _TERMINAL_NOTES = 100, 20


def for_terminal(plan: DrainPlan) -> Iterator[Block | None]:
    """Yields the terminal report. Includes the warnings, so that redirected output keeps them."""
    yield Paragraph([summary.answer(plan)], strong=True)
    yield cost(plan)
    yield hosts(plan, _TERMINAL_ROWS) if plan.is_drain else None
    yield attention(plan, _TERMINAL_NOTES)
    yield vms(plan, _TERMINAL_ROWS) if plan.is_drain else None
    yield from choice(plan, _TERMINAL_NOTES)
    yield settings(plan)


def cost(plan: DrainPlan) -> TextTable | None:
    """Compares the slowest host's drain with and without encryption."""
    host = plan.hosts_by_urgency[0]
    if not (plan.chosen and host.schedule):
        return None
    name = wording.name(plan.chosen.predictor)
    schedules: dict[str, Schedule | None] = {f"With {name}": host.schedule}
    if name not in PLAIN:
        schedules["Without encryption"] = host.plain_schedule
    rows: Rows = []
    for heading, schedule in schedules.items():
        if not schedule:
            rows.append([heading, "not measured", "not measured"])
        else:
            pause_ms = host.longest_pause_ms(schedule)
            paused: Entry = ranged(pause_ms, pause) if pause_ms.low is not None else ""
            rows.append([heading, ranged(host.total_time_s(schedule)), paused])
    return _table(
        "", [host.host or "", "Drain" if plan.is_drain else "Time", "Longest pause"], rows
    )


def hosts_in_order(plan: DrainPlan) -> list[HostPlan]:
    if not plan.question.window_s:
        return plan.hosts_by_urgency
    return sorted(plan.hosts_by_urgency, key=plan.verdict, reverse=True)


def hosts(plan: DrainPlan, most: int) -> TextTable:
    rows: Rows = []
    for host in hosts_in_order(plan)[:most]:
        schedule, plain_s = host.schedule, host.total_time_s(host.plain_schedule).value
        time = ranged(host.total_time_s(schedule))
        assisted = host.never_ending and schedule and len(schedule.queue) == len(host.vms)
        assisted_s = schedule.total_time_s.value if schedule and assisted else None
        rows.append(
            [
                host.host or "(unnamed)",
                wording.VERDICTS[plan.verdict(host)] if plan.question.window_s else "",
                Number(f"{len(host.vms):,}"),
                Number(str(schedule.concurrent)) if schedule else "",
                time if schedule or host.never_ending else "unknown",
                Number(duration(assisted_s)) if assisted_s else "",
                Number(duration(plain_s)) if plain_s else "",
                wording.BOTTLENECKS[schedule.bottleneck] if schedule else "",
            ]
        )
    columns = ["Host", "Window", "VMs", "At once", "Drain", "With the sure limits", "Unencrypted"]
    return _table("Hosts", [*columns, "Limited by"], rows, len(plan.hosts))


def attention(plan: DrainPlan, most: int) -> Paragraph:
    """Lists what each VM needs, with the VM that is least likely to finish first."""
    noted = [
        (vm, wording.finishes(prediction), notes)
        for vm, prediction in plan.vms.items()
        if (notes := [*wording.needs(vm, plan), *wording.disagreements(vm, plan)])
    ]
    if noted and not plan.is_drain:
        return _bullets("What it needs", noted[0][2], most)
    lines = [
        f"{' on '.join(filter(None, (vm.name, vm.host))) or 'The VM'} "
        f"(finishes: {finishes}). {' '.join(notes)}"
        for vm, finishes, notes in sorted(noted, key=lambda entry: _WORST_FIRST.index(entry[1]))
    ]
    return _bullets("VMs that need attention", lines, most)


def vms(plan: DrainPlan, most: int) -> TextTable:
    rows: Rows = []
    for vm in islice((vm for host in hosts_in_order(plan) for vm in host.vms), most):
        disk = f"+ {show_size(vm.local_disk_bytes)} of disk" if vm.local_disk_bytes else ""
        data = Number(show_size(vm.data_bytes) if vm.data_bytes else "", disk)
        figures = [data, *_predicted(plan.vms[vm]), Number(wording.past_times(vm))]
        rows.append([vm.name or "the VM", vm.host or "", *figures])
    columns = ["VM", "Host", "Data", "Finishes", "Time", "Pause", "Past moves"]
    return _table("VMs, in the order in which they start", columns, rows, len(plan.vms))


def choice(plan: DrainPlan, most: int) -> Iterator[Block]:
    """Yields each tunnel's prediction, the recommendation with its reasons, and the warnings."""
    rows: Rows = [
        [
            wording.label(candidate, plan),
            Number(f"{show_size(round(candidate.rate))}/s"),
            *_predicted(candidate.prediction),
            wording.EVIDENCE[candidate.fit.configuration.evidence],
            wording.exclusion(candidate.safety.exclusion) or "",
        ]
        for candidate in plan.shown_candidates
    ]
    vm = plan.vm_list.hardest
    subject = f"{vm.name}, the hardest VM to move" if vm.name else "the VM"
    title = f"Predicted for {subject}, alone, with {show_size(vm.data_bytes)} of data"
    columns = ["Tunnel", "Rate", "Finishes", "Time", "Pause", "Rests on", "Not allowed"]
    yield _table(title, columns, rows)
    yield Paragraph([summary.recommendation(plan)], strong=True)
    yield _bullets("", list(summary.reasons(plan)), most)
    yield _bullets("Before you rely on it", summary.warnings(plan), most)


def settings(plan: DrainPlan) -> Code | None:
    steps = plan.steps()
    return Code(steps.text, "Settings and commands") if steps else None


def _predicted(prediction: Prediction | None) -> list[Entry]:
    if not prediction:
        return [wording.finishes(None), "", ""]
    pause_ms = prediction.downtime_ms.value
    paused: Entry = "" if pause_ms is None else Number(pause(pause_ms))
    return [wording.finishes(prediction), ranged(prediction.total_time_s), paused]


def _bullets(title: str, lines: Sequence[str], most: int) -> Paragraph:
    more = [f"--json has {len(lines) - most:,} more."] if len(lines) > most else []
    return Paragraph([*lines[:most], *more], title, bullets=True)


def _table(title: str, columns: Sequence[str], rows: Rows, total: int = 0) -> TextTable:
    """Builds a table without its empty columns. `total` is the row count before truncation."""
    used = [at for at in range(len(columns)) if any(str(row[at]) for row in rows)]
    notes = [f"--json has {count(total - len(rows), 'more row')}."] if total > len(rows) else []
    shown = [[row[at] for at in used] for row in rows]
    return TextTable([columns[at] for at in used], {"": shown}, title, notes)
