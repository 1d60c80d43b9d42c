"""Other builds of QEMU on lab hosts: the user's own, Debian's, and a move between two."""

import hashlib

import pytest

from secmig.hosts.images.roots import HOST_ROOT, packages
from secmig.records.errors import MachineError
from secmig.study.rig import open_rig
from support.builds import own_build
from support.lab import QUICK, SMALL, around, exported, plan_of, run_one, secmig, toml

pytestmark = pytest.mark.lab

SMALL_GATE = ("tls-gate", "--set", "size=16MiB")


def guestless(level):
    return plan_of(toml({"qemu": level, "size": "16MiB"}, kind="throughput", **QUICK))


def test_a_build_runs_with_its_own_libraries_and_is_named(rig, tmp_path):
    # This script keeps QEMU as its child, whose CPU time must still be found.
    build = own_build(tmp_path / "my build's", launch="")
    row = run_one(rig, guestless(str(build)))
    assert (row.outcome, row.memory_verified, row.qemu) == ("completed", True, str(build))
    assert row.qemu_sha256 == hashlib.sha256(build.read_bytes()).hexdigest()
    assert packages(HOST_ROOT)["qemu-system-x86 in the host-root image"] in row.qemu_version
    assert (row.machine_type, row.source_migration_cpu_s is None) == ("pc-q35-10.0", False)


@pytest.mark.full
def test_a_guest_moves_from_one_build_to_another(migrate, tmp_path):
    build = own_build(tmp_path, launch="")
    row = migrate(qemu=f"default->{build}", tunnel="tls:aes256-gcm")
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
    assert row.qemu_sha256.split("->")[1] == hashlib.sha256(build.read_bytes()).hexdigest()
    assert min(row.downtime_observed_ms, row.pages_dirtied, row.destination_migration_cpu_s) > 0


@pytest.mark.full
def test_a_build_that_changes_under_a_run_stops_it(tmp_path, monkeypatch):
    build = own_build(tmp_path)
    plan = guestless(str(build))
    with open_rig(plan.study) as rig:
        around(monkeypatch, type(plan.kind), "run", after=lambda *_: build.touch())
        assert run_one(rig, plan).outcome == "completed"
        around(
            monkeypatch, type(plan.kind), "run", after=lambda *_: own_build(tmp_path, "exec nice")
        )
        with pytest.raises(MachineError, match="has changed during the run"):
            run_one(rig, plan)


@pytest.mark.full
def test_a_resume_is_refused_when_what_a_wrapper_loads_has_changed(tmp_path):
    library = tmp_path / "libextra.so"
    original = (HOST_ROOT.ensure() / "root/usr/lib/x86_64-linux-gnu/libz.so.1").read_bytes()
    library.write_bytes(original)
    build = own_build(tmp_path, preload=library)
    words = ("run", *SMALL_GATE, "--set", f"qemu={build}", "--out", tmp_path / "out", "--repeats")
    assert secmig(*words, 1).returncode == 0
    library.write_bytes(original + b"rebuilt")
    refused = secmig(*words, 2)
    assert (refused.returncode, f"QEMU {build} was" in refused.stderr) == (2, True)
    assert len(exported(tmp_path / "out")) == 1


@pytest.mark.full
@pytest.mark.parametrize("script", [None, "#!/bin/sh\necho no firmware; exit 1\n"])
def test_the_gate_skips_a_build_that_does_not_start(tmp_path, script):
    if script:
        (tmp_path / "qemu").write_text(script)
        (tmp_path / "qemu").chmod(0o755)
    gate = ("--by", "qemu", "--baseline", "default", "--fail-over", "10%")
    result = secmig("run", *SMALL_GATE, "--set", "qemu=default,./qemu", *gate, cwd=tmp_path)
    assert (result.returncode, f"{tmp_path}/qemu" in result.stderr) == (125, True)


@pytest.mark.full
def test_a_repeat_is_brief_and_still_gives_the_downtime_and_its_proofs(tmp_path):
    (study := tmp_path / "study.toml").write_text(toml(SMALL, precision="100%"))
    result = secmig("run", study, "--out", tmp_path / "out")
    first, *later = exported(tmp_path / "out")
    assert (result.returncode, len(later) >= 3, first.workload_before_per_s > 0) == (0, True, True)
    for row in later:
        assert (row.workload_before_per_s, row.memory_verified, row.plaintext_seen) == (
            None,
            True,
            True,
        )
        assert row.downtime_observed_ms > 0
        assert f"total time {row.total_time_s:#.3g}".rstrip(".") in result.stderr


@pytest.mark.site
@pytest.mark.parametrize(
    ("level", "board"), [("bookworm->default", "7.2"), ("sid->default", "10.0")]
)
def test_a_guest_moves_between_releases_on_a_board_that_both_have(migrate, level, board):
    row = migrate(qemu=level)
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
    assert (row.machine_type, len(row.qemu_version.split("->"))) == (f"pc-q35-{board}", 2)
