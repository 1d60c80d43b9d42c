"""Finds what doubling a numeric factor does to a metric, with the other factors held constant."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from secmig.analysis.stats.cells import Cells, values, varying
from secmig.analysis.stats.factorial import least_squares
from secmig.analysis.stats.intervals import CONFIDENCE, Estimate


def doubling(
    trials: pd.DataFrame, metric: str, factors: Sequence[str], held: Sequence[str]
) -> dict[str, Estimate]:
    """Returns the multiplier for each of `factors` that is not confounded with the others.

    It is a log-log regression over cell means, because published experiments rarely change one
    factor at a time. Each combination of the `held` factors has its own intercept.
    """
    trials = trials[values(trials, metric) > 0]
    cells = Cells(trials, varying(trials))
    factors = [
        name for name in factors if name in cells.factors and (values(trials, name) > 0).all()
    ]
    if not factors:
        return {}
    logs = [np.log2(values(trials, name)[cells.firsts]) for name in factors]
    intercepts = pd.get_dummies(Cells(trials, held).ids[cells.firsts], dtype=float)
    design = np.column_stack([*logs, intercepts])
    rank = np.linalg.matrix_rank(design)
    with warnings.catch_warnings():
        # Collinear factors are found by the rank, below.
        warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
        result = least_squares(np.log2(cells.mean(values(trials, metric))), design)
    repeated = np.median(np.bincount(cells.ids)) > 1
    bounds = [result.conf_int(1 - CONFIDENCE)] if repeated and len(cells) > rank else []
    estimates = np.column_stack([result.params, *bounds])
    return {
        name: Estimate(*estimates[index]).exponential(2)
        for index, name in enumerate(factors)
        if np.linalg.matrix_rank(np.delete(design, index, axis=1)) < rank
    }
