"""The images that carry secmig's own programs."""

from secmig.hosts.images.bootable import guest_image
from secmig.hosts.images.programs import programs_image
from secmig.hypervisors.table import HYPERVISORS
from secmig.migration.dirtying import PAGE_SUMS
from secmig.migration.heartbeat import HEARTBEAT
from secmig.migration.memory import PATTERN
from secmig.workloads.custom.load import CustomLoad
from secmig.workloads.disk.blocks import BLOCKS
from secmig.workloads.table import BENCHMARKS, LOADS

_DECLARED = [
    *(program for load in LOADS.values() for program in load.programs),
    *CustomLoad.programs,
    *(program for benchmark in BENCHMARKS.values() for program in benchmark.programs),
    *(program for hypervisor in HYPERVISORS.values() for program in hypervisor.programs),
]

PROGRAMS = programs_image(list(dict.fromkeys([HEARTBEAT, PATTERN, PAGE_SUMS, BLOCKS, *_DECLARED])))
GUEST = guest_image(PROGRAMS, ())
