import csv
import io
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import synthetic

from secmig.analysis import load
from secmig.analysis.load import frames, sources
from secmig.analysis.load.formulas import guard, unguard
from secmig.analysis.present import export
from secmig.records.errors import InputError
from secmig.records.proofs import State, proofs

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


@pytest.mark.parametrize(
    ("reason", "state"),
    [
        ("1 of the pattern's 256 pages are wrong; the build failed: cc1", State.FAILED),
        ("a page of the working set was stale or wrong 3 times", State.FAILED),
        ("the crypto load stopped: a round trip through aes changed the data", State.FAILED),
        ("the build failed: No space left on device", State.UNKNOWN),
        ("the crypto load has died", State.UNKNOWN),
        ("on the guest, `pattern check /run/pattern` did not finish", State.UNKNOWN),
    ],
)
def test_the_reason_of_a_format_1_row_tells_corrupt_memory_from_no_answer(tmp_path, reason, state):
    trial = synthetic.record("migration", 0, {}, {"memory_verified": False}, reason=reason)
    (row,) = frames.rows(load(synthetic.folder(tmp_path, [trial])))
    assert [proof.state for proof in proofs(row)] == [state]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["none", "relay", "total", "# x"]),
            st.text(" ,;\"'\n=é1a", max_size=6),
            st.floats(0.001, 1e6),
        ),
        min_size=1,
        max_size=8,
    )
)
def test_no_row_is_lost_between_load_and_export(tmp_path_factory, rows):
    with (sheet := tmp_path_factory.mktemp("rows") / "a.csv").open("w", newline="") as out:
        csv.writer(out).writerows([("tunnel", "reason", "total_time_s"), *rows])
    try:
        loaded = sources.read([sheet])
    except InputError as error:
        assert "line" in str(error)
        return
    export.write_json(loaded.trials, out := io.StringIO())
    times = [row["total_time_s"] for row in json.loads(out.getvalue())]
    assert len(times) + sum("line" in each for each in loaded.warnings) == len(rows)
    assert times == [time for tunnel, _, time in rows if tunnel in ("none", "relay")]


def test_an_audit_loads_as_one_move_and_is_encrypted_only_if_the_vm_was_seen_to_arrive(tmp_path):
    filed = Path(__file__).parents[1] / "fixtures" / "audit-1"
    old = list(frames.rows(load(filed), ["route", "plaintext_seen", "cipher_seen"]))
    assert [list(row.values()) for row in old] == [
        ["node1->node2", None, "aes256-gcm"],
        ["node2->node1", True, None],
    ]
    record = json.loads(min(filed.iterdir()).read_text())
    record["located"] = {"before": "node1", "after": "node2"}
    (path := tmp_path / "audit.json").write_text(json.dumps(record))
    (row,) = frames.rows(load(path))
    assert (row["plaintext_seen"], row["total_time_s"]) == (False, record["total_time_s"])
    path.write_text("[]")
    with pytest.raises(InputError, match="not the JSON of an audit"):
        load(path)


def test_moves_imported_before_they_had_codes_open_whole_and_gain_them():
    path = Path(__file__).parents[1] / "fixtures" / "imported-1" / "moves.csv"
    moves, stored = load(path), pd.read_csv(path)
    pd.testing.assert_frame_equal(
        moves[stored.columns].astype(object).fillna(""), stored.astype(object).fillna("")
    )
    assert set(moves["record_source"]) == {"log"}
    assert moves["failure_code"].dropna().to_dict() == {
        1: "tunnel",
        4: "cancelled",
        5: "refused",
        6: "cleanup",
        9: "end-not-logged",
    }
    assert list(moves.index[frames.tunnel_failed(moves)]) == [1]


def test_a_stored_code_outranks_the_reason_and_no_cause_is_not_a_tunnels_failure(tmp_path):
    (path := tmp_path / "moves.csv").write_text(
        "outcome,failure_code,reason,total_time_s\n"
        "failed,refused,TLS,1\nfailed,tunnel,unsafe,1\nfailed,unexplained,x,1\n"
        "failed,,x,1\ncompleted,,,1\n"
    )
    assert frames.tunnel_failed(load(path)).tolist() == [False, True, pd.NA, pd.NA, False]


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_records_that_an_editor_gave_other_line_ends_all_load(tmp_path, ending):
    path = synthetic.folder(tmp_path, synthetic.migrations()[:3]) / "trials.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", ending))
    assert len(load(tmp_path)) == 3


def test_an_empty_run_is_unfinished_beside_a_partial_one(tmp_path):
    for name, held in (("partial", 2), ("empty", 0)):
        path = synthetic.folder(tmp_path / name, synthetic.migrations()[:held], name)
        manifest = path / "run.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"trials": 5}))
    short = sources.read([tmp_path / "partial", tmp_path / "empty"]).short
    assert short == [("partial", 2, 5), ("empty", 0, 5)]
