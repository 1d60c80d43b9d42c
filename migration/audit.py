"""Audits a migration's transport, untimed: is it encrypted, and does it refuse a wrong key?

This module gathers the evidence, and `records.proofs` judges it.
"""

import dataclasses
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from secmig.audit.observation import DISK, MEMORY
from secmig.hypervisors.contract import HOST_CPU, Guest, MoveSettings
from secmig.migration import disk, memory, outcome
from secmig.migration.description import Content, Limits, Method, Migration
from secmig.migration.outcome import Findings
from secmig.migration.result import Audit, Result
from secmig.migration.saved_guests import SavedGuests
from secmig.migration.trial import migrate
from secmig.migration.wire import Wire
from secmig.records.factors import Scalar
from secmig.records.trial import Outcome
from secmig.records.units import MIB
from secmig.tunnels.contract import KeyRefusedError
from secmig.workloads.disk.encryption import DM_CRYPT
from secmig.workloads.load import Load

log, command_log = logging.getLogger(__name__), logging.getLogger("secmig.commands")

MEMORY_BYTES, DISK_BYTES = 128 * MIB, 16 * MIB
CONTENT = Content(Load(), 24 * MIB, "random")
#: The audit's link speed, which a capture can keep up with. An audit is not timed.
LINK_MBIT_S = 1000
TIMEOUT_S = 120

T = TypeVar("T")


@dataclass(frozen=True)
class WatchedPath:
    """The evidence from migrating marker-filled memory under a packet capture."""

    evidence: Audit
    findings: Findings
    #: The tunnel and storage levels, which determine the streams that must be encrypted.
    claims: Mapping[str, Scalar]


class PathAudits(ABC, Generic[T]):
    """Audits each transport once per run. An inconclusive audit is repeated at the next trial.

    `T` is the type that describes a trial.
    """

    def __init__(self) -> None:
        self._wires: dict[T, Audit] = {}
        self._refusals: dict[T, bool] = {}

    @abstractmethod
    def _marked(self, trial: T) -> T:
        """Returns a small migration of marker-filled memory over this trial's transport."""

    @abstractmethod
    def _watched(self, marked: T) -> WatchedPath: ...

    @abstractmethod
    def _with_wrong_key(self, marked: T) -> T | None:
        """Returns the same migration with a wrong key, or None if the path has no keys."""

    @abstractmethod
    def _refusal(self, attempt: T) -> tuple[bool | None, str | None]: ...

    def of(self, trial: T) -> Audit:
        marked = self._marked(trial)
        audit = self._wires.get(marked) or self._watch_wire(marked)
        if audit.wrong_key_reason or not (attempt := self._with_wrong_key(marked)):
            return audit
        if attempt not in self._refusals:
            refused, why_not = self._refusal(attempt)
            if refused is None:
                return dataclasses.replace(audit, wrong_key_reason=why_not)
            self._refusals[attempt] = refused
        return dataclasses.replace(audit, stranger_refused=self._refusals[attempt])

    def _watch_wire(self, marked: T) -> Audit:
        log.info("Auditing this trial's path for plaintext")
        command_log.debug("The audit of this path starts here")
        watched = self._watched(marked)
        audit, findings = watched.evidence, watched.findings
        if findings.outcome is Outcome.COMPLETED:
            if audit.final:
                self._wires[marked] = audit
            return audit
        reason = f"the audit's own migration failed: {findings.reason}"
        failure = reason if outcome.failed_proofs(findings, watched.claims) else None
        # Plaintext in the capture counts even though the migration failed.
        audit = dataclasses.replace(
            audit if audit.plaintext_seen else Audit.unknown(reason),
            disk_plaintext_seen=audit.disk_plaintext_seen or None,
        )
        return dataclasses.replace(audit, wrong_key_reason=reason, failure=failure)


