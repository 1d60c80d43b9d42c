"""Kills the tunnel in mid-migration for `fault = "cut"`, and runs post-copy recovery."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from secmig.hosts.route import StreamPath
from secmig.hypervisors.contract import Move, MoveStatus
from secmig.migration.description import Method
from secmig.records.units import PAGE_BYTES


class Fate(StrEnum):
    AT_SOURCE = "ran-on-at-source"
    RECOVERED = "recovered"
    LOST = "lost"


@dataclass
class Cut:
    paths: Sequence[StreamPath]
    #: Opens a new tunnel for the memory stream.
    reopen: Callable[[], StreamPath]
    after_bytes: int
    postcopy: bool
    #: If set, the cut comes after this many bytes of the disk copy.
    after_disk_bytes: int | None = None
    made: bool = False

    @classmethod
    def halfway(
        cls, method: Method, paths: Sequence[StreamPath], reopen: Callable[[], StreamPath]
    ) -> "Cut":
        disk, postcopy = method.disk, method.settings.postcopy
        cuts_disk = disk and disk.tunnel.transport.has_processes and not postcopy
        half_disk_bytes = disk.size_bytes // 2 if disk and cuts_disk else None
        return cls(paths, reopen, method.content.fill_bytes // 2, postcopy, half_disk_bytes)

    def due(self, status: MoveStatus) -> bool:
        if status.disk and self.after_disk_bytes:
            return status.disk.bytes_sent >= self.after_disk_bytes
        # Pages and not bytes are counted, as compression shrinks the stream.
        data_bytes = ((status.pages_sent or 0) - (status.zero_pages or 0)) * PAGE_BYTES
        far_enough = data_bytes >= self.after_bytes
        if self.postcopy:
            # QEMU loses the guest if the cut comes before the destination runs it.
            return far_enough and status.recoverable
        # QEMU gives no counts during the last round.
        return far_enough or status.stopped_at is not None

    def make(self, move: Move) -> None:
        self.made = True
        for path in self.paths:
            for process in filter(None, (path.source_process, path.destination_process)):
                process.end()
        if self.postcopy:
            move.recover(self.reopen)
