"""Images are folders, cached under the digest of their recipe and built atomically."""

import fcntl
import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from secmig.hosts.images import contents
from secmig.hosts.images.contents import CHECKSUMS as CHECKSUMS
from secmig.hosts.images.steps import remove_tree
from secmig.records.errors import CommandError, MachineError

log = logging.getLogger(__name__)

SHARED = Path("/var/cache/secmig")


def cache_folder() -> Path:
    """Where images are built. An ordinary user has a folder of their own."""
    if chosen := os.environ.get("SECMIG_CACHE"):
        return Path(chosen).absolute()
    return SHARED if os.geteuid() == 0 else Path.home() / ".cache" / "secmig" / "images"


@dataclass(frozen=True, eq=False)
class Image:
    """`recipe` lists all that `build` depends on: words, files, folders and other images."""

    name: str
    recipe: Sequence["str | Path | Image"]
    build: Callable[[Path], None]
    #: The image has been built or found whole at these paths, which need no second look.
    _whole: set[Path] = field(default_factory=set, init=False, repr=False)

    @cached_property
    def digest(self) -> str:
        hashes = (hashlib.sha256(chunk).digest() for part in self.recipe for chunk in _read(part))
        return hashlib.sha256(b"".join(hashes)).hexdigest()[:16]

    @property
    def path(self) -> Path:
        """What root has built serves every user who may read it, and has no copy of their own."""
        own, shared = self._own_path, SHARED / self._own_path.name
        borrows = not (os.environ.get("SECMIG_CACHE") or own.is_dir())
        return shared if borrows and os.access(shared, os.X_OK) else own

    @property
    def _own_path(self) -> Path:
        return cache_folder() / f"{self.name}-{self.digest}"

    def ensure(self) -> Path:
        """Build the image if it is not there, or has lost or truncated a file."""
        if not self.path.is_dir():
            self._build()
        elif self.path not in self._whole and (
            problem := contents.damage(self.path, thorough=False)
        ):
            self._build(problem)
        self._whole.add(self.path)
        return self.path

    def repair(self) -> Path:
        """As `ensure`, after reading all of the image and of the cached ones that it is made of."""
        for part in self.parts:
            if part.path.is_dir():
                part.repair()
        if problem := self.damage():
            self._build(problem)
        return self.ensure()

    def damage(self) -> str | None:
        """What is wrong with the image, if it is cached. This reads all of it."""
        return contents.damage(self.path, thorough=True) if self.path.is_dir() else None

    def discard(self) -> None:
        """Remove it from the cache, so that `ensure` builds it again."""
        with self._locked():
            self._remove()

    @property
    def parts(self) -> list["Image"]:
        return [part for part in self.recipe if isinstance(part, Image)]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with (cache_folder() / f"{self.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _build(self, damage: str | None = None) -> None:
        if damage:
            log.warning("The image %s is damaged: %s", self.path, damage)
        for part in self.parts:
            part.ensure()
        try:
            with self._locked():
                # Another run may have built it while this one waited for the lock.
                if not self.path.is_dir() or (damage and self.damage()):
                    self._replace()
        except (OSError, CommandError) as error:
            what = f"rebuild the damaged {self.name}" if damage else f"build the {self.name}"
            raise MachineError(
                f"cannot {what} image: {error}. `secmig doctor` lists what it needs"
            ) from error

    def _replace(self) -> None:
        log.info("Building the %s image in %s", self.name, cache_folder())
        partial = cache_folder() / f"{self.name}.partial"
        remove_tree(partial)
        partial.mkdir()
        try:
            partial.chmod(0o755)
            self.build(partial)
            contents.record(partial)
            self._remove()
            partial.rename(self._own_path)
        finally:
            remove_tree(partial)

    def _remove(self) -> None:
        """It loses its name first, so that a removal which is cut short leaves no half image."""
        self._whole.discard(self._own_path)
        if self._own_path.is_symlink():
            self._own_path.unlink()
        elif self._own_path.is_dir():
            discarded = cache_folder() / f"{self.name}-discarded.partial"
            remove_tree(discarded)
            remove_tree(self._own_path.rename(discarded))


def sweep_unfinished() -> list[Path]:
    """Remove the half-built images of builds that were killed."""
    swept = []
    for partial in sorted(cache_folder().glob("*.partial")):
        with (
            suppress(BlockingIOError, PermissionError),
            partial.with_suffix(".lock").open("w") as lock,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_tree(partial)
            swept.append(partial)
    return swept


def _read(part: "str | Path | Image") -> Iterator[bytes]:
    if isinstance(part, Image):
        yield part.digest.encode()
    elif isinstance(part, str):
        yield part.encode()
    elif part.is_dir():
        for path in sorted(part.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                yield str(path.relative_to(part)).encode()
                yield path.read_bytes()
    else:
        yield part.read_bytes()
