"""Turns a migration's result into its exported columns and its time series."""

from collections.abc import Sequence

from secmig.migration import latency
from secmig.migration.beats import Window
from secmig.migration.description import Method
from secmig.migration.drive import Ending, Stop
from secmig.migration.probes import Readings
from secmig.migration.result import GuestResult, Result
from secmig.records import columns
from secmig.records.columns import Better, Join
from secmig.records.factors import Scalar
from secmig.records.trial import Series

PROGRESS_STEP_S = 0.01

Columns = dict[str, Scalar]


def measured_columns(result: Result[Method]) -> Columns:
    """Merges all guests' measurements. Total time runs from first request to last arrival."""
    endings = [guest.ending for guest in result.guests]
    if not endings or any(ending.error for ending in endings):
        return {}
    combined = joined([_measured(guest, result.method) for guest in result.guests])
    if combined["total_time_s"] is not None:
        total_s = max(end.ended_at for end in endings) - min(end.started_at for end in endings)
        sent_bytes = sum(end.all_bytes_sent for end in endings)
        combined |= {"total_time_s": total_s, "bandwidth_mbit_s": sent_bytes * 8e-6 / total_s}
    stopped = next((ending for ending in endings if ending.given_up), endings[0])
    return combined | {
        "stop_reason": stopped.stop and stopped.stop.value,
        "round_trip_ms": result.round_trip_ms,
    }


def checked_columns(result: Result[Method]) -> Columns:
    memories: list[Columns] = [
        {
            "guest_fate": guest.fate and guest.fate.value,
            "memory_verified": guest.memory.verified,
            "memory_checked_bytes": guest.memory.checked_bytes,
            "memory_reason": guest.memory.reason,
            "cipher_seen": guest.cipher_seen,
            "cpu_flags_missing": guest.cpu_flags_missing,
        }
        for guest in result.guests
    ]
    disks: list[Columns] = [
        {
            "disk_verified": disk.check.verified,
            "disk_checked_bytes": disk.check.checked_bytes,
            "disk_reason": disk.check.reason,
            "disk_tunnel_cipher_seen": disk.cipher_seen,
        }
        for disk in filter(None, (guest.disk for guest in result.guests))
    ]
    writes: list[Columns] = [
        {
            "writes_acknowledged": served.writes_acknowledged,
            "writes_lost": served.writes_lost,
            "writes_reason": served.reason,
        }
        for served in filter(None, (guest.served for guest in result.guests))
    ]
    # Damage in one guest must not hide behind another's check that could not run.
    return (
        joined([row for row in memories if row["memory_verified"] is False] or memories)
        | joined([row for row in disks if row["disk_verified"] is False] or disks)
        | joined([row for row in writes if row["writes_lost"]] or writes)
    )


def joined(guests: Sequence[Columns]) -> Columns:
    """Merges guests' columns by sum, worst or first value. One None makes a sum or worst None."""
    combined: Columns = {}
    for name in dict.fromkeys(name for guest in guests for name in guest):
        column, values = columns.describe(name), [guest.get(name) for guest in guests]
        numbers = [value for value in values if isinstance(value, int | float)]
        if column.join is Join.SAME:
            combined[name] = next((value for value in values if value is not None), None)
        elif len(numbers) < len(values):
            combined[name] = None
        elif column.join is Join.SUM:
            combined[name] = sum(numbers)
        else:
            combined[name] = min(numbers) if column.better is Better.HIGHER else max(numbers)
    return combined


