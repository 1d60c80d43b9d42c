"""Invented records with known answers. They test the analysis, and measure nothing."""

import random
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from secmig.analysis.load.frames import typed
from secmig.analysis.stats.cells import prepared
from secmig.records.run_folder import Manifest, Provenance, RunFolder
from secmig.records.trial import Sample, Series, Trial
from secmig.records.units import MIB

REFERENCE = Path(__file__).parent
THESIS = REFERENCE / "xen-kvm-ciphers-2014.csv"
#: How much longer a migration takes through each tunnel.
VERIFIED = {"verified": True}
COSTS = {
    "none": 1.0,
    "ssh:aes128-cbc": 1.25,
    "ssh:3des-cbc": 5.0,
    "tls:aes256-gcm": 1.1,
    "stunnel:aes256-gcm": 1.4,
}
ROUTES = {"fast->fast": 1.0, "fast->slow": 1.6, "slow->fast": 1.9}


def trials(*rows: dict) -> pd.DataFrame:
    rows = [{"outcome": "completed", "run": "r", **row} for row in rows]
    return prepared(typed(pd.DataFrame(rows, dtype=object)))


def record(kind: str, number: int, factors: dict, metrics: dict, **notes) -> Trial:
    fields = {"outcome": "completed", "reason": None, "repeat": 1, "emulated": True} | notes
    started = "2026-01-01T00:00:00+00:00"
    return Trial(
        trial=f"t{number}", kind=kind, started=started, factors=factors, metrics=metrics, **fields
    )


def folder(
    path: Path,
    records: Iterable[Trial],
    run: str = "r",
    cpu: str = "Model A",
    host_type: str = "lab",
) -> Path:
    records = list(records)
    manifest = Manifest(
        run=run,
        study="invented",
        description="Invented figures",
        kind=records[0].kind if records else "migration",
        repeats=max((each.repeat for each in records), default=1),
        fingerprint="0",
        secmig_version="0",
        started="2026-01-01T00:00:00+00:00",
        command="secmig run invented --out here",
    )
    target = RunFolder(path)
    with target.writing(manifest, ""):
        for name, share in (("fast", 100), ("slow", 50)):
            target.add_provenance(
                Provenance(
                    host=name,
                    type=host_type,
                    cpu=cpu,
                    cores=2,
                    memory_bytes=4096 * MIB,
                    kernel="6.12",
                    versions={"qemu": "10.0"},
                    limits={"cpu_pct": share, "aes_ni": name == "fast"},
                )
            )
    # In one write, since add_trial waits for the disk after each record.
    (path / "trials.jsonl").write_text("".join(each.model_dump_json() + "\n" for each in records))
    (path / "series").mkdir()
    for each in records:
        if each.metrics.get("total_time_s") and each.repeat == 1:
            (path / "series" / f"{each.trial}.json").write_text(_series(each).model_dump_json())
    return path


def migrations(
    tunnels: Sequence[str] = tuple(COSTS)[:3],
    modes: Sequence[str] = ("precopy", "postcopy"),
    routes: Sequence[str] = tuple(ROUTES),
    workloads: Sequence[str] = ("memory-write", "netperf-in", "stress-ng-cpu"),
    memories: Sequence[int] = (256,),
    repeats: int = 1,
    slowdown: float = 1.0,
) -> list[Trial]:
    """Under writes, pre-copy through 3DES does not converge."""
    chance = random.Random(1)
    found = []
    for repeat, mode, tunnel, route, workload, memory in product(
        range(1, repeats + 1), modes, tunnels, routes, workloads, memories
    ):
        writes, pre = workload == "memory-write", mode == "precopy"
        stuck = pre and writes and "3des" in tunnel
        sent = memory * MIB * (3 if stuck else 1) // 2
        seconds = (
            sent / 110e6 * COSTS[tunnel] * ROUTES[route] * slowdown * chance.uniform(0.98, 1.02)
        )
        stall = (120 * COSTS[tunnel] if pre else 30) * chance.uniform(0.9, 1.1)
        factors = {
            "hypervisor": "tcg",
            "driver": "qmp",
            "mode": mode,
            "tunnel": tunnel,
            "route": route,
            "link_mbit_s": 1000.0,
            "downtime_limit_ms": 300.0 if pre else None,
            "memory_bytes": memory * MIB,
            "workload": workload,
            "working_set_bytes": 16 * MIB if writes else None,
        }
        metrics = {
            "total_time_s": seconds,
            "downtime_observed_ms": None if stuck else stall,
            "downtime_reported_ms": None if stuck else 0.8 * stall,
            "downtime_expected_ms": 280.0 if pre else None,
            "bytes_sent": sent,
            "bandwidth_mbit_s": sent * 8e-6 / seconds,
            "pages_sent": sent // 4096,
            "rounds": 8 if stuck else 3,
            "network_faults": None
            if pre
            else round(100 * ROUTES[route] * chance.uniform(0.9, 1.1)),
            "source_cpu_s": seconds * (1 - 0.7 / COSTS[tunnel]),
            "source_tunnel_cpu_s": seconds * 1.1 * (1 - 1 / COSTS[tunnel]),
            "destination_cpu_s": seconds * 0.3,
            "source_throttled_s": seconds * 0.4 * route.startswith("slow"),
            "workload_slowdown_pct": chance.uniform(10, 20) * (1 if pre else 3),
            "work_lost_s": seconds * 0.2,
            "workload_unit": "bytes",
            "memory_verified": None if stuck else True,
            "cipher_seen": None,
        }
        for window, share in (("before", 1), ("during", 0.6), ("after", 0.9)):
            metrics[f"workload_{window}_per_s"] = 50 * MIB * share * chance.uniform(0.9, 1.1)
            metrics[f"workload_cpu_{window}_pct"] = 99 * share
        notes = {"outcome": "not-converged", "reason": "remaining memory stopped shrinking"}
        found.append(
            record(
                "migration", len(found), factors, metrics, repeat=repeat, **(notes if stuck else {})
            )
        )
    return found


