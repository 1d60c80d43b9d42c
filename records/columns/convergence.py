"""Declares the results of a search for the dirty rate at which pre-copy stops converging."""

from secmig.records.columns import common, migration
from secmig.records.columns.column import Better, metric

RESULTS = (
    metric(
        "dirty_limit_bytes_per_s",
        "bytes_per_s",
        Better.HIGHER,
        "Dirty limit",
        "The dirty rate at which pre-copy stops converging, if it was found to within 10%.",
    ),
    metric(
        "converges_at_bytes_per_s",
        "bytes_per_s",
        Better.HIGHER,
        "Converges at",
        "The highest dirty rate at which the migration finished.",
    ),
    metric(
        "diverges_at_bytes_per_s",
        "bytes_per_s",
        Better.HIGHER,
        "Diverges at",
        "The lowest dirty rate at which the migration did not converge.",
    ),
    metric("migrations", "", Better.NEITHER, "Migrations", "How many migrations the search took."),
    migration.BANDWIDTH,
    *migration.PATH,
    common.MACHINE_SHARED,
)
