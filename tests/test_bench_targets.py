import math

import pytest
from scipy import stats

from bench import __main__ as command
from bench import table, targets
from bench.targets import Interval, Row, Status, at_least, at_most, between, exact, judged


@pytest.mark.parametrize(
    ("interval", "target", "status"),
    [
        (Interval(1.104, 0.957, 1.272), between(0.85, 1.15), "undecided"),
        (Interval(1.0, 0.85, 1.15), between(0.85, 1.15), "met"),
        (Interval(1.0, 0.5, 2.0), between(0.85, 1.15), "undecided"),
        (Interval(0.7, 0.6, 0.8), between(0.85, 1.15), "missed"),
        (Interval(1.3, 1.2, 1.4), between(0.85, 1.15), "missed"),
        (Interval(1.8, 1.7, 1.9), at_most(2), "met"),
        (Interval(2.1, 1.9, 2.3), at_most(2), "undecided"),
        (Interval(2.2, 2.1, 2.3), at_most(2), "missed"),
        (Interval(925, 910, 940), at_least(900), "met"),
        (Interval(925, 890, 960), at_least(900), "undecided"),
        (Interval(880, 870, 890), at_least(900), "missed"),
        (Interval(math.nan, math.nan, math.nan), at_most(2), "undecided"),
    ],
)
def test_a_row_is_judged_by_its_whole_interval(interval, target, status):
    assert judged("", interval, target).status == status


def test_one_reading_decides_nothing():
    for interval in (targets.mean([1]), targets.paired_ratio([1], [1]), targets.median([1] * 5)):
        for target in (at_most(100), at_least(100), between(0, 2)):
            assert target.judge(interval) == "undecided"


def test_intervals_agree_with_scipy():
    ours, theirs = [1.2, 1.5, 1.1, 1.4], [1.0, 1.1, 1.05, 1.2]
    found = targets.mean(ours)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(ours, 0).confidence_interval()
    )
    found = targets.paired_ratio(ours, theirs)
    logs = stats.ttest_rel([*map(math.log, ours)], [*map(math.log, theirs)]).confidence_interval()
    assert (found.low, found.high) == pytest.approx([*map(math.exp, logs)])
    for hits, bounds in {0: (0, 0.2471), 9: (0.3857, 0.9091), 13: (0.7529, 1)}.items():
        found = targets.share(hits, 13)
        assert (found.low, found.high) == pytest.approx(bounds, abs=1e-4)
    for size, bounds in {6: (0, 5), 8: (0, 7), 9: (1, 7), 20: (5, 14)}.items():
        found = targets.median(range(size))
        assert (found.low, found.high) == bounds


def test_sides_take_turns_to_go_first():
    clock = iter(range(8))
    assert targets.interleaved(4, clock.__next__, clock.__next__) == [[0, 3, 4, 7], [1, 2, 5, 6]]


def test_a_row_shows_its_target_and_interval():
    row = judged("Time", Interval(1.9, 1.7, 2.1), at_most(2), ".1f", "s", note="9 runs")
    assert row.markdown() == "| Time | ≤ 2.0 s | 1.9 [1.7, 2.1] s; 9 runs | **undecided** |"
    assert [exact("", "0", "0", met).status for met in (True, False)] == ["met", "missed"]


@pytest.mark.parametrize(("status", "code"), [("met", 0), ("undecided", 1), ("missed", 1)])
def test_the_exit_status_is_zero_only_if_every_row_is_met(monkeypatch, status, code):
    rows = [Row("", "", "", Status(status)), Row("", "", "", Status.MET)]
    monkeypatch.setattr(command, "PARTS", {"part": lambda: rows})
    assert command.main([]) == code


def test_a_parts_rows_replace_its_earlier_ones_in_the_manual():
    def rows(*names):
        return [Row(name, "≤ 1", "2", Status.MISSED) for name in names]

    def page(**parts):
        lines = (table.line(part, row) for part, names in parts.items() for row in rows(*names))
        return f"Before\n\n{table.HEADING}{''.join(lines)}\nAfter\n"

    written = table.with_rows(page(a="xy", b="z"), ["a", "b"], "a", rows("w"))
    assert written == page(a="w", b="z")
    for part in ("gate", "pause"):
        assert f"\n| {part} |" in table.page_of(part).read_text().partition(table.HEADING)[2]
