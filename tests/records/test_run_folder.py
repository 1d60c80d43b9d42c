import dataclasses
import json
import resource
import shutil
from pathlib import Path

import pytest

from secmig.records import columns
from secmig.records.errors import InputError
from secmig.records.run_folder import FORMAT, RunFolder
from support.lab import secmig

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def folder(tmp_path):
    return RunFolder(shutil.copytree(FIXTURES / "format-1", tmp_path / "run"))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_a_real_folder_of_each_format_opens_whole(path, caplog):
    old = RunFolder(path)
    rows = old.rows()
    assert [row["outcome"] for row in rows] == ["completed"] * 6
    assert all(row["total_time_s"] > 0 and old.series(row["trial"]).rounds for row in rows)
    assert [host.host for host in old.provenance()] == ["fast"]
    assert rows[0].keys() <= {column.name for column in old.columns()}
    assert caplog.messages == []


def test_a_torn_last_record_costs_only_itself(folder):
    *earlier, last = folder.trials()
    records = folder.path / "trials.jsonl"
    records.write_bytes(records.read_bytes()[:-40])
    assert folder.trials() == earlier
    with folder.writing(folder.manifest(), ""):
        folder.add_trial(last, None)
    assert folder.trials() == [*earlier, last]


def test_a_write_that_finds_no_room_loses_no_earlier_trial(folder):
    before, limits = folder.trials(), resource.getrlimit(resource.RLIMIT_FSIZE)
    room = (folder.path / "trials.jsonl").stat().st_size + 100
    with folder.writing(folder.manifest(), ""):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match=r"too large.*run/trials\.jsonl"):
                folder.add_trial(before[0], None)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert folder.trials() == before


def test_damage_in_the_middle_names_its_line(folder):
    records = folder.path / "trials.jsonl"
    lines = records.read_text().splitlines(keepends=True)
    records.write_text("".join([lines[0], "{oops\n", *lines[1:]]))
    with pytest.raises(InputError, match="line 2, is damaged"):
        folder.trials()


def test_a_newer_format_is_refused(folder):
    (folder.path / "run.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(InputError, match="upgrade secmig"):
        folder.rows()


@pytest.mark.parametrize(
    ("change", "message"), [({"fingerprint": "x"}, "different study"), ({"shard": (1, 2)}, "shard")]
)
def test_resuming_as_something_else_is_refused(folder, change, message):
    other = folder.manifest().model_copy(update=change)
    with pytest.raises(InputError, match=message), folder.writing(other, ""):
        pass


def test_a_second_writer_is_refused(folder):
    manifest = folder.manifest()
    with (
        folder.writing(manifest, ""),
        pytest.raises(InputError, match="another secmig run"),
        RunFolder(folder.path).writing(manifest, ""),
    ):
        pass


def test_a_folder_with_the_users_own_files_is_left_alone(folder, tmp_path):
    with (
        pytest.raises(InputError, match="holds other files"),
        RunFolder(tmp_path).writing(folder.manifest(), ""),
    ):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.rstrip(b"\n"),
        lambda text: b"\n" + text.replace(b"\n", b"\n \n"),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text + text.splitlines(keepends=True)[2],
        lambda text: text + text.splitlines()[-1],
        lambda text: text + b"\0" * 300,
    ],
    ids=["no newline", "blank lines", "CRLF", "doubled", "doubled without newline", "zeros"],
)
def test_the_marks_of_an_editor_or_a_crash_lose_and_double_nothing(folder, edit):
    before, records = folder.trials(), folder.path / "trials.jsonl"
    records.write_bytes(edit(records.read_bytes()))
    assert folder.trials() == before
    added = before[0].model_copy(update={"trial": "new-1"})
    with folder.writing(folder.manifest(), ""):
        folder.add_trial(added, None)
    assert folder.trials() == [*before, added]


def test_a_later_attempt_stands_for_its_trial_and_the_earlier_stays(folder):
    first, *others = folder.trials()
    series = folder.series(first.trial)
    second = first.model_copy(update={"attempt": 2, "reason": "again"})
    with folder.writing(folder.manifest(), ""):
        folder.add_trial(second, None)
    read = RunFolder(folder.path)
    assert (read.series(first.trial), read.series(first.trial, 1)) == (None, series)
    assert read.trials() == [second, *others]
    assert read.attempts() == [first, *others, second]


@pytest.mark.parametrize("content", [b"", b'{"samples": [{"ti', b"\x00\x05\x16\x07\xff", b"[]"])
def test_a_damaged_side_file_is_named_and_passed_over(folder, caplog, content):
    trial, (host,) = folder.trials()[0].trial, folder.provenance()
    names = [f"series/{trial}.json", "series/._a.json", "hosts/._fast.json", "columns.json"]
    for name in names:
        (folder.path / name).write_bytes(content)
    shutil.copy(folder.path / "hosts/fast.json", folder.path / "hosts/fast copy.json")
    (folder.path / "hosts/old.json").mkdir()
    folder.check_side_files()
    assert (folder.series(trial), folder.provenance()) == (None, [host])
    assert folder.columns() == columns.of_kind("migration")
    for name in [*names[:3], "hosts/fast copy.json", "hosts/old.json"]:
        assert f"{folder.path / name} " in caplog.text


def test_a_command_names_a_damaged_side_file_once(folder):
    (damaged := folder.path / "hosts/fast.json").write_text("")
    (folder.path / "columns.json").write_text("")
    said = secmig("run", folder.study_path, "--out", folder.path).stderr
    assert said.count(f"{damaged} ") == said.count("columns.json ") == 1


def test_a_hosts_damaged_file_is_written_anew(folder):
    (host,) = folder.provenance()
    (folder.path / "hosts/fast.json").write_text("")
    folder.add_provenance(host)
    assert folder.provenance() == [host]


def test_a_full_disk_names_the_side_file_and_keeps_the_old_one(folder, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    trial = folder.trials()[0]
    series, path = folder.series(trial.trial), folder.path / "series" / f"{trial.trial}.json"
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=f"No space left on device: '{path}'"):
        folder.add_trial(trial, series)
    assert folder.series(trial.trial) == series


def test_a_folder_gives_back_the_declarations_that_it_was_written_with(folder, monkeypatch):
    todays = columns.of_kind("migration")
    extra = dataclasses.replace(columns.declared("rounds"), name="laps")
    with monkeypatch.context() as patch:
        patch.setattr("secmig.records.run_folder.of_kind", lambda kind: (*todays, extra))
        with folder.writing(folder.manifest(), ""):
            pass
    assert (folder.manifest().format, folder.columns()) == (FORMAT, (*todays, extra))
