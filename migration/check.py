"""Holds what a guest found when it checked its memory or its disk."""

from dataclasses import dataclass, field

from secmig.records.errors import SecmigError
from secmig.workloads.load import LoadCheck


@dataclass(frozen=True)
class DataCheck:
    #: Whether the data was intact, or None if the check could not run.
    verified: bool | None
    checked_bytes: int | None = None
    #: What was wrong, or why the check could not run.
    reason: str | None = None
    #: How the guest or its workload stopped working, or None. It does not imply damaged data.
    failure: str | None = None
    #: The workload's check of its own data, if it ran.
    load: LoadCheck | None = field(default=None, compare=False)

    @classmethod
    def unanswered(cls, what: str, error: SecmigError) -> "DataCheck":
        reason = f"the {what} check could not run: {error}"
        return cls(None, reason=reason, failure=reason)
