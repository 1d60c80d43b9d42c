import random

import pytest
from reference import disks, own_vm
from reference.operations import TLS
from reference.synthetic import trials

from secmig.analysis.stats import gate
from secmig.analysis.stats.comparison import ask, compare
from secmig.analysis.stats.losses import Lost

STEADY = [1, 1.01, 0.99]
PROVED = {"kind": "migration", "plaintext_seen": False, "stranger_refused": True}
PROVED |= {"cipher_seen": "aes256-gcm", "memory_verified": True, "tunnel": "tls:aes256-gcm"}
PLAIN = {"kind": "migration", "plaintext_seen": True, "memory_verified": True, "tunnel": "none"}


def cell(times=STEADY, metric="total_time_s", **columns):
    return [{"repeat": n, metric: time, **columns} for n, time in enumerate(times, start=1)]


def judge(rows, by, baseline, **options):
    frame = trials(*rows)
    question = ask(frame, by, baseline, **options)
    return gate.judge(frame, question, compare(frame, question), 10)


def runs(old, new, **options):
    rows = [{**each, "run": run} for run, side in (("old", old), ("new", new)) for each in side]
    return judge(rows, "run", "old", **options)


def routes(*sides):
    return [each for route, times in enumerate(sides) for each in cell(times, route=f"r{route}")]


def lost(ruling, fails=True):
    return {(loss.what, loss.name) for _, loss in ruling.losses if loss.fails is fails}


def test_a_run_with_every_proof_passes_against_itself():
    run = cell(**PLAIN) + cell(**PROVED)
    assert runs(run, run).status == "passed"


@pytest.mark.parametrize(
    ("new", "status"),
    [
        ([1.3, 1.31, 1.29], "failed"),
        ([1.05, 1.05, 1.06], "passed"),
        ([0.8, 2.5, 1.1], "undecided"),
        ([0.2, 1.9, 0.9], "undecided"),
        ([1, 1, 30], "undecided"),
        ([1], "undecided"),
        ([0.95, 1.05, 1.0], "undecided"),
    ],
    ids=["clear", "within-tolerance", "worse-and-noisy", "blind", "tripled", "one-repeat", "wide"],
)
def test_the_gate_passes_only_what_it_could_decide(new, status):
    assert runs(cell([1] * len(new)), cell(new)).status == status


def test_the_repeats_that_the_gate_asks_for_do_decide():
    def sides(repeats):
        pattern = [0.85, 1, 1.15] * repeats
        return cell(pattern[:repeats]), cell([1.2 * each for each in pattern[:repeats]])

    needed = runs(*sides(3)).repeats_needed
    assert 3 < needed < 12
    assert runs(*sides(needed)).status == "failed"


@pytest.mark.parametrize("interleaved", [True, False])
@pytest.mark.parametrize("cells", [1, 3])
@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ([0, *[3] * 7], [3] * 8, "undecided"),
        ([0, 3, 3, 3] * 8, [9, 3, 3, 3] * 8, "failed"),
        ([0, *[9] * 15], [0, *[3] * 15], "passed"),
        ([3, 4], [0, 5], "undecided"),
    ],
)
def test_a_repeat_that_holds_a_zero_still_counts(old, new, status, cells, interleaved):
    rows = [
        row | {"route": f"r{route}", "interleaved": interleaved}
        for route in range(cells)
        for tunnel, faults in (("none", old), (TLS, new))
        for row in cell(faults, "network_faults", tunnel=tunnel)
    ]
    assert judge(rows, "tunnel", "none").status == status


def test_a_rate_regresses_when_it_falls():
    fast, slow = (cell(rates, "bandwidth_mbit_s") for rates in ([900, 901], [600, 601]))
    assert runs(fast, slow).regressions[0].worse_pct == pytest.approx(33.3, abs=0.1)
    assert runs(slow, fast).status == "passed"


def test_a_cell_that_improves_does_not_hide_one_that_regresses():
    (test,) = runs(routes(STEADY, [2, 2.01, 2]), routes([2, 2.01, 2], STEADY)).regressions
    assert test.cell == {"route": "r0"}


def test_one_repeat_of_many_cells_can_fail_and_never_pass():
    old = routes([1], [1], [1], [1])
    same = runs(old, routes([1.02], [0.98], [1], [1]))
    assert (same.status, same.repeats_needed) == ("undecided", 3)
    assert runs(old, routes([1.2], [1.21], [1.19], [1.2])).regressions[0].cell is None


def test_a_figure_that_leaves_or_reaches_zero_does_not_pass():
    zero, some = cell([0, 0], "work_lost_s"), cell([4, 5], "work_lost_s")
    assert [runs(*sides).status for sides in ((zero, zero), (some, zero))] == ["passed"] * 2
    rate = "bandwidth_mbit_s"
    assert runs(zero, some).status == "undecided"
    assert runs(cell([9, 8], rate), cell([0, 0], rate)).status == "undecided"


@pytest.mark.parametrize("outcome", ["failed", "not-converged", "timed-out"])
def test_the_gate_fails_on_new_trouble_and_not_on_old(outcome):
    well, ill = cell(), cell([9], outcome=outcome)
    new = {(Lost.SUCCESS if outcome == "failed" else Lost.CONVERGENCE, "")}
    assert lost(runs(well, ill)) == lost(runs(well, well + ill)) == new
    assert lost(runs(well + ill, ill)) == new
    assert runs(well + ill, well + ill).status == "passed"
    assert runs(ill, well).status == runs(ill, ill).status == "undecided"


