"""Audits a migration of the operator's VM under load, and returns a migration study's columns."""

import time
from dataclasses import dataclass
from pathlib import PurePosixPath

from secmig.audit import wording
from secmig.audit.markers import PLANTED_BYTES
from secmig.audit.move import MigrationJob, ObservedMigration, prepared
from secmig.audit.observation import MEMORY
from secmig.audit.record import verified
from secmig.audit.verdict import Defect, judge
from secmig.hosts import machine_load
from secmig.migration.client import ClientView
from secmig.migration.description import Windows
from secmig.migration.figures import Columns, client_columns
from secmig.migration.heartbeat import listen_over_ssh
from secmig.migration.probes import Readings
from secmig.records.audit import Secrecy
from secmig.records.errors import SecmigError
from secmig.workloads.contract import Site
from secmig.workloads.load import Load, LoadCheck

LOAD_TIMEOUT_S = 300
_NOT_MOVED = (Defect.COMMAND_FAILED, Defect.STAYED, Defect.NOT_LOCATED)


@dataclass(frozen=True)
class OwnVmResult:
    observed: ObservedMigration
    readings: Readings
    load_check: LoadCheck


def migrate(
    request: MigrationJob, load: Load, windows: Windows, programs: PurePosixPath
) -> OwnVmResult:
    """Migrates the VM under load. Raises SecmigError only before the command has started."""
    with prepared(request) as ready:
        vm, site = ready.vm, Site(ready.vm, programs, ready.vm.memory_folder)
        load.prepare(site, LOAD_TIMEOUT_S)
        vm.end_with_session(load.process_ids(site))
        with load.running(site), listen_over_ssh(vm, programs, load.counters(site)) as heartbeat:
            view = ClientView(heartbeat, load, windows)
            before = view.window_before(time.monotonic())
            with machine_load.watching_machine() as machine:
                run = ready.run_command()
            during = after = error = None
            load_check = LoadCheck()
            try:
                during, after = view.windows_since(before, run.started_at, run.ended_at)
                load_check = load.check(site, LOAD_TIMEOUT_S)
            except SecmigError as caught:
                error = caught
            readings = Readings(before, during, after, machine, None, run.suspended_s, error)
            return OwnVmResult(ready.conclude(run), readings, load_check)


def failure(observed: ObservedMigration) -> str | None:
    """Returns why the VM does not count as migrated, or None if it does."""
    return _reason(observed, *_NOT_MOVED)


def measured_columns(result: OwnVmResult, load: Load) -> Columns:
    observed = result.observed
    total_s = observed.run.ended_at - observed.run.started_at
    sent_bytes = judge(observed.observation).sent_bytes or None
    return {
        "total_time_s": total_s,
        "bytes_sent": sent_bytes,
        "bandwidth_mbit_s": sent_bytes and sent_bytes * 8e-6 / total_s,
        "pages_dirtied_reason": "secmig does not read the memory of a VM of yours",
        **client_columns(result.readings, load.unit),
        "downtime_round_trip_ms": observed.round_trip_ms,
        **result.readings.costs,
    }


def checked_columns(result: OwnVmResult) -> Columns:
    observed, load_check = result.observed, result.load_check
    judgement, intact = judge(observed.observation), verified(observed, MEMORY)
    unknown = judgement.verdict is Secrecy.UNKNOWN
    unchecked = _reason(observed, *_NOT_MOVED, Defect.FILE_CHANGED, Defect.FILE_UNREAD)
    weaknesses = (defect.weakness for defect in judgement.defects if defect.kind is Defect.WEAK)
    columns: Columns = {
        "memory_verified": False if load_check.damage else intact,
        "memory_checked_bytes": PLANTED_BYTES + load_check.checked_bytes if intact else None,
        "memory_reason": load_check.damage or (None if intact else unchecked),
        "plaintext_seen": None if unknown else judgement.verdict is Secrecy.PLAINTEXT,
        "weakness_seen": next(weaknesses, None),
        "audit_reason": wording.reason(judgement, observed.observation) if unknown else None,
    }
    # Report the least protected stream.
    flawed = [defect.stream for defect in judgement.defects if defect.stream]
    if streams := flawed or judgement.judged:
        columns |= {
            "audit_bytes": sum(stream.bytes for stream in judgement.judged),
            "audit_markers": sum(stream.markers.get(MEMORY, 0) for stream in judgement.judged),
            "cipher_seen": streams[0].cipher,
            "protocol_seen": streams[0].version or streams[0].protocol,
            "key_exchange_seen": streams[0].key_exchange,
        }
    return columns


def _reason(observed: ObservedMigration, *kinds: Defect) -> str | None:
    judgement = judge(observed.observation)
    defect = next((defect for defect in judgement.defects if defect.kind in kinds), None)
    return wording.sentence(defect, judgement, observed.observation) if defect else None
