"""Declares the columns that several kinds of study have."""

from secmig.records.columns.column import Better, Join, Value, metric, note

#: The columns that every trial has, besides its factors and results.
TRIAL = (
    note("repeat", Value.NUMBER, "Which repeat of its cell the trial is, from 1."),
    note("emulated", Value.FLAG, "The guest, or the nested host under it, ran under TCG."),
    note("outcome", Value.WORD, "How the trial ended."),
    note("reason", Value.TEXT, "Why the trial ended as it did."),
    note("trial", Value.TEXT, "The name of the trial's log and time series."),
    note("started", Value.TEXT, "When the trial started, in UTC or by its log's clock."),
    note(
        "attempt",
        Value.NUMBER,
        "Which attempt at the trial this is, from 1. Null in a record of format 1.",
    ),
    note(
        "trial_time_s",
        Value.NUMBER,
        "How long the whole trial took, with any boot or audit that it needed.",
    ),
    note("resume", Value.NUMBER, "How often the run had been resumed, from 0."),
    note(
        "interleaved",
        Value.FLAG,
        "The run repeated its cells until they were decided, each beside its baseline.",
    ),
    note(
        "qemu_version",
        Value.TEXT,
        "QEMU's version, as `A->B` if the ends differ.",
        heading="QEMU version",
    ),
    note(
        "qemu_sha256",
        Value.TEXT,
        "The SHA-256 of QEMU's program file, likewise.",
        heading="QEMU digest",
    ),
    note("machine_type", Value.TEXT, "The newest q35 board that both ends have."),
    note(
        "earlier_failed_proofs",
        Value.TEXT,
        "The proofs that failed in an earlier attempt at this trial. They still count as failed.",
        heading="Proofs that failed earlier",
    ),
    note(
        "planned_trials",
        Value.NUMBER,
        "How many trials the run was to have. Only an unfinished run has this column.",
    ),
)

MACHINE_LOAD = (
    metric(
        "machine_busy_pct",
        "How busy the controller's machine was while the clock ran.",
        Join.WORST,
        better=Better.NEITHER,
    ),
    note(
        "machine_saturated",
        Value.FLAG,
        "The controller's machine was at least 95% busy while the clock ran.",
        Join.WORST,
    ),
)

MACHINE_SHARED = note(
    "machine_shared",
    Value.FLAG,
    "The same user had another run going at some time in the trial.",
    Join.WORST,
)

VERIFIED = note(
    "verified", Value.FLAG, "The benchmark's check of its own result passed.", better=Better.HIGHER
)

LIBRARY_VERSION = note(
    "library_version", Value.TEXT, "The version of the cryptographic library that ran."
)

CPU_FLAGS_MISSING = note(
    "cpu_flags_missing",
    Value.TEXT,
    "The flags of `cpu_model` that the guest did not get, or did not lose.",
    Join.SAME,
    heading="CPU flags not as asked",
)

#: The last result columns of every in-guest kind.
IN_GUEST = (
    note(
        "hypervisor_seen",
        Value.TEXT,
        "The hypervisor's vendor as the CPU names it, on a host or in the user's own guest.",
    ),
    *MACHINE_LOAD,
    MACHINE_SHARED,
    CPU_FLAGS_MISSING,
)
