"""Lays out the tables that the terminal and the page share. The first row holds the headings."""

from collections.abc import Iterable, Sequence
from itertools import islice

from secmig.advice.drain import Schedule
from secmig.advice.plan import DrainPlan, HostPlan
from secmig.advice.prediction import Prediction
from secmig.advice.present import wording
from secmig.advice.present.wording import duration, pause, ranged
from secmig.advice.vm import Vm
from secmig.analysis.stats.levels import PLAIN
from secmig.records.units import show_size

Rows = list[Sequence[str]]
_WORST_FIRST = ("no", "unknown", "forced", "undecided", "throttled", "likely", "yes")


def cost(plan: DrainPlan) -> Rows:
    """Answers what encryption adds, on the slowest host."""
    host = plan.hosts_by_urgency[0]
    if not (plan.chosen and host.schedule):
        return []
    name = wording.name(plan.chosen.predictor)
    ways: dict[str, Schedule | None] = {f"With {name}": host.schedule}
    if name not in PLAIN:
        ways["Without encryption"] = host.plain_schedule
    rows: Rows = [(host.host or "", "Drain" if plan.is_drain else "Time", "Longest pause")]
    for heading, schedule in ways.items():
        if not schedule:
            rows.append((heading, "not measured", "not measured"))
        else:
            pause_ms = host.longest_pause_ms(schedule)
            paused = ranged(pause_ms, pause) if pause_ms.low is not None else ""
            rows.append((heading, ranged(host.total_time_s(schedule)), paused))
    return rows


def hosts_in_order(plan: DrainPlan) -> list[HostPlan]:
    if not plan.question.window_s:
        return plan.hosts_by_urgency
    return sorted(plan.hosts_by_urgency, key=plan.verdict, reverse=True)


def hosts(plan: DrainPlan, most: int) -> Rows:
    rows: Rows = [("Host", "Window", "VMs", "At once", "Drain", "Unencrypted", "Limited by")]
    for host in hosts_in_order(plan)[:most]:
        schedule, plain_s = host.schedule, host.total_time_s(host.plain_schedule).value
        time = ranged(host.total_time_s(schedule)) if schedule or host.never_ending else "unknown"
        if host.never_ending and schedule and len(schedule.queue) == len(host.vms):
            time += f"; {duration(schedule.total_time_s.value or 0)} with the sure limits"
        rows.append(
            (
                host.host or "(unnamed)",
                wording.VERDICTS[plan.verdict(host)] if plan.question.window_s else "",
                f"{len(host.vms):,}",
                str(schedule.concurrent) if schedule else "",
                time,
                duration(plain_s) if plain_s else "",
                wording.BOTTLENECKS[schedule.bottleneck] if schedule else "",
            )
        )
    return _without_empty_columns(rows)


def attention(plan: DrainPlan) -> list[tuple[Vm, str, list[str]]]:
    """Returns each VM that has notes, and whether it finishes, with the worst first."""
    noted = [
        (vm, wording.finishes(prediction), notes)
        for vm, prediction in plan.vms.items()
        if (notes := [*wording.needs(vm, plan), *wording.disagreements(vm, plan)])
    ]
    return sorted(noted, key=lambda entry: _WORST_FIRST.index(entry[1]))


def vms(plan: DrainPlan, most: int) -> Rows:
    """Lists each host's VMs in the order in which they start."""
    rows: Rows = [("Host", "VM", "Data", "Finishes", "Time", "Pause", "Past moves")]
    for vm in islice((vm for host in hosts_in_order(plan) for vm in host.vms), most):
        data = show_size(vm.data_bytes) if vm.data_bytes else ""
        if vm.local_disk_bytes:
            data += f" + {show_size(vm.local_disk_bytes)} of disk"
        cells = _predicted(plan.vms[vm])
        rows.append((vm.host or "", vm.name or "the VM", data, *cells, wording.past_times(vm)))
    return _without_empty_columns(rows)


def candidates(plan: DrainPlan) -> Rows:
    rows: Rows = [("Tunnel", "Rate", "Finishes", "Time", "Pause", "Rests on", "Not allowed")]
    rows += (
        (
            wording.label(candidate, plan),
            f"{show_size(round(candidate.rate))}/s",
            *_predicted(candidate.prediction),
            wording.EVIDENCE[candidate.fit.configuration.evidence],
            wording.exclusion(candidate.safety.exclusion) or "",
        )
        for candidate in plan.shown_candidates
    )
    return _without_empty_columns(rows)


def _predicted(prediction: Prediction | None) -> Iterable[str]:
    if not prediction:
        return wording.finishes(None), "", ""
    pause_ms = prediction.downtime_ms.value
    paused = "" if pause_ms is None else pause(pause_ms)
    return wording.finishes(prediction), ranged(prediction.total_time_s), paused


def _without_empty_columns(rows: Rows) -> Rows:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return list(zip(*columns, strict=True))