@pytest.mark.parametrize("outcome", ["failed", "timed-out", "unsupported"])
def test_trouble_that_was_rare_and_is_now_usual_fails(outcome):
    old = cell(STEADY * 3) + cell([None], outcome=outcome)
    assert lost(runs(old, cell(STEADY) + cell([None] * 7, outcome=outcome))) == {(Lost.SHARE, "")}
    assert runs(old, old).status == "passed"


@pytest.mark.parametrize("per", [[], ["tunnel"]])
@pytest.mark.parametrize("was", ["completed", "not-converged"])
def test_a_cell_that_is_missing_or_unsupported_fails(per, was):
    old = cell(**PLAIN) + cell(**PROVED, outcome=was)
    refused = cell([None], tunnel=PROVED["tunnel"], outcome="unsupported", reason="no GnuTLS")
    assert lost(runs(old, cell(**PLAIN), per=per)) == {(Lost.CELL, "")}
    assert lost(runs(old, cell(**PLAIN) + refused, per=per)) == {(Lost.SUPPORT, "")}
    assert runs(cell(**PLAIN) + refused, cell(**PLAIN) + refused, per=per).status == "passed"


def test_a_run_that_lacks_a_factor_does_not_stand_for_all_its_levels():
    old = routes(STEADY, STEADY)
    assert lost(runs(old, cell())) == {(Lost.FACTOR, "route")}
    assert runs(old, cell(), ignore=["route"]).status == "passed"


def test_a_new_cell_limits_the_pass():
    assert runs(cell(**PLAIN), cell(**PLAIN) + cell(**PROVED)).status == "passed in part"


def test_an_unfinished_run_is_undecided():
    assert runs(cell(), cell(planned_trials=6)).status == "undecided"


def test_a_figure_that_is_no_longer_measured_fails():
    assert lost(runs(cell(downtime_observed_ms=5), cell())) == {
        (Lost.METRIC, "downtime_observed_ms")
    }


@pytest.mark.parametrize(
    ("good", "column", "bad", "name"),
    [
        (PROVED, "plaintext_seen", True, "wire"),
        (PROVED, "stranger_refused", False, "wrong key"),
        (PROVED, "cipher_seen", "null", "cipher"),
        (PROVED, "memory_verified", False, "memory"),
        (disks.with_disk(1.0, tunnel=TLS).row(""), "disk_verified", False, "disk"),
        (disks.with_disk(1.0, tunnel=TLS).row(""), "disk_plaintext_seen", True, "disk wire"),
        (disks.served(tunnel=TLS).row(""), "writes_lost", 1, "writes"),
    ],
)
def test_a_proof_that_fails_or_is_lost_fails(good, column, bad, name):
    good, failed, blind = (cell(**good | each) for each in ({}, {column: bad}, {column: None}))
    for old in (good, failed, blind):
        assert (Lost.FAILED_PROOF, name) in lost(runs(old, failed))
    for new in (blind, good[:2] + blind[2:]):
        assert lost(runs(good, new)) == {(Lost.PROOF, name)}
    assert runs(failed, good).status == runs(blind, blind).status == "passed in part"


@pytest.mark.parametrize("outcome", ["completed", "unsupported"])
def test_a_proof_that_failed_before_a_retry_still_fails(outcome):
    retried = cell([1], **PROVED, earlier_failed_proofs="wire", outcome=outcome)
    assert lost(runs(cell(**PROVED), cell(**PROVED) + retried)) == {(Lost.FAILED_PROOF, "wire")}


def test_tunnels_of_one_run_are_held_only_to_their_own_proofs_and_cells():
    rows = cell(**PLAIN, route="a") + cell(**PROVED, route="a") + cell(**PLAIN, route="b")
    assert not lost(judge(rows, "tunnel", PROVED["tunnel"]))
    assert lost(judge(rows, "tunnel", "none"), fails=False) == {(Lost.CELL, "")}
    refused = cell([None], tunnel=PROVED["tunnel"], route="b", outcome="unsupported")
    assert lost(judge(rows + refused, "tunnel", "none")) == {(Lost.SUPPORT, "")}


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        (own_vm.TLS, own_vm.TLS, set()),
        (own_vm.CLEAR, own_vm.CLEAR, set()),
        (own_vm.CLEAR, own_vm.TLS, set()),
        (own_vm.BLIND, own_vm.CLEAR, {Lost.ENCRYPTION}),
        (own_vm.TLS, own_vm.CLEAR, {Lost.ENCRYPTION}),
        (own_vm.TLS, own_vm.BLIND, {Lost.PROOF}),
        (own_vm.TLS, own_vm.OLD_TLS, {Lost.STRENGTH}),
        (own_vm.TLS, own_vm.TLS | {"weakness_seen": "anonymous"}, {Lost.STRENGTH}),
    ],
)
def test_the_gate_fails_when_one_move_of_a_command_loses_its_encryption(before, now, expected):
    old, new = ([each.row("") for each in own_vm.moves("tls", seen, 3.0)] for seen in (before, now))
    assert {what for what, _ in lost(runs(old, old[:2] + new[2:]))} == expected


def test_the_order_of_rows_changes_no_ruling():
    old, new = routes(STEADY, STEADY, [1, 2, 3]), routes([2, 2, 2.1], STEADY, [3, 2, 2])
    rulings = [runs(*(random.Random(n).sample(s, 9) for s in (old, new))) for n in range(4)]
    assert len({(each.status, len(each.regressions), each.repeats_needed) for each in rulings}) == 1
