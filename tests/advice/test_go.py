"""A go needs evidence. Each of these inputs once got a go without it, or the wrong advice."""

import json
import shutil
from pathlib import Path

import pytest
from pytest import approx
from typer.testing import CliRunner

from secmig.cli.main import app
from secmig.records.units import GIB, MIB

HERE = Path(__file__).parent
AUDITS = HERE.parent / "fixtures" / "audit-2"
WINDOW = "--link 10GbE --window 1min"
SMALL = "--memory 281MiB --dirty-rate 1MiB/s"
TLS = "tls:aes256-gcm"
LIST = "vm,memory,dirty_rate"


def logged(vm="old", seconds=14, mib=1000, **columns):
    row = {"vm": vm, "tunnel": TLS, "record_source": "log", "outcome": "completed"}
    return row | {"total_time_s": seconds, "platform_time_s": 4, "bytes_sent": mib * MIB} | columns


@pytest.fixture
def imported(secmig, tmp_path):
    def run(name):
        out = tmp_path / "moves.csv"
        secmig("import", HERE / "logs" / name, "--tunnel", "ssh:aes128-ctr", "--out", out)
        return out

    return run


@pytest.mark.parametrize(("window", "status"), [("", 0), ("20s", 0), ("3.8s", 1), ("1s", 1)])
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_with_a_window_only_a_go_exits_0(window, status, form):
    words = [str(HERE / "cases/ceiling.csv"), "--memory=4GiB", "--dirty-rate=0B/s", "--link=10GbE"]
    words += [f"--window={window}"] if window else []
    done = CliRunner().invoke(app, ["advise", *words, *form], catch_exceptions=False)
    assert done.exit_code == status


def test_a_disk_counts_though_the_vm_once_moved_without_it(advise):
    found = advise(f"one-move.csv --vms vm-with-disk.csv {WINDOW}")
    assert found["drain"]["fits"] is False
    assert found["vms"][0]["total_time_s"]["low"] > 1800
    assert (found["vms"][0]["past_times_s"], len(found["vms"][0]["disagreements"])) == ([18], 1)


def test_a_past_move_does_not_outrun_the_link(advise):
    drain = advise("typed-moves.csv --vms typed-vms.csv --link 100Mbit --window 2min")["drain"]
    assert (drain["fits"], drain["total_time_s"]["low"] >= 86 * 60) == (False, True)


@pytest.mark.parametrize("window", ["1min", "48h"])
def test_a_vm_whose_move_was_cancelled_is_listed_and_is_no_go(advise, window):
    found = advise(f"one-cancelled.csv --link 10GbE --window {window}")
    assert ([vm["vm"] for vm in found["vms"]], found["drain"]["fits"]) == (["100", "101"], False)
    assert "101" in found["answer"]


def test_only_the_latest_move_of_a_vm_must_have_finished(ask):
    cancelled = logged("db", outcome="failed", failure_code="cancelled", started="2026-02-01")
    for started, fits in (("2026-01-01", False), ("2026-03-01", True)):
        rows = cancelled, logged("db", failure_code=None, started=started)
        assert ask(*rows, vms=[LIST, "db,1000MiB,0"], window="1h")["drain"]["fits"] is fits


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"vm": "db", "started": "2026-01-01"}, {"vm": "101", "started": "2026-02-01"}),
        ({"vm": "101", "started": "2026-01-01"}, {"vm": "db", "started": "2026-02-01"}),
        ({"started": "9/1/2026"}, {"started": "10/1/2026"}),
        ({"started": "2026-01-01T12:00+05:00"}, {"started": "2026-01-01T09:00Z"}),
    ],
)
def test_the_latest_move_is_found_under_any_name_and_date(ask, earlier, later):
    rows = logged("db") | earlier, logged("db", outcome="timed-out") | later
    found = ask(*rows, vms=[f"id,{LIST}", "101,db,1000MiB,0"], window="1h")
    assert found["drain"]["fits"] is False


@pytest.mark.parametrize(
    ("other", "fits"),
    [(logged("b"), True), (logged("b", outcome="unsupported"), False), (logged(None), None)],
)
def test_without_a_list_every_logged_vm_is_in_the_plan(ask, other, fits):
    found = ask(logged(), other, memory=None, dirty_rate=None, window="1h")
    assert (len(found["vms"]), found["drain"]["fits"]) == (2, fits)


