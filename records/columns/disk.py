"""Declares the results of fio in a guest at rest, and those of a disk that moves with its guest."""

from secmig.records.columns import common
from secmig.records.columns.column import Better, Join, Value, metric, note

RESULTS = (
    metric(
        "iops",
        "Reads or writes completed in a second.",
        unit="operations",
        better=Better.HIGHER,
        heading="IOPS",
    ),
    metric("throughput_bytes_per_s", "Bytes read or written in a second."),
    *(
        metric(
            f"latency_p{share}_ms",
            f"The time within which {share}% of the reads, writes or fsyncs completed.",
        )
        for share in (50, 99)
    ),
    metric(
        "guest_cpu_pct",
        "CPU time of the whole guest by its own count, as a share of all its cores.",
        heading="Guest CPU",
    ),
    metric(
        "host_cpu_pct",
        "CPU time of the guest by the host's count, as a share of the guest's cores.",
        heading="Host CPU",
    ),
    common.VERIFIED,
    *common.IN_GUEST,
)

MOVED = (
    metric(
        "disk_time_s",
        "From the request until the copy of the disk had caught up, and memory began to move.",
        Join.WORST,
    ),
    metric(
        "disk_bytes_sent",
        "What the copy of the disk sent, with the writes that were made during it.",
        Join.SUM,
        unit="bytes",
    ),
    note(
        "disk_verified",
        Value.FLAG,
        "Every block of the disk held what it should after the migration.",
        Join.WORST,
        better=Better.HIGHER,
    ),
    note(
        "disk_checked_bytes",
        Value.NUMBER,
        "How much of its disk the guest checked, without the part that `disk-write` rewrites.",
        Join.SUM,
    ),
    note(
        "disk_reason",
        Value.TEXT,
        "Why `disk_verified` is null or false.",
        Join.SAME,
        heading="Why the disk is not verified",
    ),
    note(
        "disk_tunnel_cipher_seen",
        Value.TEXT,
        "The cipher that the disk's own connection negotiated.",
        Join.SAME,
        heading="Cipher seen on the disk's stream",
    ),
    note(
        "disk_plaintext_seen",
        Value.FLAG,
        "The audit of this path found the guest's disk readable in the disk's stream.",
        Join.SAME,
    ),
    note(
        "disk_audit_bytes",
        Value.NUMBER,
        "How much of the disk's stream the audit inspected.",
        Join.SAME,
        heading="Disk bytes inspected",
    ),
    note(
        "disk_audit_markers",
        Value.NUMBER,
        "How often the audit found the marker of the disk's blocks in that stream.",
        Join.SAME,
        heading="Disk markers found",
    ),
)
