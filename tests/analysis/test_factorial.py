import random
from itertools import product

import pandas as pd
import pytest
from reference.synthetic import REFERENCE, trials
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from secmig import analysis
from secmig.analysis.stats.factorial import fit
from secmig.analysis.stats.scaling import doubling
from secmig.records.errors import InputError


def design(a=(1, 2), b=("x", "y"), repeats=3):
    chance = random.Random(0)
    return [
        {"a": one, "b": other, "y_s": 10 + one * (1 + b.index(other)) + chance.gauss(0, 0.5)}
        for one, other, _ in product(a, b, range(repeats))
    ]


@pytest.mark.parametrize("metric", ["key_generation", "signature", "rt1", "rt2", "rt3", "overall"])
def test_effects_match_salmans_to_his_rounding(metric):
    means = analysis.load(REFERENCE / "rsa-setup-cell-means-2017.csv")
    published = pd.read_csv(REFERENCE / "rsa-setup-effects-2017.csv").query("metric == @metric")
    found = analysis.effects(means, metric, ["A", "B"])
    assert found["term"].tolist() == ["A", "B", "A:B", "error"]
    assert found["effect"][:3].tolist() == pytest.approx(
        published["effect"][:3].tolist(), abs=0.0101
    )
    assert found["low"].isna().all()


def test_shares_of_any_number_of_levels_are_those_of_an_anova():
    rows = design(a=(1, 2, 4), b=("x", "y", "z", "w"))
    squares = anova_lm(ols("y_s ~ C(a) * C(b)", pd.DataFrame(rows)).fit())["sum_sq"]
    shares = [term.variation_pct for term in fit(trials(*rows), "y", ["a", "b"]).terms]
    assert shares == pytest.approx((100 * squares / squares.sum()).tolist())


def test_intervals_are_those_of_a_regression_on_signs():
    rows = design()
    signs = (
        pd.DataFrame(rows).eval("a = 2 * a - 3").assign(b=lambda f: f["b"].map({"x": -1, "y": 1}))
    )
    bounds = ols("y_s ~ a * b", signs).fit().conf_int(0.1)
    for term in fit(trials(*rows), "y", ["a", "b"], confidence=0.9).terms[:3]:
        assert [term.effect.low, term.effect.high] == pytest.approx(bounds.loc[term.name].tolist())


def test_the_lower_number_and_the_earlier_word_are_minus_one_whatever_the_order_of_rows():
    model = fit(trials(*design(a=(2, 1), b=("y", "x"))), "y", ["a", "b"])
    assert model.levels == {"a": [1, 2], "b": ["x", "y"]}
    assert model.terms[0].effect.value > 0


def test_with_unequal_repeats_the_order_of_factors_changes_nothing():
    uneven = trials(*design()[2:])
    forward, backward = (fit(uneven, "y", order).terms for order in (["a", "b"], ["b", "a"]))
    assert forward[0].variation_pct == pytest.approx(backward[1].variation_pct)


def test_log_analyses_orders_of_magnitude():
    model = fit(trials({"a": 1, "y_s": 10}, {"a": 2, "y_s": 1000}), "y", ["a"], log=True)
    assert model.terms[0].effect.value == pytest.approx(1)
    with pytest.raises(InputError, match="above zero"):
        fit(trials({"a": 1, "y_s": 0}, {"a": 2, "y_s": 1}), "y", ["a"], log=True)


def test_missing_cells_are_named_with_their_outcome():
    rows = design(repeats=1)
    rows[1]["outcome"] = "not-converged"
    with pytest.raises(InputError, match=r"a=1, b=y \(not-converged\); a=2, b=y\."):
        fit(trials(*rows[:3]), "y", ["a", "b"])


def test_a_response_that_never_varies_has_no_shares():
    flat = trials(*({**row, "y_s": 2} for row in design()))
    terms = fit(flat, "y", ["a", "b"]).terms
    assert {term.variation_pct for term in terms} == {None}
    assert not any(term.significant for term in terms)


def test_doubling_separates_factors_that_were_not_varied_one_at_a_time():
    runs = [(1, 1), (2, 4), (4, 2), (2, 16), (1, 8)]
    rows = [{"vcpus": cpus, "size_bytes": size, "t_s": size / cpus} for cpus, size in runs]
    found = doubling(trials(*rows), "t_s", ["vcpus", "size_bytes"], [])
    assert (found["vcpus"].value, found["size_bytes"].value) == pytest.approx((0.5, 2))


def test_doubling_gives_nothing_for_factors_that_always_move_together():
    rows = [{"vcpus": size, "size_bytes": size, "t_s": size} for size in (1, 2, 4, 8)]
    assert doubling(trials(*rows), "t_s", ["vcpus", "size_bytes"], []) == {}
