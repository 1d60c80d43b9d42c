"""Fits a full factorial model: the effect and share of variation of each factor and interaction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, islice, product
from statistics import harmonic_mean
from typing import Any

import numpy as np
import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.stats.cells import (
    ATTEMPTED,
    COMPLETED,
    Cells,
    Floats,
    ended,
    levels_of,
    splitting,
    values,
    varying,
)
from secmig.analysis.stats.intervals import Estimate
from secmig.records.errors import InputError
from secmig.records.factors import Scalar

#: The model has a coefficient for each cell, and its design matrix a column for each.
MOST_CELLS, MOST_ENTRIES = 2000, 50_000_000


@dataclass(frozen=True)
class Term:
    name: str
    factors: list[str]
    variation_pct: float | None
    #: The distance of each level, or combination of levels, from the grand mean.
    by_level: dict[tuple[Scalar, ...], Estimate]
    #: The coefficient under ±1 coding, if each factor of the term has two levels.
    effect: Estimate | None

    @property
    def significant(self) -> bool | None:
        bounded = [estimate for estimate in self.by_level.values() if estimate.low is not None]
        return any(estimate.excludes(0) for estimate in bounded) if bounded else None


@dataclass(frozen=True)
class Model:
    response: str
    log: bool
    confidence: float
    #: Each factor's levels start with the one that is coded −1.
    levels: dict[str, list[Scalar]]
    grand_mean: float
    terms: list[Term]
    trials: pd.DataFrame
    fitted: Floats
    residuals: Floats
    repeated: bool
    balanced: bool
    #: The number of stopped or failed trials, which the model leaves out.
    left_out: int
    #: Other factors that vary within a cell. Their effect counts as error.
    pooled: list[str]


def least_squares(observed: Floats, design: Floats) -> Any:
    # statsmodels takes over a second to import, and a migration report fits no model.
    from statsmodels.regression.linear_model import OLS

    return OLS(observed, design).fit()


def fit(
    trials: pd.DataFrame,
    response: str,
    factors: Sequence[str],
    log: bool = False,
    confidence: float = 0.95,
) -> Model:
    """Fits a full factorial model of `response` (log10 if `log`) to the completed trials."""
    if not 0 < confidence < 1:
        raise InputError(f"--confidence is {confidence:g}; give a fraction, such as 0.95")
    if trials.empty:
        raise InputError("the sources hold no trials")
    response = frames.resolve_metric(trials, response)
    names = [frames.resolve(trials, name) for name in factors]
    if not names or len({*names, response}) <= len(names):
        raise InputError("--factors needs one or more different columns, without the response")
    usable = ~np.isnan(values(trials, response))
    if not usable.any():
        raise InputError(f"no completed trial measured {response}")
    # Keep a level whose trials all stopped or failed, so the design is reported as incomplete.
    troubled = ended(trials, ATTEMPTED) & ~ended(trials, COMPLETED)
    designed = trials[usable | (troubled & trials[names].notna().all(axis=1).to_numpy())]
    levels = {name: _ordered(designed, name) for name in names}
    cells = Cells(trials[usable], names)
    _require_complete(levels, cells, designed)
    observed = values(cells.trials, response)
    if log and observed.min() <= 0:
        raise InputError(f"--log needs values above zero, and {response} holds {observed.min():g}")
    observed = np.log10(observed) if log else observed

    # The model has a mean for each cell, and each effect is a contrast of those means.
    result = least_squares(observed, np.eye(len(cells))[cells.ids])
    sizes = np.bincount(cells.ids).tolist()
    repeated = max(sizes) > 1
    subsets = [subset for size in range(len(names)) for subset in combinations(names, size + 1)]
    contrasts = {subset: _contrast(levels, subset) for subset in subsets}

    # Weighting cells equally keeps the shares independent of the factors' order when some
    # cells have fewer repeats. With equal repeats these are the usual sums of squares.
    weight = harmonic_mean(sizes) * len(cells)
    squares = [
        weight * float(np.mean((matrix @ result.params) ** 2)) for matrix in contrasts.values()
    ]
    squares.append(float(result.ssr) if repeated else 0.0)
    *shares, error = (
        100 * square / sum(squares) if np.ptp(observed) else None for square in squares
    )
    typed, terms = dict(zip(names, factors, strict=True)), []
    for (subset, contrast), share in zip(contrasts.items(), shares, strict=True):
        bounds = [result.t_test(contrast).conf_int(1 - confidence)] if repeated else []
        rows = np.column_stack([contrast @ result.params, *bounds]).tolist()
        estimates = [Estimate(*row) for row in rows]
        by_level = dict(zip(product(*(levels[name] for name in subset)), estimates, strict=True))
        effect = estimates[-1] if len(estimates) == 2 ** len(subset) else None
        name = ":".join(typed[factor] for factor in subset)
        terms.append(Term(name, list(subset), share, by_level, effect))
    others = (name for name in varying(cells.trials) if name != response)
    return Model(
        response=response,
        log=log,
        confidence=confidence,
        levels=levels,
        grand_mean=float(result.params.mean()),
        terms=[*terms, Term("error", [], error, {}, None)],
        trials=cells.trials,
        fitted=result.fittedvalues,
        residuals=result.resid,
        repeated=repeated,
        balanced=len(set(sizes)) == 1,
        left_out=int(troubled.sum()),
        pooled=[name for name in others if len(Cells(cells.trials, [*names, name])) > len(cells)],
    )


def crossed_factors(trials: pd.DataFrame, candidates: Sequence[str]) -> list[str]:
    """Returns the candidates that every trial has and that vary beyond the earlier candidates."""
    complete = [name for name in candidates if None not in levels_of(trials, name)]
    return splitting(trials, [], complete)


def _contrast(levels: dict[str, list[Scalar]], term: Sequence[str]) -> Floats:
    """Returns the contrast matrix that maps the cell means to the effects of `term`."""
    parts = (
        np.eye(size) - 1 / size if name in term else np.full((1, size), 1 / size)
        for name, size in zip(levels, map(len, levels.values()), strict=True)
    )
    return np.asarray(reduce(np.kron, parts), float)


def _ordered(trials: pd.DataFrame, factor: str) -> list[Scalar]:
    if len(levels := levels_of(trials, factor)) < 2:
        raise InputError(f"{factor} has one level, {levels[0]}, so no effect")
    return levels


def _require_complete(
    levels: dict[str, list[Scalar]], cells: Cells, designed: pd.DataFrame
) -> None:
    wanted = math.prod(map(len, levels.values()))
    if len(cells) == wanted:
        if wanted > MOST_CELLS or wanted * len(cells.trials) > MOST_ENTRIES:
            raise InputError(
                f"the design is over the limit of {MOST_CELLS:,} cells, or of {MOST_ENTRIES:,} "
                "for cells times trials: give fewer --factors"
            )
        return
    present, tried = {tuple(cell.values()) for cell in cells.levels}, Cells(designed, [*levels])
    outcomes = {
        tuple(cell.values()): f" ({', '.join(sorted({*cell_outcomes}))})"
        for cell, cell_outcomes in zip(tried.levels, tried.split(designed["outcome"]), strict=True)
    }
    named = [
        ", ".join(f"{name}={level}" for name, level in zip(levels, key, strict=True))
        + outcomes.get(key, "")
        for key in islice((key for key in product(*levels.values()) if key not in present), 12)
    ]
    missing = wanted - len(cells)
    more = f"; and {missing - len(named):,} more" if missing > len(named) else ""
    raise InputError(
        f"the design is incomplete: {missing:,} of {wanted:,} cells are missing a completed trial: "
        f"{'; '.join(named)}{more}. Run them, or give fewer --factors"
    )
