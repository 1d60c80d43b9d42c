"""The migration of a running guest between two QEMU processes, with its disk if it has one."""

import dataclasses
from contextlib import suppress

from secmig.hosts.route import StreamPath
from secmig.hosts.shell import Shell
from secmig.hypervisors.contract import MoveSettings, MoveStatus
from secmig.hypervisors.qemu.instance import Instance
from secmig.hypervisors.qemu.memory_move import MemoryMove, set_capabilities
from secmig.hypervisors.qemu.mirror import Mirror
from secmig.records.errors import SecmigError

_AT_SWITCHOVER = "pre-switchover"


class QmpMove(MemoryMove):
    def __init__(
        self,
        source: Instance,
        destination: Instance,
        path: StreamPath,
        settings: MoveSettings,
        disk_path: StreamPath | None = None,
    ) -> None:
        self._receiver, self.nic_socket = destination, destination.nic_socket
        self._switch_wanted = False
        self._mirror = None
        if disk_path:
            self._mirror = Mirror(source, destination, disk_path, settings.cap_mbit_s)
            for end in (source, destination):
                set_capabilities(end.monitor, {"pause-before-switchover": True})
        super().__init__(source, destination, path, settings)

    def start(self) -> None:
        if self._mirror:
            self._source.events.clear()
            self._mirror.start()
        else:
            super().start()

    def switch_to_postcopy(self) -> None:
        self._switch_wanted = True
        if self._memory_started_at:
            super().switch_to_postcopy()

    def arrived(self) -> Shell:
        return self._receiver.console

    def _look(self) -> MoveStatus:
        if not self._mirror:
            return super()._look()
        self._follow(self._mirror)
        status = super()._look() if self._memory_started_at else MoveStatus()
        return dataclasses.replace(
            status, disk=self._mirror.status, counted_from=self._memory_started_at
        )

    def _follow(self, mirror: Mirror) -> None:
        """Memory starts when the disk has caught up. The switchover waits for its last writes."""
        if mirror.finished:
            return
        try:
            mirror.poll()
        except SecmigError:
            # The guest must not stay stopped for a switchover that cannot come.
            with suppress(SecmigError):
                self._source.execute("migrate_cancel")
            raise
        if mirror.finished:
            self._source.execute("migrate-continue", {"state": _AT_SWITCHOVER})
        elif self._source.first("MIGRATION", _AT_SWITCHOVER):
            mirror.finish()
        elif mirror.status.ready_at and not self._memory_started_at:
            self._start_memory()
            if self._switch_wanted:
                self.switch_to_postcopy()

    def _arrived_at(self) -> float | None:
        moments = [super()._arrived_at(), self._destination.first("RESUME")]
        return None if None in moments else max(filter(None, moments))

    def _ask_to_cancel(self) -> None:
        if not self._in_last_round() or (self._mirror and not self._mirror.finished):
            if self._mirror:
                self._mirror.cancel()
            self._source.execute("migrate_cancel")
