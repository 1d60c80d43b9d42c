import html
import re

import pytest
from pytest import approx

from secmig.records.errors import InputError
from secmig.records.units import MIB

SURVEY = "vm,host,memory_bytes,local_disk_bytes,window_s,dirty_bytes,reason"


def surveyed(name, dirtied_mib=lambda window_s: 0, mib=1000, host="a", disk=""):
    return [
        f"{name},{host},{mib * MIB},{disk},{at},{round(min(dirtied_mib(at), mib) * MIB)},"
        for at in (1, 2, 4, 8, 16)
    ]


def idle(count):
    return [line for number in range(count) for line in surveyed(number)]


@pytest.fixture
def plan(ask, trial):
    def plan(lines, rows=None, **changes):
        return ask(*rows or [trial(), trial("none", 200)], vms=[SURVEY, *lines], **changes)

    return plan


def cores(count):
    """Each end takes one core for its 10.1 s."""
    ends = ("source", "destination")
    return {f"{end}_cores": count for end in ends} | {f"{end}_cpu_s": 10.1 for end in ends}


def test_each_vm_gets_a_verdict_or_null_and_what_it_needs(plan):
    lines = surveyed("calm", lambda at: 10 * at) + surveyed("busy", lambda at: 150 * at)
    calm, busy, unclear = plan(lines + surveyed("unclear", lambda at: 80))["vms"]
    assert (calm["converges"], calm["needs"]) == (True, [])
    assert calm["total_time_s"]["value"] == approx(1000 / 90, rel=0.01)
    assert (busy["converges"], busy["total_time_s"]["value"]) == (False, None)
    assert "3 channels" in busy["needs"][0]
    assert (unclear["converges"], unclear["sure_downtime_ms"]) == (None, 890)


@pytest.mark.parametrize("power", [0, 0.3, 0.7, 1])
def test_the_sure_limit_makes_even_the_slow_end_converge(plan, power):
    lines = surveyed("db", lambda at: 120 * at**power)
    (first,) = plan(lines)["vms"]
    (again,) = plan(lines, downtime=f"{first['sure_downtime_ms'] + 50}ms")["vms"]
    assert not first["converges"]
    assert (again["converges"], again["marginal"], again["needs"]) == (True, False, [])


@pytest.mark.parametrize("count", [1, 3])
def test_a_drain_runs_as_many_at_once_as_the_cores_allow(plan, trial, count):
    drain = plan(idle(12), [trial(**cores(count))])["drain"]
    assert (drain["concurrent"], drain["limit"]) == (count, "cpu")
    assert drain["total_time_s"]["value"] == approx(120 / count)


def test_a_full_link_gains_nothing_from_more_at_once_or_from_plaintext(plan):
    drain = plan(idle(2), link="100Mbit")["drain"]
    assert (drain["concurrent"], drain["limit"]) == (1, "link")
    assert drain["total_time_s"]["value"] == approx(2000 * MIB / 11.955e6, rel=1e-3)
    assert drain["plain_total_time_s"]["value"] == drain["total_time_s"]["value"]


def test_one_moves_fixed_time_overlaps_anothers_stream(plan):
    move = {"tunnel": "tls:aes256-gcm", "total_time_s": 40, "platform_time_s": 30}
    drain = plan(idle(2), [move | {"bytes_sent": 1000 * MIB}], link="900Mbit")["drain"]
    assert (drain["concurrent"], drain["limit"]) == (2, "fixed-time")
    assert drain["total_time_s"]["value"] == approx(30 + 20)


def test_the_longest_goes_first_and_the_others_fill_the_time_beside_it(plan):
    drain = plan(idle(2) + surveyed("big", mib=2000))["drain"]
    assert (drain["concurrent"], drain["order"]) == (2, ["big", "0", "1"])
    assert [drain[x]["value"] for x in ("total_time_s", "plain_total_time_s")] == approx([20, 10])


def test_no_vm_is_starved_of_the_throughput_that_it_needs(plan):
    assert plan(idle(6), link="1400Mbit")["drain"]["concurrent"] == 2
    drain = plan(idle(6) + surveyed("hot", lambda at: 85 * at, 1500), link="1400Mbit")["drain"]
    assert (drain["concurrent"], drain["limit"]) == (1, "convergence")


def test_each_host_is_told_its_own_number_at_once(plan):
    lines = idle(2) + surveyed("x", host="b") + surveyed("y", host="c")
    settings = plan(lines, on="nova")["settings"]
    assert "max_concurrent_live_migrations = 1\n" in settings
    assert "2 at a time from 'a'" in settings


@pytest.mark.parametrize(("window", "fits"), [("12s", True), ("10.5s", None), ("9s", False)])
def test_a_host_fits_its_window_only_if_the_slow_end_does(plan, window, fits):
    assert [each["fits"] for each in plan(idle(1), window=window)["drain"]["hosts"]] == [fits]
    first = plan(idle(1), window=window, text=True).partition(":")[0]
    assert first == {True: "GO", None: "UNDECIDED", False: "NO-GO"}[fits]


