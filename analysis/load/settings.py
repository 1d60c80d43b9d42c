"""Finds the CSV columns that look like metrics by their unit, but are settings by their values."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from secmig.analysis.load import frames
from secmig.records import columns
from secmig.records.columns import Better, Column, Role

#: Two columns count as crossed if this share of their combinations has the modal row count.
_BALANCED = 0.8
_MOST_LEVELS = 100


def find(trials: pd.DataFrame, headings: Mapping[str, str]) -> tuple[list[Column], list[str]]:
    """Returns the presumed metrics that are really factors, and warnings on ambiguous columns.

    `headings` has the heading of each column whose role was inferred.
    """
    repeating = [
        name
        for name in headings
        if 0 < trials[name].nunique() <= min(trials[name].count() / 2, _MOST_LEVELS)
    ]
    metrics = {name for name in trials.columns if columns.describe(name).role is Role.METRIC}
    if not repeating or len(metrics) == 1:
        return [], []
    factors = ["run", *frames.factors(trials), *repeating]
    settings = [
        name
        for name in repeating
        if not columns.declared(name)
        and any(_crossed(trials[name], trials[other]) for other in factors if other != name)
    ]
    if metrics == set(settings):
        settings = []
    warnings = [
        f"{headings[name]!r} is taken for a setting, as the same values recur throughout. "
        f"If it was measured, give --metric {name}"
        if name in settings
        else f"{headings[name]!r} is taken for a metric, though its values recur. "
        f"If it is a setting, give --per {name}, and name the true metrics with --metric"
        for name in repeating
        if name in settings or trials[name].nunique() > 1
    ]
    guessed = map(columns.describe, settings)
    return [replace(guess, role=Role.FACTOR, better=Better.NEITHER) for guess in guessed], warnings


def _crossed(values: pd.Series, factor: pd.Series) -> bool:
    """Tells whether each level of the factor has each of the values, about equally often."""
    factor = factor[values.notna()]
    if not 1 < factor.nunique() <= _MOST_LEVELS:
        return False
    counts = pd.crosstab(values.dropna(), factor.astype(str))
    usual = counts.where(counts > 0).mode().iloc[0]
    return bool((counts == usual).to_numpy().mean() >= _BALANCED)
