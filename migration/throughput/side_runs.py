"""Runs the audit and the zero-page scan of a throughput trial, once for each path."""

import dataclasses

from secmig.audit.observation import MEMORY
from secmig.hosts.link import Distance
from secmig.hypervisors.contract import MoveSettings
from secmig.hypervisors.qemu.guestless import ZEROS, GuestlessMemory
from secmig.migration import audit, outcome
from secmig.migration.description import Limits
from secmig.migration.throughput.trial import GuestlessMigration, migrate_guestless
from secmig.migration.wire import Wire
from secmig.records.units import GIB, MIB

AUDITED_BYTES, SCANNED_BYTES = 16 * MIB, 2 * GIB


class GuestlessAudits(audit.PathAudits[GuestlessMigration]):
    def _marked(self, trial: GuestlessMigration) -> GuestlessMigration:
        """Returns a small, uncompressed migration over this trial's transport, for the audit."""
        link_mbit_s = audit.audited_link_mbit_s(trial.link_mbit_s, trial.route.source.owned)
        timeout_s = audit.timeout_s(AUDITED_BYTES, link_mbit_s, trial.route.time_scale)
        channels = 2 if trial.settings.multifd else 1
        return dataclasses.replace(
            trial,
            settings=MoveSettings(trial.settings.postcopy_after_rounds, channels=channels),
            distance=Distance(),
            link_mbit_s=link_mbit_s,
            memory=GuestlessMemory(AUDITED_BYTES, "random"),
            limits=Limits(timeout_s, timeout_s),
        )

    def _watched(self, marked: GuestlessMigration) -> audit.WatchedPath:
        wire = Wire(marked.route, [MEMORY] if marked.tunnel.parts.is_users else [])
        result = migrate_guestless(marked, lambda: wire.watching({MEMORY: marked.memory.marker}))
        evidence, findings = wire.audit(result.guests), outcome.of_throughput(result)
        return audit.WatchedPath(evidence, findings, {"tunnel": marked.tunnel.name})

    def _with_wrong_key(self, marked: GuestlessMigration) -> GuestlessMigration | None:
        if not marked.tunnel.parts.has_keys:
            return None
        return dataclasses.replace(marked, settings=MoveSettings(), wrong_key=True)

    def _refusal(self, attempt: GuestlessMigration) -> tuple[bool | None, str | None]:
        return audit.refusal(migrate_guestless(attempt))


class ZeroScans:
    """Measures how fast QEMU passes over zero pages, through the trial's own tunnel."""

    def __init__(self) -> None:
        self._rates: dict[GuestlessMigration, float | None] = {}

    def bytes_per_s(self, trial: GuestlessMigration) -> float | None:
        settings = MoveSettings(channels=trial.settings.channels)
        memory = GuestlessMemory(SCANNED_BYTES // trial.route.time_scale, ZEROS)
        limits = Limits(60, 60)
        scan = dataclasses.replace(
            trial, settings=settings, memory=memory, limits=limits, distance=Distance()
        )
        if scan not in self._rates:
            ending = next((guest.ending for guest in migrate_guestless(scan).guests), None)
            finished = ending and ending.status.finished_at
            self._rates[scan] = memory.size_bytes / ending.total_s if ending and finished else None
        return self._rates[scan]
