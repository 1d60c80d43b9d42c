"""Declares the results of encrypting and decrypting a file in a guest."""

from secmig.records.columns import common
from secmig.records.columns.column import Better, Column, Value, metric, note


def _direction(verb: str) -> tuple[Column, ...]:
    return (
        metric(
            f"{verb}_time_s",
            "s",
            Better.LOWER,
            f"{verb.title()} time",
            f"The time to {verb} the data, by the guest's clock.",
        ),
        metric(
            f"{verb}_throughput_bytes_per_s",
            "bytes_per_s",
            Better.HIGHER,
            f"{verb.title()} throughput",
            f"The size of the data over the time to {verb} it.",
        ),
        metric(
            f"{verb}_cpu_pct",
            "pct",
            Better.LOWER,
            f"{verb.title()} CPU",
            f"CPU time to {verb} the data by the guest's count, as a share of all its cores.",
        ),
        metric(
            f"{verb}_host_cpu_pct",
            "pct",
            Better.LOWER,
            f"{verb.title()} host CPU",
            f"CPU time to {verb} the data by the host's count, as a share of the guest's cores.",
        ),
        metric(
            f"{verb}_peak_memory_bytes",
            "bytes",
            Better.LOWER,
            f"{verb.title()} peak memory",
            f"Peak resident memory to {verb} the data, with Python and the library.",
        ),
    )


RESULTS = (
    *_direction("encrypt"),
    *_direction("decrypt"),
    metric("keygen_time_s", "s", Better.LOWER, "Keygen time", "The time to make an RSA key."),
    common.VERIFIED,
    common.LIBRARY_VERSION,
    note(
        "cpu_flags_seen",
        Value.TEXT,
        "CPU flags seen",
        "The CPU features in the guest that speed up ciphers.",
    ),
    *common.IN_GUEST,
)
