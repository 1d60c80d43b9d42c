"""Identifies the build of QEMU that a host runs, and notices when it changes."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from secmig.hosts import qemu
from secmig.hosts.host import Host
from secmig.hypervisors.qemu.process import start
from secmig.records.errors import CommandError

#: A paused board loads the build's accelerator and firmware, as a trial would.
_PAUSED = ("-nodefaults", "-no-user-config", "-display", "none", "-S", "-machine", "q35")


@dataclass(frozen=True)
class Build:
    version: str
    #: The digest of the file that is run, which may be a wrapper script.
    sha256: str
    #: The digest of that file, of the program behind it and of its libraries.
    files_sha256: str
    files: tuple[str, ...] = field(compare=False)
    #: A checksum of the sizes and times of those files, which are cheap to read again.
    stamp: str = field(compare=False)

    def __str__(self) -> str:
        return (
            f"{self.version}, SHA-256 {self.sha256[:12]}, with libraries {self.files_sha256[:12]}"
        )


def identify(host: Host) -> Build:
    """Raises if the build does not start. An image's own QEMU is fixed, so it is not started."""
    files = [
        host.run([*host.in_build, "sh", "-c", 'command -v "$0" || echo "$0"', qemu.program(host)])
    ]
    if host.build or not host.owned:
        files += _loaded_files(host)
    stamp = _stamp(host, files)
    listing = host.run([*host.in_build, "sha256sum", "--", *files])
    program_sha256, *others = re.findall(r"(?m)^\\?([0-9a-f]{64}) ", listing)
    together = hashlib.sha256(" ".join([program_sha256, *sorted(others)]).encode()).hexdigest()
    return Build(qemu.full_version(host), program_sha256, together, tuple(files), stamp)


def touched(host: Host, build: Build) -> bool:
    """Tells whether any file of the build may have changed since it was identified."""
    # A host that has dropped off has failed its trial, and is asked again when it is back.
    with suppress(CommandError):
        return bool(host.build or not host.owned) and _stamp(host, build.files) != build.stamp
    return False


def _loaded_files(host: Host) -> list[str]:
    command = [*qemu.command(host), *_PAUSED, "-accel", "kvm", "-accel", "tcg"]
    with host.workspace() as folder, start(host, command, folder) as started:
        started.monitor.execute("query-status")
        maps = host.run([*host.in_build, "cat", f"/proc/{started.pid}/maps"])
    mapped = re.findall(r"(?m)^\S+ r-xp \S+ \S+ \d+ +(/.*)$", maps)
    return sorted({path for path in mapped if not path.endswith(" (deleted)")})


def _stamp(host: Host, files: Sequence[str]) -> str:
    return host.run(
        [*host.in_build, "sh", "-c", 'stat -Lc "%s %y" -- "$@" 2>&1 | cksum', "sh", *files]
    )
