"""Computes the latency that a service's client saw around a migration."""

import math
from collections.abc import Sequence

from secmig.migration.drive import Ending
from secmig.records.factors import Scalar
from secmig.workloads.services.requests import ClientRequest, Served


def columns(served: Served, ending: Ending, before_s: float) -> dict[str, Scalar]:
    """Returns request latency and failure columns. "During" lasts until the backlog has cleared."""
    start, requests = ending.started_at, served.requests
    before = [request for request in requests if start - before_s <= request.ended_at < start]
    since = [request for request in requests if request.ended_at >= start]
    moving = (request for request in since if request.due_at <= ending.ended_at)
    end = max([ending.ended_at, *(request.ended_at for request in moving)])
    during = [request for request in since if request.due_at <= end]
    return {
        "request_p50_before_ms": _percentile_ms(before, 50),
        "request_p99_before_ms": _percentile_ms(before, 99),
        "request_p50_ms": _percentile_ms(during, 50),
        "request_p99_ms": _percentile_ms(during, 99),
        "request_max_ms": _percentile_ms(during, 100),
        "requests_during": len(during),
        "requests_failed": sum(not request.answered for request in since),
        "connections_dropped": sum(request.dropped for request in since),
    }


def timeline(served: Served, ending: Ending, before_s: float) -> list[tuple[float, float | None]]:
    return [
        (round(time_s, 4), round(1000 * request.latency_s, 2) if request.answered else None)
        for request in served.requests
        if (time_s := request.due_at - ending.started_at) >= -before_s
    ]


def _percentile_ms(requests: Sequence[ClientRequest], percent: float) -> float | None:
    """Returns a nearest-rank latency percentile. A failed request counts with its time to fail."""
    latencies = sorted(request.latency_s for request in requests)
    return 1000 * latencies[math.ceil(len(latencies) * percent / 100) - 1] if latencies else None
