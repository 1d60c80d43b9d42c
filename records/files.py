"""Writes the files of a run folder, and reads those that a run can do without."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
        raise OSError(error.errno, error.strerror, error.filename or str(path)) from error


def store(path: Path, content: str | bytes) -> None:
    """Writes the whole file, or leaves it as it was."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with naming(path):
            path.parent.mkdir(exist_ok=True)
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
