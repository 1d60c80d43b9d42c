"""A file is stored whole, or not at all."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from secmig.records.files import store, store_new


def test_a_write_that_fails_midway_leaves_the_old_file_and_nothing_else(tmp_path):
    store(path := tmp_path / "moves.csv", "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"moves\.csv"):
            store(path, "new" * 100)
        with pytest.raises(OSError, match=r"moves-2\.csv"):
            store_new(path, "new" * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"moves.csv": "old"}


def test_writers_at_one_moment_each_get_a_name(tmp_path):
    contents = [str(number) for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda text: store_new(tmp_path / "check.json", text), contents))
    assert [path.read_text() for path in paths] == contents
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_a_link_a_private_file_and_a_pipe_stay_what_they_are(tmp_path):
    (private := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(private)
    store(link, "new")
    assert link.is_symlink()
    assert (private.read_text(), private.stat().st_mode & 0o777) == ("new", 0o600)
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        store(pipe, "rows")
        assert reader.read() == "rows"
