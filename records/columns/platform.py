"""Declares the results of the processor, memory and network baselines."""

from secmig.records.columns import common
from secmig.records.columns.column import Better, metric

RESULTS = (
    metric(
        "pi_time_s",
        "s",
        Better.LOWER,
        "Pi time",
        "The time to compute the digits of pi and convert them to decimal.",
    ),
    *(
        metric(
            f"stream_{kernel}_bytes_per_s",
            "bytes_per_s",
            Better.HIGHER,
            f"STREAM {kernel}",
            f"Memory bandwidth in the best pass of STREAM's {kernel} kernel.",
        )
        for kernel in ("copy", "scale", "add", "triad")
    ),
    metric(
        "iperf_sent_mbit_s", "mbit_s", Better.HIGHER, "iperf sent", "iperf3's rate at the sender."
    ),
    metric(
        "iperf_received_mbit_s",
        "mbit_s",
        Better.HIGHER,
        "iperf received",
        "iperf3's rate at the receiver.",
    ),
    common.VERIFIED,
    *common.IN_GUEST,
)
