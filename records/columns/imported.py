"""Declares the columns of migrations that secmig did not start, and the codes that they hold."""

from enum import StrEnum

from secmig.records.columns.column import Value, metric, note


class RecordSource(StrEnum):
    LOG = "log"
    AUDIT = "audit"


class FailureCode(StrEnum):
    """Why a migration did not end cleanly."""

    #: The handshake failed, or the connection broke.
    TUNNEL = "tunnel"
    CANCELLED = "cancelled"
    #: The platform declined the migration, or could not prepare the destination.
    REFUSED = "refused"
    #: The platform gave up at its own time limit.
    TIMEOUT = "timeout"
    #: The VM arrived, and a later step failed.
    CLEANUP = "cleanup"
    END_NOT_LOGGED = "end-not-logged"
    UNEXPLAINED = "unexplained"


RESULTS = (
    note("vm", Value.NAME, "The VM that moved, as the platform's log names it.", heading="VM"),
    note(
        "record_source",
        Value.WORD,
        "`log` for an imported migration, and `audit` for an audit. Otherwise null.",
        heading="Source of the row",
    ),
    note(
        "failure_code",
        Value.WORD,
        f"Why a migration did not end cleanly: {', '.join(f'`{code}`' for code in FailureCode)}.",
        heading="Failure",
    ),
    metric(
        "platform_time_s",
        "The part of the total time in which no memory was sent.",
        heading="Platform's time",
    ),
    metric(
        "remaining_bytes",
        "The memory still to be sent when a migration that did not complete was last seen.",
        heading="Memory remaining",
    ),
)
