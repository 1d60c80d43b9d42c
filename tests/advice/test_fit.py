"""Each cost is planted in invented moves, and has to come back."""

import json
import random
from pathlib import Path

import pytest
from pytest import approx

from secmig.records.errors import InputError
from secmig.records.units import GIB, MIB

TLS = "tls:aes256-gcm"
LIST = "vm,memory,dirty_rate"


def move(vm="old", seconds=14, mib=1000, **columns):
    return {"vm": vm, "tunnel": TLS, "total_time_s": seconds, "bytes_sent": mib * MIB} | columns


def test_fixed_time_rate_and_scan_are_told_apart_despite_outliers(ask):
    chance, moves = random.Random(1), []
    for number in range(200):
        mib, zero_gib = chance.uniform(500, 8000), chance.uniform(0, 60)
        seconds = (7 + mib / 400 + zero_gib / 3) * chance.gauss(1, 0.03) * (3 if number < 9 else 1)
        moves.append(move(number, seconds, round(mib), zero_pages=round(zero_gib * GIB / 4096)))
    found = ask(*moves, vms=[f"{LIST},used", "new,94GiB,0,4GiB"])["recommended"]
    costs = found["startup_s"], found["throughput"]["bytes_per_s"], found["zero_scan_s"]
    assert costs == approx((7, 400 * MIB, 30), rel=0.06)


def test_sizes_come_from_the_list_when_the_log_has_only_durations(ask):
    moves = [{"vm": "a", "total_time_s": 16}, {"vm": "b", "total_time_s": 26}]
    found = ask(*moves, vms=[LIST, "a,4GiB,0", "b,8GiB,0", "c,16GiB,0"])["vms"]
    assert [each["total_time_s"]["value"] for each in found] == approx([16, 26, 46], rel=0.01)
    assert [each["rests_on"] for each in found] == ["own-moves", "own-moves", "moves"]


def test_real_moves_outrank_a_ceiling_and_lend_it_their_fixed_time(trial, ask):
    ceilings = [trial(mib_s=900, kind="throughput", channels=count) for count in (1, 4)]
    found = ask(move(platform_time_s=4), *ceilings, dirty_rate="0MiB/s")
    rows = [
        (x["channels"], x["rests_on"], x["total_time_s"]["value"]) for x in found["predictions"]
    ]
    assert rows == [(1, "moves", approx(14)), (4, "ceiling", approx(4 + 10))]
    assert found["recommended"]["channels"] == 1


def test_a_ceiling_replaces_an_emulated_rate_and_keeps_its_switchover(trial, ask):
    ceiling = trial(mib_s=400, kind="throughput", downtime_observed_ms=None)
    (found,) = ask(trial(emulated=True), ceiling)["predictions"]
    assert (found["throughput"]["bytes_per_s"], found["switchover_ms"]) == approx((400 * MIB, 50))


def test_a_ceiling_gains_the_platforms_usual_fixed_time(trial, ask):
    ceiling = trial(kind="throughput", zero_scan_bytes_per_s=2 * GIB)
    found = ask(ceiling, vms=[f"{LIST},used", "a,62440MiB,0,1000MiB"], on="nova")["vms"]
    assert found[0]["total_time_s"]["value"] == approx(7.5 + 10 + 30)


@pytest.mark.parametrize(
    ("mib_s", "tried", "link", "expected_mib_s", "limit"),
    [
        (300, None, "1Gbit", 114, "link"),
        (300, None, "10Gbit", 300, "tunnel"),
        (110, 1000, "10Gbit", 110, "unknown"),
        (110, 1000, "500Mbit", 56, "link"),
    ],
)
def test_a_rate_carries_over_to_another_link(trial, ask, mib_s, tried, link, expected_mib_s, limit):
    found = ask(trial(mib_s=mib_s, link_mbit_s=tried), link=link)["recommended"]["throughput"]
    assert (found["bytes_per_s"] / MIB, found["limit"]) == (approx(expected_mib_s, rel=0.01), limit)


def test_a_local_disk_goes_first_and_over_one_channel(trial, ask):
    found = ask(
        trial(), trial(mib_s=250, channels=4), vms=[f"{LIST},local_disk", "a,1000M,0,3000M"]
    )
    assert found["vms"][0]["total_time_s"]["value"] == approx(30 + 4)


