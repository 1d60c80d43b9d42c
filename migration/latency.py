"""Computes the latency that a service's client saw around a migration."""

import math
from collections.abc import Sequence

from secmig.migration.drive import Ending
from secmig.records.factors import Scalar
from secmig.workloads.services.requests import ClientRequest, Served


def columns(served: Served, ending: Ending, before_s: float) -> dict[str, Scalar]:
    """Counts as "during" each request from the start of the move until the service caught up."""
    start, requests = ending.started_at, served.requests
    before = [each for each in requests if start - before_s <= each.ended_at < start]
    since = [each for each in requests if each.ended_at >= start]
    moving = (each for each in since if each.due_at <= ending.ended_at)
    end = max([ending.ended_at, *(each.ended_at for each in moving)])
    during = [each for each in since if each.due_at <= end]
    return {
        "request_p50_before_ms": _percentile_ms(before, 50),
        "request_p99_before_ms": _percentile_ms(before, 99),
        "request_p50_ms": _percentile_ms(during, 50),
        "request_p99_ms": _percentile_ms(during, 99),
        "request_max_ms": _percentile_ms(during, 100),
        "requests_during": len(during),
        "requests_failed": sum(not each.answered for each in since),
        "connections_dropped": sum(each.dropped for each in since),
    }


def timeline(served: Served, ending: Ending, before_s: float) -> list[tuple[float, float | None]]:
    return [
        (round(time_s, 4), round(1000 * each.latency_s, 2) if each.answered else None)
        for each in served.requests
        if (time_s := each.due_at - ending.started_at) >= -before_s
    ]


def _percentile_ms(requests: Sequence[ClientRequest], share: float) -> float | None:
    """Uses the nearest rank. A request that failed counts with the time that it took to fail."""
    latencies = sorted(each.latency_s for each in requests)
    return 1000 * latencies[math.ceil(len(latencies) * share / 100) - 1] if latencies else None
