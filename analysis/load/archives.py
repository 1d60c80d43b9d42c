"""Unpacks the records of a packed run folder, which is untrusted input."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from secmig.records.errors import InputError
from secmig.records.units import GIB, KIB, show_size

MOST_BYTES, MOST_FILES = GIB, 250_000
_SUFFIXES = (".tar", ".tar.xz", ".tar.gz", ".tar.bz2", ".tgz", ".txz", ".zip")
#: Only files with these suffixes are extracted; logs, reports and figures are not.
_RECORDS = (".json", ".jsonl", ".toml")
_DEEPEST = 20

#: A member's name, its size, and its content, which only a regular file has.
_Member = tuple[str, int, IO[bytes] | None]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and not path.is_dir()


def unpack(path: Path, into: Path) -> Path:
    """Extracts a run's records, as regular files under `into` only, and returns the run folder."""
    members = _zip_members(path) if path.suffix.lower() == ".zip" else _tar_members(path)
    total_bytes = 0
    try:
        for count, (name, size, content) in enumerate(members, start=1):
            total_bytes += size
            if total_bytes > MOST_BYTES or count > MOST_FILES:
                limits = f"{show_size(MOST_BYTES)} unpacked, or {MOST_FILES:,} files"
                raise InputError(f"it is over the limit of {limits}")
            _write(PurePosixPath(name), content, into)
    except OSError as error:
        raise InputError(f"cannot unpack it: {error.strerror or error}") from None
    except (
        *(tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error),
        *(EOFError, RuntimeError, ValueError),
    ):
        raise InputError("it is damaged or encrypted, or is not an archive") from None
    manifests = list(into.rglob("run.json"))
    if len(manifests) != 1:
        raise InputError(f"it holds {len(manifests)} run folders: pack exactly one, or unpack it")
    return manifests[0].parent


def _write(name: PurePosixPath, content: IO[bytes] | None, into: Path) -> None:
    # macOS packs each file's attributes as a second file, whose name starts with "._".
    if name.suffix not in _RECORDS or name.name.startswith("._"):
        return
    if not content or name.is_absolute() or ".." in name.parts or len(name.parts) > _DEEPEST:
        raise InputError(f"{str(name)[:100]!r} is not a regular file inside the run folder")
    (into / name).parent.mkdir(parents=True, exist_ok=True)
    with (into / name).open("wb") as file:
        shutil.copyfileobj(content, file)


class _BoundedHeader(tarfile.TarInfo):
    """Rejects a long name or extended header over 64 KiB, which tarfile would load into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> object:
        if self.size < 0 or (not self.isreg() and self.size > 64 * KIB):
            raise tarfile.ReadError
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_members(path: Path) -> Iterator[_Member]:
    with tarfile.open(path, tarinfo=_BoundedHeader) as archive:
        for member in archive:
            yield member.name, member.size, archive.extractfile(member) if member.isreg() else None
        # tarfile stops silently at a damaged header. Reading on also checks the gzip or xz CRC.
        if archive.fileobj and archive.fileobj.read(1024 * KIB).strip(b"\0"):
            raise tarfile.ReadError


def _zip_members(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as content:
                yield member.filename, member.file_size, content