def copied(gib, seconds):
    """Sends its memory at 100 MiB/s, after a disk."""
    disk = {"disk_bytes": gib * GIB, "disk_time_s": seconds, "platform_time_s": 4 + seconds}
    return logged(seconds=14 + seconds) | disk


def test_a_thin_disk_does_not_flatter_the_rate_of_memory(ask):
    found = ask(copied(1024, 25), vms=[LIST, "a,10000MiB,0"])
    assert found["vms"][0]["total_time_s"]["value"] == approx(104)


@pytest.mark.parametrize("tunnel", [TLS, "tls:aes128-gcm"])
def test_a_disk_is_copied_no_faster_than_the_log_shows(ask, trial, tunnel):
    rows = logged("other"), copied(10, 400), trial(tunnel, 1000, channels=4)
    found = ask(*rows, vms=[f"{LIST},local_disk", "a,1000MiB,0,10GiB"], window="5min")
    assert found["drain"]["fits"] is False
    assert min(own["disk_time_s"] for own in found["predictions"]) >= 399


@pytest.mark.parametrize(("first", "hosts"), [("Node1", 1), ("node1.example.org", 2)])
def test_a_host_is_the_same_without_its_domain(ask, trial, first, hosts):
    vms = [f"host,{LIST}", f"{first},a,1GiB,0", "node1.example.com,b,1GiB,0"]
    assert len(ask(trial(), vms=vms)["drain"]["hosts"]) == hosts


def test_an_unfinished_vm_that_the_list_lacks_is_named(ask):
    rows = logged(), logged("bigdb", outcome="timed-out")
    assert any("bigdb" in text for text in ask(*rows, vms=[LIST, "a,1GiB,0"])["warnings"])


@pytest.mark.parametrize(
    ("columns", "listed", "fits"),
    [
        ({}, [], [None, None]),
        ({"host": "Node1.example.com"}, [], [None, True]),
        ({"route": "node2->node1"}, [], [True, None]),
        ({"route": "10.0.0.1->10.0.0.2"}, [], [None, None]),
        ({}, ["node1,off,BigDB,,"], [True, True]),
        ({"outcome": "completed"}, [], [True, True]),
    ],
)
def test_an_unfinished_vm_that_the_list_lacks_blocks_its_host(ask, columns, listed, fits):
    rows = logged(), logged("bigdb", outcome="timed-out") | columns
    vms = [f"host,status,{LIST}", "node1,on,a,1GiB,0", "node2,on,b,1GiB,0", *listed]
    found = ask(*rows, vms=vms, window="1h")
    by_host = {host["host"]: host["fits"] for host in found["drain"]["hosts"]}
    assert [by_host["node1"], by_host["node2"]] == fits
    assert found["answer"].startswith("GO") == all(fits)
    assert ("bigdb" in found["answer"]) == (None in fits)


def test_an_unfinished_vm_does_not_block_one_that_is_typed(ask):
    assert ask(logged(), logged("db", outcome="timed-out"), window="1h")["drain"]["fits"] is True


@pytest.mark.parametrize("dirty_rate", ["10MiB/s", "unlimited"])
def test_a_calm_vm_gets_the_slower_tunnel_that_a_busy_one_does(ask, trial, dirty_rate):
    """The fast tunnel's switchover alone is longer than the pause that was asked for."""
    rows = trial(TLS, 500, downtime_observed_ms=720), trial("tls:chacha20-poly1305", 400)
    found = ask(*rows, dirty_rate=dirty_rate, working_set="180MiB", downtime="600ms", window="1h")
    assert found["drain"]["fits"] is True
    assert found["recommended"]["tunnel"] == "tls:chacha20-poly1305"


def test_a_disk_with_no_size_is_undecided_and_is_copied(advise):
    found = advise(f"ceiling.csv --vms disks-nosize.csv {WINDOW} --for libvirt")
    assert (found["drain"]["fits"], found["drain"]["total_time_s"]["high"]) == (None, None)
    assert "web" in found["answer"]
    assert "--migrate-disks" in found["steps"][-1]["commands"][-1]


def test_durations_alone_do_not_bound_a_disk(advise):
    found = advise("typed-moves.csv --vms vm-with-disk.csv --link 10GbE --window 48h")
    assert found["drain"]["fits"] is None


