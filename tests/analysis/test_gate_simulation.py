"""The error rates of `compare` and its gate, on seeded runs whose truth is known.

`make test-simulation` prints the figures that docs/results.md gives.
"""

import math
import random
from dataclasses import dataclass, field
from statistics import fmean, geometric_mean

import pytest
from reference.synthetic import trials

from secmig.analysis.stats import gate
from secmig.analysis.stats.comparison import ask, compare

METRICS = ("total_time_s", "downtime_observed_ms", "bandwidth_mbit_s")
SHAPES = {
    "normal": lambda chance, spread: max(chance.gauss(1, spread), 0.01),
    "lognormal": lambda chance, spread: chance.lognormvariate(0, spread),
}
#: The noise of each of so many cells.
SPREADS = {
    "alike": lambda cells: [0.1] * cells,
    "quiet": lambda cells: [0.02] * cells,
    "graded": lambda cells: [0.02 * 15 ** (n / (cells - 1)) for n in range(cells)],
    "few noisy": lambda cells: [0.3 if n % 5 == 1 else 0.03 for n in range(cells)],
}


@dataclass
class Simulation:
    cells: int
    shape: str
    spread: str = "alike"
    repeats: int = field(default=3, repr=False)

    def __post_init__(self):
        self.chance = random.Random(repr(self))

    def compare(self, slowdowns):
        """Cells differ in size, and the new run's total time is `slowdowns` times the old one's."""
        noise, spreads = SHAPES[self.shape], SPREADS[self.spread](self.cells)
        rows = []
        for cell, (spread, slowdown) in enumerate(zip(spreads, slowdowns, strict=True)):
            for run, factor in (("old", 1), ("new", slowdown)):
                for repeat in range(self.repeats):
                    row = {name: (1 + cell) * noise(self.chance, spread) for name in METRICS}
                    row["total_time_s"] *= factor
                    rows.append(row | {"run": run, "repeat": repeat, "route": f"r{cell}"})
        found = trials(*rows)
        question = ask(found, "run", "old")
        return found, question, compare(found, question)

    def unchanged(self, runs):
        """Returns the coverage, and how often the gate fails at a tolerance of 0% and of 10%."""
        covered, alarms = [], {0: [], 10: []}
        for _ in range(runs):
            found, question, comparisons = self.compare([1] * self.cells)
            covered += [not each.ratio.estimate.excludes(1) for each in comparisons]
            for tolerance, raised in alarms.items():
                ruling = gate.judge(found, question, comparisons, tolerance)
                raised.append(ruling.status == "failed")
        return fmean(covered), fmean(alarms[0]), fmean(alarms[10])

    def passed(self, runs):
        rulings = (gate.judge(*self.compare([1] * self.cells), 10) for _ in range(runs))
        return fmean(each.status == "passed" for each in rulings)

    def caught(self, runs, slowdowns, tolerance=10):
        """Undecided does not count as caught. A lower tolerance could only catch more."""
        rulings = (gate.judge(*self.compare(slowdowns), tolerance) for _ in range(runs))
        return fmean(
            any(test.comparison.ratio.metric == METRICS[0] for test in each.regressions)
            for each in rulings
        )

    def tripling_caught(self, runs):
        return self.caught(runs, [3] + [1] * (self.cells - 1))

    def unlike_ratios_covered(self, runs):
        slowdowns = [math.exp(self.chance.uniform(-1, 2)) for _ in range(self.cells)]
        estimates = (self.compare(slowdowns)[2][0].ratio.estimate for _ in range(runs))
        return fmean(not each.excludes(geometric_mean(slowdowns)) for each in estimates)


@pytest.mark.parametrize(("cells", "shape"), [(1, "normal"), (6, "lognormal")])
def test_intervals_cover_and_false_alarms_are_rare(cells, shape):
    covered, *alarms = Simulation(cells, shape).unchanged(100)
    assert covered >= 0.93
    assert max(alarms) < 0.05


@pytest.mark.parametrize(("cells", "runs"), [(1, 40), (5, 40), (50, 20)])
def test_one_cell_that_triples_is_caught(cells, runs):
    assert Simulation(cells, "lognormal").tripling_caught(runs) >= 0.95


def test_a_small_regression_common_to_all_cells_is_caught():
    assert Simulation(20, "lognormal").caught(20, [1.15] * 20) >= 0.95


@pytest.mark.simulation
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("cells", [1, 5, 50])
def test_error_rates_with_ten_percent_noise(cells, shape):
    simulation = Simulation(cells, shape)
    covered, *alarms = simulation.unchanged(400)
    caught = simulation.tripling_caught(100)
    print(f"\n{simulation}: {covered=:.1%}, {alarms=}, {caught=:.1%}")
    assert covered >= 0.93
    assert max(alarms) < 0.05
    assert caught >= 0.95


@pytest.mark.simulation
@pytest.mark.parametrize("spread", ["graded", "few noisy"])
@pytest.mark.parametrize("cells", [2, 50])
def test_error_rates_with_unlike_cells(cells, spread):
    simulation = Simulation(cells, "lognormal", spread)
    _, *alarms = simulation.unchanged(300)
    covered = simulation.unlike_ratios_covered(600)
    caught = simulation.tripling_caught(100)
    print(f"\n{simulation}: {covered=:.1%}, {alarms=}, {caught=:.1%}")
    assert covered >= 0.93
    assert max(alarms) < 0.05
    assert caught >= 0.95


@pytest.mark.simulation
@pytest.mark.parametrize(("cells", "slowdown"), [(10, 1.15), (50, 1.06)])
def test_power_against_a_common_regression(cells, slowdown):
    caught = Simulation(cells, "lognormal").caught(100, [slowdown] * cells, tolerance=0)
    print(f"\n{cells} cells, all {slowdown} times slower: {caught=:.1%}")
    assert caught >= 0.95


@pytest.mark.simulation
@pytest.mark.parametrize("cells", [1, 10])
def test_how_often_an_unchanged_run_passes(cells):
    few, more = (Simulation(cells, "lognormal", "quiet", size).passed(100) for size in (3, 6))
    print(f"\n{cells} cells: {few=:.1%}, {more=:.1%}")
    assert more >= 0.95
