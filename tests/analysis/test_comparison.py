import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import disks
from reference.operations import move
from reference.synthetic import THESIS, trials
from scipy import stats

from secmig import analysis
from secmig.analysis.present.comparisons import as_row
from secmig.analysis.stats import comparison
from secmig.records.errors import InputError


def repeats(times, metric="total_time_s", **factors):
    return [{"repeat": n, metric: time, **factors} for n, time in enumerate(times, start=1)]


def results(rows, by="tunnel", baseline="none", **options):
    frame = trials(*rows)
    question = comparison.ask(frame, by, baseline, **options)
    comparison.require_pairs(frame, question, found := comparison.compare(frame, question))
    return list(map(as_row, found))


def row(*arguments, **options):
    (only,) = results(*arguments, **options)
    return only


def test_xen_against_kvm_matches_the_thesis_rows():
    thesis = analysis.load(THESIS)
    overall = analysis.compare(thesis, "hypervisor", "kvm", ["encrypt_time"]).iloc[0]
    assert [round(overall[name], 3) for name in ("ratio", "low", "high")] == [1.080, 1.049, 1.112]
    assert (overall["pairs"], overall["unpaired"]) == (81, 0)
    each = analysis.compare(thesis, "hypervisor", "kvm", ["encrypt_time"], per=["algorithm"])
    des = each.set_index("algorithm").loc["3des"]
    assert [round(des[name], 3) for name in ("ratio", "low", "high")] == [0.968, 0.957, 0.978]


def test_one_cell_has_an_interval_over_its_repeats():
    plain, slow = [1.0, 1.2, 0.9, 1.1], [2.1, 2.2, 2.0, 2.5]
    found = row(repeats(plain, tunnel="none") + repeats(slow, tunnel="ssh")[::-1])
    bounds = stats.ttest_rel([*map(math.log, slow)], [*map(math.log, plain)]).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx([math.exp(end) for end in bounds])
    assert found["correlation"] == pytest.approx(stats.pearsonr(plain, slow).statistic)
    assert found["deviation"] == pytest.approx(stats.tstd(slow))
    assert found["ratio_of_means"] == pytest.approx(8.8 / 4.2)


def test_repeats_are_averaged_before_cells_are_paired():
    rows = repeats([1, 3], tunnel="none", route="a") + repeats([4, 4], tunnel="ssh", route="a")
    rows += repeats([1], tunnel="none", route="b") + repeats([7, 8, 9], tunnel="ssh", route="b")
    found = row(rows)
    assert (found["pairs"], found["ratio"]) == (2, pytest.approx(4))


def test_one_sample_gives_no_interval():
    found = row(repeats([1], tunnel="none") + repeats([2], tunnel="ssh"))
    assert (found["ratio"], found["low"], found["high"]) == (2, None, None)


def test_an_interval_that_holds_one_is_no_detectable_difference():
    found = row(repeats([1, 1, 1], tunnel="none") + repeats([0.9, 1.3, 1.1], tunnel="ssh"))
    assert found["verdict"] == "no detectable difference"


def test_a_stopped_trial_is_a_lower_bound_and_never_averaged():
    rows = repeats([1, 1, 1], tunnel="none") + repeats([2, 2, 120], tunnel="ssh")
    rows[-1]["outcome"] = "not-converged"
    found = row(rows)
    assert (found["mean"], found["not_converged"], found["unpaired"]) == (2, 1, 0)
    assert found["stopped_ratio_at_least"] == pytest.approx(120)


def test_a_level_that_only_failed_is_still_listed():
    found = row(repeats([1], tunnel="none") + repeats([None], tunnel="ssh", outcome="failed"))
    assert (found["pairs"], found["ratio"], found["failed"]) == (0, None, 1)


def test_a_zero_counts_in_the_means_and_not_in_the_ratio():
    found = row(repeats([0, 2], tunnel="none") + repeats([4, 4], tunnel="ssh"))
    assert (found["baseline_mean"], found["ratio"]) == (1, 2)


def test_xen_pairs_with_kvm_in_each_mode_despite_its_driver_and_missing_limit():
    kvm, xen = {"hypervisor": "kvm", "driver": "qmp"}, {"hypervisor": "xen", "driver": "xl"}
    rows = repeats([1], mode="precopy", downtime_limit_ms=300, **kvm)
    rows += repeats([5], mode="postcopy", **kvm)
    rows += repeats([2], mode="precopy", **xen) + repeats([10], mode="postcopy", **xen)
    found = results(rows, "hypervisor", "kvm")
    assert [(each["mode"], each["ratio"]) for each in found] == [
        ("precopy", pytest.approx(2)),
        ("postcopy", pytest.approx(2)),
    ]


