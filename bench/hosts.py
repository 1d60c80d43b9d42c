"""Targets for the lab's `slow` host, and for the controller's own size."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import psutil

from bench.targets import Row, at_most, between, interleaved, judged, mean, paired_ratio
from bench.trials import plan_of, study_text, temporary_folder
from secmig.hosts.host import Host
from secmig.hosts.profiles import Virtualization
from secmig.records.errors import SecmigError
from secmig.study.file import read_study
from secmig.study.rig import open_rig

GNUTLS_SPEED = Path(__file__).with_name("gnutls_speed.py")
#: AES in software is several times slower than this share of AES-NI's speed would be.
WITHOUT_AES_NI = 0.33
CPU_PAIRS, AES_PAIRS, SMOKE_REPEATS = 8, 4, 3


def _openssl(host: Host, *options: str) -> float:
    speed = ["openssl", "speed", "-seconds", "2", "-bytes", "16384", *options]
    return 1000 * float(host.run(speed).split()[-1].rstrip("k"))


def _two_processes(host: Host) -> float:
    """Two, as with QEMU and its tunnel, on a cipher that no CPU accelerates."""
    return _openssl(host, "-elapsed", "-multi", "2", "-evp", "des-ede3-cbc")


AES_SPEEDS: dict[str, Callable[[Host], float]] = {
    "OpenSSL": lambda host: _openssl(host, "-evp", "aes-128-gcm"),
    "GnuTLS": lambda host: float(host.run(["python3", "-c", GNUTLS_SPEED.read_text()])),
}


def paper() -> list[Row]:
    """Hu et al.'s slow host took 1.82 times as long as their fast one over the same work."""
    with open_rig(read_study("hu-findings")) as rig:
        slow, fast = (rig.fleet.host(name, Virtualization.PLAIN) for name in ("slow", "fast"))
        speeds = interleaved(CPU_PAIRS, lambda: _two_processes(fast), lambda: _two_processes(slow))
    what = f"Time on `slow` ÷ `fast` in `hu-findings`, two processes, {CPU_PAIRS} pairs"
    return [judged(what, paired_ratio(*speeds), between(1.7, 1.95), ".2f")]


def measure() -> list[Row]:
    with open_rig(plan_of(study_text({})).study) as rig:
        slow, fast = (rig.fleet.host(name, Virtualization.PLAIN) for name in ("slow", "fast"))

        def on_both(speed: Callable[[Host], float], pairs: int) -> list[list[float]]:
            return interleaved(pairs, lambda: speed(slow), lambda: speed(fast))

        cpu = paired_ratio(*on_both(_two_processes, CPU_PAIRS))
        aes = {library: on_both(speed, AES_PAIRS) for library, speed in AES_SPEEDS.items()}
    peak_mb = mean([_controller_peak_mb() for _ in range(SMOKE_REPEATS)])
    return [
        judged("CPU of `slow` ÷ `fast`, two processes", cpu, between(0.4, 0.6), ".2f"),
        *(
            judged(
                f"No AES-NI on `slow`: its AES-128-GCM for each CPU second ÷ `fast`'s, {library}",
                paired_ratio(without, accelerated),
                at_most(WITHOUT_AES_NI),
                note=f"{fmean(without) / 1e6:.0f} against {fmean(accelerated) / 1e6:.0f} MB/s",
            )
            for library, (without, accelerated) in aes.items()
        ),
        judged(
            "The controller's peak memory in `smoke`, report included",
            peak_mb,
            at_most(300),
            ".0f",
            "MB",
        ),
    ]


def _controller_peak_mb() -> float:
    command = [
        Path(sys.executable).with_name("secmig"),
        "run",
        "smoke",
        "--out",
        temporary_folder(),
    ]
    run = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak_kib = 0
    while True:
        try:
            status = run.wait(0.1)
            break
        except psutil.TimeoutExpired:
            fields = Path(f"/proc/{run.pid}/status").read_text().partition("VmHWM:")[2].split()
            peak_kib = int(fields[0]) if fields else peak_kib
    if status:
        raise SecmigError(f"`secmig run smoke` ended with status {status}")
    return peak_kib * 1024 / 1e6
