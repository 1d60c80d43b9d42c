"""Stores every file that secmig writes, and reads those that a run can do without."""

import itertools
import logging
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds the path to the error of a failed write, which has none of its own on a full disk."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def store(path: Path, content: str | bytes | Iterable[bytes]) -> None:
    """Writes the whole file, or leaves it as it was. A link or a device stays what it is."""
    data = content.encode() if isinstance(content, str) else content
    chunks = [data] if isinstance(data, bytes) else data
    with naming(path):
        if path.exists() and not path.is_file():
            path.write_bytes(b"".join(chunks))
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as file:
                with suppress(OSError):
                    shutil.copymode(target, partial)
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def store_new(path: Path, content: str) -> Path:
    """Stores a file under a stem that is not in use, adding -2, -3 and so on. Returns its path."""
    for number in itertools.count(1):
        free = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
        # Of several processes that want this name at once, only one can make the claim.
        claim = free.with_name(f".{free.stem}.partial")
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            continue
        try:
            if not any(free.parent.glob(f"{free.stem}.*")):
                store(free, content)
                break
        finally:
            claim.unlink()
    return free


def read_side_file(path: Path, parse: Callable[[bytes], T]) -> T | None:
    """Returns None if the file is missing, and also, with a warning, if it cannot be used."""
    try:
        content = path.read_bytes()
        return parse(content)
    except FileNotFoundError:
        return None
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    except ValueError:
        problem = "is damaged, or is not secmig's" if content else "is empty"
    warn(f"{path} {problem}, and is passed over")
    return None


def warn(message: str) -> None:
    log.warning("Warning: %s.", message)
