"""A load keeps a guest busy while it migrates."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Self

from secmig.hosts.images.cache import Image
from secmig.hosts.images.programs import Program
from secmig.hosts.shell import Command
from secmig.records.factors import Factor
from secmig.records.units import MIB, show_size
from secmig.workloads.contract import Site
from secmig.workloads.services.requests import ServiceClient

#: A load keeps its counters in this file of the site's folder: three little-endian 64-bit words.
#: They are the work done, its own CPU time in nanoseconds, and the builds begun. Unused ones stay
#: 0. The heartbeat reads them every few milliseconds and carries them out of the guest.
COUNTERS = "counters"


def room_bytes(memory_bytes: int) -> int:
    """What a guest's system leaves free. The kernel's share grows with the memory."""
    return memory_bytes - 88 * MIB - memory_bytes // 25


@dataclass(frozen=True)
class LoadCheck:
    """What a load found when it looked at itself after the move."""

    #: How much of its memory it compared with what it wrote.
    checked_bytes: int = 0
    #: Its memory was wrong.
    damage: str | None = None
    #: It stopped working, which says nothing about memory.
    failure: str | None = None
    #: How much of the local disk, after the journal, it has overwritten and checked.
    disk_bytes: int = 0
    disk_damage: str | None = None


@dataclass(frozen=True)
class Load:
    """This one is idle. A subclass has a field for each of its factors, named as the column."""

    factors: ClassVar[tuple[Factor, ...]] = ()
    programs: ClassVar[tuple[Program, ...]] = ()
    #: What the work counter counts; null for a load that does no work.
    unit: ClassVar[str | None] = None
    #: Measure over whole builds, as the third counter marks them, and not over fixed windows.
    whole_builds: ClassVar[bool] = False
    #: Its own figures are the point of its trials, so a repeat keeps the whole windows.
    needs_windows: ClassVar[bool] = False
    #: It talks to the client, which is then the site's one peer.
    needs_client: ClassVar[bool] = False
    #: An image whose `disk.img` the guest gets, read-only, as the site's disk.
    disk: ClassVar[Image | None] = None
    #: Why it cannot run in a VM of the user's, if it cannot.
    own_guest_because: ClassVar[str | None] = None
    #: The memory that its programs take, beside `fill`.
    program_bytes: ClassVar[int] = 0

    @property
    def held_bytes(self) -> int:
        """How much of `fill` this load's own data stands for."""
        return 0

    @property
    def guest_packages(self) -> tuple[str, ...]:
        """The Debian packages that its guest needs beside the usual ones."""
        return ()

    @property
    def step_s(self) -> float:
        """Roughly the time between two rises of its work counter, under emulation."""
        return 0

    def dirtied_bytes(self, within_s: float) -> float:
        """For the plan: how much memory it is known to rewrite in this time."""
        return 0

    def settled(self) -> Self:
        """With the factors that mean nothing null, and the defaults that depend on others set."""
        return self

    def as_saved(self) -> "Load":
        """Without what `running` applies, so that one saved guest serves each such level."""
        return self

    def level_refusal(self) -> str | None:
        """Why it cannot run with these levels, in any guest."""
        return None

    def room_refusal(self, memory_bytes: int, fill_bytes: int) -> str | None:
        """Why it does not fit such a guest."""
        if (free := room_bytes(memory_bytes) - fill_bytes) >= self.program_bytes:
            return None
        return (
            f"this workload's programs need {show_size(self.program_bytes)} beside its data, and "
            f"the guest has {show_size(free)} left: raise `memory`"
        )

    def disk_refusal(self, disk_bytes: int | None) -> str | None:
        """Why it cannot run in a guest with such a local disk, or with none."""
        return None

    def prepare(self, site: Site, timeout_s: float) -> None:
        """Runs once, before the guest is saved. Returns when the load is in a steady state."""

    @contextmanager
    def running(self, site: Site) -> Iterator[ServiceClient | None]:
        """Runs in each trial, for what a saved guest cannot hold, such as a connection."""
        yield None

    def process_ids(self, site: Site) -> list[int]:
        """What `prepare` left running, which must be ended in a VM of the user's."""
        return []

    def counters(self, site: Site) -> Command:
        """The heartbeat's arguments that say where the work is counted."""
        return ["words", site.folder / COUNTERS] if self.unit else []

    def check(self, site: Site, timeout_s: float) -> LoadCheck:
        return LoadCheck()
