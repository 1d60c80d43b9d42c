"""Declares the results of a migration."""

from secmig.records.columns import common, disk, services
from secmig.records.columns.column import Better, Column, Join, Value, metric, note

_PHASES = ("before", "during", "after")

BANDWIDTH = metric(
    "bandwidth_mbit_s",
    "mbit_s",
    Better.HIGHER,
    "Bandwidth",
    "The bytes sent, of memory and of any disk, over the total time.",
    Join.SUM,
)

STREAM = (
    metric(
        "total_time_s",
        "s",
        Better.LOWER,
        "Total time",
        "From the request until the destination runs and holds every page, on the controller's "
        "clock; a lower bound if the migration was stopped.",
        Join.WORST,
    ),
    metric(
        "total_time_reported_s",
        "s",
        Better.LOWER,
        "Total time reported",
        "The hypervisor's own figure for the total time.",
        Join.WORST,
    ),
    metric(
        "downtime_reported_ms",
        "ms",
        Better.LOWER,
        "Downtime reported",
        "The hypervisor's own figure for the downtime.",
        Join.WORST,
    ),
    metric(
        "downtime_expected_ms",
        "ms",
        Better.LOWER,
        "Downtime expected",
        "QEMU's last estimate of the downtime, which is the limit itself until QEMU has measured "
        "a dirty rate.",
        Join.WORST,
    ),
    metric(
        "bytes_sent",
        "bytes",
        Better.LOWER,
        "Bytes sent",
        "The size of the memory's stream, after compression and before encryption. "
        "For a `command:`, the bytes on the wire.",
        Join.SUM,
    ),
    BANDWIDTH,
    metric(
        "pages_sent",
        "pages",
        Better.LOWER,
        "Pages sent",
        "All pages sent, zero pages included.",
        Join.SUM,
    ),
    metric(
        "zero_pages",
        "pages",
        Better.NEITHER,
        "Zero pages",
        "The pages sent that held only zeros.",
        Join.SUM,
    ),
    metric(
        "dirty_pages",
        "pages",
        Better.LOWER,
        "Pages sent again",
        "Pages that had to be sent again because the guest wrote to them after they were sent. "
        "It is near 0 in post-copy.",
        Join.SUM,
    ),
    metric(
        "dirty_pages_per_s",
        "per_s",
        Better.LOWER,
        "Rate of pages sent again",
        "The pages sent again over the total time.",
        Join.SUM,
    ),
    metric(
        "pages_dirtied",
        "pages",
        Better.NEITHER,
        "Pages dirtied",
        "Distinct guest pages that changed during the migration. On QEMU they are estimated from "
        "a sample, and on Xen they are counted in the stream.",
        Join.SUM,
    ),
    note(
        "pages_dirtied_reason",
        Value.TEXT,
        "Why pages dirtied is unknown",
        "Why `pages_dirtied` is null.",
        Join.SAME,
    ),
    metric(
        "rounds",
        "rounds",
        Better.LOWER,
        "Rounds",
        "Each round sends the pages that the hypervisor last found dirty, and the last one has the "
        "guest stopped. Under `auto_converge`, QEMU 9.2 and later also begin one by a 5 s timer.",
        Join.WORST,
    ),
    note(
        "stop_reason",
        Value.WORD,
        "Stop reason",
        "What ended pre-copy, or stopped the migration.",
        Join.SAME,
    ),
    note(
        "postcopy_switched",
        Value.FLAG,
        "Switched to post-copy",
        "The migration switched to post-copy before pre-copy could finish.",
        Join.WORST,
    ),
    metric(
        "network_faults",
        "faults",
        Better.LOWER,
        "Network faults",
        "Pages that the destination had to ask for in post-copy.",
        Join.SUM,
    ),
    metric(
        "postcopy_blocktime_ms",
        "ms",
        Better.LOWER,
        "Post-copy block time",
        "How long all vCPUs together waited for pages. Only the driver `qmp` reports it.",
        Join.WORST,
    ),
)

CLIENT = (
    metric(
        "downtime_observed_ms",
        "ms",
        Better.LOWER,
        "Downtime observed",
        "The longest gap in the guest's heartbeat at the client, from the request to the end of "
        "the window after; it includes one heartbeat interval.",
        Join.WORST,
    ),
    metric(
        "downtime_round_trip_ms",
        "ms",
        Better.LOWER,
        "Downtime round trip",
        "The client's longest wait for the guest's answer to a request; null without a client "
        "host.",
        Join.WORST,
    ),
    metric(
        "probe_noise_ms",
        "ms",
        Better.NEITHER,
        "Probe noise",
        "The longest gap in the heartbeat in the window before the migration.",
        Join.WORST,
    ),
    note(
        "workload_unit",
        Value.WORD,
        "Workload unit",
        "What the workload's progress counts.",
        Join.SAME,
    ),
    metric(
        "workload_stall_ms",
        "ms",
        Better.LOWER,
        "Workload stall",
        "The longest time in which the workload's counter did not rise. It includes one step of "
        "the workload, which is long at a low `dirty_rate`, and is null for kernbench.",
        Join.WORST,
    ),
    metric(
        "workload_slowdown_pct",
        "pct",
        Better.LOWER,
        "Workload slowdown",
        "How much slower the workload ran during the migration than before it.",
        Join.WORST,
    ),
    metric(
        "work_lost_s",
        "s",
        Better.LOWER,
        "Work lost",
        "The time that the workload needs to make up for its slowdown.",
        Join.SUM,
    ),
    *(
        metric(
            f"workload_{phase}_per_s",
            "per_s",
            Better.HIGHER,
            f"Workload {phase}",
            f"The workload's progress {phase} the migration, in `workload_unit`.",
            Join.SUM,
        )
        for phase in _PHASES
    ),
    *(
        metric(
            f"workload_cpu_{phase}_pct",
            "pct",
            Better.NEITHER,
            f"Workload CPU {phase}",
            f"The crypto load's CPU time {phase} the migration, as a share of one vCPU.",
            Join.WORST,
        )
        for phase in _PHASES
    ),
    *(
        metric(
            f"build_{phase}_s",
            "s",
            Better.LOWER,
            f"Build {phase}",
            f"The time of a kernbench build {phase} the migration.",
            Join.WORST,
        )
        for phase in _PHASES
    ),
)


