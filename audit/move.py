"""Observes one move of the operator's VM, by the operator's own command."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from secmig.audit import command
from secmig.audit.markers import PLANTED_BYTES, PlantedFile, new_markers, plant
from secmig.audit.observation import MEMORY, HostRole, MoveObservation
from secmig.audit.vm import DISK_ROOM_BYTES, OwnVm
from secmig.audit.watcher import MoveWatcher, PollResult, watching_move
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
#: After a command has failed, its move is given up when the hosts have been quiet for this long.
QUIET_S = 3


@dataclass(frozen=True)
class Waits:
    #: How long a move may take to begin, or may pause, after its command has returned.
    start_s: float = 30
    #: How long the whole move may take.
    timeout_s: float = 3600


@dataclass(frozen=True)
class SiteMove:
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
    #: When the command had returned, and the VM had arrived if it ever did.
    ended_at: float
    #: None if the command was still running at the deadline.
    exit_status: int | None
    suspended_s: float


@dataclass(frozen=True)
class ObservedMove:
    observation: MoveObservation
    run: CommandRun
    before: Sighting
    after: Sighting | None
    #: The longest wait for an answer from the VM, if it answered in the end.
    round_trip_ms: float | None


@dataclass(frozen=True)
class ReadyMove:
    """Both hosts capture, the VM was seen on the source, and it holds the markers."""

    site: SiteMove
    vm: OwnVm
    watcher: MoveWatcher
    files: Sequence[PlantedFile]
    before: Sighting

    def run_command(self) -> CommandRun:
        """Runs the command, and waits until it has returned and the VM has arrived."""
        self.watcher.begin()
        with (
            self._interruptible(),
            watching_for_suspension() as suspended_s,
            command.running(self.site.command) as move,
        ):
            ended_at = await_end(move, self.watcher.poll, self.site.waits)
            return CommandRun(move.started_at, ended_at, move.process.poll(), suspended_s())

    def conclude(self, run: CommandRun) -> ObservedMove:
        """Locates the VM, checks its files, and ends the captures."""
        with self._interruptible():
            after = self.watcher.locate()
            answers = self.vm.answers_after(run.ended_at, 0)
            round_trip_ms = self.vm.longest_wait_ms(run.started_at) if answers else None

            def check(files: Sequence[PlantedFile]) -> dict[str, bool | None]:
                return {file.place: file.is_intact(self.vm) if answers else None for file in files}

            # Reading the markers makes post-copy fetch them while the captures still run.
            moved = [file for file in self.files if file.place == MEMORY or self.site.disk]
            intact = check(moved)
            traffic = self.watcher.finish()
            intact |= check([file for file in self.files if file not in moved])
        least_bytes = dict.fromkeys((file.place for file in moved), PLANTED_BYTES)
        observation = MoveObservation(traffic, least_bytes, after.vm_on, run.exit_status, intact)
        return ObservedMove(observation, run, self.before, after.sighting, round_trip_ms)

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Ending the command does not end a move that the platform has taken over."""
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            seen = self.watcher.last_sighting or self.before
            log.warning(
                "Interrupted, with no verdict. The move may go on: ask your platform where the VM "
                "is. %s was last seen on %s, at %s.",
                *(self.site.vm_name, seen.host, seen.at),
            )
            raise


@contextmanager
def prepared(site: SiteMove) -> Iterator[ReadyMove]:
    """Raises CaptureError if a host may not capture, and InputError if the VM is not there."""
    vm, markers = OwnVm(site.vm_name, site.connect), new_markers()
    if site.disk and not vm.disk_folder:
        room = show_size(DISK_ROOM_BYTES)
        raise InputError(f"--disk needs /var/tmp in {vm.name} on a disk, with {room} free")
    with (
        watching_move(vm, site.route, markers, site.interface) as watcher,
        vm.session(watcher.follow),
    ):
        before = _require_on_source(site, watcher.locate())
        yield ReadyMove(site, vm, watcher, plant(vm, markers), before)


def observe(site: SiteMove) -> ObservedMove:
    with prepared(site) as ready:
        time.sleep(max(0, ready.watcher.started_at + BASELINE_S - time.monotonic()))
        return ready.conclude(ready.run_command())


def await_end(move: command.RunningCommand, poll: Callable[[], PollResult], waits: Waits) -> float:
    """Returns the time at which the move ended, or was given up."""
    arrived_at = None
    while (now := time.monotonic()) < move.started_at + waits.timeout_s:
        returned_at, seen = move.returned_at, poll()
        if seen.vm_on is HostRole.DESTINATION and not arrived_at:
            # The last of the stream dates the switchover more closely than this poll does.
            arrived_at = min(seen.moving_at or now, now)
        if returned_at and arrived_at:
            return max(returned_at, arrived_at)
        if returned_at:
            patience_s = QUIET_S if move.process.returncode else waits.start_s
            if now - max(returned_at, seen.moving_at) > patience_s or not seen.both_answered:
                break
        time.sleep(POLL_INTERVAL_S)
    return now


def _require_on_source(site: SiteMove, seen: PollResult) -> Sighting:
    vm, source, destination = site.vm_name, site.route.source.name, site.route.destination.name
    if not seen.sighting:
        raise InputError(
            f"{vm} was not seen on {source} or on {destination}, so the command was not run. "
            "Name the host that it runs on. Its network must pass through that host's kernel, "
            "by a tap, a vif or a pod's link"
        )
    if seen.vm_on is not HostRole.SOURCE:
        raise InputError(f"{vm} is on {destination}, and not on {source}: the command was not run")
    return seen.sighting
