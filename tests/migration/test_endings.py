"""Every way that a real migration ends gives a record, and leaves the lab fit for the next."""

import os

import pytest

from secmig.hypervisors.qemu.move import QmpMove
from secmig.migration import client, heartbeat, probes
from secmig.migration.cut import Cut
from secmig.workloads.memory.load import MemoryWrite
from support.lab import around, eventually

pytestmark = pytest.mark.lab


def signal(host, process, name):
    host.run(["sh", "-c", f'kill -s {name} -- "-$0"', process.pid])


def shorten_the_monitors_timeout(monkeypatch, seconds):
    """From the request on, since a busy machine may take longer than this to restore a guest."""

    def shorten(move):
        move._source._timeout_s = move._destination._timeout_s = seconds

    around(monkeypatch, QmpMove, "start", before=shorten)


@pytest.mark.full
def test_writes_faster_than_the_link_do_not_converge(migrate):
    row = migrate({"patience": "0s"}, link="300Mbit", downtime_limit="1ms")
    assert (row.outcome, row.stop_reason) == ("not-converged", "no-progress")
    assert row.rounds >= 4
    assert row.dirty_pages > 2 * row.working_set_bytes / 4096
    assert row.downtime_reported_ms is row.downtime_observed_ms is row.memory_verified is None


@pytest.mark.full
def test_a_migration_still_in_its_first_round_times_out(migrate):
    row = migrate({"timeout": "1s"}, link="20Mbit")
    assert (row.outcome, row.stop_reason, row.rounds) == ("timed-out", "timeout", 1)
    assert row.total_time_s >= 1
    assert row.bandwidth_mbit_s < 40


@pytest.mark.full
def test_postcopy_after_rounds_records_whether_it_really_switched(migrate):
    stuck = migrate(mode="postcopy", postcopy_after_rounds=2, downtime_limit="1ms")
    assert (stuck.postcopy_switched, stuck.stop_reason) == (True, "postcopy-switch")
    assert stuck.rounds > 2
    easy = migrate(mode="postcopy", postcopy_after_rounds=50, downtime_limit="10s")
    assert (easy.postcopy_switched, easy.stop_reason) == (False, "downtime-limit")


@pytest.mark.parametrize(
    ("mode", "fate"),
    [
        ("precopy", "ran-on-at-source"),
        pytest.param("postcopy", "recovered", marks=pytest.mark.full),
    ],
)
def test_the_guest_survives_a_cut_tunnel(migrate, monkeypatch, mode, fate):
    def await_exit(cut, move):
        eventually(lambda: cut.postcopy or not move._ends[1].process.running, "the destination")

    around(monkeypatch, Cut, "make", after=await_exit)
    row = migrate(mode=mode, tunnel="ssh:aes128-gcm", fault="cut", link="400Mbit")
    assert (row.reason, row.guest_fate, row.memory_verified) == (None, fate, True)
    # Only a recovery stops the guest, and then for less than the whole migration.
    assert row.downtime_observed_ms < 1000 * (row.total_time_s or 0.7) + 200
    for whole in (row.total_time_s, row.source_migration_cpu_s, row.destination_migration_cpu_s):
        assert (whole is None) == (mode == "precopy")


@pytest.mark.full
def test_guests_that_move_together_make_one_record(migrate):
    row = migrate(concurrent=2, tunnel="relay")
    assert (row.reason, row.memory_verified) == (None, True)
    assert row.bytes_sent == sum(guest["bytes_sent"] for guest in row.series.guests)
    assert row.total_time_s >= max(guest["total_time_s"] for guest in row.series.guests)


