"""Trials as CSV or JSON, one flat row each."""

import csv
import json
from typing import TextIO

from secmig.analysis.load.formulas import guard
from secmig.analysis.trials import Trials
from secmig.records.factors import Scalar

_ALWAYS = ["kind", "run", "repeat", "emulated", "outcome", "reason"]


def write_json(trials: Trials, out: TextIO) -> None:
    rows = (json.dumps({name: row.get(name) for name in trials.columns}) for row in trials)
    out.write("[" + ",\n ".join(rows) + "]\n")


def write_csv(trials: Trials, out: TextIO) -> None:
    columns = trials.columns or _ALWAYS
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(guard, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in trials)


def _cell(value: Scalar) -> Scalar:
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str):
        # The csv module leaves a lone carriage return unquoted, where it would start a new row.
        return guard(value.replace("\r\n", "\n").replace("\r", "\n"))
    return value