def series(result: Result[Method]) -> Series | None:
    """Returns the first guest's time series, with each guest's columns if several moved."""
    if not result.guests or any(guest.ending.error for guest in result.guests):
        return None
    ending, readings = result.guests[0].ending, result.guests[0].readings
    served = result.guests[0].served
    start, stopped_at = ending.started_at, ending.status.stopped_at
    windows = filter(None, (readings.before, readings.during, readings.after))
    beats = [beat for window in windows for beat in window.beats if result.method.content.load.unit]
    steps = sorted({(beat.at - start) // PROGRESS_STEP_S: beat for beat in beats}.items())
    guest_columns = [_measured(guest, result.method) for guest in result.guests]
    return Series(
        samples=list(ending.samples),
        rounds=list(ending.rounds),
        progress=[(round(beat.at - start, 4), beat.work) for _, beat in steps],
        switchover_s=stopped_at and stopped_at - start,
        guests=guest_columns if len(guest_columns) > 1 else [],
        disk=list(ending.disk_samples),
        latency=latency.timeline(served, ending, _before_s(result.method)) if served else [],
    )


def _measured(guest: GuestResult, method: Method) -> Columns:
    load, dirtied = method.content.load, guest.readings.dirtied
    rated = bool(method.windows and method.windows.rated)
    return {
        **stream_columns(guest.ending, method.settings.postcopy_after_rounds),
        **client_columns(guest.readings, load.unit, load.whole_builds, rated),
        **guest.readings.costs,
        **(latency.columns(guest.served, guest.ending, _before_s(method)) if guest.served else {}),
        "pages_dirtied": dirtied.pages if dirtied else None,
        "pages_dirtied_reason": dirtied.reason if dirtied else None,
    }


def _before_s(method: Method) -> float:
    return method.windows.before_s if method.windows else 0


def stream_columns(ending: Ending, postcopy_after_rounds: int | None) -> Columns:
    status, disk, total_s = ending.status, ending.status.disk, ending.total_s
    return {
        # A migration whose tunnel was cut on purpose has no total time, not even a lower bound.
        "total_time_s": None if ending.stop is Stop.CUT else total_s,
        "total_time_reported_s": status.total_time_s,
        "downtime_reported_ms": status.downtime_ms,
        # Without pre-copy the hypervisor's estimate is only its default limit.
        "downtime_expected_ms": None if postcopy_after_rounds == 0 else status.downtime_expected_ms,
        "bytes_sent": status.bytes_sent,
        "bandwidth_mbit_s": ending.all_bytes_sent * 8e-6 / total_s,
        "pages_sent": status.pages_sent,
        "zero_pages": status.zero_pages,
        "dirty_pages": status.dirty_pages,
        "dirty_pages_per_s": None if status.dirty_pages is None else status.dirty_pages / total_s,
        "rounds": status.round,
        "stop_reason": ending.stop and ending.stop.value,
        "postcopy_switched": None if postcopy_after_rounds is None else status.switched,
        "network_faults": status.network_faults,
        "postcopy_blocktime_ms": status.blocktime_ms,
        "disk_time_s": disk.ready_at - ending.started_at if disk and disk.ready_at else None,
        "disk_bytes_sent": disk.bytes_sent if disk else None,
    }


def client_columns(
    readings: Readings, unit: str | None, whole_builds: bool = False, rated: bool = True
) -> Columns:
    before, during, after = readings.before, readings.during, readings.after
    if not before:
        return {}
    values: Columns = {"probe_noise_ms": before.longest_silence_ms, "workload_unit": unit}
    if during and after:
        since_request = Window(sorted({*during.beats, *after.beats}, key=lambda beat: beat.at))
        values["downtime_observed_ms"] = since_request.longest_silence_ms
        values["downtime_round_trip_ms"] = since_request.longest_wait_ms
        if unit and not whole_builds:
            values["workload_stall_ms"] = since_request.longest_stall_ms
    if not rated:
        return values | {"probe_noise_ms": None}
    if unit is None:
        return values
    for phase, window in (("before", before), ("during", during), ("after", after)):
        if window is None:
            continue
        cpu_ns_per_s, builds_per_s = window.per_s("cpu_ns"), window.per_s("builds")
        values[f"workload_{phase}_per_s"] = window.per_s("work")
        if window.beats[-1].cpu_ns and cpu_ns_per_s is not None:
            values[f"workload_cpu_{phase}_pct"] = cpu_ns_per_s / 1e7
        if builds_per_s:
            values[f"build_{phase}_s"] = 1 / builds_per_s
    usual, moving = before.per_s("work"), during.per_s("work") if during else None
    if during and usual and moving is not None:
        values["workload_slowdown_pct"] = 100 * (1 - moving / usual)
        values["work_lost_s"] = during.duration_s * (1 - moving / usual)
    return values