@pytest.mark.full
@pytest.mark.parametrize(
    ("plant", "cause"),
    [
        (lambda move: signal(move._ends[0].host, move._ends[0].process, "KILL"), "died"),
        (lambda move: signal(move._ends[1].host, move._ends[1].process, "KILL"), "broke off"),
        (lambda move: signal(move._ends[0].host, move._ends[0].process, "STOP"), "did not answer"),
        (lambda move: move._path.source_process.end(), "broke off"),
    ],
    ids=["source dies", "destination dies", "source hangs", "tunnel dies"],
)
def test_a_part_that_breaks_fails_the_trial_with_its_cause(migrate, monkeypatch, plant, cause):
    shorten_the_monitors_timeout(monkeypatch, 2)
    around(monkeypatch, QmpMove, "start", after=plant)
    row = migrate(tunnel="relay", link="100Mbit")
    assert row.outcome == "failed"
    assert cause in row.reason


@pytest.mark.full
def test_a_tunnel_that_hangs_is_stopped_at_the_timeout(migrate, monkeypatch):
    def freeze(move):
        signal(move._ends[0].host, move._path.source_process, "STOP")

    around(monkeypatch, QmpMove, "start", after=freeze)
    row = migrate({"timeout": "3s"}, tunnel="relay", link="100Mbit")
    assert row.outcome == "failed"
    assert "no byte" in row.reason


def test_a_guest_that_panics_fails_the_trial_with_its_last_words(migrate, monkeypatch):
    crash = ["sh", "-c", "echo c >/proc/sysrq-trigger"]
    around(monkeypatch, QmpMove, "arrived", after=lambda move: move._ends[1].console.run(crash))
    row = migrate()
    assert (row.outcome, row.memory_verified) == ("failed", None)
    assert "Kernel panic" in row.reason


def test_a_workload_that_does_no_work_fails_the_trial(migrate, monkeypatch):
    monkeypatch.setattr(MemoryWrite, "counters", lambda self, site: ["text", "/proc/self/oom_adj"])
    monkeypatch.setattr(client, "PROGRESS_TIMEOUT_S", 0.2)
    row = migrate()
    assert (row.outcome, row.total_time_s) == ("failed", None)
    assert "no progress" in row.reason


def test_a_guest_that_dies_in_a_window_ends_the_wait(migrate, monkeypatch):
    def kill(probe, *arguments):
        signal(probe._route.source, probe._move._ends[0].process, "KILL")

    monkeypatch.setattr(heartbeat, "SILENCE_TIMEOUT_S", 1)
    around(monkeypatch, probes._AllProbes, "measure", before=kill)
    row = migrate({"window_before": "1h"})
    assert (row.outcome, row.reason[:20]) == ("failed", "the guest was silent")


@pytest.mark.full
@pytest.mark.parametrize("driver", ["qmp", "libvirt"])
def test_a_last_round_may_outlast_the_monitors_timeout(migrate, monkeypatch, driver):
    shorten_the_monitors_timeout(monkeypatch, 1.5)
    row = migrate(driver=driver, link="200Mbit", downtime_limit="60s")
    assert (row.outcome, row.reason) == ("completed", None)
    assert row.downtime_reported_ms > 2000


@pytest.mark.full
@pytest.mark.parametrize("driver", ["qmp", "libvirt"])
def test_a_last_round_is_stopped_at_the_timeout(migrate, driver):
    row = migrate({"timeout": "3s"}, driver=driver, link="20Mbit", downtime_limit="600s")
    assert row.outcome == "timed-out"
    assert "its last round" in row.reason


@pytest.mark.parametrize("victim", ["source", pytest.param("switch", marks=pytest.mark.full)])
def test_a_lab_host_that_dies_fails_one_trial(migrate, monkeypatch, victim):
    def kill(move):
        source = move._ends[0].host
        host = source if victim == "source" else source.port[0]
        os.kill(host.init_pid, 9)
        eventually(lambda: not host.alive, "the host to die")

    with monkeypatch.context() as patch:
        around(patch, QmpMove, "start", after=kill)
        assert migrate({"timeout": "5s"}, tunnel="relay", link="100Mbit").outcome == "failed"
    row = migrate(route="fast->slow")
    assert (row.outcome, row.source_cores, row.destination_cores) == ("completed", 1, 0.5)
