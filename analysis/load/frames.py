"""The DataFrame of trials: its types, and reading columns that a source may lack.

Whole numbers are Int64, other numbers float64, flags boolean, and the rest text.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from secmig.records import columns
from secmig.records.columns import Column, Role
from secmig.records.columns.imported import FailureCode
from secmig.records.errors import InputError
from secmig.records.factors import Scalar, nearest, squash
from secmig.records.trial import Outcome

Row = dict[str, Scalar]

_DECLARED = "secmig_columns"
_LACKING = "secmig_lacking"
_AS_JSON = TypeAdapter(list[Column])
_DTYPES = {
    "integer": "Int64",
    "boolean": "boolean",
    **dict.fromkeys(("floating", "mixed-integer-float", "empty"), "float64"),
}


def typed(frame: pd.DataFrame, declared: Iterable[Column] = ()) -> pd.DataFrame:
    """Gives each column its dtype, and keeps the stored definitions of unknown columns."""

    def convert(values: pd.Series) -> pd.Series:
        content = pd.api.types.infer_dtype(values.dropna().astype(object))
        values = values.astype(object).where(values.notna(), None)
        return values.astype(_DTYPES[content]) if content in _DTYPES else values  # type: ignore[call-overload]

    result = pd.DataFrame({name: convert(frame[name]) for name in frame.columns})
    # Stored as JSON text, because pandas copies `attrs` at each step and writes them to Parquet.
    foreign = [column for column in declared if not columns.declared(column.name)]
    result.attrs[_DECLARED] = _AS_JSON.dump_json(foreign).decode() if foreign else ""
    return result.reset_index(drop=True)


def note_lacking(frame: pd.DataFrame, runs: dict[str, list[Scalar]]) -> None:
    """Records which runs lack each limit column, so that their nulls are not read as unlimited."""
    frame.attrs[_LACKING] = json.dumps(runs)


def runs_without(frame: pd.DataFrame, name: str) -> list[Scalar]:
    return list(json.loads(frame.attrs.get(_LACKING, "{}")).get(name, ()))


def describe(frame: pd.DataFrame, name: str) -> Column:
    return _foreign(frame.attrs.get(_DECLARED, "")).get(name) or columns.describe(name)


@lru_cache(maxsize=8)
def _foreign(text: str) -> dict[str, Column]:
    return {column.name: column for column in _AS_JSON.validate_json(text or "[]")}


def factors(frame: pd.DataFrame) -> list[str]:
    """Lists the frame's factor columns, except `run`: the repeats of one cell can span runs."""
    names = [name for name in columns.FACTORS if name in frame and name != "run"]
    others = [name for name in frame.columns if name not in columns.FACTORS]
    return names + [name for name in others if describe(frame, name).role is Role.FACTOR]


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    return frame[name] if name in frame else pd.Series(np.nan, frame.index)


def numbers(frame: pd.DataFrame, name: str) -> pd.Series:
    """Returns a column as floats, with NaN where a value is missing or is not a number."""
    return pd.to_numeric(column(frame, name), errors="coerce").astype(float)


def among(frame: pd.DataFrame, name: str, *levels: Scalar) -> pd.Series:
    """Returns a mask of the rows whose column `name` is in `levels`. None matches nulls."""
    values = column(frame, name)
    matches = values.isin([level for level in levels if level is not None]).astype(bool)
    return matches | values.isna() if None in levels else matches


def tunnel_failed(frame: pd.DataFrame) -> pd.Series:
    """Tells which rows failed because of their tunnel, with NA for a failure of unknown cause."""
    no_cause = among(frame, "failure_code", None, FailureCode.UNEXPLAINED)
    unexplained = among(frame, "outcome", Outcome.FAILED) & no_cause
    return among(frame, "failure_code", FailureCode.TUNNEL).astype("boolean").mask(unexplained)


def rows(frame: pd.DataFrame, names: Sequence[str] | None = None) -> Iterator[Row]:
    """Yields each row as a dict, with None for null. Columns that the frame lacks are skipped."""
    present = [name for name in (frame.columns if names is None else names) if name in frame]
    for start in range(0, len(frame), 5000):
        part = frame.iloc[start : start + 5000][present].astype(object).to_numpy(copy=True)
        part[pd.isna(part)] = None
        for values in part.tolist():
            yield dict(zip(present, values, strict=True))


def resolve(frame: pd.DataFrame, name: str) -> str:
    """Finds the column for a name that a user typed, in any case and with or without its unit."""
    known = {squash(columns.split_unit(heading)[0]): heading for heading in frame.columns}
    known |= {squash(heading): heading for heading in frame.columns}
    if squash(name) not in known:
        raise InputError(f"the sources have no column {name!r}; {nearest(name, frame.columns)}")
    return known[squash(name)]


def resolve_metric(frame: pd.DataFrame, name: str) -> str:
    values = frame[metric := resolve(frame, name)].dropna()
    if not values.empty and (values.dtype.kind not in "iuf"):
        # One non-numeric cell turns the whole column into text, so the error quotes that cell.
        stray = min(map(str, values.unique()), key=lambda text: text[:1].isdigit())
        raise InputError(f"{metric} holds {stray!r}, and only numbers can be analysed")
    return metric
