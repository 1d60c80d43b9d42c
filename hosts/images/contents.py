"""The record of what an image holds, and finding where the image has departed from it."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

#: For `sha256sum`. A copy on another host is named by this file, and checked against it.
#: A Debian root is never copied, and has none.
CHECKSUMS = "SHA256SUMS"
LISTING = "CONTENTS.json"


class Entry(NamedTuple):
    #: Null for a symbolic link, and where only the checksum is known.
    size_bytes: int | None
    #: The file's SHA-256, or `-> TARGET` for a symbolic link.
    content: str


def record(folder: Path) -> None:
    entries = {str(path.relative_to(folder)): _entry(path) for path in sorted(_files(folder))}
    if not (folder / "root").is_dir():
        files = {name: entry for name, entry in entries.items() if entry.size_bytes is not None}
        lines = (f"{entry.content}  {name}\n" for name, entry in files.items())
        (folder / CHECKSUMS).write_text("".join(lines), encoding="utf-8")
        entries[CHECKSUMS] = _entry(folder / CHECKSUMS)
    (folder / LISTING).write_text(json.dumps(entries), encoding="utf-8")


def damage(folder: Path, thorough: bool) -> str | None:
    """The first file that is missing, has another size or, if `thorough`, other content.

    What this user may not read, such as a Debian root, is not examined.
    """
    try:
        for name, recorded in _recorded(folder).items():
            if problem := _problem(folder / name, recorded, thorough):
                return f"{name} {problem}"
    except PermissionError:
        return None
    except FileNotFoundError as error:
        return f"{os.path.relpath(error.filename, folder)} is missing"
    except OSError as error:
        return f"it cannot be read: {error}"
    except (ValueError, TypeError, AttributeError):
        return "its list of files is damaged"
    return None


def _recorded(folder: Path) -> dict[str, Entry]:
    if (folder / LISTING).exists():
        listed = json.loads((folder / LISTING).read_bytes())
        return {name: Entry(*entry) for name, entry in listed.items()}
    # secmig 0.1.0 recorded checksums without sizes, and nothing at all of a root.
    if (folder / "root").is_dir():
        return {}
    lines = (folder / CHECKSUMS).read_text(encoding="utf-8").strip().split("\n")
    return {name: Entry(None, sha256) for sha256, name in (line.split("  ", 1) for line in lines)}


def _problem(path: Path, recorded: Entry, thorough: bool) -> str | None:
    size_bytes = path.lstat().st_size
    if recorded.size_bytes not in (None, size_bytes):
        return f"has {size_bytes:,} bytes, and had {recorded.size_bytes:,}"
    if (thorough or not size_bytes) and _entry(path).content != recorded.content:
        return "has changed"
    return None


def _entry(path: Path) -> Entry:
    if path.is_symlink():
        return Entry(None, f"-> {path.readlink()}")
    with path.open("rb") as file:
        return Entry(path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest())


def _files(folder: Path) -> Iterator[Path]:
    """Links are not followed, as those in a root lead out of it. Devices are left out, and
    so are the files of a root's other users, which an ordinary user who built it may not read.
    """
    for path in folder.iterdir():
        if path.is_symlink() or (path.is_file() and os.access(path, os.R_OK)):
            yield path
        elif path.is_dir() and os.access(path, os.R_OK | os.X_OK):
            yield from _files(path)
