"""Holds what a guest found when it checked its memory or its disk."""

from dataclasses import dataclass, field

from secmig.records.errors import SecmigError
from secmig.workloads.load import LoadCheck


@dataclass(frozen=True)
class DataCheck:
    #: This is None if the check could not be made.
    verified: bool | None
    checked_bytes: int | None = None
    #: This says what was wrong, or why nothing is known.
    reason: str | None = None
    #: The guest or its load stopped working, which says nothing about its data.
    failure: str | None = None
    #: The workload's check of its own data is kept here, if it was made.
    load: LoadCheck | None = field(default=None, compare=False)

    @classmethod
    def unanswered(cls, what: str, error: SecmigError) -> "DataCheck":
        reason = f"the {what} check could not run: {error}"
        return cls(None, reason=reason, failure=reason)
