"""Holds the model to real migrations, as `make bench` scores it. None of them is fitted on."""

import math

from bench import advice
from bench.targets import Status
from secmig.advice.prediction import Span


def test_each_public_record_meets_its_target():
    assert [row.measured for row in advice.public_records() if row.status is not Status.MET] == []


def test_the_stored_guests_are_predicted_within_ten_percent():
    assert [row.status for row in advice.held_out()[:2]] == [Status.MET, Status.MET]


def test_a_guest_that_was_given_no_time_counts_as_wrong():
    assert (advice._error_pct(Span(), 10), advice._holds(Span(), 10)) == (math.inf, False)
    assert (advice._error_pct(Span(12, 11, 13), 8), advice._holds(Span(12, 11, 13), 8)) == (
        50,
        False,
    )
