"""Any cell that `plan` accepts completes."""

import random

import pytest

from secmig.records.errors import InputError
from secmig.records.units import MIB
from support.lab import plan_of, run_one, small_plan, toml

#: Each of these once got past `plan`, and then failed, hung or was recorded wrongly.
ODD = {
    "slow writer": ({"dirty_rate": "16KiB/s"}, None),
    "stress-ng without room": (
        {"workload": "stress-ng-vm", "working_set": "150MiB", "mode": "postcopy"},
        "raise `memory`",
    ),
    "cipher without room": (
        {"workload": "crypto", "memory": "128MiB", "fill": "34MiB"},
        "raise `memory`",
    ),
    "no fill": ({"workload": "memory-read", "working_set": "128MiB", "fill": "0%"}, None),
    "compressed cut": (
        {"tunnel": "ssh:aes128-gcm", "compression": "zstd", "fill_kind": "text", "fault": "cut"},
        None,
    ),
    "cut after convergence": (
        {"tunnel": "relay", "mode": "postcopy", "postcopy_after_rounds": 1, "fault": "cut"},
        "no post-copy to cut",
    ),
    "no such CPU": ({"cpu_model": "Skylake"}, "Skylake-Client"),
    "32-bit CPU": ({"cpu_model": "pentium3"}, "64-bit"),
    "channels in libvirt's tunnel": (
        {"driver": "libvirt", "tunnel": "libvirt:default", "channels": 2},
        "no channels",
    ),
    "channels in post-copy": ({"mode": "postcopy", "channels": 2}, "QEMU 10.0 cannot"),
    "almost no writer": ({"dirty_rate": "1B/s"}, "less than a page"),
}

#: The usual level comes first, and is drawn as often as all the others.
LEVELS = {
    "driver": ["qmp", "qmp", "libvirt"],
    "mode": ["precopy", "postcopy"],
    "postcopy_after_rounds": [0, 1, 3],
    "tunnel": ["relay", "none", "ssh:aes128-gcm", "stunnel:null", "tls:default", "libvirt:default"],
    "route": ["fast->fast", "slow->local"],
    "link": ["1Gbit", "300Mbit", "unlimited"],
    "downtime_limit": ["2s", "60s"],
    "channels": [1, 1, 3],
    "compression": ["none", "none", "zstd", "xbzrle"],
    "auto_converge": [False, True],
    "postcopy_preempt": [False, True],
    "concurrent": [1, 1, 1, 2],
    "fault": ["none", "cut"],
    "memory": ["128MiB", "160MiB"],
    "vcpus": [1, 1, 2],
    "cpu_model": ["host", "host-no-aes", "qemu64", "Nehalem"],
    "fill": ["0%", "10MiB", "34MiB"],
    "fill_kind": ["random", "text"],
    "workload": ["memory-write", "idle", "memory-read", "netperf-out", "stress-ng-vm", "crypto"],
    "working_set": ["4KiB", "2MiB", "30MiB"],
    "dirty_rate": ["unlimited", "4KiB/s", "20MiB/s"],
}


def odd_plan(levels):
    settings = {"timeout": "60s", "window_before": "500ms", "window_after": "500ms"}
    matrix = {"hypervisor": "tcg", "working_set": "4MiB"} | levels
    return plan_of(toml(matrix, repeats=1, audit=False, **settings))


def random_plan(seed):
    """The first random cell that `plan` accepts."""
    chance = random.Random(seed)
    while True:
        levels = {
            factor: chance.choice(levels[1:]) if chance.random() < 0.5 else levels[0]
            for factor, levels in LEVELS.items()
        }
        try:
            if (plan := small_plan(**levels)).runnable:
                return plan
        except InputError:
            continue


@pytest.mark.parametrize("name", ODD)
def test_plan_refuses_an_odd_cell_with_its_cause_or_accepts_it(name):
    levels, cause = ODD[name]
    (cell,) = odd_plan(levels).cells
    assert cause in cell.unsupported if cause else cell.unsupported is None


def test_fill_is_recorded_as_what_the_guest_holds():
    (cell,) = odd_plan(ODD["no fill"][0]).cells
    assert cell.levels["fill_bytes"] == 128 * MIB


@pytest.mark.lab
@pytest.mark.site
@pytest.mark.parametrize("name", [name for name, (_, cause) in ODD.items() if not cause])
def test_an_odd_cell_completes(rig, name):
    row = run_one(rig, odd_plan(ODD[name][0]))
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
    assert row.memory_checked_bytes == pytest.approx(row.fill_bytes, rel=0.02)


@pytest.mark.lab
@pytest.mark.site
@pytest.mark.parametrize("seed", range(8))
def test_a_random_cell_that_plan_accepts_completes(rig, seed):
    plan = random_plan(seed)
    row = run_one(rig, plan)
    assert (row.outcome, row.reason) == ("completed", None), dict(plan.cells[0].cell)
