"""Runs the operator's migration command, while capturing traffic on the source and destination."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from secmig.audit import command
from secmig.audit.markers import PLANTED_BYTES, PlantedFile, new_markers, plant
from secmig.audit.observation import MEMORY, AuditObservation, HostRole
from secmig.audit.vm import DISK_ROOM_BYTES, OwnVm
from secmig.audit.watcher import CapturePair, PollResult, capturing_both
from secmig.hosts.clock import watching_for_suspension
from secmig.hosts.host import Host
from secmig.hosts.route import Route
from secmig.records.audit import Sighting
from secmig.records.errors import InputError
from secmig.records.units import show_size

log = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.2
#: The captures run this long before the command, to learn which services are in use.
BASELINE_S = 5
#: After a failed command, the audit stops waiting once the hosts have been idle for this long.
QUIET_S = 3


@dataclass(frozen=True)
class Waits:
    #: How long the migration may take to start, or may stall, after the command has returned.
    start_s: float = 30
    #: How long the whole migration may take.
    timeout_s: float = 3600


@dataclass(frozen=True)
class MigrationJob:
    vm_name: str
    #: Returns a live connection to the VM.
    connect: Callable[[], Host]
    route: Route
    command: tuple[str, ...]
    #: The verdict covers the VM's disk too.
    disk: bool = False
    interface: str | None = None
    waits: Waits = field(default_factory=Waits)


@dataclass(frozen=True)
class CommandRun:
    started_at: float
    #: When the command had returned and the VM had arrived, or when the audit stopped waiting.
    ended_at: float
    #: None if the command was still running at the deadline.
    exit_status: int | None
    suspended_s: float


@dataclass(frozen=True)
class ObservedMigration:
    observation: AuditObservation
    run: CommandRun
    before: Sighting
    after: Sighting | None
    #: The longest wait for an answer from the VM, if it answered in the end.
    round_trip_ms: float | None


@dataclass(frozen=True)
class PreparedMigration:
    """A migration ready to start: both captures run, and the VM holds markers on the source."""

    job: MigrationJob
    vm: OwnVm
    watcher: CapturePair
    files: Sequence[PlantedFile]
    before: Sighting

    def run_command(self) -> CommandRun:
        """Runs the command, and waits until it has returned and the VM has arrived."""
        self.watcher.begin()
        with (
            self._warning_if_interrupted(),
            watching_for_suspension() as suspended_s,
            command.running(self.job.command) as run,
        ):
            ended_at = await_end(run, self.watcher.poll, self.job.waits)
            return CommandRun(run.started_at, ended_at, run.process.poll(), suspended_s())

    def conclude(self, run: CommandRun) -> ObservedMigration:
        """Locates the VM, checks its files, and ends the captures."""
        with self._warning_if_interrupted():
            after = self.watcher.locate()
            answers = self.vm.answers_after(run.ended_at, 0)
            round_trip_ms = self.vm.longest_wait_ms(run.started_at) if answers else None

            def check(files: Sequence[PlantedFile]) -> dict[str, bool | None]:
                return {file.place: file.is_intact(self.vm) if answers else None for file in files}

            # Reading the markers makes post-copy fetch them while the captures still run.
            moved = [file for file in self.files if file.place == MEMORY or self.job.disk]
            intact = check(moved)
            traffic = self.watcher.finish()
            intact |= check([file for file in self.files if file not in moved])
        least_bytes = dict.fromkeys((file.place for file in moved), PLANTED_BYTES)
        observation = AuditObservation(traffic, least_bytes, after.vm_on, run.exit_status, intact)
        return ObservedMigration(observation, run, self.before, after.sighting, round_trip_ms)

    @contextmanager
    def _warning_if_interrupted(self) -> Iterator[None]:
        """Warns on Ctrl-C that the platform may go on with the migration."""
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            seen = self.watcher.last_sighting or self.before
            log.warning(
                "Interrupted, with no verdict. The move may go on: ask your platform where the VM "
                "is. %s was last seen on %s, at %s.",
                *(self.job.vm_name, seen.host, seen.at),
            )
            raise


@contextmanager
def prepared(job: MigrationJob) -> Iterator[PreparedMigration]:
    """Starts both captures (or raises CaptureError), and plants markers in the VM on the source."""
    vm, markers = OwnVm(job.vm_name, job.connect), new_markers()
    if job.disk and not vm.disk_folder:
        room = show_size(DISK_ROOM_BYTES)
        raise InputError(f"--disk needs /var/tmp in {vm.name} on a disk, with {room} free")
    with (
        capturing_both(vm, job.route, markers, job.interface) as watcher,
        vm.session(watcher.follow),
    ):
        before = _require_on_source(job, watcher.locate())
        yield PreparedMigration(job, vm, watcher, plant(vm, markers), before)


def observe(job: MigrationJob) -> ObservedMigration:
    with prepared(job) as ready:
        time.sleep(max(0, ready.watcher.started_at + BASELINE_S - time.monotonic()))
        return ready.conclude(ready.run_command())


def await_end(run: command.RunningCommand, poll: Callable[[], PollResult], waits: Waits) -> float:
    """Waits for the command to return and the VM to arrive, or gives up. Returns the end time."""
    arrived_at = None
    while (now := time.monotonic()) < run.started_at + waits.timeout_s:
        returned_at, seen = run.returned_at, poll()
        if seen.vm_on is HostRole.DESTINATION and not arrived_at:
            # The stream's last packet times the switchover more precisely than this poll.
            arrived_at = min(seen.moving_at or now, now)
        if returned_at and arrived_at:
            return max(returned_at, arrived_at)
        if returned_at:
            idle_limit_s = QUIET_S if run.process.returncode else waits.start_s
            if now - max(returned_at, seen.moving_at) > idle_limit_s or not seen.both_answered:
                break
        time.sleep(POLL_INTERVAL_S)
    return now


def _require_on_source(job: MigrationJob, seen: PollResult) -> Sighting:
    vm, source, destination = job.vm_name, job.route.source.name, job.route.destination.name
    if not seen.sighting:
        raise InputError(
            f"{vm} was not seen on {source} or on {destination}, so the command was not run. "
            "Name the host that it runs on. Its network must pass through that host's kernel, "
            "by a tap, a vif or a pod's link"
        )
    if seen.vm_on is not HostRole.SOURCE:
        raise InputError(f"{vm} is on {destination}, and not on {source}: the command was not run")
    return seen.sighting
