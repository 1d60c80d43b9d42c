"""One timed fio job, on data that has been written and checked first."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from secmig.records.errors import CommandError
from secmig.records.factors import Scalar
from secmig.workloads.contract import Site
from secmig.workloads.disk import fio

FSYNC = "fsync"
PATTERNS = ("read", "write", "randread", "randwrite", FSYNC)
RAMP_S, RUN_S = 1, 3
#: fio sends the output of a hook's last command to a file, so this one ends with another.
_MARK = "head -n 1 /proc/stat >&3; true"


@dataclass(frozen=True)
class Job:
    pattern: str
    block_bytes: int
    queue_depth: int
    size_bytes: int


class _Mark(NamedTuple):
    at: float
    #: Clock ticks, by the guest's count.
    busy: int
    total: int
    host_cpu_s: float | None


def measure(site: Site, device: str, job: Job, timeout_s: float) -> dict[str, Scalar]:
    place = {"filename": fio.device(device), "size": job.size_bytes}
    # A block that was never written reads as zeros, without touching the host's disk.
    filling = {"name": "fill", **place, "rw": "write", "bs": "64k", "ioengine": "libaio"}
    filling |= {"iodepth": 8, "verify": "crc32c", "verify_fatal": 1, "verify_state_save": 0}
    timed = {"name": "timed", **place, "bs": job.block_bytes, "iodepth": job.queue_depth}
    if job.pattern == FSYNC:
        timed |= {"rw": "write", "ioengine": "psync", "fsync": 1}
    else:
        timed |= {"rw": job.pattern, "ioengine": "libaio"}
    timed |= {"time_based": 1, "ramp_time": RAMP_S, "runtime": RUN_S}
    timed |= {"exec_prerun": _MARK, "exec_postrun": _MARK, "lat_percentiles": 1}
    command = ["sh", "-c", 'cd "$0" && "$@" 3>&1', str(site.folder)]
    marks, said = [], []
    try:
        for line in site.shell.lines([*command, *fio.command(filling, timed)], timeout_s):
            if line.startswith("cpu "):
                marks.append(_mark(site, line))
            else:
                said.append(line)
    except CommandError as error:
        if "verify" in error.output and not marks:
            return {"verified": False}
        raise
    filled, measured = fio.jobs(said)
    verified = filled["read"]["io_bytes"] == job.size_bytes or None
    return _figures(measured, job.pattern) | _cpu(site, *marks) | {"verified": verified}


def _mark(site: Site, line: str) -> _Mark:
    user, nice, system, idle, waiting, *others = map(int, line.split()[1:9])
    busy = user + nice + system + sum(others)
    host_cpu_s = site.host_cpu_s() if site.host_cpu_s else None
    return _Mark(time.monotonic(), busy, busy + idle + waiting, host_cpu_s)


def _figures(report: Any, pattern: str) -> dict[str, Scalar]:
    done = report["read" if "read" in pattern else "write"]
    latency = (report["sync"] if pattern == FSYNC else done)["lat_ns"].get("percentile", {})
    return {
        "iops": done["iops"],
        "throughput_bytes_per_s": done["bw_bytes"],
        **{
            f"latency_p{share}_ms": latency[key] / 1e6 if key in latency else None
            for share, key in ((50, "50.000000"), (99, "99.000000"))
        },
    }


def _cpu(site: Site, first: _Mark, last: _Mark) -> dict[str, Scalar]:
    columns: dict[str, Scalar] = {
        "guest_cpu_pct": 100 * (last.busy - first.busy) / (last.total - first.total)
    }
    if first.host_cpu_s is not None and last.host_cpu_s is not None:
        core_s = (last.at - first.at) * int(site.shell.run(["nproc"]))
        columns["host_cpu_pct"] = 100 * (last.host_cpu_s - first.host_cpu_s) / core_s
    return columns
