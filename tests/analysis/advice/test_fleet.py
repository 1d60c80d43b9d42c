import json
import random
import time

import pytest

from secmig.analysis.advice import vm_list
from secmig.analysis.advice.fleet import advise_fleet
from secmig.analysis.advice.platforms import platform
from secmig.analysis.sources import Sources
from secmig.analysis.trials import Trials
from secmig.records.errors import InputError
from secmig.records.units import MIB

SURVEY = (
    "vm,host,memory_bytes,used_bytes,local_disk_bytes,window_s,dirty_bytes,dirty_step_bytes,reason"
)


def surveyed(name, dirtied_mib=lambda window_s: 0, mib=1000, host="a", disk=""):
    """Its rows, with exact readings."""
    return [
        f"{name},{host},{mib * MIB},,{disk},{at},{round(min(dirtied_mib(at), mib) * MIB)},,"
        for at in (1, 2, 4, 8, 16)
    ]


@pytest.fixture
def plan(tmp_path, trial):
    def plan(lines, rows=None, link_mbit_s=10_000, limit_ms=300, on=None):
        (path := tmp_path / "vms.csv").write_text("\n".join([SURVEY, *lines]))
        sources = Sources(Trials(rows or [trial(), trial("none", 200)]))
        listing = vm_list.read(path, link_mbit_s, limit_ms)
        found = advise_fleet(sources, listing, on and platform(on)).document()
        return json.loads(json.dumps(found, allow_nan=False))

    return plan


def cores(count):
    """Each end takes one core for its 10.1 s."""
    ends = ("source", "destination")
    return {f"{end}_cores": count for end in ends} | {f"{end}_cpu_s": 10.1 for end in ends}


def test_each_vm_gets_a_verdict_or_null_and_what_it_needs(plan):
    lines = surveyed("calm", lambda at: 10 * at) + surveyed("busy", lambda at: 150 * at)
    calm, busy, unclear = plan(lines + surveyed("unclear", lambda at: 80))["vms"]
    assert (calm["converges"], calm["needs"], calm["tunnel"]) == (True, [], "tls:aes256-gcm")
    assert calm["total_time_s"]["value"] == pytest.approx(1000 / 90, rel=0.01)
    assert (busy["converges"], busy["total_time_s"]["value"]) == (False, None)
    assert busy["needs"][0].startswith("about 3 channels, or a downtime limit of 12 s")
    assert (unclear["converges"], unclear["sure_downtime_ms"]) == (None, 890)
    assert "890 ms to be sure" in unclear["needs"][0]


@pytest.mark.parametrize("power", [0, 0.3, 0.7, 1])
def test_the_sure_limit_makes_even_the_slow_end_converge(plan, power):
    lines = surveyed("db", lambda at: 120 * at**power)
    (first,) = plan(lines)["vms"]
    (again,) = plan(lines, limit_ms=first["sure_downtime_ms"])["vms"]
    assert not first["converges"]
    assert (again["converges"], again["marginal"], again["needs"]) == (True, False, [])


def test_a_drain_runs_as_many_at_once_as_the_cores_allow(plan, trial):
    lines = [line for n in range(12) for line in surveyed(n)]
    for count in (1, 3):
        drain = plan(lines, [trial(**cores(count))])["drain"]
        assert (drain["concurrent"], drain["limit"]) == (count, "cpu")
        assert drain["total_time_s"]["value"] == pytest.approx(120 / count)


def test_a_full_link_gains_nothing_from_more_at_once_or_from_plaintext(plan):
    drain = plan(surveyed("x") + surveyed("y"), link_mbit_s=100)["drain"]
    assert (drain["concurrent"], drain["limit"]) == (1, "link")
    assert drain["total_time_s"]["value"] == pytest.approx(2000 * MIB / 11.955e6, rel=1e-3)
    assert drain["plain_total_time_s"]["value"] == drain["total_time_s"]["value"]


def test_the_longest_goes_first_and_the_others_fill_the_time_beside_it(plan):
    drain = plan(surveyed("x") + surveyed("y") + surveyed("big", mib=2000))["drain"]
    assert (drain["concurrent"], drain["order"]) == (2, ["big", "x", "y"])
    times_s = [drain[name]["value"] for name in ("total_time_s", "plain_total_time_s")]
    assert times_s == pytest.approx([20, 10])


