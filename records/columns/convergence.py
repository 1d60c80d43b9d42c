"""Declares the results of a search for the dirty rate at which pre-copy stops converging."""

from secmig.records.columns import common, migration
from secmig.records.columns.column import Better, metric

RESULTS = (
    metric(
        "dirty_limit_bytes_per_s",
        "The dirty rate at which pre-copy stops converging, if it was found to within 10%.",
    ),
    metric("converges_at_bytes_per_s", "The highest dirty rate at which the migration finished."),
    metric(
        "diverges_at_bytes_per_s", "The lowest dirty rate at which the migration did not converge."
    ),
    metric("migrations", "How many migrations the search took.", better=Better.NEITHER),
    migration.BANDWIDTH,
    *migration.PATH,
    common.MACHINE_SHARED,
)
