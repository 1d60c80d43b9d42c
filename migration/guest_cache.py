"""Caches saved guest states on this machine between runs, beside the images."""

import logging
import os
import shutil
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

from secmig.hosts.images.cache import cache_folder
from secmig.records.errors import InputError
from secmig.records.units import MIB, size_bytes

log = logging.getLogger(__name__)

SETTING, USUAL_SIZE = "SECMIG_SAVED_GUESTS", "4GiB"


def folder() -> Path:
    return cache_folder() / "saved-guests"


def room_bytes() -> int:
    written = os.environ.get(SETTING, USUAL_SIZE)
    try:
        return 0 if written == "0" else size_bytes(written)
    except InputError as error:
        raise InputError(f"{SETTING}: {error}") from None


def fetch(name: str, target: Path) -> bool:
    """Copies a cached guest to `target`, or returns False. Deletes one with a bad checksum."""
    if not room_bytes():
        return False
    for cached in folder().glob(f"{name}-*"):
        # Another run may evict it meanwhile.
        with suppress(FileNotFoundError):
            shutil.copyfile(cached, target)
            if cached.name == f"{name}-{_checksum(target)}":
                os.utime(cached)
                return True
            log.info("The saved guest %s is damaged, so it is made again", cached)
            cached.unlink()
            target.unlink()
    return False


def keep(name: str, source: Path) -> None:
    """Caches a saved guest, and evicts the least recently used ones to make room."""
    if (spare_bytes := room_bytes() - source.stat().st_size) < 0:
        return
    try:
        folder().mkdir(mode=0o700, exist_ok=True)
        for cached in sorted(folder().iterdir(), key=os.path.getmtime, reverse=True):
            if (spare_bytes := spare_bytes - cached.stat().st_size) < 0:
                cached.unlink()
        with tempfile.NamedTemporaryFile(dir=folder()) as partial:
            shutil.copyfile(source, partial.name)
            os.link(partial.name, folder() / f"{name}-{_checksum(source)}")
    except OSError as error:
        log.info("A saved guest is not kept in %s for later runs: %s", folder(), error.strerror)


def discard(name: str) -> None:
    for cached in folder().glob(f"{name}-*"):
        with suppress(OSError):
            cached.unlink()


def _checksum(path: Path) -> str:
    total = 0
    with path.open("rb") as file:
        while chunk := file.read(MIB):
            total = zlib.crc32(chunk, total)
    return f"{total:08x}"
