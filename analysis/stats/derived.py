"""Adds metrics that are computed from a trial's other columns, such as CPU seconds per GiB."""

import pandas as pd

from secmig.analysis.load.frames import among, numbers
from secmig.analysis.stats.levels import ENDS
from secmig.records.units import GIB

WINDOWS = ("before", "during", "after")


def with_derived(trials: pd.DataFrame) -> pd.DataFrame:
    def of(name: str) -> pd.Series:
        return numbers(trials, name)

    def over(above: pd.Series, below: pd.Series) -> pd.Series:
        return above / below.where(below > 0)

    sent_gib = (of("bytes_sent").fillna(0) + of("disk_bytes_sent").fillna(0)) / GIB
    cipher_s = of("cpu_per_gib_s") * of("cipher_share_pct") / 100
    sent_mbit = of("bandwidth_mbit_s") * of("total_time_s")
    derived = {
        "host_cpu_s": of("source_cpu_s") + of("destination_cpu_s"),
        "guest_cpu_s": of("source_vcpu_cpu_s") + of("destination_vcpu_cpu_s"),
        "cipher_cpu_per_gib_s": cipher_s,
        "other_cpu_per_gib_s": of("cpu_per_gib_s") - cipher_s,
        "pace_pct": 100 - of("workload_slowdown_pct"),
        "bandwidth_reported_mbit_s": over(sent_mbit, of("total_time_reported_s")),
        # Median latency as a percentage of the request interval. Well over 100 means overload.
        "latency_to_interval_pct": of("request_p50_before_ms") * of("request_rate_per_s") / 10,
    }
    derived |= {f"{end}_cpu_per_gib_s": over(of(f"{end}_cpu_s"), sent_gib) for end in ENDS}
    for way in ("encrypt", "decrypt"):
        # Published tables give a size and a time, and leave the division to the reader.
        rate = f"{way}_throughput_bytes_per_s"
        derived[rate] = of(rate).fillna(over(of("size_bytes"), of(f"{way}_time_s")))
    for window in WINDOWS:
        rate_per_s = of(f"workload_{window}_per_s").where(among(trials, "workload", "crypto"))
        derived[f"throughput_{window}_bytes_per_s"] = rate_per_s
    return trials.assign(**{name: added for name, added in derived.items() if added.notna().any()})
