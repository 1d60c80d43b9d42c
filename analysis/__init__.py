"""Turns records into results in three stages: `load`, then `stats`, then `present`.

The functions here are the Python interface. Each imports what it needs when it is called, so that
`secmig export` loads neither SciPy nor matplotlib.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from secmig.analysis.load import Source, load
from secmig.records.factors import Scalar

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["compare", "effects", "load", "report", "series"]


def compare(
    trials: "DataFrame",
    by: str,
    baseline: Scalar,
    metrics: Sequence[str] = (),
    per: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> "DataFrame":
    """Compares each level of `by` with `baseline`, giving the rows of `secmig compare --json`."""
    import pandas as pd

    from secmig.analysis.present import comparisons
    from secmig.analysis.stats import cells, comparison

    trials = cells.prepared(trials)
    contrast = comparison.ask(trials, by, str(baseline), metrics, per, ignore)
    results = comparison.compare(trials, contrast)
    comparison.require_pairs(trials, contrast, results)
    return pd.DataFrame(map(comparisons.as_row, results))


def effects(
    trials: "DataFrame",
    response: str,
    factors: Sequence[str],
    log: bool = False,
    confidence: float = 0.95,
) -> "DataFrame":
    """Fits a full factorial model, and returns its terms as `secmig effects --json` does."""
    import pandas as pd

    from secmig.analysis.present import models
    from secmig.analysis.stats import cells, factorial

    model = factorial.fit(cells.prepared(trials), response, factors, log, confidence)
    _warn(models.warnings(model))
    return pd.DataFrame(map(models.as_row, model.terms))


def report(*sources: Source, out: Source, time_unit: str | None = None) -> Path:
    """Writes the HTML report, its Markdown and its figures, and returns the HTML file's path."""
    from secmig.analysis.load.sources import read
    from secmig.analysis.present import files, report

    loaded = read([Path(source) for source in sources], time_unit)
    page, kept = files.write(report.compose(loaded), Path(out))
    _warn([*loaded.warnings, *kept])
    return page


def series(*sources: Source) -> "DataFrame":
    """Returns a row for each sample of each time series, with the factors of its trial."""
    from secmig.analysis.load.series import as_frame
    from secmig.analysis.load.sources import read

    loaded = read([Path(source) for source in sources])
    samples = as_frame(loaded)
    _warn([*loaded.warnings, *(f"{path} has no time series" for path in loaded.sheets)])
    return samples


def _warn(texts: Sequence[str]) -> None:
    for text in texts:
        warnings.warn(text, stacklevel=3)
