"""`stress-ng-cpu` and `stress-ng-vm`. One method each keeps the rate even."""

from dataclasses import dataclass
from pathlib import Path

from secmig.hosts.images.programs import Program
from secmig.hosts.shell import Command
from secmig.records.units import MIB
from secmig.workloads.contract import Site
from secmig.workloads.load import Load
from secmig.workloads.memory.load import WORKING_SET

START = Program("start-stress-ng", Path(__file__).parent / "start.py")
#: Holds the counter's file and its offset in it.
PLACE = "/run/stress-ng-counter"


@dataclass(frozen=True)
class StressCpuLoad(Load):
    programs = (START,)
    unit = "operations"
    program_bytes = 24 * MIB
    own_guest_because = "secmig reads stress-ng's count from its memory, which takes root"

    def arguments(self) -> Command:
        return ["cpu", "--cpu-method", "int64"]

    def prepare(self, site: Site, timeout_s: float) -> None:
        start = ["python3", site.programs / START.name, *self.arguments()]
        site.shell.run(["sh", "-c", '"$@" >"$0"', PLACE, *start], timeout_s)

    def counters(self, site: Site) -> Command:
        return ["words", *site.shell.run(["cat", PLACE]).split(), 1]


@dataclass(frozen=True)
class StressVmLoad(StressCpuLoad):
    working_set_bytes: int

    factors = (WORKING_SET,)

    @property
    def held_bytes(self) -> int:
        return self.working_set_bytes

    def dirtied_bytes(self, within_s: float) -> float:
        return self.working_set_bytes

    def arguments(self) -> Command:
        return ["vm", "--vm-bytes", self.working_set_bytes, "--vm-keep", "--vm-method", "write64"]
