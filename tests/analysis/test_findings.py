import pytest
from reference import synthetic

from secmig import analysis
from secmig.analysis.stats import claims, evidence
from secmig.analysis.stats.cells import prepared
from secmig.analysis.stats.claims import Effect, Within
from secmig.analysis.stats.derived import with_derived
from secmig.analysis.stats.intervals import Estimate
from secmig.analysis.stats.papers import PAPERS
from secmig.records.units import GIB, MIB

DES, AES = "ssh:3des-cbc", "ssh:aes128-cbc"


def judged(frame):
    frame = with_derived(evidence.judged(frame))
    own = (claims.judge(paper, frame[frame["kind"] == paper.kind]) for paper in PAPERS)
    return {name: result for results in own for name, result in results.items()}


def flat(records, change=lambda row: {}):
    rows = [record.row("r") for record in records]
    return judged(synthetic.trials(*(row | change(row) for row in rows)))


def proofs_of(tunnel):
    if tunnel == "none":
        return {"plaintext_seen": True}
    cipher = tunnel.partition(":")[2]
    return {"plaintext_seen": False, "stranger_refused": True, "cipher_seen": cipher}


def as_hu(change=lambda row: {}, repeats=3):
    def published(row):
        limits = {"downtime_limit_ms": 30.0, "working_set_bytes": 128 * MIB}
        settings = {name: row[name] and level for name, level in limits.items()}
        settings |= {"memory_bytes": GIB, "total_time_reported_s": row["total_time_s"]}
        return settings | proofs_of(row["tunnel"]) | change(row)

    return flat(synthetic.migrations(repeats=repeats), published)


@pytest.mark.parametrize(
    ("published", "estimate", "expected"),
    [
        (Effect(1.12), Estimate(1.2, 1.1, 1.3), "reproduced"),
        (Effect(1.12), Estimate(1.3, 1.1, 1.5), "right direction, larger"),
        (Effect(7, 20), Estimate(3.5, 3, 4.1), "right direction, smaller"),
        (Effect(7, 20), Estimate(30, 3, 300), "reproduced"),
        (Effect(4), Estimate(0.94, 0.8, 1.1), "not reproduced"),
        (Effect(1.12), Estimate(0.8, 0.7, 0.9), "contradicted"),
        (Effect(1.12), Estimate(1.0, 0.5, 2.0), "undecided"),
        (Effect(1.12), Estimate(1.12), "undecided"),
        (Effect(1.12), None, "not tested"),
        (Effect(0.87, 0.85), Estimate(0.8, 0.7, 0.9), "reproduced"),
        (Effect(0.87, 0.85), Estimate(0.4, 0.3, 0.5), "right direction, larger"),
        (Effect(0.87, 0.85), Estimate(0.98, 0.97, 0.99), "right direction, smaller"),
        (Effect(0.87, 0.85), Estimate(1.2, 1.1, 1.3), "contradicted"),
        (Effect(0.9, 0), Estimate(0.02, 0.01, 0.04), "reproduced"),
        (Within(high=2), Estimate(1.38, 0.97, 1.95), "reproduced"),
        (Within(high=1.05), Estimate(1.38, 0.97, 1.95), "undecided"),
        (Within(low=0.95), Estimate(0.8, 0.7, 0.9), "contradicted"),
    ],
)
def test_a_verdict_needs_the_direction_and_about_the_size(published, estimate, expected):
    assert claims.decide(published, estimate).verdict == expected


def test_a_run_at_the_papers_settings_decides_its_findings():
    expected = {
        "3des-convergence": "reproduced",
        "3des-precopy-downtime": "not tested",
        "3des-postcopy-downtime": "contradicted",
        "downtime-overrun": "right direction, smaller",
        "aes-fast-precopy": "contradicted",
        "aes-to-slow": "reproduced",
        "aes-direction": "undecided",
        "network-faults": "reproduced",
        "netperf": "reproduced",
        "kernbench": "not tested",
    }
    results = as_hu()
    assert {name: results[name].verdict for name in expected} == expected
    assert results["aes-fast-precopy"].estimate.value == pytest.approx(1 / 1.25, abs=0.02)


def test_one_repeat_decides_no_finding_of_a_ratio():
    estimates = [result for result in as_hu(repeats=1).values() if result.estimate]
    assert len(estimates) == 9
    assert {(each.verdict, each.estimate.low) for each in estimates} == {("undecided", None)}


