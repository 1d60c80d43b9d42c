"""`secmig run` on a folder that holds a run. Trials are stood in for, so nothing is started."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
import typer

from secmig.cli import studies
from secmig.hosts import profiles
from secmig.records.errors import InputError
from secmig.records.run_folder import RunFolder
from secmig.study import file, host_tables, shards
from secmig.study.study import StudySettings
from support.lab import plan_of, toml

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
SSH, TLS = "ssh:aes128-gcm", "tls:aes256-gcm"
MATRIX = {"tunnel": ["none", SSH], "mode": ["precopy", "postcopy"]}


def study(tables="", settings=None, **levels):
    return toml(MATRIX | levels, tables, **{"repeats": 1} | (settings or {}))


def as_format_1(folder):
    manifest = json.loads((folder.path / "run.json").read_text())
    del manifest["split"]
    (folder.path / "run.json").write_text(json.dumps(manifest | {"format": 1, "fingerprint": "x"}))
    for name in ("design.json", "columns.json"):
        (folder.path / name).unlink()


OWN_HOSTS = "".join(f'[hosts.{name}]\nssh = "ops@{name}"\n' for name in ("a", "b", "vm"))
OWN_VM = {"guest": "vm", "tunnel": "command:move"}


@pytest.mark.parametrize("format_1", [False, True])
@pytest.mark.parametrize(
    ("matrix", "earlier_default"), [({}, {"link": "1Gbit"}), (OWN_VM, {"workload": "memory-write"})]
)
def test_a_run_begun_with_the_labs_defaults_keeps_them(run, matrix, earlier_default, format_1):
    def text(levels):
        tables = OWN_HOSTS + '[commands]\nmove = ["true"]'
        return toml({"route": "a->b"} | matrix | levels, tables, repeats=1)

    begun = run(text(earlier_default))
    begun.folder.study_path.write_text(text({}))
    if format_1:
        as_format_1(begun.folder)
    (first,), (second,) = begun.ran, run(text({}), repeats=2).ran
    assert (second.planned.cell, second.repeat) == (first.planned.cell, 2)
    (fresh,) = run(text({}), out="fresh").ran
    assert fresh.planned.cell != first.planned.cell
    assert run(text({}), out="fresh").ran == []


def test_the_released_folder_resumes_and_grows(run, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "out")
    text, before = (FORMAT_1 / "study.toml").read_text(), RunFolder(FORMAT_1).rows()
    same = run(text)
    assert (same.status, same.ran) == (0, [])
    assert "Nothing to do: all 6 trials are recorded. 2 without a proof" in same.said
    grown = run(text.replace('"none"', '"relay", "none"'), repeats=2)
    assert (len(grown.ran), grown.folder.rows()[:6]) == (10, before)
    assert (grown.folder.path / "study-1.toml").read_text() == text


@pytest.mark.parametrize(
    ("planted", "status", "said"),
    [
        ({"outcome": "failed"}, 1, "2 failed"),
        ({"outcome": "unsupported"}, 0, "2 unsupported at run time"),
        ({"plaintext_seen": None}, 0, "2 without a proof"),
        ({"outcome": "not-converged", "cipher_seen": None}, 0, "2 without a proof"),
    ],
)
def test_strict_fails_on_the_trials_that_retry_runs_again(run, planted, status, said):
    text = study(tunnel=["none", SSH, "ssh:null"])
    assert run(text, planted={SSH: planted}).status == status
    idle = run(text, strict=True)
    assert (idle.status, idle.ran) == (1, [])
    assert f"all 6 trials are recorded. {said}: --retry runs them again" in idle.said

    again = run(text, retry=True, strict=True)
    assert again.status == 0
    assert [(each.planned.cell["tunnel"], each.attempt) for each in again.ran] == [(SSH, 2)] * 2
    folder, name = again.folder, again.ran[0].name
    assert sorted(row["attempt"] for row in folder.rows()) == [1, 1, 1, 1, 2, 2]
    assert len(folder.attempts()) == 8
    assert (folder.series(name, 1).switchover_s, folder.series(name).switchover_s) == (1, 2)
    for attempt in (1, 2):
        (line,) = folder.log_path(name, attempt).read_text().splitlines()
        assert line.endswith(f"attempt {attempt}")
    assert run(text, retry=True).ran == []


def test_a_stopped_migration_is_a_result_and_is_not_run_again(run):
    run(study(), planted={SSH: {"outcome": "not-converged", "memory_verified": None}})
    again = run(study(), retry=True, strict=True)
    assert (again.status, again.ran) == (0, [])


def test_a_study_without_an_audit_fails_strict_and_is_not_retried_for_that(run):
    text = study(settings={"audit": False})
    assert run(text, planted={"none": {"memory_verified": None}}).status == 0
    again = run(text, retry=True, strict=True)
    assert (again.status, {each.planned.cell["tunnel"] for each in again.ran}) == (1, {"none"})
    assert "4 not audited" in again.said


def test_a_proof_that_failed_still_fails_the_run_after_a_retry(run):
    leak = {"outcome": "failed", "plaintext_seen": True}
    assert run(study(), planted={SSH: leak}).status == 1
    again = run(study(), retry=True)
    assert (again.status, len(again.ran)) == (1, 2)


def test_a_run_in_which_nothing_could_run_fails(run):
    assert run(study(tunnel=[SSH]), planted={SSH: {"outcome": "unsupported"}}).status == 1


def test_a_study_that_only_gains_resumes_and_keeps_its_earlier_texts(run):
    texts = [
        study(),
        study(tunnel=[TLS, SSH, "none"], settings={"description": "More"}),
        study(
            '[hosts.old]\ncpu = "25%"', tunnel=[TLS, SSH, "none"], route=["fast->fast", "fast->old"]
        ),
    ]
    name = run(texts[0]).folder.manifest().run
    second = run(texts[1])
    assert (len(second.ran), second.folder.manifest().description) == (2, "More")
    third = run(texts[2], repeats=2)
    assert (len(third.ran), third.folder.manifest().repeats) == (18, 2)
    assert {row["run"] for row in third.folder.rows()} == {name}
    stored = ("study-1.toml", "study-2.toml", "study.toml")
    assert [(third.folder.path / each).read_text() for each in stored] == texts
    with pytest.raises(InputError, match="lost 8 of its 12 cells"):
        run(texts[0])


@pytest.mark.parametrize("old_format", [False, True])
@pytest.mark.parametrize(
    ("text", "named"),
    [
        (study(tunnel="none"), f'lost 2 of its 4 cells (tunnel = "{SSH}")'),
        (study(link="100Mbit"), "(link_mbit_s = 1000)"),
        (
            study('[[exclude]]\ntunnel = "none"\nmode = "precopy"'),
            'mode = "precopy", tunnel = "none"',
        ),
        (study(settings={"patience": "3s"}), "patience was 10 s and is now 3 s"),
        (study('[hosts.fast]\ncpu = "50%"'), "host fast: cpu was 100% and is now 50%"),
        (study("[hosts.fast]\nnested = true"), "host fast is of another type"),
        (study('[hosts.fast]\nssh = "ops@a"'), "host fast is of another type"),
        ('kind = "crypto"', 'kind was "migration" and is now "crypto"'),
    ],
)
def test_a_study_that_loses_or_changes_is_refused_with_what_changed(run, text, named, old_format):
    folder = run(study()).folder
    if old_format:
        as_format_1(folder)
    before = {path: path.read_bytes() for path in folder.path.glob("*.*")}
    with pytest.raises(InputError, match="different study") as refusal:
        run(text)
    assert named in str(refusal.value)
    assert {path: path.read_bytes() for path in folder.path.glob("*.*")} == before


@pytest.mark.parametrize("old_format", [False, True])
def test_a_setting_that_a_later_secmig_adds_leaves_a_folder_resumable(run, monkeypatch, old_format):
    def with_new_field(base, default):
        fields = [("release", str, dataclasses.field(default="trixie"))]
        later = dataclasses.make_dataclass("Later", fields, bases=(base,), frozen=True)
        return lambda **values: later(**values, release=default)

    folder = run(study()).folder
    if old_format:
        as_format_1(folder)
    monkeypatch.setattr(file, "StudySettings", with_new_field(StudySettings, "trixie"))
    monkeypatch.setitem(
        host_tables.BUILT_IN, "fast", with_new_field(profiles.LabProfile, "trixie")()
    )
    assert run(study()).ran == []
    monkeypatch.setitem(host_tables.BUILT_IN, "fast", with_new_field(profiles.LabProfile, "sid")())
    with pytest.raises(InputError, match='release was "trixie" and is now "sid"'):
        run(study())


@pytest.mark.parametrize("old_format", [False, True])
def test_files_beside_the_study_and_other_machines_do_not_hinder_a_resume(
    run, tmp_path, old_format
):
    def text(config):
        hosts = f'[hosts.a]\nssh = "ops@a"\nssh_config = "{config}"'
        matrix = {"hypervisor": "native", "host": "a", "data_kind": "file:data"}
        return toml(matrix, hosts, kind="crypto", repeats=1)

    (tmp_path / "data").write_bytes(bytes(100))
    (tmp_path / "config").touch()
    folder = run(text("config")).folder
    if old_format:
        as_format_1(folder)
    (tmp_path / "config").rename(tmp_path / "moved")
    (tmp_path / "data").write_bytes(bytes(200))
    with pytest.raises(InputError, match="size"):
        run(text("moved"))
    (tmp_path / "data").write_bytes(bytes(100))
    assert len(run(text("moved"), hosts=["a=ops@b"], repeats=2).ran) == 1


def test_a_resume_names_a_damaged_side_file_and_goes_on(run, caplog):
    folder = run(study()).folder
    damaged = [next(folder.path.glob("series/*")), folder.path / "design.json"]
    for path in damaged:
        path.write_text("")
    assert len(run(study(), repeats=2).ran) == 4
    assert [path for path in damaged if f"{path} is empty" not in caplog.text] == []


def test_a_log_that_finds_the_disk_full_is_named_and_its_trial_kept(run):
    folder = run(study()).folder
    following = plan_of(study(settings={"repeats": 2})).trials[4]
    folder.log_path(following.name).symlink_to("/dev/full")
    with pytest.raises(OSError, match=f"No space left on device: .*{following.name}.log"):
        run(study(), repeats=2)
    assert len(folder.trials()) == 5


def names(trials):
    return sorted(trial.name for trial in trials)


def test_shards_of_a_study_that_grew_in_different_steps_are_one_whole_run(run):
    texts = [study(vcpus=list(range(count, 0, -1))) for count in (2, 3, 5)]
    ran, runs = [], set()
    for shard, steps in enumerate([texts, texts[::2], texts[::2]], start=1):
        for text in steps:
            done = run(text, f"shard-{shard}", shard=f"{shard}/3")
            ran += [(shard, each) for each in done.ran]
        runs |= {row["run"] for row in done.folder.rows()}
    assert names(each for _, each in ran) == names(plan_of(texts[-1]).trials)
    assert len({(shard, shards.group(each.planned.cell)) for shard, each in ran}) == 10
    assert len(runs) == 1


def test_a_shard_that_starts_after_the_study_gained_a_tunnel_joins_the_run(run):
    grown = study(tunnel=["none", TLS, SSH])
    done = [
        run(study(), "a", shard="1/2"),
        run(grown, "a", shard="1/2"),
        run(grown, "b", shard="2/2"),
    ]
    assert names(trial for each in done for trial in each.ran) == names(plan_of(grown).trials)
    assert len({each.folder.manifest().run for each in done}) == 1


def test_format_1_shards_keep_every_nth_trial_and_their_name(run, tmp_path):
    text = (FORMAT_1 / "study.toml").read_text()
    manifest = json.loads((FORMAT_1 / "run.json").read_text())
    lines = (FORMAT_1 / "trials.jsonl").read_text().splitlines(keepends=True)
    order = [json.loads(line)["trial"] for line in lines]
    twice = plan_of(text.replace("repeats = 1", "repeats = 2")).trials
    grown, rows = text.replace('"none"', '"relay", "none"'), []
    for index in range(4):
        (path := tmp_path / str(index)).mkdir()
        (path / "run.json").write_text(json.dumps(manifest | {"shard": [index + 1, 4]}))
        (path / "study.toml").write_text(text)
        (path / "trials.jsonl").write_text(lines[index])
        shard = {"out": path.name, "shard": f"{index + 1}/4"}
        assert names(run(text, **shard).ran) == order[index + 4 :: 4]
        run(grown, **shard)
        own = run(grown, repeats=2, **shard).folder.rows()
        assert {trial.name for trial in twice[index::4]} <= {row["trial"] for row in own}
        rows += own
    assert len(rows) == len({row["trial"] for row in rows}) == 16
    assert {row["run"] for row in rows} == {manifest["run"]}


def test_a_shard_that_gets_nothing_says_so(run):
    done = run(study(), shard="3/3", strict=True)
    assert (done.status, done.ran, done.folder.rows()) == (0, [], [])
    assert "Shard 3/3 gets no trial" in done.said


def test_a_run_of_a_shipped_study_that_has_changed_resumes_with_its_own_copy(
    run, tmp_path, monkeypatch
):
    begun = run(study())
    (later := tmp_path / "later" / "study.toml").parent.mkdir()
    later.write_text(study(tunnel=["none", TLS]))
    monkeypatch.setattr(file, "shipped_studies", lambda: {"study": later})
    with pytest.raises(typer.Exit):
        studies.run("study", begun.folder.path, repeats=2)
    assert sorted(row["tunnel"] for row in begun.folder.rows()) == ["none"] * 4 + [SSH] * 4
