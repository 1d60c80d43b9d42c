"""Times `advise` on a large list and `import` on a large log. Their inputs are invented."""

import random
import subprocess
import sys
import time
from dataclasses import replace
from itertools import product, repeat
from pathlib import Path

from bench.targets import Row, exact
from bench.trials import temporary_folder
from secmig.cli.survey import as_csv
from secmig.records.units import GIB, MIB
from secmig.records.vm_list import VmReading

SECMIG = Path(sys.executable).with_name("secmig")
_TASK = Path(__file__).parents[1] / "tests" / "advice" / "cases" / "proxmox-task.log"


def fleet() -> list[Row]:
    scratch = temporary_folder()
    options = ["--link", "10Gbit", "--for", "libvirt", "--window", "1h", "--json"]
    few, many = _trials(scratch, 100), _trials(scratch, 400)
    large_s, peak_bytes = _timed("advise", few, "--vms", _survey(scratch, 50_000), *options)
    small = _survey(scratch, 1000)
    few_s, many_s = (_timed("advise", each, "--vms", small, *options)[0] for each in (few, many))
    return [
        exact(
            "`advise` on 50,000 surveyed VMs and 100 configurations, one run",
            "≤ 60 s",
            f"{large_s:.0f} s; {peak_bytes / 1e6:.0f} MB",
            large_s <= 60,
        ),
        exact(
            "Its time for 400 configurations ÷ that for 100, on 1,000 VMs, one run",
            "≤ 4.0",
            f"{many_s / few_s:.1f}; {many_s:.1f} s against {few_s:.1f} s",
            many_s <= 4 * few_s,
        ),
    ]


def imports() -> list[Row]:
    """A log that holds nothing but migrations is the slowest kind."""
    rows = []
    noise = "2026-01-05 10:00:00.000 7 INFO nova.compute.manager [-] [instance: 1f] VM Resumed\n"
    for others in (0, 50):
        task = _TASK.read_text(encoding="utf-8") + "".join(repeat(noise, others))
        with (log := temporary_folder() / "tasks.log").open("w", encoding="utf-8") as file:
            while file.tell() < 1e9:
                file.write(task.replace("VM 100", f"VM {file.tell()}"))
        seconds, peak_bytes = _timed("import", log)
        log.unlink()
        rows.append(
            exact(
                f"`import` of 1 GB of Proxmox tasks, with {others} other lines to each, one run",
                "≤ 30 s, 200 MB",
                f"{seconds:.0f} s, {peak_bytes / 1e6:.0f} MB",
                seconds <= 30 and peak_bytes <= 200e6,
            )
        )
    return rows


def _trials(folder: Path, configurations: int) -> Path:
    lines = ["tunnel,channels,route,total_time_s,bytes_sent,downtime_limit_ms"]
    tunnels = ("none", "tls:aes256-gcm", "tls:aes128-gcm", "ssh:aes128-gcm", "ssh:aes128-ctr")
    for route, tunnel, channels in product(range(configurations // 20), tunnels, (1, 2, 4, 8)):
        sent = 2e9 * channels**0.5 * (2 if tunnel == "none" else 1)
        lines += [
            f"{tunnel},{channels},a->b{route},{seconds},{sent},300" for seconds in (9, 10, 11)
        ]
    (path := folder / f"trials-{configurations}.csv").write_text("\n".join(lines), encoding="utf-8")
    return path


def _survey(folder: Path, vms: int) -> Path:
    """Writes the list as `survey` would, with 25 VMs on each host."""
    seeded, rows = random.Random(1), []
    for number in range(vms):
        memory, rate = seeded.choice((2, 8, 32, 128)) * GIB, seeded.lognormvariate(2.5, 1.5) * MIB
        vm = VmReading(f"vm{number}", f"node{number // 25}", memory, memory // 2, 0)
        for window_s in (1, 2, 4, 8, 16):
            dirty = round(min(rate * window_s**0.7 * seeded.uniform(0.9, 1.1), memory // 2))
            rows.append(replace(vm, window_s=window_s, dirty_bytes=dirty, dirty_step_bytes=MIB))
    (path := folder / f"vms-{vms}.csv").write_text(as_csv(rows), encoding="utf-8")
    return path


def _timed(*arguments: str | Path) -> tuple[float, float]:
    """Returns the wall time, and the peak memory as GNU time gives it.

    A child of this process would count this process's own memory in its peak.
    """
    report, start = temporary_folder() / "peak", time.perf_counter()
    command = ["/usr/bin/time", "-q", "-f", "%M", "-o", report, SECMIG, *arguments]
    with (printed := report.with_name("output")).open("wb") as output:
        done = subprocess.run(command, stdout=output, check=False)
    # A no-go exits 1, and so does a crash, which prints nothing.
    if done.returncode > 1 or not printed.stat().st_size:
        done.check_returncode()
    return time.perf_counter() - start, 1024 * float(report.read_text(encoding="utf-8"))