@pytest.mark.parametrize(
    ("heading", "cell", "fits"),
    [
        ("local_dsk", "2TiB", None),
        ("Storage (GB)", "2000", None),
        ("Platte", "2 TiB", None),
        ("count", "40", None),
        ("owner", "finance", True),
        ("vcpus", "4", True),
        ("disk", "", True),
    ],
)
def test_a_column_that_is_not_understood_and_could_matter_is_named(ask, trial, heading, cell, fits):
    found = ask(trial(), vms=[f"{LIST},{heading}", f"a,1GiB,0,{cell}"], window="1h")
    assert (found["drain"]["fits"], heading in found["answer"]) == (fits, not fits)


@pytest.mark.parametrize(("line", "fits"), [("bigdb,,", None), ("Exported on Monday,,", True)])
def test_a_name_alone_on_its_row_is_not_dropped_from_a_go(ask, trial, line, fits):
    assert ask(trial(), vms=[LIST, "a,1GiB,0", line], window="1h")["drain"]["fits"] is fits


def test_a_hosts_name_ignores_case(advise):
    (host,) = advise(f"ceiling.csv --vms host-case.csv {WINDOW}")["drain"]["hosts"]
    assert (host["host"], host["order"], host["fits"]) == ("node1", ["a", "b"], False)


def test_proxmoxs_list_gives_its_running_vm(advise):
    found = advise(f"ceiling.csv --vms qm-list.csv --dirty-rate 1MiB/s {WINDOW}")
    assert ([vm["vm"] for vm in found["vms"]], found["vm"]["memory_bytes"]) == (["home"], 2 * GIB)


def test_unencrypted_moves_are_no_go_and_the_headline_says_why(advise):
    found = advise(f"plain-only.csv --memory 4GiB --dirty-rate 1MiB/s {WINDOW}")
    assert found["drain"]["fits"] is None
    assert "Nothing encrypted" in found["answer"]


@pytest.mark.parametrize("tunnel", ["unknown", "ssh:3des-cbc"])
def test_a_tunnel_that_is_unknown_or_weak_is_no_go(ask, tunnel):
    assert ask(logged(tunnel=tunnel), window="1h")["drain"]["fits"] is None


@pytest.mark.parametrize("emulated", [True, False])
def test_the_headline_says_when_it_rests_on_emulated_trials(ask, trial, emulated):
    assert ("emulated" in ask(trial(emulated=emulated), window="1h")["answer"]) == emulated


def test_the_headline_says_when_only_the_pause_is_emulated(ask, trial):
    rows = trial(emulated=True), trial(kind="throughput", downtime_observed_ms=None)
    assert "emulated" not in ask(*rows, window="1h")["answer"]
    assert "emulated" in ask(*rows, window="1h", downtime="1s")["answer"]


@pytest.mark.parametrize(("downtime", "fits"), [("--downtime 1s", None), ("", True)])
def test_more_dirtying_gets_no_better_answer_on_nova(advise, downtime, fits):
    question = "ceiling.csv --memory 2867MiB --working-set 512MiB --link 1Gbit --for nova"
    for rate in ("100MiB/s", "200MiB/s"):
        found = advise(f"{question} --window 2min {downtime} --dirty-rate {rate}")
        assert found["drain"]["fits"] is fits
        assert "\nlive_migration_permit_post_copy = false\n" in found["settings"]


def test_qemus_own_downtime_does_not_meet_a_bound_on_the_pause(advise, imported):
    moves = imported("pve9-shared.log")
    assert advise(f"{moves} {WINDOW}")["drain"]["fits"] is True
    drain = advise(f"{moves} {WINDOW} --downtime 200ms")["drain"]
    assert (drain["fits"], drain["downtime_ms"]["high"]) == (None, None)


def test_the_fixed_time_of_a_move_with_a_disk_is_kept(advise, imported):
    found = advise(f"{imported('pve9-thin-disk.log')} {SMALL} --link 10GbE")["recommended"]
    assert (found["startup_s"], found["total_time_s"]["value"]) == (18, approx(19, abs=0.5))


def test_a_seen_pause_is_not_promised_to_shrink_with_the_limit(ask):
    move = logged(downtime_observed_ms=400, downtime_limit_ms=300)
    fits = [ask(move, window="1h", downtime=bound)["drain"]["fits"] for bound in ("200ms", "1s")]
    assert fits == [False, True]