class Audits(PathAudits[Migration]):
    """Audits the transports of trials that migrate a running guest."""

    def __init__(self, saved: SavedGuests) -> None:
        super().__init__()
        self._saved = saved

    def _marked(self, trial: Migration) -> Migration:
        route = trial.testbed.route
        method = marked_method(trial.method, route.source.owned, route.time_scale)
        return dataclasses.replace(trial, method=method)

    def _watched(self, marked: Migration) -> WatchedPath:
        local, tunnels = marked.method.disk, {MEMORY: marked.method.tunnel}
        tunnels |= {DISK: local.tunnel} if local and local.storage != DM_CRYPT else {}
        untrusted = [place for place, tunnel in tunnels.items() if tunnel.parts.is_users]
        wire = Wire(marked.testbed.route, untrusted)

        @contextmanager
        def watching(guest: Guest) -> Iterator[None]:
            markers = {MEMORY: memory.marker(guest.shell)}
            markers |= {DISK: disk.marker(guest.shell)} if marked.method.disk else {}
            with wire.watching(markers):
                if marked.settings.postcopy:
                    # Pages that the guest asks for can take a channel of their own.
                    memory.keep_reading(guest.shell)
                yield

        result = migrate(marked, self._saved, watching)
        findings = outcome.of_migration(result)
        return WatchedPath(wire.audit(result.guests), findings, marked.method.claims)

    def _with_wrong_key(self, marked: Migration) -> Migration | None:
        if not marked.method.tunnel.parts.has_keys:
            return None
        method = dataclasses.replace(marked.method, settings=_SIMPLEST, wrong_key=True, disk=None)
        return dataclasses.replace(marked, method=method)

    def _refusal(self, attempt: Migration) -> tuple[bool | None, str | None]:
        return refusal(migrate(attempt, self._saved))


#: A downtime limit high enough for any pre-copy to finish.
_SIMPLEST = MoveSettings(downtime_limit_ms=30_000)


def marked_method(method: Method, secmigs_hosts: bool, time_scale: int = 1) -> Method:
    """Returns the audit's `method`: same transport, and a small marker-filled guest that converges.

    On the user's hosts (`secmigs_hosts` false) the trial's CPU model is kept, as they may need it.
    """
    original = method.settings
    channels = max(original.channels, 2) if original.multifd else 1
    postcopy = MoveSettings(postcopy_after_rounds=0, preempt=original.preempt)
    settings = dataclasses.replace(postcopy if original.postcopy else _SIMPLEST, channels=channels)
    link_mbit_s = audited_link_mbit_s(method.link_mbit_s, secmigs_hosts)
    allowed_s = timeout_s(MEMORY_BYTES, link_mbit_s, time_scale)
    return Method(
        method.hypervisor,
        method.tunnel,
        settings,
        link_mbit_s,
        MEMORY_BYTES,
        vcpus=1,
        cpu_model=HOST_CPU if secmigs_hosts else method.cpu_model,
        content=CONTENT,
        limits=Limits(allowed_s, allowed_s),
        windows=None,
        timed=False,
        disk=method.disk and dataclasses.replace(method.disk, size_bytes=DISK_BYTES),
    )


def audited_link_mbit_s(asked_mbit_s: float | None, secmigs_hosts: bool) -> float:
    """Returns the audit's link speed. On the user's hosts, a lower cap from the study applies."""
    return LINK_MBIT_S if secmigs_hosts else min(asked_mbit_s or LINK_MBIT_S, LINK_MBIT_S)


def timeout_s(size_bytes: int, link_mbit_s: float, time_scale: int) -> float:
    return TIMEOUT_S * time_scale + 2 * size_bytes * 8e-6 / link_mbit_s


def refusal(result: Result[T]) -> tuple[bool | None, str | None]:
    """Returns whether a wrong key was refused, or None and the reason why that is not known.

    The same migration has just worked with the right key. So the key was refused if this one
    broke off, both ends are still there to ask, and the destination has accepted none of it.
    """
    error, guest = result.error, next(iter(result.guests), None)
    if isinstance(error, KeyRefusedError):
        return True, None
    if error or not guest:
        return None, f"the attempt with a wrong key could not start: {error}"
    if guest.accepted:
        return False, None
    if guest.accepted is None or not guest.ending.error:
        ended = guest.ending.error or "it did not end"
        return None, f"nothing shows what became of the attempt with a wrong key: {ended}"
    return True, None
