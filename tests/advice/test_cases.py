"""Each of these inputs once got wrong advice, or was refused."""

import csv

import pytest
from pytest import approx

from secmig.records.errors import InputError
from secmig.records.units import GIB

CALM = "--memory 8GiB --dirty-rate 10MiB/s --link 10Gbit"


@pytest.fixture
def imported(advise, secmig, tmp_path):
    def run(name):
        secmig("import", name, "--out", out := tmp_path / "moves.csv")
        return out

    return run


def test_real_moves_that_beat_the_model_are_shown_and_are_no_promise(advise):
    found = advise("completed-moves.csv --vms completed-moves-vms.csv --link 1GbE --window 1min")
    (db,) = found["vms"]
    assert db["past_times_s"] == approx([15.178, 20.138, 13.315, 17.285])
    assert (db["converges"], len(db["disagreements"]), found["drain"]["fits"]) == (None, 1, False)
    assert found["downtime_limit_ms"] == 500


def test_durations_and_memory_sizes_are_enough(advise):
    found = advise("nova-durations.csv --memory 16GiB --dirty-rate 1MiB/s --link 10Gbit")
    times_s = {each["tunnel"]: each["total_time_s"]["value"] for each in found["predictions"]}
    assert times_s == approx({"libvirt:default": 95, "none": 43}, rel=0.08)


def test_a_tunnel_that_crashed_is_named_and_not_recommended(advise):
    found = advise(f"mostly-failed.csv {CALM}")
    assert found["recommended"]["tunnel"] == "tls:aes128-gcm"
    assert any("tls:aes256-gcm" in each and "QEMU crashed" in each for each in found["warnings"])


def test_the_fips_policy_rules_out_chacha20(advise):
    assert advise(f"fips-trials.csv {CALM}")["recommended"]["tunnel"] == "ssh:chacha20-poly1305"
    found = advise(f"fips-trials.csv {CALM} --policy fips --for proxmox")
    assert found["recommended"]["tunnel"] == "ssh:aes128-gcm"
    assert "\nCiphers aes128-gcm@openssh.com," in found["settings"]


def test_a_large_vm_that_was_not_measured_gets_safe_settings_too(advise):
    found = advise("one-channel.csv --vms unmeasured-big.csv --link 10Gbit --for libvirt")
    assert "--parallel-connections 2 " in found["steps"][-1]["commands"][-1]
    assert found["recommended"]["channels"] == found["vms"][0]["channels"] == 2


def test_novas_ramp_is_predicted_as_it_is_printed(advise):
    found = advise(
        "one-channel.csv --memory 16GiB --working-set 220MiB --dirty-rate 2000MiB/s "
        "--link 10Gbit --downtime 500ms --for nova"
    )
    assert found["recommended"]["total_time_s"]["value"] == approx(96, rel=0.03)
    assert found["recommended"]["sent_bytes"]["value"] == approx(61e9, rel=0.03)
    for line in ("downtime = 450", "downtime_steps = 3", "parallel_connections = 2"):
        assert f"\nlive_migration_{line}\n" in found["settings"]


def test_an_rvtools_inventory_drains_without_the_vm_that_is_off(advise):
    drain = advise("ceiling.csv --vms inventory.csv --dirty-rate 5MiB/s --link 10Gbit")["drain"]
    assert (drain["order"], drain["total_time_s"]["value"]) == (["app", "dc"], approx(19, abs=1))


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("two-lists", "line 1 is another header"),
        ("open-quote", "line 2"),
        ("blank-host", "lines 3, 5"),
    ],
)
def test_a_damaged_list_is_refused_at_its_line(advise, name, lines):
    with pytest.raises(InputError, match=lines):
        advise(f"ceiling.csv --vms {name}.csv --link 10GbE")


def test_domjobinfo_gives_the_stream_apart_from_libvirts_own_time(imported):
    (row,) = csv.DictReader(imported("domjobinfo.txt").read_text().splitlines())
    names = ("total_time_s", "platform_time_s", "bytes_sent", "downtime_reported_ms", "rounds")
    expected = [16.7, 16.7 - 11.4, 1.078 * GIB, 1515, 10]
    assert [float(row[name]) for name in names] == approx(expected, rel=0.01)
    assert (row["tunnel"], row["outcome"]) == ("unknown", "completed")


def test_a_proxmox_drain_includes_the_tasks_own_time(advise, imported):
    found = advise(f"{imported('proxmox-task.log')} --vms proxmox-vms.csv --link 10Gbit")
    assert found["drain"]["total_time_s"]["value"] == approx(18, abs=0.5)
    assert (found["drain"]["limit"], found["predictions"][0]["startup_s"]) == ("fixed-time", 9)
    assert (found["recommended"], found["predictions"][0]["as_today"]) == (None, True)


def test_a_nova_move_that_never_ended_gives_the_pause_that_would_do(advise, imported):
    moves = imported("nova-compute.log")
    found = advise(f"{moves} --link 10Gbit")
    (vm,) = found["vms"]
    assert (vm["converges"], vm["sure_downtime_ms"]) == (False, 7800)
    assert found["predictions"][0]["timeout_s"] == 12800
    assert vm["vm"] in " ".join(advise(f"{moves} {CALM}")["warnings"])
    assert advise(f"{moves} --link 10Gbit --downtime 8s")["vms"][0]["converges"]