def test_algorithms_pair_across_their_own_key_sizes():
    rows = repeats([1], algorithm="aes", key_bits=128) + repeats([3], algorithm="des", key_bits=64)
    assert row(rows, "algorithm", "AES")["ratio"] == pytest.approx(3)


def test_different_experiments_do_not_pair_until_the_difference_is_ignored():
    rows = repeats([1], hypervisor="kvm", vcpus=2) + repeats([3], hypervisor="xen", vcpus=4)
    with pytest.raises(InputError, match=r"no pairs.*differ in vcpus"):
        row(rows, "hypervisor", "kvm")
    assert row(rows, "hypervisor", "kvm", ignore=["vcpus"])["pairs"] == 1


def test_a_baseline_is_typed_as_in_a_study():
    rows = repeats([1], working_set_bytes=2**20) + repeats([3], working_set_bytes=2**24)
    assert row(rows, "working_set", "1M")["level"] == 2**24


@pytest.mark.parametrize(
    ("by", "baseline", "metrics", "cause"),
    [
        ("tunel", "none", [], "did you mean 'tunnel'"),
        ("tunnel", "non", [], "did you mean 'none'"),
        ("tunnel", "none", ["outcome"], "only numbers"),
        ("tunnel", "none", ["rounds"], "not measured on both sides"),
        ("run", "r", [], "nothing to compare"),
    ],
)
def test_a_comparison_that_cannot_be_made_says_why(by, baseline, metrics, cause):
    rows = repeats([1], tunnel="none", rounds=3) + repeats([2], tunnel="ssh")
    with pytest.raises(InputError, match=cause):
        row(rows, by, baseline, metrics=metrics)


@given(st.lists(st.tuples(st.floats(0.1, 100), st.floats(0.1, 100)), min_size=2, max_size=8))
def test_swapping_the_baseline_inverts_the_ratio_and_its_interval(pairs):
    left, right = zip(*pairs, strict=True)
    rows = repeats(left, tunnel="none") + repeats(right, tunnel="ssh")
    there, back = row(rows), row(rows, baseline="ssh")
    assert there["ratio"] * back["ratio"] == pytest.approx(1)
    assert there["low"] * back["high"] == pytest.approx(1)


def two_cells(plain, slow):
    return [
        each
        for tunnel, side in (("none", plain), ("ssh", slow))
        for route, times in zip("ab", side, strict=True)
        for each in repeats(times, tunnel=tunnel, route=route)
    ]


def test_cells_that_agree_by_chance_keep_the_noise_of_their_repeats():
    found = row(two_cells([[8, 10, 12]] * 2, [[16, 20, 24]] * 2))
    # Four means, each of three trials that vary by 20%.
    factor = math.exp(stats.t.ppf(0.975, 8) * math.sqrt(4 * 0.2**2 / 3) / 2)
    assert (found["low"], found["high"]) == pytest.approx((2 / factor, 2 * factor))
    assert found["interval_over"] == "repeats"


def test_a_side_with_one_repeat_is_as_noisy_as_the_other():
    found = row(two_cells([[8, 10, 12]] * 2, [[20]] * 2))
    factor = math.exp(stats.t.ppf(0.975, 4) * math.sqrt(2 * 0.2**2 * (1 / 3 + 1)) / 2)
    assert found["high"] == pytest.approx(2 * factor)


def test_without_repeats_the_interval_is_over_the_cells():
    found = row(two_cells([[1], [1]], [[2], [3]]))
    bounds = stats.ttest_1samp([math.log(2), math.log(3)], 0).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx([*map(math.exp, bounds)])
    assert found["interval_over"] == "cells"
    assert (found["lowest_cell_ratio"], found["highest_cell_ratio"]) == (2, 3)


