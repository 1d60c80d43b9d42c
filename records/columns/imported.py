"""Declares the columns that only `secmig import` writes."""

from secmig.records.columns.column import Better, Value, metric, note

RESULTS = (
    note("vm", Value.NAME, "VM", "The VM that moved, as the platform's log names it."),
    metric(
        "platform_time_s",
        "s",
        Better.LOWER,
        "Platform's time",
        "The part of the total time in which no memory was sent.",
    ),
    metric(
        "remaining_bytes",
        "bytes",
        Better.LOWER,
        "Memory remaining",
        "The memory still to be sent when a migration that did not complete was last seen.",
    ),
)
