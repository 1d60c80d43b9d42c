"""`disk-write`: fio rewrites a part of the guest's local disk, in order and at a steady pace."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from secmig.hosts.shell import Command
from secmig.hosts.templates import script
from secmig.records.errors import CommandError
from secmig.records.units import KIB, MIB, show_size
from secmig.workloads.contract import Site
from secmig.workloads.disk import fio
from secmig.workloads.disk.blocks import BLOCK_BYTES, BLOCKS, JOURNAL_BYTES
from secmig.workloads.disk.encryption import LUKS_HEADER_BYTES
from secmig.workloads.load import Load, LoadCheck
from secmig.workloads.memory.load import DIRTY_RATE, LONGEST_STEP_S, USUAL_RATE, WORKING_SET

WRITER = Path(__file__).parent / "writer.sh"
#: The unit in which QEMU's mirror tracks writes.
WRITE_BYTES = 64 * KIB
USUAL_BYTES_PER_S = 4 * MIB


@dataclass(frozen=True)
class DiskWrite(Load):
    working_set_bytes: int
    #: Null writes as fast as the guest can.
    dirty_rate_bytes_per_s: int | None

    factors = (WORKING_SET, DIRTY_RATE)
    unit = "bytes"
    own_guest_because = "disk-write overwrites a disk that secmig gives its own guests"
    program_bytes = 16 * MIB

    @property
    def step_s(self) -> float:
        return WRITE_BYTES / self.dirty_rate_bytes_per_s if self.dirty_rate_bytes_per_s else 0

    @property
    def _own_bytes(self) -> int:
        return self.working_set_bytes // WRITE_BYTES * WRITE_BYTES

    def settled(self) -> Self:
        usual = str(self.dirty_rate_bytes_per_s) == USUAL_RATE
        return (
            dataclasses.replace(self, dirty_rate_bytes_per_s=USUAL_BYTES_PER_S) if usual else self
        )

    def as_saved(self) -> Load:
        return Load()

    def level_refusal(self) -> str | None:
        if not self._own_bytes:
            return f"disk-write needs a `working_set` of at least {show_size(WRITE_BYTES)}"
        if self.step_s > LONGEST_STEP_S:
            return f"this `dirty_rate` makes less than one write in {LONGEST_STEP_S} s: use 'idle'"
        return None

    def disk_refusal(self, disk_bytes: int | None) -> str | None:
        needed = self._own_bytes + JOURNAL_BYTES + LUKS_HEADER_BYTES
        if (disk_bytes or 0) < needed:
            return f"disk-write with this `working_set` needs a `disk` of {show_size(needed)}"
        return None

    @contextmanager
    def running(self, site: Site) -> Iterator[None]:
        job = self._job(site, "write", self._own_bytes) | {"time_based": 1, "runtime": "30d"}
        job |= {"do_verify": 0, "rate": self.dirty_rate_bytes_per_s or 0}
        site.shell.run(script(WRITER, "start", site.folder, *fio.command(job)))
        yield

    def counters(self, site: Site) -> Command:
        """The kernel's count of the sectors written. The journal adds 80 KiB/s to it."""
        assert site.local_disk
        number = site.shell.run(["stat", "-L", "--format=%Hr:%Lr", site.local_disk])
        return ["text", f"/sys/dev/block/{number}/stat", 6, 512]

    def check(self, site: Site, timeout_s: float) -> LoadCheck:
        """fio checks each block's sum. Their times then show any that a later pass missed."""
        assert site.local_disk
        (job,) = fio.jobs(site.shell.lines(script(WRITER, "stop", site.folder), timeout_s))
        if job["error"]:
            return LoadCheck(failure=f"fio stopped with error {job['error']}")
        written_bytes = job["write"]["io_bytes"]
        own_bytes = min(written_bytes, self._own_bytes)
        check = LoadCheck(disk_bytes=own_bytes)
        try:
            site.shell.run(fio.command(self._job(site, "read", own_bytes)), timeout_s)
        except CommandError as error:
            if "verify" not in error.output:
                raise
            return dataclasses.replace(check, disk_damage="a block that fio wrote is wrong")
        order: Command = [site.programs / BLOCKS.name, "order", site.local_disk]
        older = site.shell.run([*order, own_bytes, WRITE_BYTES], timeout_s).split()
        if lost := set(map(int, older)) - {written_bytes % own_bytes}:
            return dataclasses.replace(check, disk_damage=f"{len(lost)} of fio's writes are lost")
        return check

    def _job(self, site: Site, action: str, size_bytes: int) -> dict[str, object]:
        return {
            "name": action,
            "filename": site.local_disk,
            "offset": JOURNAL_BYTES,
            "size": size_bytes,
            "rw": action,
            "bs": WRITE_BYTES,
            "verify": "crc32c",
            "verify_interval": BLOCK_BYTES,
            "verify_state_save": 0,
            "verify_fatal": 1,
        }
