"""Lays out the tables that the terminal and the page share. The first row holds the headings."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from secmig.advice.plan import DrainPlan, HostPlan, Outlook
from secmig.advice.present import wording
from secmig.advice.present.wording import duration, pause, ranged
from secmig.records.units import show_size

Rows = list[Sequence[str]]


def hosts_by_urgency(plan: DrainPlan) -> list[HostPlan]:
    ordered = sorted(plan.hosts, key=lambda host: host.urgency, reverse=True)
    if plan.question.window_s:
        ordered.sort(key=lambda host: (False, None, True).index(host.fits(plan.question)))
    return ordered


def hosts(plan: DrainPlan, most: int) -> Rows:
    window_s = plan.question.window_s
    rows: Rows = [("Host", "Window", "VMs", "At once", "Drain", "Unencrypted", "Limited by")]
    for host in hosts_by_urgency(plan)[:most]:
        schedule, plain_s = host.schedule, host.total_time_s(host.plain_schedule).value
        time = ranged(host.total_time_s(schedule), endless="unknown")
        if any(each.never_ends for each in host.outlooks):
            remedied_s = host.total_time_s(schedule, assisted=True).value
            helped = all(
                x.remedies and x.remedies.sure_limit_ms for x in host.outlooks if x.never_ends
            )
            time = (
                f"never; {duration(remedied_s)} with the sure limits"
                if remedied_s and helped
                else "never"
            )
        rows.append(
            (
                host.host or "(unnamed)",
                wording.FITS[host.fits(plan.question)] if window_s else "",
                f"{len(host.outlooks):,}",
                str(schedule.concurrent) if schedule else "",
                time,
                duration(plain_s) if plain_s else "",
                wording.LIMITS[schedule.limit] if schedule else "",
            )
        )
    return _without_empty_columns(rows)


def troubled(plan: DrainPlan) -> list[Outlook]:
    """Returns the VMs that need something, with those that will not finish first."""
    order = ("no", "unknown", "forced", "undecided", "throttled", "likely", "yes")
    found = [each for each in plan.outlooks if each.remedies or not each.prediction]
    return sorted(found, key=lambda each: order.index(wording.finishes(each.prediction)))


def vms(plan: DrainPlan, most: int) -> Rows:
    """Lists each host's VMs in the order in which they start."""
    rows: Rows = [("Host", "VM", "Data", "Finishes", "Time", "Pause", "Rests on")]
    for outlook in islice(chain.from_iterable(map(_in_order, hosts_by_urgency(plan))), most):
        vm, prediction = outlook.vm, outlook.prediction
        pause_ms = prediction.downtime_ms.value if prediction else None
        disk = f" + {show_size(vm.local_disk_bytes)} of disk" if vm.local_disk_bytes else ""
        rows.append(
            (
                vm.host or "",
                vm.name or "the VM",
                show_size(vm.data_bytes) + disk if vm.data_bytes else "",
                wording.finishes(prediction),
                ranged(prediction.total_time_s) if prediction else "",
                "" if pause_ms is None else pause(pause_ms),
                wording.EVIDENCE[prediction.rests_on] if prediction else "",
            )
        )
    return _without_empty_columns(rows)


def options(plan: DrainPlan) -> Rows:
    rows: Rows = [("Tunnel", "Rate", "Finishes", "Time", "Pause", "Rests on", "Not allowed")]
    for option in plan.shown_options:
        prediction, pause_ms = option.prediction, option.prediction.downtime_ms.value
        rows.append(
            (
                wording.label(option, plan),
                f"{show_size(round(option.fit.rate.likely))}/s",
                wording.finishes(prediction),
                ranged(prediction.total_time_s),
                "" if pause_ms is None else pause(pause_ms),
                wording.EVIDENCE[prediction.rests_on],
                wording.exclusion(option.safety.exclusion) or "",
            )
        )
    return _without_empty_columns(rows)


def _in_order(host: HostPlan) -> Iterator[Outlook]:
    places = {slot.vm: n for n, slot in enumerate(host.schedule.slots)} if host.schedule else {}
    return iter(sorted(host.outlooks, key=lambda each: places.get(each.vm.name, len(places))))


def _without_empty_columns(rows: Rows) -> Rows:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return list(zip(*columns, strict=True))
