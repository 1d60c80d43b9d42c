"""Decides each trial's outcome. No other module does."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from secmig.hosts.clock import LONGEST_SUSPENSION_S
from secmig.migration import figures, own_vm
from secmig.migration.description import Method
from secmig.migration.drive import Ending, Stop, stalled_copy, stalled_rounds
from secmig.migration.probes import Readings
from secmig.migration.result import Audit, GuestResult, Result
from secmig.migration.throughput import figures as throughput_figures
from secmig.migration.throughput.trial import GuestlessMigration
from secmig.records.errors import SecmigError, UnsupportedError
from secmig.records.factors import Scalar
from secmig.records.proofs import State, proofs
from secmig.records.trial import Outcome, Series
from secmig.records.units import show_size
from secmig.workloads.load import Load

#: How far the controller's total time may differ from the hypervisor's: seconds, plus a fraction.
CLOCK_SLACK_S, CLOCK_SLACK = 0.5, 0.05

T = TypeVar("T")


@dataclass(frozen=True)
class Findings:
    """A trial's outcome and measurements, without its factors. Every kind of study returns one."""

    outcome: Outcome
    reason: str | None = None
    metrics: Mapping[str, Scalar] = field(default_factory=dict)
    series: Series | None = None
    stops_run: bool = False


def of_error(error: Exception, metrics: Mapping[str, Scalar] = {}) -> Findings:
    """Turns an error into a failed or unsupported outcome. A failed one keeps `metrics`."""
    if isinstance(error, UnsupportedError):
        return Findings(Outcome.UNSUPPORTED, str(error))
    explained = isinstance(error, SecmigError | OSError)
    reason = str(error) if explained else f"{error!r}: see the trial's log"
    return Findings(Outcome.FAILED, reason, metrics)


def with_proofs(
    findings: Findings, claims: Mapping[str, Scalar] = {}, audit: Audit | None = None
) -> Findings:
    """Adds the audit's columns, and fails the trial if an integrity or encryption check fails.

    `claims` holds the trial's tunnel and storage settings, which say what had to be encrypted.
    """
    metrics = {**findings.metrics, **(audit.columns() if audit else {})}
    failed = failed_proofs(dataclasses.replace(findings, metrics=metrics), claims)
    failed += filter(None, [audit.failure if audit else None])
    outcome = (Outcome.FAILED, "; ".join(failed)) if failed else (findings.outcome, findings.reason)
    return Findings(*outcome, metrics, findings.series, findings.stops_run)


def failed_proofs(findings: Findings, claims: Mapping[str, Scalar]) -> list[str]:
    row = {**claims, "outcome": findings.outcome.value, **findings.metrics}
    return [proof.detail for proof in proofs(row) if proof.state is State.FAILED]


def of_migration(result: Result[Method]) -> Findings:
    return with_proofs(_before_proofs(result), result.method.claims)


def _before_proofs(result: Result[Method]) -> Findings:
    """Decides the outcome. A bad clock counts first, then errors, failed checks and giving up."""
    guests, checked = result.guests, figures.checked_columns(result)
    endings = [guest.ending for guest in guests]
    if problem := _first(_clock_problem(guest, result.time_scale) for guest in guests):
        return Findings(Outcome.FAILED, f"{problem}, so no time can be trusted", checked)
    if error := _first([ending.error for ending in endings] or [result.error]):
        return of_error(error, checked)
    failures = [check.failure for guest in guests for check in guest.checks]
    outcome, reason = Outcome.COMPLETED, None
    if failure := _first([*failures, *(guest.readings.error for guest in guests), result.error]):
        outcome, reason = Outcome.FAILED, str(failure)
    elif stopped := _first(ending for ending in endings if ending.given_up):
        outcome, reason = _of_stopped(stopped, result.method.limits.timeout_s)
    elif result.method.cut and not all(guest.fate for guest in guests):
        reason = "the migration ended before its tunnel could be cut: lower `link`"
        return Findings(Outcome.UNSUPPORTED, reason)
    metrics = figures.measured_columns(result) | checked
    return Findings(outcome, reason, metrics, figures.series(result))


def _first(values: Iterable[T | None]) -> T | None:
    return next(filter(None, values), None)


