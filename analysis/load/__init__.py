"""Turns run folders, CSV files and audits into one typed DataFrame, and upgrades old records."""

import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

Source = str | PathLike[str]


def load(*sources: Source, time_unit: str | None = None) -> "DataFrame":
    """Returns a row for each trial, in the columns of `secmig export`."""
    from secmig.analysis.load.sources import read

    loaded = read([Path(source) for source in sources], time_unit)
    for warning in loaded.warnings:
        warnings.warn(warning, stacklevel=2)
    return loaded.trials
