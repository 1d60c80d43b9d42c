"""Targets for `secmig audit`: it adds little time, and its capture keeps up at little cost."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from statistics import fmean

import psutil

from bench.targets import Row, at_most, exact, interleaved, judged, mean, paired_ratio
from bench.throughput import guestless_for
from bench.trials import plan_of, study_text, temporary_folder
from secmig.audit.capture.traffic import Traffic
from secmig.audit.capture.watch import sudo_rule
from secmig.audit.markers import new_markers
from secmig.audit.watcher import capturing_on
from secmig.hosts.profiles import SshProfile
from secmig.hosts.route import Route
from secmig.hosts.ssh import SshHost
from secmig.migration import outcome
from secmig.migration.throughput.trial import migrate_guestless
from secmig.records.units import GIB
from secmig.study.rig import open_rig
from tests.sites.site import TLS, Site, on_lab_hosts

REPEATS = 6
SIZE_GIB = 4
TCPDUMP = "tcpdump -i eth0 -p -n -s 0 -B 262144 -w /dev/null"

Watcher = Callable[[], AbstractContextManager[object]]


def measure() -> list[Row]:
    with on_lab_hosts() as site:
        with site.libvirt_vm(with_disk=True):
            _allow_capture(site, "ops")
            rows = [_added_time(site, user) for user in ("root", "ops")]
        return [*rows, *_capture(Route(*site.hosts.values()))]


def _allow_capture(site: Site, user: str) -> None:
    for name, host in site.hosts.items():
        site.add_user(host, user)
        login = SshHost(name, None, SshProfile(f"{user}@{name}", site.config))
        with login.connected(site.config.parent):
            host.feed(["tee", "/etc/sudoers.d/secmig"], sudo_rule(login) + "\n")


def _added_time(site: Site, user: str) -> Row:
    added_s = []
    for _ in range(REPEATS):
        started_at, command = time.monotonic(), site.virsh_migrate(*TLS, "--copy-storage-all")
        _, found = site.audit(command, temporary_folder(), "--disk", user=user)
        added_s.append(time.monotonic() - started_at - found["total_time_s"])
    way = "as root" if user == "root" else "through sudo and tcpdump"
    what = f"Time that `secmig audit --disk` adds to its command, {way}"
    return judged(what, mean(added_s), at_most(15), ".1f", "s")


def _capture(route: Route) -> list[Row]:
    """Compares the CPU that each watcher adds to the whole machine, the kernel's share included."""
    with open_rig(plan_of(study_text({})).study) as rig:
        asked = guestless_for(rig, "none", size=f"{SIZE_GIB}GiB", channels=2)
    asked, hosts = dataclasses.replace(asked, route=route), (route.source, route.destination)
    seen: list[Traffic] = []

    @contextmanager
    def secmig() -> Iterator[None]:
        peers = {host: {other.address} for host, other in zip(hosts, hosts[::-1], strict=True)}
        with capturing_on(peers, new_markers(), None) as captures:
            for capture in captures:
                capture.begin()
            yield
            seen.extend(capture.finish() for capture in captures)

    @contextmanager
    def tcpdump() -> Iterator[None]:
        with hosts[0].spawn(TCPDUMP.split()) as one, hosts[1].spawn(TCPDUMP.split()) as other:
            for process in (one, other):
                process.expect("listening on", 10)
            yield

    rates: dict[Watcher, list[float]] = {nullcontext: [], secmig: [], tcpdump: []}

    def cpu_s(watcher: Watcher) -> float:
        before_s = _machine_cpu_s()
        moved = outcome.of_throughput(migrate_guestless(asked, watcher))
        rates[watcher].append(moved.metrics["bandwidth_mbit_s"])
        return _machine_cpu_s() - before_s

    bare, ours, theirs = interleaved(2 * REPEATS, *(partial(cpu_s, each) for each in rates))
    added = [[total_s - fmean(bare) for total_s in side] for side in (ours, theirs)]
    per_gib = [f"{fmean(side) / SIZE_GIB / len(hosts):.2f}" for side in added]
    lost_bytes = sum(GIB if traffic.lost_bytes is None else traffic.lost_bytes for traffic in seen)
    return [
        exact(
            f"Bytes that its two captures missed, in {len(ours)} plain transfers of {SIZE_GIB} GiB",
            "0",
            f"{lost_bytes:,}; at {fmean(rates[secmig]):,.0f} Mbit/s, on cores that reach "
            f"{fmean(rates[nullcontext]):,.0f} without them",
            not lost_bytes,
        ),
        judged(
            "CPU that its capture adds ÷ what `tcpdump -w /dev/null` adds",
            paired_ratio(*added),
            at_most(1.5),
            ".2f",
            note=f"{per_gib[0]} against {per_gib[1]} s/GiB",
        ),
    ]


def _machine_cpu_s() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq
