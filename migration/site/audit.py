"""`secmig audit`: one move of the operator's VM, and the record that an auditor can file."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from secmig.hosts.capture.traffic import Stream
from secmig.hosts.fleet import Fleet
from secmig.hosts.host import Host
from secmig.hosts.profiles import SshProfile, Virtualization
from secmig.hosts.route import Route
from secmig.hosts.scratch import scratch_folder
from secmig.migration.clock import LONGEST_SUSPENSION_S
from secmig.migration.site.command import Waits
from secmig.migration.site.markers import DISK, MEMORY
from secmig.migration.site.move import ANSWER_TIMEOUT_S, SiteMove, move
from secmig.migration.site.verdict import judge
from secmig.records.audit import AuditRecord, StreamRecord


@dataclass(frozen=True)
class Request:
    #: Each of these three is a destination for ssh.
    vm: str
    source: str
    destination: str
    command: Sequence[str]
    disk: bool
    interface: str | None
    ssh_config: Path | None
    waits: Waits


def audit(request: Request, echo: Callable[[str], None]) -> AuditRecord:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    names = (request.source, request.destination, request.vm)
    profiles = {name: SshProfile(name, request.ssh_config) for name in names}
    with scratch_folder() as scratch, ExitStack() as stack:
        fleet = Fleet(stack, scratch, profiles, None, lambda: False, ANSWER_TIMEOUT_S)
        source, destination, vm = (fleet.host(name, Virtualization.PLAIN) for name in names)
        with ThreadPoolExecutor() as pool:
            described = list(pool.map(Host.provenance, (source, destination, vm)))
        site = SiteMove(
            request.vm,
            lambda: fleet.host(request.vm, Virtualization.PLAIN),
            Route(source, destination),
            tuple(request.command),
            request.disk,
            request.interface,
            request.waits,
            echo=echo,
        )
        result = move(site)
    verdict, run, traffic = judge(result), result.run, result.traffic
    verified = {place: verdict.credited(check).verified for place, check in result.checks.items()}
    timed = result.readings.suspended_s <= LONGEST_SUSPENSION_S and not verdict.doubt
    return AuditRecord(
        verdict=verdict.secrecy,
        reason=verdict.reason,
        streams=[_record(stream) for stream in traffic.streams] if traffic else [],
        memory_verified=verified.get(MEMORY),
        disk_verified=verified.get(DISK),
        total_time_s=run.ended_at - run.started_at if run and timed else None,
        downtime_round_trip_ms=result.round_trip_ms if timed else None,
        fix=verdict.fix,
        started=started,
        secmig_version=version("secmig"),
        command=list(request.command),
        source=described[0],
        destination=described[1],
        vm=described[2],
        disk_planted=request.disk,
        planted_bytes=result.planted_bytes,
        captured_on=result.captured_on,
        interfaces=list(traffic.interfaces) if traffic else [],
        lost_bytes=traffic.lost_bytes if traffic else None,
    )


def _record(stream: Stream) -> StreamRecord:
    markers = {"markers": sum(stream.markers.values()), "markers_by_place": stream.markers}
    return StreamRecord.model_validate(
        vars(stream) | markers | {"duration_s": stream.last_s - stream.first_s}
    )
