"""Time, CPU and memory of one phase, by the site's own count."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from .protocol import say

#: Counted before RSA's workers are pinned.
CPUS = len(os.sched_getaffinity(0))
#: The host counts CPU time in ticks of 10 ms, which say too little about a shorter phase.
SHORTEST_FOR_HOST_S = 0.25

_CRYPTO_FLAGS = "aes vaes pclmulqdq vpclmulqdq sha_ni avx avx2 avx512f avx512ifma adx bmi2"


class Meter:
    def __init__(self, workers: Sequence[int], whole_guest: bool, pause_s: float) -> None:
        self._workers = workers
        self._whole_guest = whole_guest
        self._pause_s = pause_s

    def measure(self, phase: str, work: Callable[[], None]) -> None:
        say("begin", phase=phase)
        time.sleep(self._pause_s)
        Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM.
        others_before = self._others_cpu_s()
        started, own_before = time.perf_counter(), time.process_time()
        work()
        cpu_s, time_s = time.process_time() - own_before, time.perf_counter() - started
        cpu_s += sum(used - others_before.get(pid, 0) for pid, used in self._others_cpu_s().items())
        say(
            "end",
            phase=phase,
            time_s=time_s,
            cpu_s=cpu_s,
            cpus=CPUS,
            peak_memory_bytes=self._peak_memory_bytes(),
        )
        if time_s >= SHORTEST_FOR_HOST_S:
            time.sleep(self._pause_s)

    def _others_cpu_s(self) -> dict[int, float]:
        """From each task's own clock, which counts nanoseconds where /proc/stat counts ticks."""
        pids = self._workers
        if self._whole_guest:
            pids = [int(entry.name) for entry in os.scandir("/proc") if entry.name.isdecimal()]
        used = {}
        for pid in set(pids) - {os.getpid()}:
            with suppress(OSError):  # It has just ended.
                used[pid] = time.clock_gettime(_cpu_clock(pid))
        return used

    def _peak_memory_bytes(self) -> int:
        # A worker shares most of its pages with this process, and those are counted once.
        sizes = (_size(f"/proc/{pid}/smaps_rollup", "Private_Dirty:") for pid in self._workers)
        return _size("/proc/self/status", "VmHWM:") + sum(sizes)


def cpu_flags() -> str:
    words = set(Path("/proc/cpuinfo").read_text().split())
    return " ".join(flag for flag in _CRYPTO_FLAGS.split() if flag in words)


def _cpu_clock(pid: int) -> int:
    """What clock_getcpuclockid(3) returns, which Python does not wrap."""
    return ~pid << 3 | 2


def _size(path: str, label: str) -> int:
    words = Path(path).read_text().split()
    return int(words[words.index(label) + 1]) * 1024
