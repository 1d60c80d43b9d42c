"""Declares what a service's client felt of a migration."""

from secmig.records.columns.column import Better, Column, Join, Value, metric, note


def _latency(share: int, before: bool) -> Column:
    name, when = ("_before", "in the window before") if before else ("", "during the migration")
    return metric(
        f"request_p{share}{name}_ms",
        "ms",
        Better.LOWER,
        f"Request p{share} before" if before else f"Request p{share}",
        f"The latency within which {share}% of the requests {when} ended.",
        Join.WORST,
    )


FELT = (
    *(_latency(share, before) for before in (True, False) for share in (50, 99)),
    metric(
        "request_max_ms",
        "ms",
        Better.LOWER,
        "Slowest request",
        "The longest latency of a request that was due during the migration.",
        Join.WORST,
    ),
    metric(
        "requests_failed",
        "requests",
        Better.LOWER,
        "Requests failed",
        "Requests that got an error or no answer, from the migration's start on.",
        Join.SUM,
    ),
    metric(
        "connections_dropped",
        "connections",
        Better.LOWER,
        "Connections dropped",
        "The client's connections that broke, from the migration's start on.",
        Join.SUM,
    ),
    note(
        "requests_during",
        Value.NUMBER,
        "Requests during",
        "How many requests were due during the migration.",
        Join.SUM,
    ),
    metric(
        "writes_lost",
        "writes",
        Better.LOWER,
        "Writes lost",
        "Writes that the service acknowledged, and did not hold afterwards.",
        Join.SUM,
    ),
    note(
        "writes_acknowledged",
        Value.NUMBER,
        "Writes acknowledged",
        "How many writes were looked for afterwards.",
        Join.SUM,
    ),
    note(
        "writes_reason",
        Value.TEXT,
        "Why lost writes are unknown",
        "Why `writes_lost` is null.",
        Join.SAME,
    ),
)
