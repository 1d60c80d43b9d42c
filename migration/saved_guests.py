"""Boots each guest once, saves it with its workload, and restores it for each migration."""

import hashlib
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from secmig.hosts.host import Host
from secmig.hosts.images.cache import Image
from secmig.hypervisors.booting import booted
from secmig.hypervisors.contract import Guest, Hypervisor, Machine
from secmig.migration import guest_cache
from secmig.migration.description import Content
from secmig.records.errors import SecmigError
from secmig.records.units import GIB

log, command_log = logging.getLogger(__name__), logging.getLogger("secmig.commands")

#: The most guest memory that a run keeps saved. The least recently used guests are evicted.
KEPT_BYTES = 16 * GIB


@dataclass(frozen=True)
class _Saved:
    host: Host
    path: PurePosixPath
    memory_bytes: int


class SavedGuests:
    def __init__(self) -> None:
        self._saved: dict[tuple[str, PurePosixPath], _Saved] = {}

    @contextmanager
    def restored(
        self,
        hypervisor: Hypervisor,
        host: Host,
        machine: Machine,
        content: Content,
        prepare: Callable[[Guest], None],
    ) -> Iterator[Guest]:
        """Restores a saved guest. If there is none, boots one, runs `prepare` and saves it."""
        name = shape(hypervisor, host, machine, content)
        if not (saved := self._saved.pop((name, host.store), None)):
            self._make_room(machine.memory_bytes)
            path = host.store / f"{secrets.token_hex(4)}.saved"
            saved = _Saved(host, path, machine.memory_bytes)
            if not (host.software and guest_cache.fetch(name, Path(path))):
                command_log.debug("No saved guest %s yet, so one is booted", name)
                log.info("Booting a guest on %s, which later trials restore", host.name)
                with booted(hypervisor, host, machine) as guest:
                    prepare(guest)
                    guest.save(path)
                if host.software:
                    guest_cache.keep(name, Path(path))
        with hypervisor.restore(host, machine, saved.path) as guest:
            # Re-added only now, so that a guest that fails to restore is not tried again.
            self._saved[name, host.store] = saved
            yield guest

    def _make_room(self, wanted_bytes: int) -> None:
        def held_bytes() -> int:
            return sum(saved.memory_bytes for saved in self._saved.values())

        while self._saved and held_bytes() + wanted_bytes > KEPT_BYTES:
            oldest = self._saved.pop(next(iter(self._saved)))
            with suppress(SecmigError):
                oldest.host.run(["rm", "-f", oldest.path])


def shape(hypervisor: Hypervisor, host: Host, machine: Machine, content: Content) -> str:
    """Returns a digest of all that makes one saved guest differ from another."""
    parts = [
        (hypervisor.name, hypervisor.driver),
        [image.digest for image in filter(None, (machine.image, machine.data))],
        (machine.memory_bytes, machine.vcpus, machine.cpu_model, machine.nic),
        (machine.blank_bytes, machine.blank_encrypted),
        [(end.software or end.store, end.build) for end in (host, *machine.moves_to)],
        content,
        _this_machine_and_code(),
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _this_machine_and_code() -> str:
    """Returns a digest of this machine's CPU and kernel, and of the source that makes a guest."""
    cpu = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    facts = [line for line in cpu if line.startswith(("model", "flags", "microcode"))]
    kernel = Path("/proc/sys/kernel/osrelease").read_text()
    top = Path(__file__).parents[1]
    source = [top / folder for folder in ("hypervisors", "migration", "workloads")]
    return Image("source", [*facts, kernel, *source], lambda folder: None).digest
