"""Runs one migration trial: restores loaded guests, moves them through tunnels, and checks them."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from secmig.hosts import link
from secmig.hosts.route import StreamPath
from secmig.hypervisors import cpu_flags
from secmig.hypervisors.contract import Guest, Move
from secmig.migration import disk, memory
from secmig.migration.check import DataCheck
from secmig.migration.concurrent import Barrier, together
from secmig.migration.cut import Cut, Fate
from secmig.migration.description import Method, Migration
from secmig.migration.drive import Ending, Stop, drive
from secmig.migration.guest import discard_saved, restored, site_of
from secmig.migration.probes import Probes, watch
from secmig.migration.result import DiskResult, GuestResult, Result
from secmig.migration.saved_guests import SavedGuests
from secmig.migration.wire import opened
from secmig.records.errors import SecmigError
from secmig.workloads.contract import Site
from secmig.workloads.services.requests import ServiceClient

#: A context that is entered just before a guest's migration is requested, and left when it ends.
Alongside = Callable[[Guest], AbstractContextManager[object]]


def migrate(
    migration: Migration, saved: SavedGuests, alongside: Alongside = nullcontext
) -> Result[Method]:
    """Prepares each guest, and then moves them all at once. An error is returned in the result."""
    method, testbed = migration.method, migration.testbed
    guests: tuple[GuestResult, ...] = ()
    error = round_trip_ms = None
    try:
        round_trip_ms = link.shape(testbed.route, method.link_mbit_s, method.distance)
        if testbed.client:
            testbed.client.limit_link(method.link_mbit_s)
        with testbed.route.at_full_speed(), ExitStack() as stack:
            indexes = range(method.concurrent)
            ready = [stack.enter_context(_prepare(migration, index, saved)) for index in indexes]
            testbed.route.limit_cpu(method.timed)
            guests = together([partial(_measure, guest, alongside) for guest in ready])
    except SecmigError as failure:
        error = failure
    if (error and not method.wrong_key) or any(guest.memory.failure for guest in guests):
        discard_saved(migration)
    return Result(method, testbed.route.time_scale, guests, error, round_trip_ms)


@dataclass(frozen=True)
class _ReadyGuest:
    migration: Migration
    guest: Guest
    site: Site
    move: Move
    path: StreamPath
    disk_path: StreamPath | None
    cut: Cut | None
    client: ServiceClient | None
    probes: Probes
    cpu_flags_missing: str | None


@contextmanager
def _prepare(migration: Migration, index: int, saved: SavedGuests) -> Iterator[_ReadyGuest]:
    """Opens the tunnels, restores the guest, and starts its destination, workload and probes."""
    method, route = migration.method, migration.testbed.route
    with ExitStack() as tunnels:
        path = _open_tunnel(migration, tunnels)
        disk_path = (
            tunnels.enter_context(opened(method.disk.tunnel, route)) if method.disk else None
        )
        paths = [path, disk_path] if disk_path else [path]
        reopen = partial(_open_tunnel, migration, tunnels)
        cut = Cut.halfway(method, paths, reopen) if method.cut else None
        with restored(migration, index, saved) as guest:
            flags_missing = cpu_flags.missing(guest.shell, method.cpu_model)
            site = disk.filled(guest, site_of(guest, migration.testbed.client), method.disk)
            with (
                guest.moving(route.destination, path, migration.settings, disk_path) as move,
                method.content.load.running(site) as client,
                watch(migration, guest, site, paths, move) as probes,
            ):
                yield _ReadyGuest(
                    migration,
                    guest,
                    site,
                    move,
                    path,
                    disk_path,
                    cut,
                    client,
                    probes,
                    flags_missing,
                )


def _open_tunnel(migration: Migration, tunnels: ExitStack) -> StreamPath:
    method, connections = migration.method, migration.settings.connections
    opening = opened(method.tunnel, migration.testbed.route, connections, method.wrong_key)
    return tunnels.enter_context(opening)


def _measure(ready: _ReadyGuest, alongside: Alongside, barrier: Barrier) -> GuestResult:
    """Migrates and measures one guest, cancels the migration if given up, and verifies its data."""
    ending, readings = ready.probes.measure(partial(_drive, ready, alongside, barrier), barrier)
    cancelled, served = False, None
    try:
        cancelled = ending.given_up and ready.move.cancel()
        if ready.client and not _why_unreachable(ending, cancelled):
            served = ready.client.finish()
    except SecmigError as error:
        readings = dataclasses.replace(readings, error=error)
    # A check must not slow the guests that are still moving.
    barrier()
    ready.migration.testbed.route.limit_cpu(False)
    memory_check, disk_check = _check(ready, ending, cancelled)
    return GuestResult(
        ending,
        readings,
        memory_check,
        ready.path.cipher_seen(),
        accepted=ready.move.accepted() if ready.migration.method.wrong_key else None,
        fate=_fate(ending, memory_check) if ready.cut and ready.cut.made else None,
        disk=DiskResult.of(disk_check, ready.disk_path) if ready.disk_path else None,
        served=served,
        cpu_flags_missing=ready.cpu_flags_missing,
        login_seen=ready.path.login_seen(),
        port=ready.path.port,
    )


def _drive(ready: _ReadyGuest, alongside: Alongside, barrier: Barrier) -> Ending:
    with alongside(ready.guest):
        barrier()
        return drive(ready.move, ready.migration.settings, ready.migration.method.limits, ready.cut)


def _check(ready: _ReadyGuest, ending: Ending, cancelled: bool) -> tuple[DataCheck, DataCheck]:
    """Checks the guest's memory and its disk, on whichever host it now runs."""
    method, source, site = ready.migration.method, ready.migration.testbed.route.source, ready.site
    if reason := _why_unreachable(ending, cancelled):
        return DataCheck(None, reason=reason), DataCheck(None, reason=reason)
    if ending.status.finished_at:
        try:
            site = dataclasses.replace(site, shell=ready.move.arrived())
        except SecmigError as error:
            return DataCheck.unanswered("memory", error), DataCheck.unanswered("disk", error)
    timeout_s = source.copy_timeout_s(method.content.fill_bytes)
    memory_check, disk_check = memory.verify(site, method.content.load, timeout_s), DataCheck(None)
    if method.disk:
        timeout_s = source.copy_timeout_s(method.disk.size_bytes)
        disk_check = disk.verify(site, memory_check.load, timeout_s)
    if cancelled:
        return _at_source(memory_check, "memory"), _at_source(disk_check, "disk")
    return memory_check, disk_check


def _why_unreachable(ending: Ending, cancelled: bool) -> str | None:
    if ending.error:
        return "the migration broke off"
    if ending.given_up and not cancelled:
        return "the migration was stopped, and could not be cancelled"
    return None


def _at_source(check: DataCheck, what: str) -> DataCheck:
    """Turns a passed check into unknown: intact data that never migrated proves nothing."""
    reason = f"the migration was stopped; the guest's {what} is sound at the source"
    return DataCheck(None, reason=reason, failure=check.failure) if check.verified else check


def _fate(ending: Ending, check: DataCheck) -> Fate | None:
    """Says whether the guest survived the cut of its tunnel, or None if the cut came too late."""
    if ending.error or check.failure or check.verified is False:
        return Fate.LOST
    if ending.stop is Stop.CUT:
        return Fate.AT_SOURCE
    return Fate.RECOVERED if ending.status.switched else None