def of_throughput(result: Result[GuestlessMigration]) -> Findings:
    migration = result.method
    if not (guest := _first(result.guests)):
        return of_error(result.error or SecmigError("nothing was moved"))
    ending, checked = guest.ending, throughput_figures.checked_columns(guest)
    if problem := _clock_problem(guest, result.time_scale):
        return Findings(Outcome.FAILED, f"{problem}, so no time can be trusted", checked)
    if ending.error:
        # The bytes sent distinguish a crash at a rekey from one at the start.
        sent = {
            "bytes_sent": ending.status.bytes_sent,
            "network_faults": ending.status.network_faults,
        }
        return of_error(ending.error, checked | sent)
    ended = (Outcome.FAILED if guest.memory.failure else Outcome.COMPLETED, guest.memory.failure)
    if ending.given_up:
        ended = _of_stopped(ending, migration.limits.timeout_s)
    metrics = throughput_figures.measured_columns(migration, guest) | checked
    metrics["round_trip_ms"] = result.round_trip_ms
    series = Series(samples=list(ending.samples))
    return with_proofs(Findings(*ended, metrics, series), {"tunnel": migration.tunnel.name})


def _of_stopped(ending: Ending, timeout_s: float) -> tuple[Outcome, str]:
    status = ending.status
    if status.disk and not status.disk.ready_at:
        left = show_size(status.disk.remaining_bytes or 0)
        if stalled_copy(ending.disk_samples):
            reason = f"the copy of the disk did not catch up with the guest's writes: {left} left"
            return Outcome.NOT_CONVERGED, reason
        return Outcome.TIMED_OUT, f"still copying the disk after {timeout_s:g} s, with {left} left"
    stalled = [] if status.switched or status.stopped_at else stalled_rounds(ending.rounds)
    if stalled:
        left = show_size(stalled[-1].remaining_bytes or 0)
        reason = f"{len(stalled)} rounds in a row did not shrink the {left} left to send"
        return Outcome.NOT_CONVERGED, reason
    assert ending.stop is Stop.TIMEOUT
    last = status.stopped_at and not status.switched
    where = "its last round, with the guest stopped," if last else f"round {status.round}"
    return Outcome.TIMED_OUT, f"still in {where} after {timeout_s:g} s"


def _clock_problem(guest: GuestResult, time_scale: int) -> str | None:
    ending = guest.ending
    controller_s = ending.ended_at - (ending.status.counted_from or ending.started_at)
    hypervisor_s = ending.status.total_time_s
    slack_s = CLOCK_SLACK_S * time_scale + CLOCK_SLACK * (hypervisor_s or 0)
    if hypervisor_s and abs(controller_s - hypervisor_s) > slack_s:
        return f"the controller timed {controller_s:.1f} s and the hypervisor {hypervisor_s:.1f} s"
    return _suspension(guest.readings)


def _suspension(readings: Readings) -> str | None:
    if readings.suspended_s > LONGEST_SUSPENSION_S:
        return f"the controller did not run for {readings.suspended_s:.1f} s"
    return None


def of_own_vm(result: own_vm.OwnVmResult, load: Load, tunnel: str) -> Findings:
    checked = own_vm.checked_columns(result)
    if problem := own_vm.failure(result.observed) or _suspension(result.readings):
        return with_proofs(Findings(Outcome.FAILED, problem, checked), {"tunnel": tunnel})
    unchecked = checked["memory_reason"] if checked["memory_verified"] is None else None
    failure = unchecked or result.load_check.failure or result.readings.error
    outcome, reason = (Outcome.FAILED, str(failure)) if failure else (Outcome.COMPLETED, None)
    metrics = own_vm.measured_columns(result, load) | checked
    return with_proofs(Findings(outcome, reason, metrics), {"tunnel": tunnel})


def stranded(findings: Findings, problem: str, vm: str, last_seen: str, home: str) -> Findings:
    """Fails the trial and stops the run, because the operator's VM may not be back on `home`."""
    reason = (
        f"{problem}. The study stops here. {vm} was last seen on {last_seen}: see that it runs "
        f"on {home} before you resume with --retry"
    )
    return Findings(Outcome.FAILED, reason, findings.metrics, stops_run=True)


def of_search(
    limit: int | None, diverges_at: int | None, timeouts: int, migrations: int
) -> tuple[Outcome, str | None]:
    """Decides the outcome of a convergence search in which no migration failed."""
    if limit:
        return Outcome.COMPLETED, None
    if timeouts:
        return Outcome.TIMED_OUT, (
            f"{timeouts} of {migrations} migrations reached the timeout before they had finished "
            "or run out of `patience`, so the limit is not known: raise `timeout`"
        )
    if diverges_at:
        return Outcome.COMPLETED, f"{migrations} migrations did not narrow the limit to 10%"
    reason = "it converges as fast as this guest can write, so there is no limit to find"
    return Outcome.COMPLETED, reason