def ciphers(sizes: Sequence[int] = (8, 16, 32), repeats: int = 2) -> list[Trial]:
    """Time is proportional to size, and four times native under TCG."""
    chance = random.Random(2)
    speeds = {
        ("aes", 128): 400,
        ("aes", 256): 300,
        ("3des", 192): 20,
        ("rsa", 1024): 2,
        ("rsa", 2048): 1,
    }
    found = []
    for repeat, hypervisor, (algorithm, bits), size in product(
        range(1, repeats + 1), ("native", "tcg"), speeds, sizes
    ):
        seconds = size / speeds[algorithm, bits] * (4 if hypervisor == "tcg" else 1)
        factors = {"hypervisor": hypervisor, "host": "fast", "algorithm": algorithm}
        factors |= {"key_bits": bits, "size_bytes": size * MIB}
        metrics = VERIFIED | {"library_version": "3.20"}
        for way in ("encrypt", "decrypt"):
            metrics[f"{way}_time_s"] = seconds * chance.uniform(0.98, 1.02)
            metrics[f"{way}_cpu_pct"] = chance.uniform(90, 99)
        found.append(
            record(
                "crypto", len(found), factors, metrics, repeat=repeat, emulated=hypervisor == "tcg"
            )
        )
    return found


def requests(repeats: int = 5) -> list[Trial]:
    """A long key makes everything five times slower, and each client adds as much again."""
    chance = random.Random(3)
    setup = [("setup", None, bits, clients, None) for bits in (1024, 2048) for clients in (1, 5)]
    served = [
        ("request", algorithm, 2048 if algorithm == "rsa" else None, clients, count)
        for algorithm, clients, count in product(("aes", "rsa"), (1, 5), (1, 10))
    ]
    found = []
    for repeat, (phase, algorithm, bits, clients, count) in product(
        range(1, repeats + 1), setup + served
    ):
        factors = {"hypervisor": "tcg", "host": "fast", "phase": phase, "algorithm": algorithm}
        factors |= {"key_bits": bits, "clients": clients, "requests": count}
        base = (5 if bits == 2048 else 1) * clients * (count or 1)
        times = {"rt1_ms": 1, "rt2_ms": 2, "rt3_ms": 3, "overall_ms": 40}
        times |= {"key_generation_ms": 30, "signature_ms": 2} if phase == "setup" else {}
        metrics = {
            name: base * part * chance.lognormvariate(0, 0.1) for name, part in times.items()
        }
        found.append(record("rpc", len(found), factors, metrics | VERIFIED, repeat=repeat))
    return found


def baselines(repeats: int = 3) -> list[Trial]:
    """KVM is within 3% of native, except through an e1000."""
    chance = random.Random(4)
    results = {
        "pi": {"pi_time_s": 10},
        "stream": {
            f"stream_{kernel}_bytes_per_s": 9e9 for kernel in ("copy", "scale", "add", "triad")
        },
        "iperf": {"iperf_sent_mbit_s": 940, "iperf_received_mbit_s": 930},
    }
    found = []
    for repeat, hypervisor, benchmark in product(range(1, repeats + 1), ("native", "kvm"), results):
        routed = hypervisor == "kvm" and benchmark == "iperf"
        for nic in ("e1000", "virtio") if routed else (None,):
            factors = {"hypervisor": hypervisor, "host": "fast", "benchmark": benchmark, "nic": nic}
            share = 0.2 if nic == "e1000" else 1
            metrics = {
                name: value * share * chance.uniform(0.99, 1.01)
                for name, value in results[benchmark].items()
            } | VERIFIED
            found.append(
                record("platform", len(found), factors, metrics, repeat=repeat, emulated=False)
            )
    return found


def _series(trial: Trial) -> Series:
    seconds, rounds = trial.metrics["total_time_s"], trial.metrics.get("rounds") or 1
    done = trial.outcome == "completed"
    left = [max(256 * MIB // 8**index, 0 if done else 16 * MIB) for index in range(rounds)]
    work, progress = 0, []
    for step in range(-40, 200):
        work += round(
            (0 if done and 150 < step < 160 else 30 if 0 < step < 160 else 50) * MIB * seconds / 160
        )
        progress.append((step * seconds / 160, work))
    return Series(
        rounds=[
            Sample(time_s=index, round=index + 1, bytes_sent=0, remaining_bytes=size)
            for index, size in enumerate(left)
        ],
        progress=progress,
        switchover_s=seconds * 150 / 160 if done else None,
    )
