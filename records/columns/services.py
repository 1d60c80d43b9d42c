"""Declares what a service's client measured during a migration."""

from secmig.records.columns.column import Column, Join, Value, metric, note


def _latency(share: int, before: bool) -> Column:
    name, when = ("_before", "in the window before") if before else ("", "during the migration")
    return metric(
        f"request_p{share}{name}_ms",
        f"The latency within which {share}% of the requests {when} ended.",
        Join.WORST,
    )


FELT = (
    *(_latency(share, before) for before in (True, False) for share in (50, 99)),
    metric(
        "request_max_ms",
        "The longest latency of a request that was due during the migration.",
        Join.WORST,
        heading="Slowest request",
    ),
    metric(
        "requests_failed",
        "Requests that got an error or no answer, from the migration's start on.",
        Join.SUM,
        unit="requests",
    ),
    metric(
        "connections_dropped",
        "The client's connections that broke, from the migration's start on.",
        Join.SUM,
        unit="connections",
    ),
    note(
        "requests_during",
        Value.NUMBER,
        "How many requests were due during the migration.",
        Join.SUM,
    ),
    metric(
        "writes_lost",
        "Writes that the service acknowledged, and did not hold afterwards.",
        Join.SUM,
        unit="writes",
    ),
    note(
        "writes_acknowledged", Value.NUMBER, "How many writes were looked for afterwards.", Join.SUM
    ),
    note(
        "writes_reason",
        Value.TEXT,
        "Why `writes_lost` is null.",
        Join.SAME,
        heading="Why lost writes are unknown",
    ),
)
