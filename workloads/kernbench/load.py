"""`kernbench`: clean builds of Debian's Linux source, one after another."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from secmig.hosts.images.cache import Image
from secmig.hosts.images.programs import Program
from secmig.hosts.images.roots import debian_root
from secmig.hosts.images.steps import root_step
from secmig.hosts.shell import Command
from secmig.hosts.templates import script
from secmig.records.factors import Factor, choice
from secmig.records.units import MIB, show_size
from secmig.workloads.contract import Site
from secmig.workloads.load import COUNTERS, Load, LoadCheck

_HERE = Path(__file__).parent
BUILDS = Program("kernbench-builds", _HERE / "builds.sh")


class BuildTarget(NamedTuple):
    goals: list[str]
    #: What the build and the system take together, beside `fill`.
    memory_bytes: int
    build_s: float


TARGETS = {
    "short": BuildTarget(["lib/sort.o", "lib/bsearch.o"], 256 * MIB, 20),
    "vmlinux": BuildTarget(["vmlinux"], 896 * MIB, 1200),
}
_TOOLCHAIN = debian_root(
    "kernbench-root", "linux-source-6.12 gcc libc6-dev make bc bison flex libelf-dev libssl-dev"
)


def _pack(folder: Path) -> None:
    root_step(script(_HERE / "pack.sh", _TOOLCHAIN.path / "root", folder))


@dataclass(frozen=True)
class KernbenchLoad(Load):
    kernbench_target: str

    factors = (Factor("kernbench_target", "short", choice(*TARGETS)),)
    programs = (BUILDS,)
    unit = "builds"
    whole_builds = needs_windows = True
    own_guest_because = "kernbench builds from a disk that secmig gives its own guests"
    disk = Image("kernbench", [_TOOLCHAIN, _HERE / "pack.sh"], _pack)

    @property
    def step_s(self) -> float:
        return TARGETS[self.kernbench_target].build_s

    def room_refusal(self, memory_bytes: int, fill_bytes: int) -> str | None:
        if memory_bytes - fill_bytes < (needed := TARGETS[self.kernbench_target].memory_bytes):
            return f"this build needs {show_size(needed)} of memory beside `fill`"
        return None

    def prepare(self, site: Site, timeout_s: float) -> None:
        assert site.disk
        site.shell.run(["modprobe", "overlay"])
        site.shell.run(["truncate", "--size", 24, site.folder / COUNTERS])
        jobs = int(site.shell.run(["nproc"])) + 1
        counters = site.folder / COUNTERS
        builds: Command = [site.programs / BUILDS.name, site.disk, counters, "-j", jobs]
        goals = TARGETS[self.kernbench_target].goals
        site.shell.run(["sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", *builds, *goals])
        # The build under way when the guest is saved is the warm-up, and no window holds it.
        begun = 'until [ "$(od -An -tu8 -j16 "$0")" -gt 0 ]; do sleep 0.1; done'
        site.shell.run(["sh", "-c", begun, counters], timeout_s)

    def check(self, site: Site, timeout_s: float) -> LoadCheck:
        log = site.shell.run(["sh", "-c", "cat /run/kernbench/failed 2>/dev/null; true"])
        return LoadCheck(failure=f"the build failed: {log}" if log else None)
