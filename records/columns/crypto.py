"""Declares the results of encrypting and decrypting a file in a guest."""

from secmig.records.columns import common
from secmig.records.columns.column import Column, Value, metric, note


def _direction(verb: str) -> tuple[Column, ...]:
    return (
        metric(f"{verb}_time_s", f"The time to {verb} the data, by the guest's clock."),
        metric(
            f"{verb}_throughput_bytes_per_s", f"The size of the data over the time to {verb} it."
        ),
        metric(
            f"{verb}_cpu_pct",
            f"CPU time to {verb} the data by the guest's count, as a share of all its cores.",
            heading=f"{verb.title()} CPU",
        ),
        metric(
            f"{verb}_host_cpu_pct",
            f"CPU time to {verb} the data by the host's count, as a share of the guest's cores.",
            heading=f"{verb.title()} host CPU",
        ),
        metric(
            f"{verb}_peak_memory_bytes",
            f"Peak resident memory to {verb} the data, with Python and the library.",
        ),
    )


RESULTS = (
    *_direction("encrypt"),
    *_direction("decrypt"),
    metric("keygen_time_s", "The time to make an RSA key."),
    common.VERIFIED,
    common.LIBRARY_VERSION,
    note(
        "cpu_flags_seen",
        Value.TEXT,
        "The CPU features in the guest that speed up ciphers.",
        heading="CPU flags seen",
    ),
    *common.IN_GUEST,
)
