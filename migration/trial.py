"""One migration trial: restore loaded guests, move them through tunnels, and check them."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from secmig.hosts.route import StreamPath
from secmig.hypervisors import cpu_flags
from secmig.hypervisors.contract import Guest, Move
from secmig.migration import disk, memory
from secmig.migration.check import DataCheck
from secmig.migration.concurrent import GuestTrial, together
from secmig.migration.cut import Cut, Fate
from secmig.migration.description import Migration
from secmig.migration.drive import Ending, Stop, drive
from secmig.migration.guest import distrust, restored, site_of
from secmig.migration.probes import watch
from secmig.migration.result import DiskResult, GuestResult, Result
from secmig.migration.saved_guests import SavedGuests
from secmig.records.errors import SecmigError
from secmig.workloads.contract import Site

#: Entered just before a guest's migration is requested, and left when that has ended.
Alongside = Callable[[Guest], AbstractContextManager[object]]


def migrate(migration: Migration, saved: SavedGuests, alongside: Alongside = nullcontext) -> Result:
    """Whatever goes wrong is in the result."""
    method, testbed = migration.method, migration.testbed
    guests: tuple[GuestResult, ...] = ()
    error = None
    try:
        for host in filter(None, (testbed.route.source, testbed.route.destination, testbed.client)):
            host.limit_link(method.link_mbit_s)
        with ExitStack() as stack:
            trials = [
                stack.enter_context(_guest_trial(migration, index, saved, alongside))
                for index in range(method.concurrent)
            ]
            guests = together(trials)
    except SecmigError as broken:
        error = broken
    if (error and not method.wrong_key) or any(guest.memory.failure for guest in guests):
        distrust(migration)
    return Result(method, testbed.route.time_scale, guests, error)


@contextmanager
def _guest_trial(
    migration: Migration, index: int, saved: SavedGuests, alongside: Alongside
) -> Iterator[GuestTrial]:
    """One guest with its own tunnels and probes. What is yielded moves it, and checks it."""
    method, route, settings = migration.method, migration.testbed.route, migration.settings

    def open_tunnel() -> StreamPath:
        opening = method.tunnel.open(route, settings.connections, method.wrong_key)
        return tunnels.enter_context(opening)

    def run(in_step: Callable[[], object]) -> GuestResult:
        def request() -> Ending:
            with alongside(guest):
                in_step()
                return drive(move, settings, method.limits, cut)

        ending, readings = probes.measure(request, in_step)
        cancelled, served = False, None
        try:
            cancelled = ending.given_up and move.cancel()
            served = client.finish() if client and not _lost(ending, cancelled) else None
        except SecmigError as error:
            readings = dataclasses.replace(readings, error=error)
        # A check must not slow the guests that are still moving.
        in_step()
        check, disk_check = _checks(migration, site, move, ending, cancelled)
        return GuestResult(
            ending,
            readings,
            check,
            path.cipher_seen(),
            accepted=move.accepted() if method.wrong_key else None,
            fate=_fate(ending, check) if cut and cut.made else None,
            disk=DiskResult.of(disk_check, disk_path) if disk_path else None,
            served=served,
            cpu_flags_missing=flags_missing,
            login_seen=path.login_seen(),
        )

    with ExitStack() as tunnels:
        path = open_tunnel()
        disk_path = tunnels.enter_context(method.disk.tunnel.open(route)) if method.disk else None
        paths = [path, *filter(None, [disk_path])]
        cut = Cut.halfway(method, paths, open_tunnel) if method.cut else None
        with restored(migration, index, saved) as guest:
            flags_missing = cpu_flags.missing(guest.shell, method.cpu_model)
            site = disk.filled(guest, site_of(guest, migration.testbed.client), method.disk)
            with (
                guest.moving(route.destination, path, settings, disk_path) as move,
                method.content.load.running(site) as client,
                watch(migration, guest, site, paths, move) as probes,
            ):
                yield run


def _lost(ending: Ending, cancelled: bool) -> str | None:
    """Why the guest cannot be asked anything."""
    if ending.error:
        return "the migration broke off"
    if ending.given_up and not cancelled:
        return "the migration was stopped, and could not be cancelled"
    return None


def _checks(
    migration: Migration, site: Site, move: Move, ending: Ending, cancelled: bool
) -> tuple[DataCheck, DataCheck]:
    """Of its memory and of its disk, wherever the guest now runs."""
    method, source = migration.method, migration.testbed.route.source
    if reason := _lost(ending, cancelled):
        return DataCheck(None, reason=reason), DataCheck(None, reason=reason)
    if ending.status.finished_at:
        try:
            site = dataclasses.replace(site, shell=move.arrived())
        except SecmigError as error:
            return DataCheck.unanswered("memory", error), DataCheck.unanswered("disk", error)
    content, of_disk = method.content, DataCheck(None)
    of_memory = memory.verify(site, content.load, source.copy_timeout_s(content.fill_bytes))
    if method.disk:
        of_disk = disk.verify(site, of_memory.load, source.copy_timeout_s(method.disk.size_bytes))
    if cancelled:
        return _at_source(of_memory, "memory"), _at_source(of_disk, "disk")
    return of_memory, of_disk


def _at_source(check: DataCheck, what: str) -> DataCheck:
    """Data that has not moved can be wrong, but proves nothing by being right."""
    reason = f"the migration was stopped; the guest's {what} is sound at the source"
    return DataCheck(None, reason=reason, failure=check.failure) if check.verified else check


def _fate(ending: Ending, check: DataCheck) -> Fate | None:
    """Null if the migration's last bytes were already past the cut."""
    if ending.error or check.failure or check.verified is False:
        return Fate.LOST
    if ending.stop is Stop.CUT:
        return Fate.AT_SOURCE
    return Fate.RECOVERED if ending.status.switched else None