def test_rows_without_a_repeat_are_two_groups_and_none_is_left_out():
    plain, slow = [10, 12, 11], [20, 30, 25, 27, 23]
    rows = [{"tunnel": "none", "total_time_s": time} for time in plain]
    found = row(rows + [{"tunnel": "ssh", "total_time_s": time} for time in slow])
    assert (found["mean"], found["baseline_mean"], found["unpaired"]) == (25, 11, 0)
    assert (found["pairs"], found["correlation"]) == (1, None)
    parts = [stats.sem(side) ** 2 / stats.tmean(side) ** 2 for side in (plain, slow)]
    freedom = sum(parts) ** 2 / (parts[0] ** 2 / 2 + parts[1] ** 2 / 4)
    factor = math.exp(stats.t.ppf(0.975, freedom) * math.sqrt(sum(parts)))
    assert (found["ratio"], found["high"]) == pytest.approx((25 / 11, 25 / 11 * factor))


def test_repeats_that_only_one_side_has_still_count():
    found = row(repeats([1, 1], tunnel="none") + repeats([2, 2, 8], tunnel="ssh"))
    assert (found["ratio"], found["unpaired"]) == (pytest.approx(4), 0)


def test_without_repeats_nothing_is_called_undetectable():
    assert row(two_cells([[1], [1]], [[1.1], [1.9]]))["verdict"] == "undecided, noise unknown"


def test_modes_and_drivers_pair_across_the_settings_that_they_bring():
    post = {"mode": "postcopy", "auto_converge": None, "postcopy_after_rounds": 0}
    moves = [
        move(2.0, downtime_limit_ms=300),
        move(4.0, downtime_limit_ms=300, driver="libvirt"),
        move(1.0, **post, postcopy_preempt=False),
        move(2.0, **post, postcopy_preempt=True, driver="libvirt"),
    ]
    rows = [each.row("r") for each in moves]
    for by, base, expected in (("mode", "precopy", [0.5]), ("driver", "qmp", [2, 2])):
        found = results(rows, by, base, metrics=["total_time_s"])
        assert [each["ratio"] for each in found] == pytest.approx(expected)


def test_unlimited_is_a_level_to_name_and_never_a_wildcard():
    rows = [move(1.0, link_mbit_s=None).row("r"), move(4.0).row("r")]
    found = row(rows, "link", "unlimited", metrics=["total_time"])
    assert (found["level"], found["baseline"], found["ratio"]) == (1000, None, 4)
    with pytest.raises(InputError, match="differ in link_mbit_s"):
        row([rows[0], move(1.0, tunnel="relay").row("r")])


def test_a_file_without_a_link_is_not_taken_for_an_unlimited_one(tmp_path):
    (old := tmp_path / "old.csv").write_text("tunnel,total_time_s\nnone,1\n")
    (new := tmp_path / "new.csv").write_text("tunnel,link,total_time_s\nnone,1Gbit,3\n")
    assert analysis.compare(analysis.load(old, new), "run", "old")["ratio"].tolist() == [
        pytest.approx(3)
    ]


def test_each_cipher_stands_against_plain_storage():
    found = results([each.row("r") for each in disks.fio()], "storage", "plain", metrics=["iops"])
    assert sorted(each["ratio"] for each in found) == pytest.approx([0.1, 0.5, 0.8])


def test_a_move_with_a_disk_pairs_with_one_without_only_when_the_disk_is_the_question():
    with pytest.raises(InputError, match="no pairs"):
        row([disks.diskless(1.0).row("r"), disks.with_disk(3.0, tunnel="relay").row("r")])
    rows = [disks.diskless(1.0).row("r"), disks.with_disk(3.0).row("r")]
    assert row(rows, "disk", "none", metrics=["total_time"])["ratio"] == pytest.approx(3)


ROWS = st.fixed_dictionaries(
    {
        "tunnel": st.sampled_from(["none", "ssh"]),
        "route": st.sampled_from(["a", "b"]),
        "repeat": st.none() | st.integers(1, 3),
        "outcome": st.sampled_from(["completed", "completed", "timed-out"]),
        "total_time_s": st.floats(0.1, 100),
    }
)


@given(st.lists(ROWS, max_size=12), st.randoms())
def test_the_order_of_rows_changes_no_result_and_no_row_is_dropped(rows, chance):
    rows += repeats([1], tunnel="none", route="a") + repeats([2], tunnel="ssh", route="a")
    found = row(rows)
    assert row(chance.sample(rows, len(rows))) == pytest.approx(found)
    completed = [each for each in rows if each.get("outcome") != "timed-out"]
    sides = {each["tunnel"] for each in completed if each["route"] == "b"}
    assert found["unpaired"] == sum(each["route"] == "b" for each in completed if len(sides) < 2)
