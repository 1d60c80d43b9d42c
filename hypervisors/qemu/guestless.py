"""A paused QEMU with no guest, whose memory holds data. Nothing in it is emulated.

The source's memory modules all map one file, so it can send far more than its host has. The
destination takes each page into fresh memory, as it would a guest's. If that would be more than
`MOST_HELD_BYTES`, it has a file for each module, and frees all but the last as pages arrive.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from secmig.hosts.host import Host
from secmig.hosts.qemu import command as qemu_command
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
MOST_HELD_BYTES = 2 * GIB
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
    def held(self) -> bool:
        """Tells whether the destination keeps every page."""
        return self.size_bytes <= MOST_HELD_BYTES

    @property
    def host_bytes(self) -> int:
        """Gives the most that one end takes. Each page that it maps has an entry of 8 bytes."""
        data_bytes = self.size_bytes if self.held else self.module_bytes
        return data_bytes + self.size_bytes // PAGE_BYTES * 8 + OWN_BYTES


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
        """Returns the wrong pages in the destination's last module, and all its pages."""
        end, memory = self._ends[1], self._memory
        kept = f"/proc/{end.pid}/fd/{filler.FIRST_DESCRIPTOR}"
        if memory.held:
            self._save(self._last_address(), memory.module_bytes, kept)
        command = end.host.python(_FILLER, "check", kept, memory.content, memory.marker)
        wrong, pages = end.host.run(command, end.host.copy_timeout_s(memory.module_bytes)).split()
        return int(wrong), int(pages)

    @contextmanager
    def requesting_pages(self) -> Iterator[None]:
        """In post-copy, read pages that have not arrived, as a running guest would.

        The source goes on from each page that is asked for, so the reads go downwards.
        """
        done, last = threading.Event(), self._last_address()

        def read() -> None:
            for offset in reversed(range(0, self._memory.module_bytes, PAGE_BYTES)):
                while not (done.wait(REQUEST_EVERY_S) or self._receives_postcopy()):
                    continue
                if done.is_set():
                    return
                # A migration that breaks is reported by whoever polls it.
                with suppress(SecmigError):
                    self._save(last + offset, 1, "/dev/null")

        if self._postcopy:
            threading.Thread(target=read, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _last_address(self) -> int:
        modules = self._destination.execute("query-memory-devices")
        return int(max(module["data"]["addr"] for module in modules))

    def _save(self, address: int, size_bytes: int, path: str) -> None:
        arguments = {"val": address, "size": size_bytes, "filename": path}
        self._destination.execute("pmemsave", arguments)

    def _receives_postcopy(self) -> bool:
        return self._destination.first("MIGRATION", "postcopy-active") is not None


@contextmanager
def moving(
    route: Route, memory: GuestlessMemory, path: StreamPath, settings: MoveSettings
) -> Iterator[GuestlessMove]:
    board = machine_type(route.source, [route.destination])
    with (
        _started(route.source, memory, board, incoming=False) as source,
        _started(route.destination, memory, board, incoming=True) as destination,
    ):
        yield GuestlessMove(source, destination, path, settings, memory)


@contextmanager
def _started(host: Host, memory: GuestlessMemory, board: str, incoming: bool) -> Iterator[Qemu]:
    files = memory.modules if incoming and not memory.held else 1
    most_gib = memory.size_bytes // GIB + 2
    command = [
        *qemu_command(host),
        *("-nodefaults", "-no-user-config", "-display", "none", "-S"),
        *("-name", "secmig,debug-threads=on", "-accel", "tcg", "-machine", f"{board},sata=off"),
        *("-m", f"{BOARD_MIB}M,slots={memory.modules},maxmem={most_gib}G"),
        *(("-incoming", "defer") if incoming else ()),
    ]
    for index in range(memory.modules):
        backend = "memory-backend-ram"
        if memory.content != ZEROS and not (incoming and memory.held):
            path = f"/proc/self/fd/{filler.FIRST_DESCRIPTOR + (index + 1) % files}"
            backend = f"memory-backend-file,mem-path={path},share=on"
            # A guest's pages are mapped before it moves, so its source takes no page faults.
            backend += "" if incoming else ",prealloc=on"
        command += ["-object", f"{backend},id=m{index},size={memory.module_bytes}"]
        command += ["-device", f"pc-dimm,memdev=m{index}"]
    content = "empty" if incoming or memory.content == ZEROS else memory.content
    filled = host.python(
        _FILLER, "start", memory.module_bytes, files, content, memory.marker, *command
    )
    with host.workspace() as folder, start(host, filled, folder) as qemu:
        yield qemu
