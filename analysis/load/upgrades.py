"""Upgrades the records of earlier releases. No other code knows their formats."""

import re
from collections.abc import Sequence

import pandas as pd

from secmig.analysis.load.frames import Row, among, column, numbers, rows
from secmig.platforms.logs import failure_in
from secmig.records.columns.imported import FailureCode, RecordSource
from secmig.records.run_folder import Provenance
from secmig.records.trial import Outcome

#: Format 1 also recorded `memory_verified = false` for a guest that did not answer, and for a
#: workload that broke. Only the start of the trial's reason tells those from corrupt memory.
_NOT_CORRUPTION = re.compile(
    r"the build failed|the crypto load (has died|stopped: (?!a round trip))"
    r"|on .+?, `|cannot reach |the guest did not answer"
)
#: Before 0.4.0, `secmig import` wrote no failure codes, but these columns and these reasons.
_IMPORTED_COLUMNS = {"driver", "vm", "platform_time_s", "remaining_bytes"}
_IMPORTED_REASONS = {
    "the log does not show its end": FailureCode.END_NOT_LOGGED,
    "Nova gave up at its completion timeout": FailureCode.TIMEOUT,
}


def upgraded(row: Row) -> Row:
    reason = str(row.get("reason"))
    unexplained = row.get("memory_verified") is False and not row.get("memory_reason")
    if unexplained and _NOT_CORRUPTION.match(reason):
        return row | {"memory_verified": None, "memory_reason": reason}
    return row


def upgrade_csv_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Corrects the memory check and adds missing columns in an earlier release's CSV rows."""
    for index in trials.index[among(trials, "memory_verified", False)]:
        for name, value in upgraded(dict(trials.loc[index].dropna())).items():
            trials[name] = column(trials, name).astype(object).mask(trials.index == index, value)
    if _IMPORTED_COLUMNS.issubset(trials) and not {"record_source", "trial"} & set(trials):
        trials["record_source"] = RecordSource.LOG.value
    if "reason" in trials and not {"failure_code", "trial"} & set(trials):
        codes = [_failure(row) for row in rows(trials)]
        if any(codes):
            trials["failure_code"] = [code and code.value for code in codes]
    return trials


def _failure(row: Row) -> FailureCode | None:
    """Returns the code that `import` would now give to a migration with this reason."""
    reason = str(row["reason"])
    if row["outcome"] == Outcome.COMPLETED or row["kind"] not in ("migration", None):
        return None
    if reason == "the task finished with problems" and row.get("downtime_reported_ms") is not None:
        return FailureCode.CLEANUP
    code = _IMPORTED_REASONS.get(reason) or failure_in(reason)
    return code if row["outcome"] == Outcome.FAILED or code is not FailureCode.UNEXPLAINED else None


def with_usable_cores(trials: pd.DataFrame, hosts: Sequence[Provenance]) -> pd.DataFrame:
    """Corrects format 1's core counts, which were missing or ignored a host's CPU limit."""
    if "route" not in trials or "source_cpu_s" not in trials:
        return trials
    usable = {
        host.host: min(host.cores, float(host.limits.get("cpu_pct") or "inf") / 100)
        for host in hosts
    }
    for end, place in (("source", 0), ("destination", -1)):
        limit = trials["route"].str.split("->").str[place].map(usable).astype(float)
        recorded = numbers(trials, f"{end}_cores")
        wrong = numbers(trials, f"{end}_cpu_s").notna() & limit.notna() & ~(recorded <= limit)
        if wrong.any():
            trials[f"{end}_cores"] = recorded.mask(wrong, limit)
    return trials
