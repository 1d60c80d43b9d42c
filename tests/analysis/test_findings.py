import pytest
from reference import synthetic

from secmig import analysis
from secmig.analysis.stats import claims, evidence
from secmig.analysis.stats.cells import prepared
from secmig.analysis.stats.claims import Bounds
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


def as_hu(change=lambda row: {}):
    def published(row):
        limits = {"downtime_limit_ms": 30.0, "working_set_bytes": 128 * MIB}
        settings = {name: row[name] and level for name, level in limits.items()}
        return settings | {"memory_bytes": GIB} | change(row)

    return flat(synthetic.migrations(), published)


@pytest.mark.parametrize(
    ("bounds", "estimate", "expected"),
    [
        (Bounds(low=1, size=1.12), Estimate(1.2, 1.1, 1.3), "reproduced"),
        (Bounds(low=1, size=1.12), Estimate(0.8, 0.7, 0.9), "contradicted"),
        (Bounds(low=1, size=1.12), Estimate(1.0, 0.98, 1.02), "smaller here"),
        (Bounds(low=1, size=1.12), Estimate(1.0, 0.5, 2.0), "undecided"),
        (Bounds(low=1, size=1.12), Estimate(1.5), "undecided"),
        (Bounds(low=1, size=1.12), None, "not tested"),
        (Bounds(low=2), Estimate(1.38, 0.97, 1.95), "smaller here"),
        (Bounds(high=2), Estimate(1.38, 0.97, 1.95), "reproduced"),
        (Bounds(high=1.05), Estimate(1.38, 0.97, 1.95), "undecided"),
    ],
)
def test_a_claim_is_decided_only_by_an_interval_that_could_decide_it(bounds, estimate, expected):
    assert bounds.judge(estimate).verdict == expected


def test_a_run_at_the_papers_settings_decides_its_findings():
    expected = {
        "3des-convergence": "reproduced",
        "3des-precopy-downtime": "reproduced",
        "3des-postcopy-downtime": "reproduced",
        "downtime-overrun": "reproduced",
        "aes-fast-hosts": "contradicted",
        "aes-slow-host": "reproduced",
        "aes-direction": "smaller here",
        "network-faults": "reproduced",
        "netperf": "reproduced",
        "kernbench": "not tested",
    }
    results = as_hu()
    assert {name: results[name].verdict for name in expected} == expected
    assert results["aes-fast-hosts"].estimate.value == pytest.approx(1 / 1.25, abs=0.02)


@pytest.mark.parametrize("free", ["precopy", "postcopy"])
def test_a_claim_of_both_modes_is_decided_by_the_one_that_agrees_less(free):
    def rates(row):
        costs = row["tunnel"] == AES and row["mode"] != free
        return {"bandwidth_mbit_s": 500.0 if costs else 1000.0}

    results = as_hu(rates)
    assert results["aes-fast-hosts"].estimate.value == pytest.approx(0.5)
    assert results["aes-slow-host"].estimate.value == pytest.approx(1)


def test_a_build_is_paced_even_if_pre_copy_never_ends():
    def building(row):
        stuck = (row["mode"], row["tunnel"]) == ("precopy", DES)
        return {
            "workload": "kernbench",
            "outcome": "not-converged" if stuck else "completed",
            "build_before_s": 30,
            "build_during_s": (45 if stuck else 30) + row["repeat"] / 100,
        }

    result = as_hu(building)["kernbench"]
    assert (result.verdict, result.estimate.value) == ("reproduced", pytest.approx(1.5, abs=0.01))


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
        return {"outcome": outcome, "dirty_rate_bytes_per_s": rate}

    assert as_hu(change)["3des-convergence"].verdict == expected


def test_convergence_names_the_write_rates_that_bear_it_out():
    rates = {"fast->fast": 20 * MIB, "fast->slow": MIB, "slow->fast": 40 * MIB}

    def change(row):
        stuck = row["tunnel"] == DES and rates[row["route"]] > MIB
        outcome = "not-converged" if stuck else "completed"
        return {"outcome": outcome, "dirty_rate_bytes_per_s": rates[row["route"]]}

    assert as_hu(change)["3des-convergence"].rates_bytes_per_s == [20 * MIB, 40 * MIB]


def test_reading_stands_against_the_fastest_writes_that_converged():
    (row, *_) = (record.row("r") for record in synthetic.migrations())
    row |= {"mode": "precopy", "tunnel": "none", "memory_bytes": GIB, "downtime_limit_ms": 30.0}
    row |= {"working_set_bytes": 128 * MIB}
    loads = [("memory-read", None, 2), ("memory-write", MIB, 2), ("memory-write", 80 * MIB, 8)]
    rows = (
        row
        | {"workload": name, "dirty_rate_bytes_per_s": rate, "repeat": n, "total_time_s": time_s}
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


def test_hypervisors_under_emulation_test_nothing():
    result = flat(synthetic.baselines(), lambda row: {"emulated": True})["kvm-pi"]
    assert (result.verdict, result.departures) == ("not tested", ["emulated"])


def test_the_thesis_reproduces_itself():
    results = judged(prepared(analysis.load(synthetic.THESIS)))
    assert [results[f"xen-{name}"].verdict for name in ("time", "cpu", "3des")] == [
        "reproduced"
    ] * 3
    assert results["xen-time"].estimate.value == pytest.approx(1.080, abs=0.001)
