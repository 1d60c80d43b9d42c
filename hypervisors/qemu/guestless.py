"""A paused QEMU with no guest, whose memory holds data. Nothing in it is emulated.

Its memory modules all map one file, so it can send far more than its host has. Post-copy cannot
place a page twice, so there the destination has a file for each module, and frees pages as they
arrive, in all but the last.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from secmig.hosts.host import Host
from secmig.hosts.qemu import program
from secmig.hosts.route import Route, StreamPath
from secmig.hypervisors.contract import MoveSettings
from secmig.hypervisors.qemu import filler
from secmig.hypervisors.qemu.memory_move import MemoryMove
from secmig.hypervisors.qemu.options import machine_type
from secmig.hypervisors.qemu.process import Qemu, start
from secmig.records.errors import SecmigError
from secmig.records.units import GIB, MIB, PAGE_BYTES

#: QEMU's limit.
MOST_MODULES = 256
#: Larger than most CPUs' caches, so that pages come from memory, as a guest's do.
USUAL_MODULE_BYTES = 128 * MIB
MODULE_STEP_BYTES = 2 * MIB
#: The board needs some memory of its own, which stays zero.
BOARD_MIB = 2
#: Two QEMUs, beside their files and page tables.
OWN_BYTES = 64 * MIB
ZEROS = "zeros"
REQUEST_EVERY_S = 0.01

_FILLER = Path(filler.__file__)


@dataclass(frozen=True)
class GuestlessMemory:
    #: A whole number of modules, so it may be a little more than was asked for.
    asked_bytes: int
    #: random, text or zeros
    content: str
    #: Starts each page.
    marker: str = field(default_factory=lambda: secrets.token_hex(8), compare=False)

    @property
    def modules(self) -> int:
        return min(-(-self.asked_bytes // USUAL_MODULE_BYTES), MOST_MODULES)

    @property
    def module_bytes(self) -> int:
        return -(-self.asked_bytes // (self.modules * MODULE_STEP_BYTES)) * MODULE_STEP_BYTES

    @property
    def size_bytes(self) -> int:
        return self.modules * self.module_bytes

    @property
    def host_bytes(self) -> int:
        """What one end really takes. Each page that it maps has an entry of 8 bytes."""
        return self.module_bytes + self.size_bytes // PAGE_BYTES * 8 + OWN_BYTES


class GuestlessMove(MemoryMove):
    def __init__(
        self,
        source: Qemu,
        destination: Qemu,
        path: StreamPath,
        settings: MoveSettings,
        memory: GuestlessMemory,
    ) -> None:
        super().__init__(source, destination, path, settings)
        self._memory, self._postcopy = memory, settings.postcopy

    def wrong_pages(self) -> tuple[int, int]:
        """At the destination, and how many it has kept to check."""
        end, memory = self._ends[1], self._memory
        last = filler.FIRST_DESCRIPTOR + (memory.modules - 1) * self._postcopy
        kept = f"/proc/{end.process.pid}/fd/{last}"
        command = end.host.python(_FILLER, "check", kept, memory.content, memory.marker)
        wrong, pages = end.host.run(command, end.host.copy_timeout_s(memory.module_bytes)).split()
        return int(wrong), int(pages)

    @contextmanager
    def requesting_pages(self) -> Iterator[None]:
        """In post-copy, read pages that have not arrived, as a running guest would.

        The source goes on from each page that is asked for, so the reads go downwards.
        """
        done, modules = threading.Event(), self._destination.execute("query-memory-devices")
        last = max(module["data"]["addr"] for module in modules)

        def read() -> None:
            for offset in reversed(range(0, self._memory.module_bytes, PAGE_BYTES)):
                while not (done.wait(REQUEST_EVERY_S) or self._receives_postcopy()):
                    continue
                if done.is_set():
                    return
                # A migration that breaks is reported by whoever polls it.
                with suppress(SecmigError):
                    self._destination.execute(
                        "pmemsave", {"val": last + offset, "size": 1, "filename": "/dev/null"}
                    )

        if self._postcopy:
            threading.Thread(target=read, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _receives_postcopy(self) -> bool:
        return self._destination.first("MIGRATION", "postcopy-active") is not None


@contextmanager
def moving(
    route: Route, memory: GuestlessMemory, path: StreamPath, settings: MoveSettings
) -> Iterator[GuestlessMove]:
    board = machine_type(route.source, [route.destination])
    files = memory.modules if settings.postcopy else 1
    with (
        _started(route.source, memory, board, 1, incoming=False) as source,
        _started(route.destination, memory, board, files, incoming=True) as destination,
    ):
        yield GuestlessMove(source, destination, path, settings, memory)


@contextmanager
def _started(
    host: Host, memory: GuestlessMemory, board: str, files: int, incoming: bool
) -> Iterator[Qemu]:
    most_gib = memory.size_bytes // GIB + 2
    command = [
        *(program(host), "-nodefaults", "-no-user-config", "-display", "none", "-S"),
        *("-name", "secmig,debug-threads=on", "-accel", "tcg", "-machine", f"{board},sata=off"),
        *("-m", f"{BOARD_MIB}M,slots={memory.modules},maxmem={most_gib}G"),
        *(("-incoming", "defer") if incoming else ()),
    ]
    for index in range(memory.modules):
        backend = "memory-backend-ram"
        if memory.content != ZEROS:
            path = f"/proc/self/fd/{filler.FIRST_DESCRIPTOR + index % files}"
            backend = f"memory-backend-file,mem-path={path},share=on"
        command += ["-object", f"{backend},id=m{index},size={memory.module_bytes}"]
        command += ["-device", f"pc-dimm,memdev=m{index}"]
    content = "empty" if incoming or memory.content == ZEROS else memory.content
    filled = host.python(
        _FILLER, "start", memory.module_bytes, files, content, memory.marker, *command
    )
    with host.workspace() as folder, start(host, filled, folder) as qemu:
        yield qemu
