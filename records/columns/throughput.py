"""Declares the results of a migration with no guest."""

from secmig.records.columns import common, migration
from secmig.records.columns.column import Better, Value, metric, note

_OF_A_MIGRATION = {column.name: column for column in migration.RESULTS}
_ENDS = ("source", "destination")
_COSTS = ("cpu_s", "tunnel_cpu_s", "migration_cpu_s", "throttled_s", "cores")

RESULTS = (
    *(
        _OF_A_MIGRATION[name]
        for name in ("total_time_s", "bytes_sent", "bandwidth_mbit_s", "network_faults")
    ),
    *(_OF_A_MIGRATION[f"{end}_{cost}"] for end in _ENDS for cost in _COSTS),
    metric(
        "cpu_per_gib_s",
        "CPU time of both ends together, for each GiB of memory that was moved.",
        heading="CPU for each GiB",
    ),
    *(
        metric(
            f"{end}_cipher_bytes_per_s",
            f"How fast one core of the {end} runs the tunnel's cipher alone, in the tunnel's own "
            "library.",
            heading=f"{end.title()} cipher alone",
        )
        for end in _ENDS
    ),
    metric(
        "cipher_share_pct",
        "The share of both ends' CPU time that the cipher alone would take for the bytes sent.",
        better=Better.NEITHER,
        heading="Cipher's share",
    ),
    note(
        "cipher_share_reason",
        Value.TEXT,
        "Why `cipher_share_pct` is null.",
        heading="Why the cipher's share is unknown",
    ),
    metric(
        "zero_scan_bytes_per_s",
        "How fast the same path moves memory that holds only zeros.",
        heading="Scan of zero pages",
    ),
    *common.MACHINE_LOAD,
    *(_OF_A_MIGRATION[f"memory_{part}"] for part in ("verified", "checked_bytes", "reason")),
    *migration.PATH,
    common.MACHINE_SHARED,
)
