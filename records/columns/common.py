"""Declares the columns that several kinds of study have."""

from secmig.records.columns.column import Better, Join, Value, metric, note

#: Every trial has these beside its factors and its results.
TRIAL = (
    note("repeat", Value.NUMBER, "Repeat", "Which repeat of its cell the trial is, from 1."),
    note(
        "emulated", Value.FLAG, "Emulated", "The guest, or the nested host under it, ran under TCG."
    ),
    note("outcome", Value.WORD, "Outcome", "How the trial ended."),
    note("reason", Value.TEXT, "Reason", "Why the trial ended as it did."),
    note("trial", Value.TEXT, "Trial", "The name of the trial's log and time series."),
    note("started", Value.TEXT, "Started", "When the trial started, in UTC or by its log's clock."),
    note(
        "attempt",
        Value.NUMBER,
        "Attempt",
        "Which attempt at the trial this is, from 1. Null in a record of format 1.",
    ),
    note(
        "trial_time_s",
        Value.NUMBER,
        "Trial time",
        "How long the whole trial took, with any boot or audit that it needed.",
        unit="s",
    ),
    note("resume", Value.NUMBER, "Resume", "How often the run had been resumed, from 0."),
    note(
        "interleaved",
        Value.FLAG,
        "Interleaved",
        "The run repeated its cells until they were decided, each beside its baseline.",
    ),
    note(
        "qemu_version", Value.TEXT, "QEMU version", "QEMU's version, as `A->B` if the ends differ."
    ),
    note("qemu_sha256", Value.TEXT, "QEMU digest", "The SHA-256 of QEMU's program file, likewise."),
    note("machine_type", Value.TEXT, "Machine type", "The newest q35 board that both ends have."),
    note(
        "earlier_failed_proofs",
        Value.TEXT,
        "Proofs that failed earlier",
        "The proofs that failed in an earlier attempt at this trial. They still count as failed.",
    ),
    note(
        "planned_trials",
        Value.NUMBER,
        "Planned trials",
        "How many trials the run was to have. Only an unfinished run has this column.",
    ),
)

MACHINE_LOAD = (
    metric(
        "machine_busy_pct",
        "pct",
        Better.NEITHER,
        "Machine busy",
        "How busy the controller's machine was while the clock ran.",
        Join.WORST,
    ),
    note(
        "machine_saturated",
        Value.FLAG,
        "Machine saturated",
        "The controller's machine was at least 95% busy while the clock ran.",
        Join.WORST,
    ),
)

MACHINE_SHARED = note(
    "machine_shared",
    Value.FLAG,
    "Machine shared",
    "The same user had another run going at some time in the trial.",
    Join.WORST,
)

VERIFIED = note(
    "verified",
    Value.FLAG,
    "Verified",
    "The benchmark's check of its own result passed.",
    better=Better.HIGHER,
)

LIBRARY_VERSION = note(
    "library_version",
    Value.TEXT,
    "Library version",
    "The version of the cryptographic library that ran.",
)

CPU_FLAGS_MISSING = note(
    "cpu_flags_missing",
    Value.TEXT,
    "CPU flags not as asked",
    "The flags of `cpu_model` that the guest did not get, or did not lose.",
    Join.SAME,
)

#: These are the last results of every kind that runs in a guest at rest.
IN_GUEST = (
    note(
        "hypervisor_seen",
        Value.TEXT,
        "Hypervisor seen",
        "The hypervisor's vendor as the CPU names it, on a host or in the user's own guest.",
    ),
    *MACHINE_LOAD,
    MACHINE_SHARED,
    CPU_FLAGS_MISSING,
)
