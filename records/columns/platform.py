"""Declares the results of the processor, memory and network baselines."""

from secmig.records.columns import common
from secmig.records.columns.column import metric

RESULTS = (
    metric("pi_time_s", "The time to compute the digits of pi and convert them to decimal."),
    *(
        metric(
            f"stream_{kernel}_bytes_per_s",
            f"Memory bandwidth in the best pass of STREAM's {kernel} kernel.",
            heading=f"STREAM {kernel}",
        )
        for kernel in ("copy", "scale", "add", "triad")
    ),
    metric("iperf_sent_mbit_s", "iperf3's rate at the sender.", heading="iperf sent"),
    metric("iperf_received_mbit_s", "iperf3's rate at the receiver.", heading="iperf received"),
    common.VERIFIED,
    *common.IN_GUEST,
)
