import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secmig.advice.dirtying import DirtyReading, measured
from secmig.records.units import GIB, MIB

WINDOWS_S = (1, 2, 4, 8, 16)
TIMES_S = (0.002, 0.1, 0.3, 0.9, 20, 100, 3000)


@given(st.floats(0, 500), st.floats(0, 500), st.floats(1, 4000), st.floats(0.01, 100))
def test_the_bounds_hold_a_true_curve_outside_its_windows(hot, steady, warm, warm_s):
    def true(time_s):
        return min(MIB * (hot + steady * time_s - warm * math.expm1(-time_s / warm_s)), 64 * GIB)

    readings = [DirtyReading(at, true(at) // (at * MIB) * at * MIB, at * MIB) for at in WINDOWS_S]
    found = measured(readings, 64 * GIB)
    for at in TIMES_S:
        assert found.least(at) <= true(at) + 1
        assert true(at) <= found.most(at) + 1


@given(
    st.lists(st.tuples(st.sampled_from(WINDOWS_S), st.integers(0, 999)), min_size=1), st.booleans()
)
def test_any_readings_give_curves_that_rise_and_keep_their_order(noisy, coarse):
    found = measured([DirtyReading(at, mib * MIB, at * MIB * coarse) for at, mib in noisy], GIB)
    for at in (*TIMES_S, *WINDOWS_S):
        assert 0 <= found.least(at) <= found.likely(at) + 1
        assert found.likely(at) <= found.most(at) + 1 <= GIB + 1
        assert found.likely(at) <= found.likely(2 * at) + 1


def test_a_coarse_long_window_does_not_pull_down_the_fine_short_ones():
    sizes = (12, 12, 12, 8, 0)
    readings = [
        DirtyReading(at, mib * MIB, at * MIB) for at, mib in zip(WINDOWS_S, sizes, strict=True)
    ]
    assert measured(readings, GIB).likely(16) == pytest.approx(12 * MIB, rel=0.02)


def test_a_power_law_is_carried_on_at_both_ends():
    found = measured([DirtyReading(at, MIB * at**0.5) for at in WINDOWS_S], GIB).likely
    assert [found(0.25), found(64)] == pytest.approx([MIB / 2, 8 * MIB])


def test_a_set_that_is_covered_within_the_second_window_was_written_steadily():
    found = measured([DirtyReading(at, min(16 * at, 24) * MIB) for at in WINDOWS_S], GIB)
    assert found.likely(0.1) == pytest.approx(1.6 * MIB)
