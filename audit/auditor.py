"""Logs in to the hosts and the VM, and audits one migration or a round trip through all hosts."""

import getpass
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from secmig.audit import record
from secmig.audit.capture.watch import CaptureError
from secmig.audit.command import redacted
from secmig.audit.move import MigrationJob, Waits, observe
from secmig.audit.verdict import judge
from secmig.audit.watcher import ANSWER_TIMEOUT_S, capturing_on
from secmig.hosts.fleet import Fleet
from secmig.hosts.host import Host
from secmig.hosts.profiles import SshProfile, Virtualization
from secmig.hosts.route import Route
from secmig.hosts.scratch import scratch_folder
from secmig.hosts.ssh import host_key
from secmig.hosts.templates import filled
from secmig.records.audit import AuditRecord, Secrecy, TourRecord
from secmig.records.errors import SecmigError
from secmig.records.policy import Policy


@dataclass(frozen=True)
class AuditRequest:
    #: `vm` and `hosts` are SSH destinations, such as ops@node1. The VM starts on the first host.
    vm: str
    hosts: Sequence[str]
    command: Sequence[str]
    disk: bool
    interface: str | None
    ssh_config: Path | None
    waits: Waits
    policy: Policy


class Auditor:
    def __init__(self, request: AuditRequest, fleet: Fleet) -> None:
        self._request, self._fleet = request, fleet

    def audit(self, source: str, destination: str) -> AuditRecord:
        request, started = self._request, datetime.now(UTC).isoformat(timespec="seconds")
        names = (source, destination, request.vm)
        machines = [self._host(name) for name in names]
        with ThreadPoolExecutor() as pool:
            keys = pool.map(host_key, [SshProfile(name, request.ssh_config) for name in names])
            provenance = list(pool.map(Host.provenance, machines, (True, True, False)))
        host_keys = {name: key for name, key in zip(names, keys, strict=True) if key}
        places = {"from": source, "to": destination}
        places |= {f"{place}_name": _without_user(name) for place, name in places.items()}
        job = MigrationJob(
            request.vm,
            lambda: self._host(request.vm),
            Route(*machines[:2]),
            filled(request.command, places),
            request.disk,
            request.interface,
            request.waits,
        )
        try:
            seen = observe(job)
            outcome = record.fields(seen, judge(seen.observation, request.policy), job.route)
        except CaptureError as error:
            outcome = record.refusal_fields(error)
        user = os.environ.get("SUDO_USER") or getpass.getuser()
        return AuditRecord(
            policy=request.policy,
            storage_judged=request.disk,
            started=started,
            run_by=f"{user}@{socket.gethostname()}",
            secmig_version=version("secmig"),
            command=redacted(job.command, {*names, *map(_without_user, names)}),
            host_keys=host_keys,
            source=provenance[0],
            destination=provenance[1],
            vm=provenance[2],
            **outcome,
        )

    def tour(self, moved: Callable[[AuditRecord], None]) -> TourRecord:
        """Migrates the VM to each host and back to the first, and calls `moved` after each."""
        hosts = self._request.hosts
        # Fail before the VM moves if any host is unreachable or cannot capture.
        with capturing_on({self._host(name): set() for name in hosts}, {}, self._request.interface):
            pass
        moves: list[AuditRecord] = []
        vm_on = stopped = None
        for source, destination in zip(hosts, [*hosts[1:], hosts[0]], strict=True):
            try:
                moves.append(move := self.audit(source, destination))
            except SecmigError as error:
                if not moves:
                    raise
                stopped = str(error)
                break
            moved(move)
            vm_on = move.located.after if move.located.before else vm_on
            if not move.arrived:
                stopped = f"the VM did not arrive on {destination}"
                break
        verdicts = [move.verdict for move in moves]
        verdict = Secrecy.worst([*verdicts, Secrecy.UNKNOWN] if stopped else verdicts)
        return TourRecord(verdict=verdict, moves=moves, vm_on=vm_on, stopped=stopped)

    def _host(self, name: str) -> Host:
        return self._fleet.host(name, Virtualization.PLAIN)


@contextmanager
def logged_in(request: AuditRequest) -> Iterator[Auditor]:
    profiles = {name: SshProfile(name, request.ssh_config) for name in (*request.hosts, request.vm)}
    with scratch_folder() as scratch, ExitStack() as stack:
        fleet = Fleet(stack, scratch, profiles, None, lambda: False, ANSWER_TIMEOUT_S)
        yield Auditor(request, fleet)


def _without_user(destination: str) -> str:
    return destination.rpartition("@")[2]
