"""`custom:NAME`: any command in the guest, whose lines of output are its work."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from secmig.hosts.images.programs import Program
from secmig.hosts.shell import PAYLOAD
from secmig.records.custom_files import CustomFiles
from secmig.records.errors import CommandError, SecmigError
from secmig.workloads.contract import Site
from secmig.workloads.load import COUNTERS, Load, LoadCheck

COUNT_LINES = Program("count-lines", Path(__file__).parent / "count_lines.c")
#: A command has stopped if it prints no line for this long, by the guest's clock.
LONGEST_SILENCE_S = 30
#: One argument of a command holds at most 128 KiB.
_PIECE = 96 * 1024


@dataclass(frozen=True)
class CustomLoad(Load):
    command: tuple[str, ...]
    files: CustomFiles
    packages: tuple[str, ...]

    programs = (COUNT_LINES,)
    unit = "lines"
    needs_windows = True

    @property
    def guest_packages(self) -> tuple[str, ...]:
        return self.packages

    @property
    def step_s(self) -> float:
        return 1

    def prepare(self, site: Site, timeout_s: float) -> None:
        packed, folder = site.folder / "packed", site.folder / "custom"
        text = b64encode(self.files.archive).decode()
        for at in range(0, len(text), _PIECE):
            piece = PAYLOAD + text[at : at + _PIECE]
            site.shell.run(["sh", "-c", 'echo "${1#*:}" >>"$0"', packed, piece])
        unpack = 'mkdir "$1" && base64 -d "$0" | tar -xzm -C "$1" && rm "$0"'
        site.shell.run(["sh", "-c", unpack, packed, folder], timeout_s)
        site.shell.run(["sh", "-c", "mkdir /dev/pts && mount -t devpts pts /dev/pts"])
        counter = (site.programs / COUNT_LINES.name, "start", site.folder / COUNTERS)
        site.shell.run(["env", "-C", folder, *counter, *self.command])
        if failure := self.check(site, timeout_s).failure:
            raise SecmigError(failure)

    @contextmanager
    def running(self, site: Site) -> Iterator[None]:
        """Gives the command's own error, where the probes see only that its work has stopped."""
        try:
            yield
        except SecmigError:
            with suppress(CommandError):
                if failure := self._failure(site, 0, 5):
                    raise SecmigError(failure) from None
            raise

    def check(self, site: Site, timeout_s: float) -> LoadCheck:
        return LoadCheck(failure=self._failure(site, LONGEST_SILENCE_S, timeout_s))

    def _failure(self, site: Site, wait_s: int, timeout_s: float) -> str | None:
        ask = (site.programs / COUNT_LINES.name, "await", site.folder / COUNTERS, wait_s)
        what, _, said = site.shell.run(ask, timeout_s).partition("\n")
        return (
            f"the workload {what}{': ' if said else ''}{' '.join(said.split())}" if what else None
        )