@pytest.mark.parametrize(("downtime", "fits"), [("1s", True), ("400ms", False)])
def test_audits_prove_their_tunnel_and_give_its_pause(advise, downtime, fits):
    """The stored audit saw AES-256-GCM in TLS, and a pause of 480 ms."""
    question = f"{SMALL} {WINDOW} --downtime {downtime}"
    alone, audited = advise(f"ceiling.csv {question}"), advise(f"ceiling.csv {AUDITS} {question}")
    assert (alone["recommended"]["audited"], alone["drain"]["fits"]) == (False, None)
    assert (audited["recommended"]["audited"], audited["drain"]["fits"]) == (True, fits)
    assert audited["recommended"]["switchover_ms"] == approx(480, abs=1)


def test_an_audit_proves_no_other_tunnel(advise):
    found = advise(f"one-move.csv {AUDITS} {WINDOW} --downtime 5s")
    assert (found["recommended"]["audited"], found["drain"]["fits"]) == (False, None)


def test_an_audit_that_found_plaintext_outweighs_the_tunnel_that_a_log_claims(advise, tmp_path):
    (path,) = shutil.copytree(AUDITS, tmp_path / "audits").glob("audit-*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"verdict": "plaintext"}))
    assert advise(f"one-move.csv {WINDOW}")["drain"]["fits"] is True
    assert advise(f"one-move.csv {path} {WINDOW}")["drain"]["fits"] is None


@pytest.mark.parametrize("source", ["log", None])
@pytest.mark.parametrize("verb", ["exited", "failed"])
def test_the_wording_of_one_failure_in_a_hundred_decides_nothing(ask, source, verb):
    good = logged(record_source=source, reason=None)
    failed = good | {"outcome": "failed", "reason": f"the command {verb} with status 1"}
    assert ask(failed, *[good] * 99)["recommended"]["tunnel"] == TLS


@pytest.mark.parametrize(
    ("code", "recommended", "fits"),
    [
        ("refused", True, True),
        ("cancelled", True, True),
        ("unexplained", True, None),
        ("tunnel", False, None),
    ],
)
def test_only_a_tunnels_own_failures_count_against_it(ask, code, recommended, fits):
    failed = logged("other", outcome="failed", failure_code=code)
    found = ask(logged(failure_code=None), failed, failed, window="1h")
    assert (bool(found["recommended"]), found["drain"]["fits"]) == (recommended, fits)


@pytest.mark.parametrize("rate", ["700MiB/s", "2GiB/s"])
def test_more_channels_are_the_first_remedy_for_a_throttled_vm(advise, rate):
    found = advise(f"one-channel.csv --memory 8GiB --dirty-rate {rate} --link 10GbE --for libvirt")
    assert found["recommended"]["throttle_pct"] >= 60
    assert " 3 channels" in found["remedies"][0]


def test_a_vms_row_is_for_the_drain_as_planned(ask, trial):
    """Three streams share a link that carries two and a half."""
    lines = [LIST, *(f"{name},1000MiB,0" for name in "abc")]
    found = ask(trial(), vms=lines, link="2200Mbit")
    drain_s = found["drain"]["total_time_s"]
    assert (found["drain"]["concurrent"], drain_s["value"]) == (3, approx(12, abs=0.1))
    for vm in found["vms"]:
        assert vm["total_time_s"] == drain_s | {"low": approx(9.1, abs=0.1)}


def test_the_first_lines_give_the_time_and_the_pause_with_and_without_encryption(ask, trial):
    rows = trial(), trial("none", 200)
    drain = ask(*rows, window="1h")["drain"]
    assert (drain["total_time_s"]["value"], drain["plain_total_time_s"]["value"]) == approx(
        (11.1, 5.25), abs=0.1
    )
    assert [drain[key]["high"] for key in ("downtime_ms", "plain_downtime_ms")] == approx(
        [350, 350]
    )
    encrypted, plain = ask(*rows, text=True).splitlines()[4:6]
    assert ("11 s (" in encrypted, "5.2 s (" in plain, "to 350 ms)" in plain) == (True, True, True)


@pytest.mark.parametrize("platform", ["libvirt", "nova"])
def test_the_settings_leave_the_rollout_to_its_own_command(ask, trial, platform):
    settings = ask(trial("tls:aes128-gcm"), on=platform, policy="fips")["settings"]
    assert f" secmig rollout --for {platform} --policy fips\n" in settings
    assert (":+AES-128-GCM\n" in settings, len(settings.splitlines()) < 30) == (True, True)