def test_no_vm_is_starved_of_the_throughput_that_it_needs(plan):
    idle = [line for n in range(6) for line in surveyed(n)]
    assert plan(idle, link_mbit_s=1400)["drain"]["concurrent"] == 2
    drain = plan(idle + surveyed("hot", lambda at: 85 * at, 1500), link_mbit_s=1400)["drain"]
    assert (drain["concurrent"], drain["limit"]) == (1, "convergence")


def test_a_vm_that_never_finishes_leaves_its_host_only_an_assisted_time(plan):
    drain = plan(surveyed("calm") + surveyed("busy", lambda at: 900 * at, host="b"))["drain"]
    assert (drain["host"], drain["total_time_s"]["value"], drain["assisted"]) == (
        "b",
        None,
        ["busy"],
    )
    assert drain["assisted_total_time_s"]["value"] == pytest.approx(20)
    assert drain["hosts"][0]["total_time_s"]["value"] == pytest.approx(10)


def test_what_was_not_measured_is_named_and_bounds_no_drain(plan):
    missing = ["off,a,1073741824,,,,,,it is paused", ",b,,,,,,,no route to host"]
    found = plan(surveyed("web") + missing)
    assert [(x["vm"], x["converges"], x["reason"]) for x in found["vms"]] == [
        ("web", True, None),
        ("off", None, "it is paused"),
    ]
    here, there = found["drain"]["hosts"]
    assert (here["left_out"], here["total_time_s"]["high"]) == (["off"], None)
    assert (there["host"], there["reason"]) == ("b", "no route to host")
    with pytest.raises(InputError, match="off: it is paused; b: no route"):
        plan(missing)


def test_one_large_vm_steers_the_whole_list_clear_of_the_rekey_crash(plan, trial):
    lines = surveyed("hot", lambda at: 20 * at) + surveyed("large", mib=64_000)
    found = plan(lines, [trial(), trial(channels=2)])
    assert (found["hardest"]["vm"], found["recommended"]["channels"]) == ("hot", 2)


def test_local_disks_get_the_option_that_copies_them_on_the_migration_network(plan):
    found = plan(surveyed("web") + surveyed("db", disk=2000 * MIB), on="libvirt")
    assert [each["total_time_s"]["value"] for each in found["vms"]] == pytest.approx([10, 30])
    assert '--migrate-disks="$COPY_DISKS"' in found["settings"]


def test_without_a_safe_tunnel_no_vm_is_promised_anything(plan, trial):
    found = plan(surveyed("web"), [trial("none")])
    assert (found["vms"][0]["converges"], found["drain"]["concurrent"]) == (None, None)


def test_a_thousand_vms_take_seconds(plan, trial):
    chance, lines = random.Random(1), []
    for n in range(1000):
        rate, power = chance.uniform(0, 300), chance.random()
        lines += surveyed(
            n, lambda at, a=rate, b=power: a * at**b, chance.randint(512, 65536), n % 20
        )
    rows = [
        trial(name, 200 * n, channels=n) for name in ("none", "tls:aes256-gcm") for n in (1, 2, 4)
    ]
    started_s = time.process_time()
    assert len(plan(lines, rows, 25_000)["vms"]) == 1000
    assert time.process_time() - started_s < 5


def test_a_large_vm_that_is_not_the_hardest_is_warned_off_postcopy(plan, trial):
    rows, hot = [trial(channels=2)], surveyed("hot", lambda at: 20 * at)
    assert "post-copy" not in " ".join(plan(hot, rows)["warnings"])
    for other in (surveyed("large", mib=64_000), surveyed("unclear", lambda at: 80)):
        found = plan(hot + other, rows)
        assert "Do not use post-copy" in " ".join(found["warnings"] + found["remedies"])


def test_no_row_is_promised_channels_that_were_measured_and_fail(plan, trial):
    lines = surveyed("busy", lambda at: 150 * at)
    (busy,) = plan(lines, [trial(channels=2), trial(channels=8)])["vms"]
    assert busy["needs"][0] == "a downtime limit of 12 s, or auto-converge"
    (busy,) = plan(lines, [trial(), trial(channels=8)])["vms"]
    assert "channels and more free cores" in busy["needs"][0]


def test_a_vm_that_no_limit_can_finish_is_in_no_drain(plan):
    lines = surveyed("calm") + surveyed("huge", lambda at: 900 * at, 500_000)
    drain = plan(lines)["drain"]
    assert (drain["stuck"], drain["assisted"], drain["order"]) == (["huge"], [], ["calm"])
    assert drain["total_time_s"]["value"] is None
    assert drain["assisted_total_time_s"]["value"] == pytest.approx(10)
