"""Holds the files that a study brings for a workload or a tunnel of its own."""

import hashlib
import io
import tarfile
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True, repr=False)
class CustomFiles:
    #: Each file's path in the command's folder, with its content.
    contents: tuple[tuple[str, bytes], ...] = ()

    def __repr__(self) -> str:
        return repr(self.digests)

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in self.contents}

    @cached_property
    def archive(self) -> bytes:
        """A gzipped tar, in which every file can be run."""
        with io.BytesIO() as packed:
            with tarfile.open(fileobj=packed, mode="w:gz") as archive:
                for name, content in self.contents:
                    entry = tarfile.TarInfo(name)
                    entry.size, entry.mode = len(content), 0o700
                    archive.addfile(entry, io.BytesIO(content))
            return packed.getvalue()