def _cpu(end: str) -> tuple[Column, ...]:
    return (
        metric(
            f"{end}_cpu_s",
            "s",
            Better.LOWER,
            f"{end.title()} CPU",
            f"CPU time of the migration and the tunnel on the {end}, without the vCPUs.",
            Join.SUM,
        ),
        metric(
            f"{end}_tunnel_cpu_s",
            "s",
            Better.LOWER,
            f"{end.title()} tunnel CPU",
            f"CPU time of the tunnel's own processes on the {end}.",
            Join.SUM,
        ),
        metric(
            f"{end}_migration_cpu_s",
            "s",
            Better.LOWER,
            f"{end.title()} migration CPU",
            f"CPU time of the hypervisor on the {end}, with its TLS and without the vCPUs.",
            Join.SUM,
        ),
        metric(
            f"{end}_vcpu_cpu_s",
            "s",
            Better.NEITHER,
            f"{end.title()} vCPU time",
            f"CPU time of the guest's vCPUs on the {end}.",
            Join.SUM,
        ),
        metric(
            f"{end}_throttled_s",
            "s",
            Better.LOWER,
            f"{end.title()} throttled",
            f"How long its CPU limit held the {end} host back, summed over cores.",
            Join.WORST,
        ),
    )


COSTS = (
    *_cpu("source"),
    *_cpu("destination"),
    metric(
        "destination_minor_faults",
        "faults",
        Better.LOWER,
        "Destination minor faults",
        "Minor page faults of the destination's QEMU process. A huge page counts as one.",
        Join.SUM,
    ),
    *(
        note(
            f"{end}_cores",
            Value.NUMBER,
            f"{end.title()} cores",
            f"The cores that the {end} host may use.",
            Join.SAME,
        )
        for end in ("source", "destination")
    ),
)

GUEST = (
    note(
        "guest_fate",
        Value.WORD,
        "Guest's fate",
        "Whether the guest ran on at the source, recovered or was lost after its tunnel was cut.",
        Join.SAME,
    ),
    note(
        "memory_verified",
        Value.FLAG,
        "Memory verified",
        "Every page that was checked after the migration held what it should.",
        Join.WORST,
        better=Better.HIGHER,
    ),
    note(
        "memory_checked_bytes",
        Value.NUMBER,
        "Memory checked",
        "How much of its memory the guest checked.",
        Join.SUM,
        unit="bytes",
    ),
    note(
        "memory_reason",
        Value.TEXT,
        "Why memory is not verified",
        "Why `memory_verified` is null or false.",
        Join.SAME,
    ),
)

PATH = (
    note(
        "cipher_seen",
        Value.TEXT,
        "Cipher seen",
        "The cipher that the connection negotiated.",
        Join.SAME,
    ),
    note(
        "protocol_seen",
        Value.TEXT,
        "Protocol seen",
        "The connection's protocol and version, such as TLS 1.3 or SSH 2.0.",
        Join.SAME,
    ),
    note(
        "key_exchange_seen",
        Value.TEXT,
        "Key exchange seen",
        "The key exchange that the connection negotiated.",
        Join.SAME,
    ),
    note(
        "weakness_seen",
        Value.TEXT,
        "Weakness seen",
        "Why the audit calls the encryption of your own command weak, such as `anonymous`.",
        Join.SAME,
    ),
    note(
        "plaintext_seen",
        Value.FLAG,
        "Plaintext seen",
        "The audit of this path found the guest's memory readable on the wire.",
        Join.SAME,
    ),
    note(
        "audit_bytes",
        Value.NUMBER,
        "Bytes inspected",
        "How much traffic the audit inspected.",
        Join.SAME,
        unit="bytes",
    ),
    note(
        "audit_markers",
        Value.NUMBER,
        "Markers found",
        "How often the audit found the marker of the guest's pages in that traffic.",
        Join.SAME,
    ),
    note(
        "stranger_refused",
        Value.FLAG,
        "Wrong key refused",
        "The destination accepted nothing from a client with the wrong key.",
        Join.SAME,
        better=Better.HIGHER,
    ),
    note(
        "audit_reason",
        Value.TEXT,
        "Why plaintext is unknown",
        "Why `plaintext_seen` or `disk_plaintext_seen` is null.",
        Join.SAME,
    ),
    note(
        "wrong_key_reason",
        Value.TEXT,
        "Why the wrong key's refusal is unknown",
        "Why `stranger_refused` is null.",
        Join.SAME,
    ),
)

RESULTS = (
    *STREAM,
    *CLIENT,
    *COSTS,
    *common.MACHINE_LOAD,
    *GUEST,
    *PATH,
    common.MACHINE_SHARED,
    *disk.MOVED,
    *services.FELT,
    common.CPU_FLAGS_MISSING,
)
