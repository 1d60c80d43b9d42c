"""Declares the results of a migration."""

from secmig.records.columns import common, disk, services
from secmig.records.columns.column import Better, Column, Join, Value, metric, note

_PHASES = ("before", "during", "after")

BANDWIDTH = metric(
    "bandwidth_mbit_s", "The bytes sent, of memory and of any disk, over the total time.", Join.SUM
)

STREAM = (
    metric(
        "total_time_s",
        "From the request until the destination runs and holds every page, on the controller's "
        "clock; a lower bound if the migration was stopped.",
        Join.WORST,
    ),
    metric("total_time_reported_s", "The hypervisor's own figure for the total time.", Join.WORST),
    metric("downtime_reported_ms", "The hypervisor's own figure for the downtime.", Join.WORST),
    metric(
        "downtime_expected_ms",
        "QEMU's last estimate of the downtime, which is the limit itself until QEMU has measured "
        "a dirty rate.",
        Join.WORST,
    ),
    metric(
        "bytes_sent",
        "The size of the memory's stream, after compression and before encryption. "
        "For a `command:`, the bytes on the wire.",
        Join.SUM,
        unit="bytes",
    ),
    BANDWIDTH,
    metric("pages_sent", "All pages sent, zero pages included.", Join.SUM, unit="pages"),
    metric(
        "zero_pages",
        "The pages sent that held only zeros.",
        Join.SUM,
        unit="pages",
        better=Better.NEITHER,
    ),
    metric(
        "dirty_pages",
        "Pages that had to be sent again because the guest wrote to them after they were sent. "
        "It is near 0 in post-copy.",
        Join.SUM,
        unit="pages",
        heading="Pages sent again",
    ),
    metric(
        "dirty_pages_per_s",
        "The pages sent again over the total time.",
        Join.SUM,
        better=Better.LOWER,
        heading="Rate of pages sent again",
    ),
    metric(
        "pages_dirtied",
        "Distinct guest pages that changed during the migration. On QEMU they are estimated from "
        "a sample, and on Xen they are counted in the stream.",
        Join.SUM,
        unit="pages",
        better=Better.NEITHER,
    ),
    note(
        "pages_dirtied_reason",
        Value.TEXT,
        "Why `pages_dirtied` is null.",
        Join.SAME,
        heading="Why pages dirtied is unknown",
    ),
    metric(
        "rounds",
        "Each round sends the pages that the hypervisor last found dirty, and the last one has the "
        "guest stopped. Under `auto_converge`, QEMU 9.2 and later also begin one by a 5 s timer.",
        Join.WORST,
        unit="rounds",
    ),
    note("stop_reason", Value.WORD, "What ended pre-copy, or stopped the migration.", Join.SAME),
    note(
        "postcopy_switched",
        Value.FLAG,
        "The migration switched to post-copy before pre-copy could finish.",
        Join.WORST,
        heading="Switched to post-copy",
    ),
    metric(
        "network_faults",
        "Pages that the destination had to ask for in post-copy.",
        Join.SUM,
        unit="faults",
    ),
    metric(
        "postcopy_blocktime_ms",
        "How long all vCPUs together waited for pages. Only the driver `qmp` reports it.",
        Join.WORST,
        heading="Post-copy block time",
    ),
)

CLIENT = (
    metric(
        "downtime_observed_ms",
        "The longest gap in the guest's heartbeat at the client, from the request to the end of "
        "the window after; it includes one heartbeat interval.",
        Join.WORST,
    ),
    metric(
        "downtime_round_trip_ms",
        "The client's longest wait for the guest's answer to a request; null without a client "
        "host.",
        Join.WORST,
    ),
    metric(
        "probe_noise_ms",
        "The longest gap in the heartbeat in the window before the migration.",
        Join.WORST,
        better=Better.NEITHER,
    ),
    note("workload_unit", Value.WORD, "What the workload's progress counts.", Join.SAME),
    metric(
        "workload_stall_ms",
        "The longest time in which the workload's counter did not rise. It includes one step of "
        "the workload, which is long at a low `dirty_rate`, and is null for kernbench.",
        Join.WORST,
    ),
    metric(
        "workload_slowdown_pct",
        "How much slower the workload ran during the migration than before it.",
        Join.WORST,
    ),
    metric(
        "work_lost_s", "The time that the workload needs to make up for its slowdown.", Join.SUM
    ),
    *(
        metric(
            f"workload_{phase}_per_s",
            f"The workload's progress {phase} the migration, in `workload_unit`.",
            Join.SUM,
        )
        for phase in _PHASES
    ),
    *(
        metric(
            f"workload_cpu_{phase}_pct",
            f"The crypto load's CPU time {phase} the migration, as a share of one vCPU.",
            Join.WORST,
            better=Better.NEITHER,
            heading=f"Workload CPU {phase}",
        )
        for phase in _PHASES
    ),
    *(
        metric(
            f"build_{phase}_s", f"The time of a kernbench build {phase} the migration.", Join.WORST
        )
        for phase in _PHASES
    ),
)


