"""Proxmox ends every migration by doubling its limit, so a busy VM costs a long pause."""

import pytest

MOVE = {
    "tunnel": "ssh:aes128-ctr",
    "driver": "proxmox",
    "auto_converge": True,
    "total_time_s": 18,
    "platform_time_s": 9,
    "bytes_sent": 2880 << 20,
    "downtime_limit_ms": 100,
    "downtime_observed_ms": 50,
}
WEB, DB, REDIS = "web,10GB,30MB/s,", "db,48GiB,200MB/s,", "redis,28GiB,400MiB/s,"


@pytest.fixture
def plan(ask):
    def plan(*lines, move=MOVE, **changes):
        options = {"on": "proxmox", "downtime": "1s", "window": "10min"} | changes
        return ask(move, vms=["vm,memory,dirty_rate,working_set", *lines], **options)

    return plan


@pytest.mark.parametrize("line", [WEB, DB, REDIS, DB + "2GiB", REDIS + "2GiB"])
def test_the_sure_limit_holds_under_the_doubling(plan, line):
    (first,) = plan(line)["vms"]
    pause_ms = first["sure_downtime_ms"] + 50
    (again,) = plan(line, downtime=f"{pause_ms}ms")["vms"]
    assert (again["converges"], again["marginal"]) == (True, False)
    assert round(again["downtime_ms"]["high"]) <= pause_ms


def test_no_limit_is_offered_where_nova_gives_up_in_the_first_round(ask, trial):
    found = ask(trial(), vms=["vm,memory,dirty_rate", "a,4GiB,0"], link="5Mbit", on="nova")
    assert (found["drain"]["stuck"], found["drain"]["assisted"]) == (["a"], [])


@pytest.mark.parametrize("line", [DB, REDIS, REDIS + "2GiB"])
def test_a_forced_vm_is_offered_no_limit_that_pauses_it_longer(plan, line):
    (vm,) = plan(line)["vms"]
    assert vm["sure_downtime_ms"] > vm["downtime_ms"]["value"] > 1000
    assert not any("limit of" in each for each in vm["needs"])
    assert "quieter time" in vm["needs"][-1]


@pytest.mark.parametrize(("rate", "offered"), [("60MiB/s", False), ("400MiB/s", True)])
def test_a_throttled_vm_is_offered_a_limit_only_if_that_slows_it_less(ask, trial, rate, offered):
    options = {"vms": ["vm,memory,dirty_rate", f"a,1000MiB,{rate}"], "on": "libvirt"}
    options["vms"].append("b,1000MiB,300MiB/s")
    vm = ask(trial(), **options)["vms"][0]
    assert vm["throttle_pct"]
    assert any("limit of" in each for each in vm["needs"]) == offered


@pytest.mark.parametrize(
    ("line", "downtime", "fits", "first"),
    [
        (REDIS + "2GiB", "1s", False, "NO-GO: 1 of 1"),
        (REDIS + "2GiB", "5s", None, "UNDECIDED: 1 of 1"),
        (REDIS + "2GiB", "8s", True, "GO: 1 of 1"),
        (REDIS + "2GiB", None, True, "GO: 1 of 1"),
        (WEB, "40ms", False, "NO-GO: 1 of 1"),
    ],
)
def test_a_host_is_a_go_only_if_every_pause_is_bearable(plan, line, downtime, fits, first):
    found = plan(line, downtime=downtime)
    assert (found["drain"]["fits"], found["answer"][: len(first)]) == (fits, first)


@pytest.mark.parametrize("downtime", ["1s", "101s"])
def test_a_drains_slow_end_is_no_worse_than_one_at_a_time(plan, downtime):
    found = plan(WEB, DB, REDIS, downtime=downtime)
    serial_s = sum(vm["total_time_s"]["high"] for vm in found["vms"])
    assert found["drain"]["total_time_s"]["high"] <= 1.05 * serial_s


def test_a_better_slow_end_is_not_bought_with_a_likely_miss_of_the_window(plan):
    tight, wide = (plan(DB, REDIS, downtime=None, window=x)["drain"] for x in ("8min", "1h"))
    assert [(x["concurrent"], x["fits"]) for x in (tight, wide)] == [(2, None), (1, True)]


def test_an_undecided_answer_names_a_window_that_is_a_go(plan):
    minutes = plan(DB, downtime="101s", window="5min")["answer"].partition("Allow ")[2].split()[0]
    assert plan(DB, downtime="101s", window=f"{minutes}min")["drain"]["fits"]


def test_cpu_is_not_named_as_the_limit_when_nothing_measured_it(plan):
    hosts = plan(WEB, text=True).split("\n\n")[2]
    assert ("one stream" in hosts, "CPU" in hosts) == (True, False)


@pytest.mark.parametrize(
    ("cipher", "policy", "lines"),
    [
        ("aes128-ctr", "default", []),
        ("aes128-gcm", "default", ["^aes128-gcm@openssh.com"]),
        ("aes128-ctr", "fips", ["aes128-ctr,aes256-gcm@openssh.com,aes256-ctr"]),
    ],
)
def test_the_ciphers_line_is_printed_only_if_it_changes(plan, cipher, policy, lines):
    settings = plan(WEB, move=MOVE | {"tunnel": f"ssh:{cipher}"}, policy=policy)["settings"]
    assert [x.split()[1] for x in settings.splitlines() if x.startswith("Ciphers")] == lines
    assert "measured" not in settings
