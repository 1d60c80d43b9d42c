"""Defines the record of one trial, and its time series."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from secmig.records.factors import Scalar


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Outcome(StrEnum):
    COMPLETED = "completed"
    NOT_CONVERGED = "not-converged"
    TIMED_OUT = "timed-out"
    UNSUPPORTED = "unsupported"
    FAILED = "failed"


class Trial(Record):
    """Records one attempt. `metrics` has every column of the kind, and null for the unmeasured."""

    trial: str
    kind: str
    repeat: int
    attempt: int = 1
    started: str
    emulated: bool | None
    outcome: Outcome
    reason: str | None
    factors: dict[str, Scalar]
    metrics: dict[str, Scalar]
    #: These columns say how the trial was run, whatever its kind. Format 3 added them.
    notes: dict[str, Scalar] = {}

    def row(self, run: str) -> dict[str, Scalar]:
        # A record of format 1 has no attempt, and its row must still match its earlier exports.
        attempt = {"attempt": self.attempt} if "attempt" in self.model_fields_set else {}
        return {
            "kind": self.kind,
            "run": run,
            "repeat": self.repeat,
            **self.factors,
            "emulated": self.emulated,
            "outcome": self.outcome.value,
            "reason": self.reason,
            **self.metrics,
            "trial": self.trial,
            "started": self.started,
            **attempt,
            **self.notes,
        }


class Sample(Record):
    """Holds the hypervisor's counters at one moment. Rounds count from 1."""

    time_s: float
    round: int
    bytes_sent: int
    remaining_bytes: int | None = None
    dirty_pages_per_s: float | None = None
    throughput_mbit_s: float | None = None


class Series(Record):
    """Follows one migration over time. Times count from the request, and can be negative."""

    samples: list[Sample] = []
    #: The first sample of each round says what that round had to send.
    rounds: list[Sample] = []
    #: Each pair is a time, and the work done by then in the trial's `workload_unit`.
    progress: list[tuple[float, int]] = []
    #: The guest stopped on the source at this time. It is null if the guest never did.
    switchover_s: float | None = None
    #: These are each guest's columns, if several moved. The other fields describe the first.
    guests: list[dict[str, Scalar]] = []
    #: These samples follow the copy of the disk until it caught up.
    disk: list[Sample] = []
    #: Each pair is the time when a request was due, and its latency in ms, or null if it failed.
    latency: list[tuple[float, float | None]] = []
    #: These are the columns of each migration that a convergence trial tried.
    steps: list[dict[str, Scalar]] = []