def test_trials_that_moved_a_disk_do_not_show_the_rate_of_memory(trial, ask):
    with_disk = trial(mib_s=10, disk_tunnel="same", disk_bytes=GIB)
    assert ask(trial(), with_disk)["recommended"]["trials"] == 1
    with pytest.raises(InputError, match="with a disk"):
        ask(with_disk)


def test_xen_sends_zero_pages_and_stops_the_guest_after_five_rounds(trial, ask):
    xen = trial("ssh:aes128-gcm", hypervisor="xen", downtime_limit_ms=None, rounds=2)
    (vm,) = ask(xen, vms=[f"{LIST},used,working_set", "a,2000M,1G/s,500M,100M"])["vms"]
    assert (vm["converges"], vm["total_time_s"]["value"]) == (False, approx(20 + 5))
    assert vm["downtime_ms"]["value"] == approx(1050)


@pytest.mark.parametrize(
    ("line", "seconds", "disagrees"),
    [
        ("db,1000MiB,0,,", 14, False),
        ("db,1000MiB,0,100MiB,", 14, True),
        ("db,3000MiB,0,,", 34, True),
        ("db,1000MiB,0,,500MiB", 19, True),
        ("db,1000MiB,unlimited,,", None, True),
    ],
)
def test_the_worse_of_a_past_move_and_the_list_is_taken(ask, line, seconds, disagrees):
    (vm,) = ask(move("DB", platform_time_s=4), vms=[f"{LIST},used,local_disk", line])["vms"]
    assert (vm["total_time_s"]["value"], bool(vm["disagreements"])) == (approx(seconds), disagrees)
    assert (vm["past_times_s"], vm["rests_on"]) == ([14], "own-moves")


def test_a_disk_that_a_vm_last_copied_is_counted(ask):
    rows = move(), move("db", 44, disk_bytes=3000 * MIB)
    (vm,) = ask(*rows, vms=[LIST, "db,1000MiB,0"])["vms"]
    assert (vm["total_time_s"]["value"], bool(vm["disagreements"])) == (approx(4 * 14), True)


def test_a_move_that_did_not_converge_outranks_a_calm_reading(ask):
    stalled = move("db", 100, 10_000, outcome="not-converged", remaining_bytes=200 * MIB)
    db, web = ask(stalled, vms=[LIST, "db,1000MiB,1MiB/s", "web,1000MiB,1MiB/s"])["vms"]
    assert (db["converges"], db["sure_downtime_ms"], web["converges"]) == (False, 2300, True)


def test_a_vm_that_has_both_finished_and_stalled_has_no_upper_bound(ask):
    stalled = move("db", 100, 10_000, outcome="not-converged", remaining_bytes=200 * MIB)
    (db,) = ask(stalled, move("db"), move("db"), vms=[LIST, "db,1000MiB,1MiB/s"])["vms"]
    assert (db["total_time_s"]["value"], db["total_time_s"]["high"], db["marginal"]) == (
        approx(14, rel=0.02),
        None,
        True,
    )


def test_libvirts_real_start_up_is_added_once_and_changes_no_verdict(secmig):
    export = Path(__file__).parents[1] / "reference" / "libvirt-startup.csv"
    vm = ("--memory", "8GiB", "--dirty-rate", "90MiB/s", "--link", "25Gbit", "--json")
    rows = json.loads(secmig("advise", export, *vm))["predictions"]
    times_s = {(x["tunnel"], x["channels"]): x["total_time_s"]["value"] for x in rows}
    assert 0.5 < times_s["tls:default", 1] - times_s[TLS, 1] < 1.5


def test_a_ceiling_promises_no_more_than_the_real_moves_did(trial, ask):
    today = move(tunnel="unknown", platform_time_s=4)
    lines = [LIST, "old,1000MiB,unlimited", "new,2000MiB,0"]
    old, new = ask(today, trial(mib_s=900, kind="throughput"), vms=lines)["vms"]
    assert (new["tunnel"], new["total_time_s"]["value"]) == (TLS, approx(4 + 20))
    assert old["converges"] is False
