import csv
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import synthetic

from secmig.analysis import load
from secmig.analysis.load import sources
from secmig.analysis.load.formulas import guard, unguard
from secmig.analysis.present import export
from secmig.records.errors import InputError

FORMULA = '=HYPERLINK("x";"y")'


def exported(folder, write=export.write_csv):
    out = io.StringIO()
    write(sources.read([folder]).trials, out)
    return out.getvalue()


@pytest.mark.parametrize(
    "records", [synthetic.migrations, synthetic.ciphers, synthetic.requests, synthetic.baselines]
)
def test_an_export_loads_back_to_the_same_trials(tmp_path, records):
    folder = synthetic.folder(tmp_path / "run", records(), run="007")
    (sheet := tmp_path / "export.csv").write_text(exported(folder))
    pd.testing.assert_frame_equal(load(sheet), load(folder), check_exact=True)


def test_json_keeps_integers_booleans_and_nulls(tmp_path):
    folder = synthetic.folder(tmp_path, synthetic.migrations())
    first = json.loads(exported(folder, export.write_json))[0]
    assert type(first["pages_sent"]) is int
    assert first["memory_verified"] is True
    assert first["network_faults"] is None


def test_a_frame_keeps_integers_and_booleans_that_have_gaps(tmp_path):
    frame = load(synthetic.folder(tmp_path, synthetic.migrations()))
    assert (frame["network_faults"].dtype, frame["memory_verified"].dtype) == ("Int64", "boolean")


def test_text_cannot_become_a_formula_and_comes_back_unchanged(tmp_path):
    trial = synthetic.record("crypto", 0, {"host": "@h"}, {"lost_s": -1.5}, reason=FORMULA)
    folder = synthetic.folder(tmp_path / "run", [trial])
    (row,) = csv.DictReader(io.StringIO(text := exported(folder)))
    assert (row["reason"], row["host"], row["lost_s"]) == (f"'{FORMULA}", "'@h", "-1.5")
    (sheet := tmp_path / "export.csv").write_text(text)
    assert load(sheet).loc[0, ["reason", "host"]].tolist() == [FORMULA, "@h"]


@given(st.text("=+-@'\t a"))
def test_the_formula_guard_is_reversible(text):
    assert not guard(text).startswith(("=", "+", "-", "@", "\t", " "))
    assert unguard(guard(text)) == text


def test_a_record_that_is_still_being_written_is_not_exported(tmp_path):
    folder = synthetic.folder(tmp_path, synthetic.migrations()[:2])
    with (folder / "trials.jsonl").open("a") as file:
        file.write('{"trial": "t2", "ki')
    assert len(json.loads(exported(folder, export.write_json))) == 2


def test_a_run_without_trials_exports_nothing_but_valid_files(tmp_path):
    folder = synthetic.folder(tmp_path, [])
    assert json.loads(exported(folder, export.write_json)) == []
    assert exported(folder).startswith("kind,run,")


def test_a_folder_beside_its_own_export_counts_once(tmp_path):
    folder = synthetic.folder(tmp_path / "run", synthetic.migrations())
    (sheet := tmp_path / "export.csv").write_text(exported(folder))
    with pytest.warns(UserWarning, match="counted once"):
        assert len(load(folder, sheet)) == 54


def test_files_of_one_name_are_different_runs(tmp_path):
    paths = [tmp_path / name / "times.csv" for name in ("old", "new")]
    for path in paths:
        path.parent.mkdir()
        path.write_text("tunnel,total_time_s\nnone,1\n")
    assert load(*paths)["run"].nunique() == 2


def test_a_source_that_is_missing_or_no_run_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        load(tmp_path / "gone.csv")
    with pytest.raises(InputError, match="not a run folder"):
        load(tmp_path)