def test_only_the_papers_mode_route_and_workload_count():
    def rates(row):
        own = (row["mode"], row["route"], row["workload"]) == (
            "precopy",
            "fast->slow",
            "memory-write",
        )
        return {"bandwidth_mbit_s": 1000.0 if row["tunnel"] != AES else 860.0 if own else 100.0}

    results = as_hu(rates)
    assert results["aes-to-slow"].estimate.value == pytest.approx(0.86)
    assert results["aes-from-slow"].verdict == "right direction, larger"


@pytest.mark.parametrize(
    ("reported", "expected"),
    [(30.0, "not reproduced"), (300.0, "reproduced"), (None, "not tested")],
)
def test_the_other_clock_stands_beside_a_verdict_and_never_decides_it(reported, expected):
    clocks = {"downtime_reported_ms": reported, "downtime_observed_ms": 360.0}
    result = as_hu(lambda row: clocks)["downtime-overrun"]
    assert (result.verdict, result.other_clock.value) == (expected, pytest.approx(12))


def test_a_claim_of_every_cell_is_undecided_while_one_cell_is():
    records = synthetic.migrations(memories=(256, 512), repeats=3)

    def change(row):
        noisy = row["memory_bytes"] == 512 * MIB
        stop_ms = (2.0, 4.0, 9.0)[row["repeat"] - 1] if noisy else 8.0
        size = {"memory_bytes": GIB, "working_set_bytes": row["memory_bytes"]}
        return size | {"downtime_reported_ms": stop_ms}

    assert flat(records, change)["3des-postcopy-downtime"].verdict == "undecided"


def test_the_direction_is_the_ratio_of_what_aes_keeps_each_way():
    kept = {"fast->fast": 1, "fast->slow": 0.87, "slow->fast": 0.94}

    def rates(row):
        share = kept[row["route"]] if row["tunnel"] == AES else 1
        return {"bandwidth_mbit_s": 500 * share + row["repeat"]}

    result = as_hu(rates)["aes-direction"]
    assert result.verdict == "reproduced"
    assert result.estimate.value == pytest.approx(0.87 / 0.94, abs=0.001)


def test_a_build_is_paced_even_if_pre_copy_never_ends():
    def building(row):
        stuck = (row["mode"], row["tunnel"]) == ("precopy", DES)
        return {
            "workload": "kernbench",
            "outcome": "not-converged" if stuck else "completed",
            "build_before_s": 90 if stuck else 60,
            "build_during_s": (33 if stuck else 30) + row["repeat"] / 100,
        }

    result = as_hu(building)["kernbench"]
    assert (result.verdict, result.estimate.value) == ("reproduced", pytest.approx(1.1, abs=0.01))


@pytest.mark.parametrize(
    ("change", "departure"),
    [
        ({"memory_bytes": 192 * MIB}, "memory_bytes"),
        ({"downtime_limit_ms": 300.0}, "downtime_limit_ms"),
        ({"link_mbit_s": None}, "link_mbit_s"),
        ({"channels": 2}, "set-up"),
        ({"concurrent": 2}, "set-up"),
        ({"disk_bytes": GIB}, "set-up"),
    ],
)
def test_other_settings_test_nothing(change, departure):
    results = as_hu(lambda row: change)
    for name in ("3des-convergence", "downtime-overrun"):
        assert (results[name].verdict, results[name].departures) == ("not tested", [departure])


@pytest.mark.parametrize(
    "trouble", [{"outcome": "not-converged"}, {"outcome": "failed"}, {"plaintext_seen": False}]
)
def test_a_control_that_did_not_behave_tests_nothing(trouble):
    results = as_hu(lambda row: trouble if row["tunnel"] == "none" else {})
    assert {each.verdict for each in results.values()} == {"not tested"}
    assert results["3des-convergence"].gap == "control"


@pytest.mark.parametrize(
    "column", ["plaintext_seen", "stranger_refused", "cipher_seen", "memory_verified"]
)
def test_an_unknown_proof_leaves_a_finding_undecided_and_shows_its_ratio(column):
    proven, blinded = as_hu(), as_hu(lambda row: {column: None})
    for name in ("3des-convergence", "aes-to-slow", "aes-fast-precopy"):
        assert proven[name].verdict in ("reproduced", "contradicted")
        assert (blinded[name].verdict, blinded[name].gap) == ("undecided", "proofs")
        assert blinded[name].estimate == proven[name].estimate