def test_a_vm_that_never_finishes_is_a_no_go_with_an_assisted_time(plan):
    lines = surveyed("calm") + surveyed("busy", lambda at: 900 * at, host="b")
    drain = plan(lines, window="8h")["drain"]
    assert (drain["host"], drain["assisted"], drain["total_time_s"]["value"]) == (
        "b",
        ["busy"],
        None,
    )
    assert drain["assisted_total_time_s"]["value"] == approx(20)
    assert [each["fits"] for each in drain["hosts"]] == [True, False]


def test_a_vm_that_no_limit_can_finish_is_in_no_drain(plan):
    drain = plan(surveyed("calm") + surveyed("huge", lambda at: 900 * at, 500_000))["drain"]
    assert (drain["stuck"], drain["assisted"], drain["order"]) == (["huge"], [], ["calm"])


def test_what_was_not_measured_is_named_and_is_never_a_go(plan):
    missing = ["off,a,1073741824,,,,it is paused", ",b,,,,,no route to host"]
    here, there = plan(surveyed("web") + missing, window="8h")["drain"]["hosts"]
    assert (here["left_out"], here["total_time_s"]["high"], here["fits"]) == (["off"], None, None)
    assert (there["reason"], there["fits"]) == ("no route to host", None)
    with pytest.raises(InputError, match="off: it is paused; b: no route"):
        plan(missing)


def test_without_a_safe_tunnel_no_vm_is_promised_anything(plan, trial, tmp_path):
    found = plan(idle(1), [trial("none")], window="8h", out=tmp_path / "plan.html")
    assert (found["vms"][0]["converges"], found["drain"]["fits"]) == (None, None)


def test_the_page_draws_each_move_to_scale_and_keeps_names_as_text(plan, tmp_path):
    lines = idle(2) + surveyed("<b>big\x1b", mib=2000)
    text = plan(lines, window="30s", on="libvirt", out=(out := tmp_path / "plan.html"), text=True)
    page = out.read_text()
    bars = re.findall(r'class="move".*left: ([\d.]+)%; width: ([\d.]+)%', page)
    (window,) = re.findall(r'class="window" style="left: ([\d.]+)%', page)
    seconds = [30 * float(share) / float(window) for bar in bars for share in bar]
    assert seconds == approx([0, 20, 0, 10, 10, 10], abs=0.01)
    assert ("<b>big" in page, "<b>big" in html.unescape(page), "\x1b" in text) == (
        False,
        True,
        False,
    )
    assert "migrate-setmaxdowntime" in page


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"memory": "4096"}, "--memory: .* no unit"),
        ({"memory": "5000TiB"}, "more than any VM has"),
        ({"memory": None}, "give --memory and --dirty-rate, or --vms"),
        ({"link": "0Gbit"}, "--link must be more than zero"),
        ({"dirty_rate": "fast"}, "--dirty-rate: .* not a rate"),
        ({"working_set": "8GiB"}, "larger than --memory"),
        ({"downtime": "0ms"}, "1ms to 2000s"),
        ({"downtime": "50ms", "on": "nova"}, "below 100ms"),
        ({"window": "4"}, "--window: .* no unit"),
        ({"out": "trials-0.csv"}, "must end in .html"),
        ({"on": "KubeVirt"}, "proxy of its own"),
        ({"on": "proxmoxx"}, "did you mean 'proxmox'"),
    ],
)
def test_a_bad_option_names_its_cause(ask, trial, changes, message):
    with pytest.raises(InputError, match=message):
        ask(trial(), **changes)


def test_no_limit_is_null_and_never_infinity(ask, trial):
    found = ask(trial(), dirty_rate="unlimited", link="Unlimited")["vm"]
    assert (found["link_mbit_s"], found["dirty_rate_bytes_per_s"]) == (None, None)


def test_no_drain_is_shorter_than_its_longest_move(plan, trial):
    rows = [trial(mib_s=200, channels=2, kind="throughput", **cores(2))]
    found = plan(surveyed("mail", disk=30_000 * MIB) + idle(6), rows, on="nova")
    assert found["drain"]["concurrent"] > 1
    assert found["drain"]["total_time_s"]["value"] >= found["vms"][0]["total_time_s"]["value"] > 300


def test_the_drain_fits_only_if_every_host_does(plan):
    lines = [*idle(3), *surveyed("web", host="b"), "off,b,1073741824,,,,it is paused"]
    drain = plan(lines, window="8h")["drain"]
    assert [host["fits"] for host in drain["hosts"]] == [True, None]
    assert (drain["host"], drain["fits"]) == ("a", None)
