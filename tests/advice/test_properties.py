"""What must hold for any list of VMs, whatever kind of source the advice rests on."""

import csv
import random
from dataclasses import replace
from functools import cache

import pytest

from secmig.advice import vm_list
from secmig.advice.migrations import history, migrations
from secmig.advice.plan import make_plan
from secmig.advice.present import document
from secmig.advice.question import Question
from secmig.analysis.load.sources import read
from secmig.platforms.table import PLATFORMS
from secmig.records.units import GIB, MIB

TLS, SSH = "tls:aes256-gcm", "ssh:aes128-ctr"


def row(tunnel, gib, seconds, **columns):
    figures = {"bytes_sent": gib and round(gib * GIB), "total_time_s": seconds}
    return {"kind": "migration", "tunnel": tunnel, "outcome": "completed"} | figures | columns


SEEN = {"downtime_observed_ms": 90, "downtime_limit_ms": 300}
LOG = {"record_source": "log", "memory_bytes": 4 * GIB, "platform_time_s": 9}
PROXMOX = [row(SSH, 3, 18, vm="a", driver="proxmox", downtime_reported_ms=70, **LOG)]
DISK = {"disk_bytes": 8 * GIB, "disk_time_s": 100}
CEILING = [row(TLS, 4 * count**0.7, 8, kind="throughput", channels=count) for count in (1, 4)]
#: Each kind of source, and the platforms that can use it.
SOURCES = {
    "trials": ([row(TLS, 4, 8, **SEEN), row(TLS, 4, 9, **SEEN)], (None, "libvirt", "nova")),
    "two links": (
        [row(TLS, 1, 9.5, link_mbit_s=1000, **SEEN), row(TLS, 1, 10, link_mbit_s=10_000, **SEEN)],
        (None, "libvirt"),
    ),
    "compressed": (
        [row(TLS, 1, 9, compression="zstd", size_bytes=4 * GIB, link_mbit_s=1000, **SEEN)],
        (None, "libvirt"),
    ),
    "xen": ([row(SSH, 2, 10, hypervisor="xen", **SEEN)], (None,)),
    "ceiling": (CEILING, (None, "libvirt", "nova")),
    "proxmox": (PROXMOX, (None, "proxmox")),
    "slow disk": (
        [PROXMOX[0] | {"total_time_s": 118, "platform_time_s": 109} | DISK, *CEILING],
        (None, "proxmox", "libvirt"),
    ),
    "nova": (
        [row(TLS, 5, 21, vm="a", driver="nova", **LOG | SEEN), row(TLS, 3, 16, vm="b", **LOG)],
        (None, "nova"),
    ),
    "durations": (
        [
            row(TLS, None, 6 + 2.5 * gib, vm=vm, memory_bytes=gib * GIB)
            for vm, gib in (("a", 4), ("b", 8))
        ],
        (None, "libvirt"),
    ),
    "log and ceiling": ([row(TLS, 3, 18, vm="a", **LOG), *CEILING], (None, "libvirt")),
}


def saved(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for own in rows for key in own}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def invented(chance, platforms):
    vms = [
        {
            "vm": name,
            "host": chance.choice("hhi"),
            "memory_bytes": round(GIB * chance.lognormvariate(2, 1.2)) + GIB,
            "local_disk_bytes": chance.choice([0, 0, 20 * GIB]),
            "dirty_rate_bytes_per_s": round(MIB * chance.lognormvariate(3.5, 1.5)),
            "working_set_bytes": chance.choice([64 * MIB, 512 * MIB, GIB]),
        }
        for name in "abcd"[: chance.randint(1, 4)]
    ]
    platform = PLATFORMS.get(chance.choice(platforms))
    link_mbit_s, pause_ms = chance.choice([500, 1000, 10_000]), chance.choice([None, None, 1000])
    return vms, Question(link_mbit_s, pause_ms, platform)


def harder(chance, vms, question):
    """Yields the same question with one thing made worse."""
    factor, place = chance.choice([1.2, 2, 5]), chance.randrange(len(vms))
    for column in ("memory_bytes", "local_disk_bytes", "dirty_rate_bytes_per_s"):
        changed = vms[place] | {column: round(factor * vms[place][column]) or 8 * GIB}
        yield [*vms[:place], changed, *vms[place + 1 :]], question
    yield vms, replace(question, link_mbit_s=question.link_mbit_s / factor)


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("properties")

    @cache
    def loaded(kind):
        sources = read([saved(folder / "sources.csv", SOURCES[kind][0])])
        return sources, migrations(sources)

    def plan(kind, vms, question):
        sources, table = loaded(kind)
        listed = vm_list.read(saved(folder / "vms.csv", vms), history(table), None)
        return make_plan(sources, table, listed, question)

    return plan


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", SOURCES)
def test_every_vm_is_listed_and_none_outruns_the_link(planner, kind, seed):
    vms, question = invented(random.Random(f"{kind}{seed}"), SOURCES[kind][1])
    found = document._document(planner(kind, vms, question))
    assert [vm["vm"] for vm in found["vms"]] == [vm["vm"] for vm in vms]
    bytes_per_s = question.link_mbit_s * 1e6 / 8
    least_s = {vm["vm"]: (vm["memory_bytes"] + vm["local_disk_bytes"]) / bytes_per_s for vm in vms}
    for vm in found["vms"]:
        assert vm["total_time_s"].low is None or vm["total_time_s"].low >= least_s[vm["vm"]] - 1e-6
    for host in found["drain"]["hosts"]:
        low_s = host["assisted_total_time_s"].low or 0
        assert low_s >= sum(least_s[name] for name in host["order"]) - 1e-6


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", SOURCES)
def test_a_harder_question_never_gets_a_better_answer(planner, kind, seed):
    """The window is the tightest in which the harder question is a go, or else is undecided."""
    chance = random.Random(f"{kind}{seed}")
    vms, question = invented(chance, SOURCES[kind][1])
    for harder_vms, harder_question in harder(chance, vms, question):
        plan = planner(kind, harder_vms, harder_question)
        times_s = [host.total_time_s(host.schedule) for host in plan.hosts]
        window_s = 1.001 * max(time_s.high or time_s.value or 1e6 for time_s in times_s)
        worse = planner(kind, harder_vms, replace(harder_question, window_s=window_s))
        better = planner(kind, vms, replace(question, window_s=window_s))
        assert better.verdict() <= worse.verdict(), (harder_vms, harder_question, window_s)