def _cpu(end: str) -> tuple[Column, ...]:
    return (
        metric(
            f"{end}_cpu_s",
            f"CPU time of the migration and the tunnel on the {end}, without the vCPUs.",
            Join.SUM,
            heading=f"{end.title()} CPU",
        ),
        metric(
            f"{end}_tunnel_cpu_s",
            f"CPU time of the tunnel's own processes on the {end}, or of the kernel for IPsec and "
            "WireGuard.",
            Join.SUM,
            heading=f"{end.title()} tunnel CPU",
        ),
        metric(
            f"{end}_migration_cpu_s",
            f"CPU time of the hypervisor on the {end}, with its TLS and without the vCPUs.",
            Join.SUM,
            heading=f"{end.title()} migration CPU",
        ),
        metric(
            f"{end}_vcpu_cpu_s",
            f"CPU time of the guest's vCPUs on the {end}.",
            Join.SUM,
            better=Better.NEITHER,
            heading=f"{end.title()} vCPU time",
        ),
        metric(
            f"{end}_throttled_s",
            f"How long its CPU limit held the {end} host back, summed over cores.",
            Join.WORST,
        ),
    )


COSTS = (
    *_cpu("source"),
    *_cpu("destination"),
    metric(
        "destination_minor_faults",
        "Minor page faults of the destination's QEMU process. A huge page counts as one.",
        Join.SUM,
        unit="faults",
    ),
    *(
        note(f"{end}_cores", Value.NUMBER, f"The cores that the {end} host may use.", Join.SAME)
        for end in ("source", "destination")
    ),
)

GUEST = (
    note(
        "guest_fate",
        Value.WORD,
        "Whether the guest ran on at the source, recovered or was lost after its tunnel was cut.",
        Join.SAME,
        heading="Guest's fate",
    ),
    note(
        "memory_verified",
        Value.FLAG,
        "Every page that was checked after the migration held what it should.",
        Join.WORST,
        better=Better.HIGHER,
    ),
    note(
        "memory_checked_bytes", Value.NUMBER, "How much of its memory the guest checked.", Join.SUM
    ),
    note(
        "memory_reason",
        Value.TEXT,
        "Why `memory_verified` is null or false.",
        Join.SAME,
        heading="Why memory is not verified",
    ),
)

PATH = (
    note(
        "round_trip_ms",
        Value.NUMBER,
        "The quickest of five pings between the hosts, on a link with latency or loss.",
        Join.SAME,
    ),
    note("cipher_seen", Value.TEXT, "The cipher that the connection negotiated.", Join.SAME),
    note(
        "protocol_seen",
        Value.TEXT,
        "The connection's protocol and version, such as TLS 1.3 or SSH 2.0.",
        Join.SAME,
    ),
    note(
        "key_exchange_seen",
        Value.TEXT,
        "The key exchange that the connection negotiated.",
        Join.SAME,
    ),
    note(
        "weakness_seen",
        Value.TEXT,
        "Why the audit calls your own command or tunnel weak, such as `anonymous`.",
        Join.SAME,
    ),
    note(
        "plaintext_seen",
        Value.FLAG,
        "The audit of this path found the guest's memory readable on the wire.",
        Join.SAME,
    ),
    note(
        "audit_bytes",
        Value.NUMBER,
        "How much traffic the audit inspected.",
        Join.SAME,
        heading="Bytes inspected",
    ),
    note(
        "audit_markers",
        Value.NUMBER,
        "How often the audit found the marker of the guest's pages in that traffic.",
        Join.SAME,
        heading="Markers found",
    ),
    note(
        "stranger_refused",
        Value.FLAG,
        "The destination accepted nothing from a client with the wrong key.",
        Join.SAME,
        heading="Wrong key refused",
        better=Better.HIGHER,
    ),
    note(
        "audit_reason",
        Value.TEXT,
        "Why `plaintext_seen` or `disk_plaintext_seen` is null.",
        Join.SAME,
        heading="Why plaintext is unknown",
    ),
    note(
        "wrong_key_reason",
        Value.TEXT,
        "Why `stranger_refused` is null.",
        Join.SAME,
        heading="Why the wrong key's refusal is unknown",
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
