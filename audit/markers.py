"""Writes files of random marker strings in the VM, and verifies them after the migration."""

import base64
import hashlib
import os
import secrets
from dataclasses import dataclass
from pathlib import PurePosixPath

from secmig.audit.observation import DISK, MEMORY
from secmig.audit.vm import OwnVm
from secmig.records.errors import SecmigError
from secmig.records.units import KIB, MIB

PLANTED_BYTES = 16 * MIB
#: zlib replaces a marker with a reference to the one before it, unless they are this far apart.
SPACING_BYTES = 32 * KIB
CHECK_TIMEOUT_S = 600
_BASE64_LINE_BYTES = 57
# Without this, the check would read the VM's page cache, which moved with its memory.
_DROP_CACHE = 'sync "$0" && dd if="$0" iflag=nocache count=0 2>/dev/null'


@dataclass(frozen=True)
class PlantedFile:
    #: `memory` or `disk`.
    place: str
    path: PurePosixPath
    digest: str

    def flush(self, vm: OwnVm) -> None:
        if self.place == DISK:
            vm.run(["sh", "-c", _DROP_CACHE, self.path], CHECK_TIMEOUT_S)

    def is_intact(self, vm: OwnVm) -> bool | None:
        try:
            self.flush(vm)
            return vm.run(["sha256sum", self.path], CHECK_TIMEOUT_S).startswith(self.digest)
        except SecmigError:
            return None


def new_markers() -> dict[str, str]:
    """Makes a marker for memory and one for disk. They share a prefix, to halve the search."""
    start = secrets.token_hex(12)
    return {place: start + secrets.token_hex(4) for place in (MEMORY, DISK)}


def marked_content(marker: str) -> bytes:
    """Returns a file's content: repeats of `marker`, spaced by random bytes against compression.

    After each marker come the bytes whose hex and base64 are the marker, so the capture's one
    search also finds an encoded copy. Their offset varies, to cover each alignment of base64.
    """
    pieces = []
    for number in range(PLANTED_BYTES // SPACING_BYTES):
        shift = os.urandom(number % _BASE64_LINE_BYTES)
        start = marker.encode() + shift + bytes.fromhex(marker) + base64.b64decode(marker)
        pieces.append(start + os.urandom(SPACING_BYTES - len(start)))
    return b"".join(pieces)


def plant(vm: OwnVm, markers: dict[str, str]) -> list[PlantedFile]:
    files = []
    for place, folder in ((MEMORY, vm.memory_folder), (DISK, vm.disk_folder)):
        if folder:
            vm.host.write(path := folder / "markers", content := marked_content(markers[place]))
            files.append(PlantedFile(place, path, hashlib.sha256(content).hexdigest()))
            files[-1].flush(vm)
    return files
