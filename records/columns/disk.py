"""Declares the results of fio in a guest at rest, and those of a disk that moves with its guest."""

from secmig.records.columns import common
from secmig.records.columns.column import Better, Join, Value, metric, note

RESULTS = (
    metric("iops", "operations", Better.HIGHER, "IOPS", "Reads or writes completed in a second."),
    metric(
        "throughput_bytes_per_s",
        "bytes_per_s",
        Better.HIGHER,
        "Throughput",
        "Bytes read or written in a second.",
    ),
    *(
        metric(
            f"latency_p{share}_ms",
            "ms",
            Better.LOWER,
            f"Latency p{share}",
            f"The time within which {share}% of the reads, writes or fsyncs completed.",
        )
        for share in (50, 99)
    ),
    metric(
        "guest_cpu_pct",
        "pct",
        Better.LOWER,
        "Guest CPU",
        "CPU time of the whole guest by its own count, as a share of all its cores.",
    ),
    metric(
        "host_cpu_pct",
        "pct",
        Better.LOWER,
        "Host CPU",
        "CPU time of the guest by the host's count, as a share of the guest's cores.",
    ),
    common.VERIFIED,
    *common.IN_GUEST,
)

MOVED = (
    metric(
        "disk_time_s",
        "s",
        Better.LOWER,
        "Disk time",
        "From the request until the copy of the disk had caught up, and memory began to move.",
        Join.WORST,
    ),
    metric(
        "disk_bytes_sent",
        "bytes",
        Better.LOWER,
        "Disk bytes sent",
        "What the copy of the disk sent, with the writes that were made during it.",
        Join.SUM,
    ),
    note(
        "disk_verified",
        Value.FLAG,
        "Disk verified",
        "Every block of the disk held what it should after the migration.",
        Join.WORST,
        better=Better.HIGHER,
    ),
    note(
        "disk_checked_bytes",
        Value.NUMBER,
        "Disk checked",
        "How much of its disk the guest checked, without the part that `disk-write` rewrites.",
        Join.SUM,
        unit="bytes",
    ),
    note(
        "disk_reason",
        Value.TEXT,
        "Why the disk is not verified",
        "Why `disk_verified` is null or false.",
        Join.SAME,
    ),
    note(
        "disk_tunnel_cipher_seen",
        Value.TEXT,
        "Cipher seen on the disk's stream",
        "The cipher that the disk's own connection negotiated.",
        Join.SAME,
    ),
    note(
        "disk_plaintext_seen",
        Value.FLAG,
        "Disk plaintext seen",
        "The audit of this path found the guest's disk readable in the disk's stream.",
        Join.SAME,
    ),
    note(
        "disk_audit_bytes",
        Value.NUMBER,
        "Disk bytes inspected",
        "How much of the disk's stream the audit inspected.",
        Join.SAME,
        unit="bytes",
    ),
    note(
        "disk_audit_markers",
        Value.NUMBER,
        "Disk markers found",
        "How often the audit found the marker of the disk's blocks in that stream.",
        Join.SAME,
    ),
)
