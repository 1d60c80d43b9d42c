"""Input past a limit is refused with exit 2, in a process that has little memory."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from secmig.records.units import GIB

RUN = Path(__file__).parents[1] / "fixtures" / "format-2"


def refusal(*words):
    done = subprocess.run(
        [Path(sys.executable).with_name("secmig"), *words],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (GIB, GIB)),
        timeout=120,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr[-500:]
    return done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 2000 + "]" * 2000,
        "a = " + "{a = " * 2000 + "1" + "}" * 2000,
        "a" + ".a" * 2000 + " = 1",
        "[a" + ".a" * 2000 + "]",
    ],
    ids=["lists", "tables", "key", "header"],
)
def test_a_study_that_is_nested_too_deep_is_refused(tmp_path, text):
    (study := tmp_path / "deep.toml").write_text(text)
    assert "limit" in refusal("plan", study)


@pytest.mark.parametrize(
    ("command", "name"),
    [("plan", "big.toml"), ("report", "big.csv"), ("export", "run/trials.jsonl")],
)
def test_eight_gibibytes_are_refused(tmp_path, command, name):
    shutil.copytree(RUN, tmp_path / "run")
    with (tmp_path / name).open("ab") as sparse:
        sparse.truncate(8 * GIB)
    assert "limit" in refusal(command, tmp_path / name.partition("/")[0])


def test_a_file_of_too_many_rows_is_refused(tmp_path):
    (sheet := tmp_path / "long.csv").write_text("tunnel,total_time_s\n" + "none,1\n" * 500_100)
    assert "limit" in refusal("export", sheet)
