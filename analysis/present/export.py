"""Writes trials as CSV or JSON, one flat row each."""

import csv
import json
from typing import TextIO

import pandas as pd

from secmig.analysis.load.formulas import guard
from secmig.analysis.load.frames import rows
from secmig.records.factors import Scalar


def write_json(trials: pd.DataFrame, out: TextIO) -> None:
    out.write("[" + ",\n ".join(map(json.dumps, rows(trials))) + "]\n")


def write_csv(trials: pd.DataFrame, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(guard, trials.columns))
    writer.writerows(map(_cell, row.values()) for row in rows(trials))


def _cell(value: Scalar) -> Scalar:
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str):
        # The csv module leaves a lone carriage return unquoted, where it would start a new row.
        return guard(value.replace("\r\n", "\n").replace("\r", "\n"))
    return value
