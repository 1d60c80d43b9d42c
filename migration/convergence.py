"""Searches for the dirty rate at which pre-copy stops converging."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from secmig.migration import outcome
from secmig.migration.description import Migration
from secmig.migration.drive import Stop
from secmig.migration.outcome import Findings
from secmig.migration.saved_guests import SavedGuests
from secmig.migration.trial import migrate
from secmig.records.factors import Scalar
from secmig.records.trial import Outcome, Series
from secmig.workloads.memory.load import MemoryWrite

MOST_MIGRATIONS = 10
PRECISION = 1.10


@dataclass(frozen=True)
class SearchStep:
    """One migration of the search. `rate` is the dirty rate in bytes/s, or None for unthrottled."""

    rate: int | None
    findings: Findings

    @property
    def converged(self) -> bool | None:
        """Whether pre-copy converged, or None if a timeout or a failure left that undecided."""
        if self.findings.outcome is Outcome.COMPLETED:
            return True
        return False if self.findings.metrics.get("stop_reason") == Stop.NO_PROGRESS else None

    @property
    def broke(self) -> bool:
        return self.findings.outcome in (Outcome.FAILED, Outcome.UNSUPPORTED)

    def number(self, column: str) -> float:
        return float(self.findings.metrics.get(column) or 0)


def find_limit(migration: Migration, saved: SavedGuests) -> Findings:
    method = migration.method

    def migrate_at(rate: int | None) -> Findings:
        load = MemoryWrite(method.content.load.held_bytes, rate)
        paced = dataclasses.replace(method, content=dataclasses.replace(method.content, load=load))
        return outcome.of_migration(migrate(dataclasses.replace(migration, method=paced), saved))

    return search(migrate_at, method.concurrent)


def search(migrate_at: Callable[[int | None], Findings], guests: int = 1) -> Findings:
    steps = [SearchStep(None, migrate_at(None))]
    while len(steps) < MOST_MIGRATIONS and (rate := _next_rate(steps, guests)):
        steps.append(SearchStep(rate, migrate_at(rate)))
    return _findings(steps, guests)


def _bracket(steps: Sequence[SearchStep], guests: int) -> tuple[int | None, int | None]:
    """Returns the highest dirty rate that converged, and the lowest that did not."""
    first, *paced = steps
    if first.converged:
        # Use the dirty rate during the migration, which is lower than the rate before it.
        return round(first.number("workload_during_per_s") / guests), None
    if first.converged is None:
        return None, None
    ceiling = round(first.number("workload_before_per_s") / guests)
    low = max((step.rate for step in paced if step.rate and step.converged), default=None)
    high = min([ceiling, *(step.rate for step in paced if step.rate and step.converged is False)])
    return low, high


def _next_rate(steps: Sequence[SearchStep], guests: int) -> int | None:
    """Returns the next dirty rate to try, or None. Starts at the bandwidth, then log-bisects."""
    low, high = _bracket(steps, guests)
    if steps[-1].broke or not high or (low and high <= low * PRECISION):
        return None
    if len(steps) == 1:
        guess = steps[0].number("bandwidth_mbit_s") * 1e6 / 8 / guests
        return max(round(min(guess, high / PRECISION)), 1)
    timed_out = sorted(
        step.rate
        for step in steps
        if step.rate and step.converged is None and (low or 0) < step.rate < high
    )
    if not timed_out:
        return max(round(min(math.sqrt(low * high), 2 * low) if low else high / 2), 1)
    # Rates that timed out lie near the limit, so the search tries to close a bracket around them.
    if (margin := 0.999 * math.sqrt(PRECISION * timed_out[0] / timed_out[-1])) <= 1:
        return None
    below = round(timed_out[0] / margin)
    return below if not low or low < below else math.floor(low * PRECISION)


def _findings(steps: Sequence[SearchStep], guests: int) -> Findings:
    tried: list[dict[str, Scalar]] = [
        {"dirty_rate_bytes_per_s": step.rate, "outcome": step.findings.outcome.value}
        | dict(step.findings.metrics)
        for step in steps
    ]
    first, last, series = steps[0].findings, steps[-1].findings, Series(steps=tried)
    if steps[-1].broke:
        return Findings(last.outcome, last.reason, {"migrations": len(steps)}, series)
    low, high = _bracket(steps, guests)
    limit = round(math.sqrt(low * high)) if low and high and high <= low * PRECISION else None
    metrics = {
        "dirty_limit_bytes_per_s": limit,
        "converges_at_bytes_per_s": low,
        "diverges_at_bytes_per_s": high,
        "migrations": len(steps),
        "bandwidth_mbit_s": first.metrics["bandwidth_mbit_s"],
        "cipher_seen": first.metrics["cipher_seen"],
    }
    timeouts = sum(step.converged is None for step in steps)
    return Findings(*outcome.of_search(limit, high, timeouts, len(steps)), metrics, series)
