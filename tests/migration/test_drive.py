"""The driving loop and the outcome, on recorded migrations."""

import dataclasses
from types import SimpleNamespace

import pytest

from secmig.hosts.route import StreamPath
from secmig.migration.check import DataCheck
from secmig.migration.cut import Cut
from secmig.migration.drive import Stop, stalled_rounds
from secmig.migration.probes import Readings
from secmig.records.errors import SecmigError, UnsupportedError
from secmig.records.trial import Sample
from secmig.records.units import MIB
from support.replay import Replay, guest, judged, played, recording


@pytest.mark.parametrize(
    ("remaining", "stalled"),
    [
        ([900, 400, 200, 100], 0),
        ([900, 160, 160, 161, 158], 3),
        ([900, 160, 170, 140, 150], 0),
        ([900, 100, 160, 150, 140], 3),
        ([None, None, None, None], 0),
    ],
)
def test_three_rounds_stall_unless_one_beats_the_best_so_far(remaining, stalled):
    rounds = [
        Sample(time_s=n, round=n + 1, bytes_sent=0, remaining_bytes=left)
        for n, left in enumerate(remaining)
    ]
    assert len(stalled_rounds(rounds)) == stalled


def test_precopy_that_finishes_is_timed_to_the_destinations_last_event():
    polls = recording("converges")
    found, last = judged(guest(played(polls))), polls[-1][1]
    assert (found.outcome, found.metrics["stop_reason"]) == ("completed", "downtime-limit")
    assert found.metrics["total_time_s"] == last.finished_at
    assert [each.round for each in found.series.rounds] == list(range(1, last.round + 1))
    assert found.series.rounds[-1].remaining_bytes == last.last_round_bytes


def test_the_last_round_is_worked_out_where_qemu_does_not_count_it():
    *polls, (at, last) = recording("converges")
    ending = played([*polls, (at, dataclasses.replace(last, last_round_bytes=None))])
    assert ending.rounds[-1].remaining_bytes == pytest.approx(last.last_round_bytes, rel=0.15)


@pytest.mark.parametrize("patience_s", [0, 1, 2])
def test_rounds_that_do_not_shrink_are_given_up_after_the_patience(patience_s):
    ending = played(recording("diverges"), patience_s=patience_s)
    found, stalled = judged(guest(ending)), stalled_rounds(ending.rounds)
    assert (found.outcome, found.metrics["stop_reason"]) == ("not-converged", "no-progress")
    earliest_s = max(stalled[0].time_s + patience_s, stalled[2].time_s)
    assert earliest_s <= ending.total_s < earliest_s + 0.2


def test_auto_converge_runs_to_the_timeout():
    polls = recording("diverges")
    ending = played(polls, timeout_s=polls[-2][0], patience_s=0, auto_converge=True)
    assert (judged(guest(ending)).outcome, ending.stop) == ("not-converged", Stop.TIMEOUT)


def test_a_migration_that_is_still_making_progress_times_out():
    found = judged(guest(played(recording("diverges"), timeout_s=0.5)))
    assert (found.outcome, found.metrics["rounds"]) == ("timed-out", 1)
    assert 0.5 < found.metrics["total_time_s"] < 0.7


def test_a_stream_that_stands_still_has_hung_and_is_not_slow():
    found = judged(guest(played(recording("diverges")[:4], timeout_s=30)))
    assert (found.outcome, found.metrics.get("total_time_s")) == ("failed", None)
    assert "no byte was sent" in found.reason


def test_a_long_last_round_is_waited_for_until_the_timeout():
    polls = recording("long-last-round")
    assert polls[-1][1].downtime_ms > 30_000
    assert judged(guest(played(polls))).outcome == "completed"
    late = judged(guest(played(polls, timeout_s=20)))
    assert late.outcome == "timed-out"
    assert "its last round" in late.reason


def test_postcopy_switches_once_its_rounds_are_over():
    move = Replay(polls := recording("postcopy-after-two-rounds"))
    ending = played(move, patience_s=0, postcopy_after_rounds=2)
    assert move.switched_in_round == next(status.round for _, status in polls if status.round > 2)
    assert ending.stop is Stop.POSTCOPY_SWITCH


