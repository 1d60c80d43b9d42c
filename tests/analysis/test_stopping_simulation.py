"""The error rates of runs that stop when they are decided, on seeded noise whose truth is known.

`make test-simulation` prints the figures that docs/method.md gives.
"""

import math
from statistics import fmean

import numpy as np
import pytest
from reference.synthetic import trials

from secmig.analysis.stats import questions
from secmig.analysis.stats.intervals import LOOKS
from secmig.analysis.stats.noise import CellRatio, Repeats, noise_of
from secmig.records.run_folder import Gate, Goal

SHAPES = ("normal", "skewed", "skewed on one side", "drifting")
GATE = Goal(gate=Gate(by="tunnel", baseline="none", tolerance_pct=10, metrics=("total_time_s",)))
LEVEL = "tls:aes256-gcm"


def skewed(chance, size):
    """Has a mean of 0, a deviation of 1 and a skewness of 1, on the scale of logarithms."""
    return (chance.gamma(4, size=size) - 4) / 2


def times(chance, shape, noise, cost):
    """Returns the times of the baseline and of the level, for as many pairs as a run can take."""
    size = (LOOKS[-1], 2)
    logs = noise * (chance.normal(size=size) if shape == "normal" else skewed(chance, size))
    if shape == "skewed on one side":
        logs[:, 0] = 0
    if shape == "drifting":
        # The machine wanders by 2% a trial and slows down, and each pair runs in a random order.
        logs += chance.permuted(chance.normal(0.002, 0.02, size).cumsum().reshape(size), axis=1)
    return np.exp(logs) * [1, cost]


def stopped_cost(pairs):
    """Adds a pair at a time until the product's rule stops, and returns its interval."""
    logs = np.log(pairs[:, 1] / pairs[:, 0])
    for size in range(2, len(logs) + 1):
        side, own = Repeats(size, 1, 0), Repeats(size, logs[:size].mean(), logs[:size].std(ddof=1))
        cell = CellRatio(0, side, side, own, interleaved=True)
        if questions.stopping_rule(noise_of([cell]), size, 5, cell.value)[0] != "open":
            break
    return cell.estimate(), size


def gated(pairs):
    for look in LOOKS:
        rows = [
            {"repeat": repeat, "tunnel": tunnel, "total_time_s": time_s}
            | {"kind": "throughput", "interleaved": True}
            for repeat, pair in enumerate(pairs[:look])
            for tunnel, time_s in zip(("none", LEVEL), pair, strict=True)
        ]
        if not (standing := questions.standing(trials(*rows), GATE)).open:
            break
    return standing.ruling.status.removesuffix(" in part"), look


def coverage(shape, noise, cost, runs):
    chance = np.random.default_rng(1)
    ends = [stopped_cost(times(chance, shape, noise, cost)) for _ in range(runs)]
    return fmean(not estimate.excludes(cost) for estimate, _ in ends), fmean(n for _, n in ends)


def verdicts(noise, cost, runs):
    chance = np.random.default_rng(2)
    statuses, sizes = zip(
        *(gated(times(chance, "drifting", noise, cost)) for _ in range(runs)), strict=True
    )
    return statuses.count("passed") / runs, statuses.count("failed") / runs, fmean(sizes)


@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_cover_after_stopping(shape):
    assert coverage(shape, 0.03, 1.3, 400)[0] >= 0.93


def test_the_gate_passes_what_is_unchanged_and_never_what_is_slower():
    assert verdicts(0.03, 1, 8)[:2] == (1, 0)
    assert verdicts(0.03, 1.2, 8)[:2] == (0, 1)


@pytest.mark.simulation
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("noise", "cost"), [(0.02, 1.3), (0.05, 1.3), (0.1, 1.3), (0.1, 3.5), (0.03, 5)]
)
def test_coverage_after_stopping(shape, noise, cost):
    covered, pairs = coverage(shape, noise, cost, 2000)
    print(f"\n{shape}, {noise=}, {cost=}: {covered=:.1%}, {pairs=:.1f}")
    assert covered >= 0.93


@pytest.mark.simulation
@pytest.mark.parametrize("noise", [0.02, 0.1])
@pytest.mark.parametrize("cost", [1, 1.1, 1.2])
def test_error_rates_of_the_gate(noise, cost):
    passed, failed, pairs = verdicts(noise, cost, 200)
    print(f"\n{noise=}, {cost=}: {passed=:.1%}, {failed=:.1%}, {pairs=:.1f}")
    if cost == 1:
        assert passed >= 0.97 and failed <= 0.02
    else:
        assert passed <= (0.07 if math.isclose(cost, 1.1) else 0)