def test_a_control_with_an_unknown_proof_leaves_a_finding_undecided():
    results = as_hu(lambda row: {"plaintext_seen": None} if row["tunnel"] == "none" else {})
    assert {each.verdict for each in results.values()} == {"undecided", "not tested"}


@pytest.mark.parametrize(("repeats", "expected"), [(2, "undecided"), (6, "reproduced")])
def test_more_repeats_make_up_for_one_with_an_unknown_proof(repeats, expected):
    results = as_hu(lambda row: {"plaintext_seen": None} if row["repeat"] == 1 else {}, repeats)
    assert (results["3des-convergence"].verdict, results["aes-to-slow"].verdict) == (expected,) * 2


def test_a_trial_against_a_finding_still_counts_with_an_unknown_proof():
    def change(row):
        converged = (row["tunnel"], row["repeat"]) == (DES, 1)
        return {"outcome": "completed", "memory_verified": None} if converged else {}

    assert as_hu(change)["3des-convergence"].verdict == "undecided"


@pytest.mark.parametrize(
    ("outcomes", "rate", "expected"),
    [
        ({DES: "completed"}, None, "contradicted"),
        ({DES: "completed"}, MIB, "not tested"),
        ({DES: "not-converged"}, MIB, "reproduced"),
        ({DES: "timed-out"}, None, "undecided"),
        ({AES: "not-converged"}, None, "contradicted"),
        ({AES: "failed"}, None, "undecided"),
    ],
)
def test_convergence_needs_3des_to_stop_where_aes_finishes(outcomes, rate, expected):
    def change(row):
        outcome = outcomes.get(row["tunnel"], row["outcome"])
        return {"outcome": outcome, "dirty_rate_bytes_per_s": rate, "memory_verified": True}

    assert as_hu(change)["3des-convergence"].verdict == expected


def test_convergence_names_the_write_rates_that_bear_it_out():
    def change(row):
        rate = (1, 20, 40)[row["repeat"] - 1] * MIB
        outcome = "not-converged" if row["tunnel"] == DES and rate > MIB else "completed"
        return {"outcome": outcome, "dirty_rate_bytes_per_s": rate}

    assert as_hu(change)["3des-convergence"].rates_bytes_per_s == [20 * MIB, 40 * MIB]


def test_reading_stands_against_the_fastest_writes_that_converged():
    (row, *_) = (record.row("r") for record in synthetic.migrations())
    row |= {"mode": "precopy", "tunnel": "none", "memory_bytes": GIB, "downtime_limit_ms": 30.0}
    row |= {"working_set_bytes": 128 * MIB}
    loads = [("memory-read", None, 2), ("memory-write", MIB, 2), ("memory-write", 80 * MIB, 8)]
    rows = (
        row
        | {"workload": name, "dirty_rate_bytes_per_s": rate, "repeat": n}
        | {"total_time_reported_s": time_s}
        for name, rate, time_s in loads
        for n in (1, 2)
    )
    assert judged(synthetic.trials(*rows))["reading"].estimate.value == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("records", "claim", "expected"),
    [
        (synthetic.ciphers, "xen-time", "not tested"),
        (synthetic.requests, "signature-bits", "reproduced"),
        (synthetic.baselines, "kvm-virtio", "reproduced"),
        (synthetic.baselines, "emulated-nic", "reproduced"),
    ],
)
def test_the_other_findings_follow_the_records(records, claim, expected):
    assert flat(records())[claim].verdict == expected
    blinded = flat(records(), lambda row: {"verified": None})[claim]
    assert blinded.verdict == expected.replace("reproduced", "undecided")


def test_hypervisors_under_emulation_test_nothing():
    result = flat(synthetic.baselines(), lambda row: {"emulated": True})["kvm-pi"]
    assert (result.verdict, result.departures) == ("not tested", ["emulated"])


def test_the_thesis_gives_its_ratio_and_no_verdict_from_one_repeat():
    result = judged(prepared(analysis.load(synthetic.THESIS)))["xen-time"]
    assert (result.verdict, result.estimate.value) == ("undecided", pytest.approx(1.08, abs=0.001))