@pytest.mark.parametrize(
    ("error", "outcome"), [(SecmigError, "failed"), (UnsupportedError, "unsupported")]
)
def test_an_error_in_mid_migration_is_the_reason(error, outcome):
    found = judged(guest(played([*recording("converges")[:3], (1, error("no way"))])))
    assert (found.outcome, found.reason, found.series) == (outcome, "no way", None)


def test_a_cut_counts_pages_so_compression_does_not_put_it_off():
    shrunk = [
        (at, dataclasses.replace(status, bytes_sent=status.bytes_sent // 100))
        for at, status in recording("diverges")[:12]
    ]
    ended_at = []
    move = Replay([*shrunk, (9, SecmigError("broke off"))])
    tunnel = SimpleNamespace(end=lambda: ended_at.append(move.now))
    cut = Cut([StreamPath(None, None, source_process=tunnel)], None, 12 * MIB, postcopy=False)
    assert played(move, cut=cut).stop is Stop.CUT
    assert ended_at == [next(at for at, status in shrunk if status.bytes_sent >= 12 * MIB / 100)]


def test_a_cut_that_came_too_late_is_no_measure_of_one():
    found = judged(guest(played(recording("converges"))), cut=True)
    assert (found.outcome, found.metrics) == ("unsupported", {})


def test_a_total_time_that_the_hypervisor_contradicts_is_not_recorded():
    *polls, (at, last) = recording("converges")
    late = dataclasses.replace(last, finished_at=last.finished_at + 20)
    found = judged(guest(played([*polls, (at + 20, late)])))
    assert (found.outcome, found.metrics.get("total_time_s")) == ("failed", None)
    assert f"the hypervisor {last.total_time_s:.1f} s" in found.reason


def test_a_suspended_controller_fails_the_trial_where_the_hypervisor_gives_no_total():
    *polls, (at, last) = recording("converges")
    ending = played([*polls, (at, dataclasses.replace(last, total_time_s=None))])
    assert judged(guest(ending)).outcome == "completed"
    assert (
        "did not run for 20.0 s" in judged(guest(ending, readings=Readings(suspended_s=20))).reason
    )


def test_guests_that_move_together_add_up_and_take_the_worst():
    one, other = played(recording("converges")), played(recording("long-last-round"))
    other = dataclasses.replace(other, started_at=0.5, ended_at=other.ended_at + 0.5)
    found = judged(guest(one), guest(other))
    sent_bytes = one.status.bytes_sent + other.status.bytes_sent
    assert (found.metrics["bytes_sent"], found.metrics["memory_checked_bytes"]) == (
        sent_bytes,
        2000,
    )
    assert found.metrics["total_time_s"] == other.ended_at
    assert found.metrics["bandwidth_mbit_s"] == sent_bytes * 8e-6 / other.ended_at
    assert found.metrics["downtime_reported_ms"] == other.status.downtime_ms
    assert [each["total_time_s"] for each in found.series.guests] == [one.total_s, other.total_s]


def test_one_guest_that_is_stopped_gives_the_trial_its_outcome():
    found = judged(
        guest(played(recording("converges"))), guest(played(recording("diverges"), 9, 0))
    )
    assert (found.outcome, found.metrics["stop_reason"]) == ("not-converged", "no-progress")
    assert found.metrics["downtime_reported_ms"] is found.metrics["memory_verified"] is None


def test_wrong_memory_in_one_guest_outweighs_another_that_did_not_answer():
    ending = played(recording("converges"))
    silent = guest(ending, memory=DataCheck(None, reason="silent", failure="silent"))
    found = judged(silent, guest(ending, memory=DataCheck(False, 1000, "a page is wrong")))
    assert (found.reason, found.metrics["memory_verified"]) == ("a page is wrong", False)
    alone = judged(silent)
    assert (alone.outcome, alone.metrics["memory_verified"]) == ("failed", None)


def test_a_failed_build_fails_the_trial_and_is_not_corrupt_memory():
    memory = DataCheck(True, 1000, failure="the build failed")
    found = judged(guest(played(recording("converges")), memory=memory))
    assert (found.outcome, found.metrics["memory_verified"]) == ("failed", True)
