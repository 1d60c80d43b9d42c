import gc
import io
import shutil
import tarfile
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from secmig import analysis
from secmig.analysis.load import archives
from secmig.records.errors import InputError

RUN = Path(__file__).parents[1] / "fixtures" / "format-2"


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    gc.collect()
    assert not any(scratch.iterdir())


def packed(folder, name="x.json", content=b"", **attributes):
    """Packs the run, and after it one more member."""
    member = tarfile.TarInfo(name)
    for key, value in ({"size": len(content)} | attributes).items():
        setattr(member, key, value)
    with tarfile.open(path := folder / "run.tar.gz", "w:gz") as archive:
        archive.add(RUN, "run")
        archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize(("form", "root"), [("xztar", RUN), ("gztar", RUN.parent), ("zip", RUN)])
def test_a_packed_run_gives_what_its_folder_does(tmp_path, form, root):
    path = shutil.make_archive(tmp_path / "run", form, root, RUN.relative_to(root))
    pd.testing.assert_frame_equal(analysis.load(path), analysis.load(RUN))
    pd.testing.assert_frame_equal(analysis.series(path), analysis.series(RUN))


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        ({"name": "../outside.json"}, "not a regular file inside"),
        ({"type": tarfile.SYMTYPE, "linkname": "run/run.json"}, "not a regular file inside"),
        ({"name": "second/run.json"}, "2 run folders"),
        ({"pax_headers": {"comment": "x" * 100_000}}, "damaged"),
    ],
)
def test_an_archive_with_an_unsafe_or_stray_member_is_refused(tmp_path, member, cause):
    with pytest.raises(InputError, match=cause):
        analysis.load(packed(tmp_path, **member))


def test_an_absolute_name_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="not a regular file inside"):
        analysis.load(packed(tmp_path, str(outside := tmp_path / "outside.json")))
    assert not outside.exists()


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 2_000_000), ("MOST_FILES", 5)])
def test_files_that_stay_packed_count_towards_the_limits(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(InputError, match="over the limit"):
        analysis.load(packed(tmp_path, "big.log", bytes(2_000_000)))


@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, kept):
    content = (path := packed(tmp_path)).read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=r"run\.tar\.gz: it is damaged"):
        analysis.load(path)
