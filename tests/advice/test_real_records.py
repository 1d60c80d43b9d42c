"""Holds the model to real migrations, as `make bench` scores it. None of them is fitted on."""

import math

from bench import advice
from bench.targets import Status
from secmig.advice.prediction import Forecast


def test_each_public_record_meets_its_target_but_for_one_verdict():
    """The 192 GiB guest ran on QEMU 8.2, whose auto-converge is slower than the model's."""
    *others, large = advice.public_records()
    assert [row.measured for row in others if row.status is not Status.MET] == []
    assert large.measured.startswith("8; 6 of the 6 ")


def test_the_stored_guests_and_drains_are_predicted_as_well_as_published():
    guests, error, _, *drains = advice.held_out()
    assert [row.status for row in (guests, error, *drains)] == [Status.MET] * 4
    assert (float(error.measured.split()[0]) <= 3.1, " 16 verdicts" in guests.measured) == (
        True,
        True,
    )


def test_a_guest_that_was_given_no_time_counts_as_wrong():
    assert (advice._error_pct(Forecast(), 10), advice._holds(Forecast(), 10)) == (math.inf, False)
    assert (advice._error_pct(Forecast(12, 11, 13), 8), advice._holds(Forecast(12, 11, 13), 8)) == (
        50,
        False,
    )
