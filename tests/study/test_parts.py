"""A study's own workloads, tunnels and QEMU settings."""

import os
import shutil
import subprocess

import pytest

from secmig import analysis
from secmig.analysis.load.sources import read
from secmig.analysis.present import repeat
from secmig.audit.capture.traffic import Stream, Traffic
from secmig.audit.capture.watch import CaptureError
from secmig.hypervisors import console
from secmig.migration import wire
from secmig.migration.throughput.side_runs import GuestlessAudits
from secmig.records.errors import InputError
from secmig.records.proofs import State, proofs
from secmig.study import preflight
from secmig.study.file import read_study
from secmig.study.plan import make_plan
from secmig.study.rig import open_rig
from secmig.workloads.custom import load
from support.lab import QUICK, SMALL, plan_of, run_one, toml

lab = pytest.mark.lab
MINE = '[workloads.mine]\nfiles = ["bin/load.sh"]\ncommand = ["sh", "bin/load.sh"]\n'
SSH_HOSTS = '[hosts]\na = { ssh = "a" }\nb = { ssh = "b" }\n'
KEYS = "cafile={keys}/ca-cert.pem,cert={keys}/SIDE-cert.pem,key={keys}/SIDE-key.pem"
LISTEN, DIAL = "TCP-LISTEN:{port},bind={address}", "TCP:{address}:{port}"


def proxy(dial=DIAL, listen=LISTEN, name="proxy"):
    return f"""[tunnels.{name}]
source = ["socat", "UNIX-LISTEN:{{socket}},fork", '{dial}']
destination = ["socat", '{listen},fork', "UNIX:{{socket}}"]
"""


def tls_proxy(options=""):
    client, server = (KEYS.replace("SIDE", side) + options for side in ("client", "server"))
    dial = f"OPENSSL:{{address}}:{{port}},{client},commonname=destination.secmig.invalid"
    return proxy(dial, f"OPENSSL-LISTEN:{{port}},{server}")


def transfer(tables, audit=False, **levels):
    top = {"kind": "throughput", "repeats": 1, "audit": audit}
    return plan_of(toml({"size": "16MiB"} | levels, tables, **top))


def settings(table):
    return f"[qemu_settings.own]\n{table}\n"


def with_script(folder, script, tables=MINE, **top):
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin/load.sh").write_text(script)
    levels = SMALL | {"workload": "custom:mine"}
    (folder / "study.toml").write_text(toml(levels, tables, **QUICK | top))
    return make_plan(read_study(str(folder / "study.toml")))


@pytest.mark.parametrize(
    ("levels", "tables", "named"),
    [
        ({"workload": "custom:mine"}, "", "workloads"),
        ({"tunnel": "custom:prxy"}, proxy(), "custom:proxy"),
        ({"qemu_settings": "custom:own"}, "", "qemu_settings"),
        ({}, MINE, "bin/load.sh"),
        ({}, '[workloads.mine]\ncommand = "sh load.sh"', "list of words"),
        ({}, "[workloads.mine]\npackages = []", "command"),
        ({}, '[workloads.mine]\ncommand = ["a"]\npackages = ["a b"]', "Debian package"),
        ({}, '[workloads."../up"]\ncommand = ["a"]', "name"),
        ({}, proxy(dial="TCP:{address}:{prot}"), "{port}"),
        ({}, '[workloads.mine]\ncommand = [""]', "list of words"),
        ({}, '[workloads.mine]\ncommand = ["a"]\nfiles = ["~no-such-user/a"]', "no readable file"),
        ({}, f'[workloads.mine]\ncommand = ["a"]\nfiles = ["{"a" * 300}"]', "no readable file"),
        ({}, settings(""), "sets no"),
        ({}, settings("parameters = { a = 2027-01-02 }"), "QMP"),
        ({}, settings('parameters = { tls-creds = "" }'), "`tunnel`"),
        ({}, settings("parameters = { downtime-limit = 5 }"), "`downtime_limit`"),
        ({}, settings("capabilities = { multifd = true }"), "`channels`"),
        ({}, settings("capabilities = { postcopy-ram = false }"), "`mode`"),
        ({}, settings("capabilities = { x-ignore-shared = true }"), "x-ignore-shared"),
        ({}, settings("capabilities = { events = false }"), "events"),
    ],
)
def test_a_bad_part_is_refused_by_its_cause(levels, tables, named):
    with pytest.raises(InputError) as refusal:
        plan_of(toml(levels, tables))
    assert named in str(refusal.value)


def test_files_over_the_limit_are_refused(tmp_path):
    with pytest.raises(InputError, match="8MiB"):
        with_script(tmp_path, "#" * (8 << 20) + "\n")


@pytest.mark.parametrize(
    ("levels", "table", "named"),
    [
        ({"driver": "libvirt"}, "parameters = { max-bandwidth = 1 }", "qmp"),
        ({"disk": "16MiB"}, "capabilities = { pause-before-switchover = false }", "disk"),
        ({"route": "a->b", "link": "1Gbit"}, "parameters = { max-bandwidth = 1 }", "`link`"),
    ],
)
def test_settings_that_a_cell_cannot_keep_make_it_unsupported(levels, table, named):
    levels |= {"qemu_settings": ["default", "custom:own"]}
    usual, own = plan_of(toml(levels, settings(table) + SSH_HOSTS)).cells
    assert usual.unsupported is None
    assert named in own.unsupported


def test_packages_go_into_the_images_that_need_them(tmp_path):
    def recipes(plan):
        images = preflight.images_of(plan)
        roots = [*images, *(part for image in images for part in image.parts)]
        return {root.name for root in roots if ",cowsay" in str(root.recipe)}

    assert recipes(with_script(tmp_path, "", MINE + 'packages = ["cowsay"]')) >= {"guest-root"}
    for route, root in (("local->local", "host-root"), ("nested->nested", "nested-root")):
        plan = transfer(proxy() + 'packages = ["cowsay"]', tunnel="custom:proxy", route=route)
        assert root in recipes(plan)
    assert recipes(transfer("")) == set()


def test_the_folder_keeps_the_files_and_a_resume_notices_a_change(run, tmp_path):
    (script := tmp_path / "bin/load.sh").parent.mkdir()
    script.write_text("yes\n")
    text = toml({"workload": "custom:mine", "tunnel": "custom:proxy"}, MINE + proxy(), repeats=1)
    folder = run(text).folder
    assert run(text + proxy(name="later") + 'packages = ["cowsay"]').ran == []
    for changed, named in (
        (text.replace('"sh"', '"bash"'), "command"),
        (text.replace(",fork'", "'"), "destination"),
    ):
        with pytest.raises(InputError, match=f"`{named}` of"):
            run(changed)
    script.write_text("yes no\n")
    with pytest.raises(InputError, match=r"`files` of \[workloads.mine\]"):
        run(text)
    shutil.rmtree(script.parent)
    (stored,) = read([folder.path]).runs
    assert str(folder.study_path) in repeat.command(stored)
    again = read_study(str(folder.study_path)).parts.workloads["custom:mine"]
    assert again.files.contents == (("bin/load.sh", b"yes\n"),)


def test_a_run_gains_levels_of_a_factor_that_it_left_unset(run):
    tables = settings("parameters = { max-bandwidth = 1 }")
    run(toml({}, repeats=1), measure=lambda _: {"total_time_s": 1.0})
    levels = {"latency": ["0ms", "50ms"], "qemu_settings": ["default", "custom:own"]}
    done = run(toml(levels, tables, repeats=1), measure=lambda _: {"total_time_s": 2.0})
    assert len(done.ran) == 3
    trials = analysis.load(done.folder.path)
    for by, baseline in (("latency", "0ms"), ("qemu_settings", "default")):
        assert (
            max(
                analysis.compare(trials, by, baseline, ["total_time_s"], [*levels.keys() - {by}])[
                    "ratio"
                ]
            )
            == 2
        )


@pytest.mark.parametrize(
    ("streams", "seen", "weakness"),
    [
        ([Stream("TCP", 1, 700_000)] * 128, None, None),
        ([Stream("TLS", 1, 80_000_000, encrypted=True)], False, None),
        (
            [Stream("TLS", 1, 80_000_000, encrypted=True, anonymous=True)],
            False,
            "anonymous",
        ),
        (
            [Stream("TLS", 1, 9_000, encrypted=True), Stream("TCP", 2, 80_000_000)],
            None,
            None,
        ),
    ],
)
def test_the_streams_with_a_cipher_must_hold_the_memory(streams, seen, weakness):
    audit = wire.evidence(Traffic(tuple(streams)), 80_000_000, "memory", ["memory"])
    assert (audit.plaintext_seen, audit.weakness_seen) == (seen, weakness)


@lab
def test_a_tunnel_that_logs_in_before_the_stream_is_known_by_that_handshake(rig, tmp_path):
    subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", tmp_path / "key"], check=True)
    tables = f"""[tunnels.ssh]
files = ["{tmp_path}/key", "{tmp_path}/key.pub"]
source = ["ssh", "-NF", "none", "-ikey", "-oStrictHostKeyChecking=no",
    "-caes128-ctr", "-p{{port}}", "-L{{socket}}:/run/own", "{{address}}"]
destination = ["sh", "-c", "ln -sf {{socket}} /run/own; exec $0 -h $PWD/key $1$PWD/key.pub",
    "/usr/sbin/sshd -De -f none -p {{port}} -oStrictModes=no", "-oAuthorizedKeysFile="]
"""
    row = run_one(rig, transfer(tables, audit=True, tunnel="custom:ssh"))
    assert (row.outcome, row.plaintext_seen, row.cipher_seen) == ("completed", False, "aes128-ctr")


@lab
def test_a_workloads_lines_are_its_progress(rig, tmp_path, monkeypatch):
    """sed holds its lines back unless it writes to a terminal."""
    (tmp_path / "data").write_bytes(data := os.urandom(200_000))
    digest = subprocess.check_output("sha256sum", input=data).split()[0].decode()
    script = f"""echo "{digest} data" | sha256sum -c || exit
perl -e '$| = 1; while (1) {{ print "work\\n"; select undef, undef, undef, 0.02 }}' | sed s/w/W/
"""
    tables = MINE.replace('["bin/load.sh"]', '["bin/load.sh", "data"]')
    logged = []
    monkeypatch.setattr(console.log, "debug", lambda *parts: logged.append(str(parts)))
    row = run_one(rig, with_script(tmp_path, script, tables, window_before="2s", window_after="1s"))
    assert (row.outcome, row.reason, row.workload_unit) == ("completed", None, "lines")
    assert 5 < row.workload_before_per_s <= 51
    assert row.workload_stall_ms >= row.downtime_observed_ms
    assert row.workload_slowdown_pct is not None
    assert 0 < sum(map(len, logged)) < len(data) / 4


@lab
@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo one; echo no such table >&2; exit 3", "exited with status 3: one no such table"),
        ("echo waiting >&2; sleep 1000", "printed no line for 4 s: waiting"),
        ("for n in 1 2 3 4 5 6 7 8; do echo $n; sleep .2; done", "exited with status 0"),
    ],
)
def test_a_workload_that_ends_or_is_silent_fails_with_its_own_words(
    rig, tmp_path, monkeypatch, script, reason
):
    monkeypatch.setattr(load, "LONGEST_SILENCE_S", 4)
    monkeypatch.setattr("secmig.migration.client.STEPS_TO_WAIT", 1)
    row = run_one(rig, with_script(tmp_path, script, window_after="2s"))
    assert row.outcome == "failed"
    assert reason in row.reason


@lab
@pytest.mark.parametrize(
    ("tables", "name", "seen", "cipher"),
    [
        (proxy(name="aes256-gcm"), "aes256-gcm", True, None),
        (tls_proxy().replace(".proxy", ".none"), "none", False, "aes256-gcm"),
    ],
    ids=["plain", "tls"],
)
def test_a_tunnel_is_judged_by_the_wire_and_not_by_its_name(rig, tables, name, seen, cipher):
    row = run_one(rig, transfer(tables, audit=True, tunnel=f"custom:{name}", size="128MiB"))
    assert (row.outcome, row.plaintext_seen, row.cipher_seen) == ("completed", seen, cipher)
    assert row.source_tunnel_cpu_s > 0 < row.destination_tunnel_cpu_s
    assert {proof.state for proof in proofs(row)} == {State.PASSED}


@lab
def test_a_tunnel_that_only_disguises_the_stream_is_not_called_encrypted(rig, tmp_path):
    flip = "stdbuf -o0 tr 0-9a-f a-f0-9"
    back = "stdbuf -o0 tr a-f0-9 0-9a-f"
    (tmp_path / "near").write_text(f'#!/bin/sh\n{flip} | socat - "TCP:$1:$2"\n')
    (tmp_path / "far").write_text(f'#!/bin/sh\n{back} | socat - "UNIX:$1"\n')
    tables = f"""[tunnels.disguise]
files = ["{tmp_path}/near", "{tmp_path}/far"]
source = ["socat", "UNIX-LISTEN:{{socket}},fork", "EXEC:./near {{address}} {{port}}"]
destination = ["socat", "{LISTEN},fork", "EXEC:./far {{socket}}"]
"""
    row = run_one(rig, transfer(tables, audit=True, tunnel="custom:disguise"))
    assert (row.outcome, row.memory_verified, row.audit_markers) == ("completed", True, 0)
    assert row.plaintext_seen is None


@lab
def test_a_tunnel_that_cannot_be_watched_is_unknown(rig, monkeypatch):
    def forbidden(*_):
        raise CaptureError("no right to capture")

    monkeypatch.setattr(rig, "guestless_audits", GuestlessAudits())
    monkeypatch.setattr(wire, "capturing", forbidden)
    row = run_one(rig, transfer(tls_proxy(), audit=True, tunnel="custom:proxy"))
    assert (row.outcome, row.plaintext_seen) == ("completed", None)


@lab
@pytest.mark.parametrize(
    ("tables", "outcome", "said"),
    [
        (
            proxy().replace('destination = ["socat"', 'destination = ["absent"'),
            "unsupported",
            "absent",
        ),
        (proxy(listen=LISTEN + ",no-such-option"), "failed", "no-such-option"),
    ],
)
def test_a_tunnel_that_does_not_start_says_why(rig, tables, outcome, said):
    row = run_one(rig, transfer(tables, tunnel="custom:proxy"))
    assert (row.outcome, said in row.reason) == (outcome, True)


@lab
def test_a_parameter_reaches_qemu(rig):
    tables = settings("parameters = { max-bandwidth = 10_000_000 }")
    row = run_one(rig, transfer(tables, qemu_settings="custom:own"))
    assert row.outcome == "completed"
    assert row.bandwidth_mbit_s < 100


@lab
@pytest.mark.parametrize(
    ("table", "levels", "said"),
    [
        ("capabilities = { zero-copy-send = true }", {"channels": 2}, None),
        (
            "capabilities = { zero-copy-send = true }",
            {"channels": 2, "tunnel": "tls:default"},
            "Zero copy only",
        ),
        ("capabilities = { warp-drive = true }", {}, "does not accept value 'warp-drive'"),
        ("parameters = { warp-factor = 9 }", {}, "'warp-factor' is unexpected"),
    ],
)
def test_qemu_says_which_settings_it_lacks(rig, table, levels, said):
    row = run_one(rig, transfer(settings(table), qemu_settings="custom:own", **levels))
    assert row.outcome == ("unsupported" if said else "completed")
    assert not said or said in row.reason


@lab
@pytest.mark.full
def test_haproxy_carries_a_migration_in_tls():
    plan = make_plan(read_study("haproxy", ["tunnel=custom:haproxy", "size=64MiB"]))
    with open_rig(plan.study) as own:
        row = run_one(own, plan)
    assert (row.outcome, row.plaintext_seen, row.cipher_seen) == ("completed", False, "aes128-gcm")


@pytest.mark.site
def test_a_workload_gets_its_packages(rig, tmp_path):
    script = "while jq -n 1 >/dev/null; do echo done; done"
    row = run_one(rig, with_script(tmp_path, script, MINE + 'packages = ["jq"]'))
    assert (row.outcome, row.reason) == ("completed", None)


@pytest.mark.site
def test_kvm_gets_the_dirty_ring_that_dirty_limit_needs(rig):
    tables = settings("capabilities = { dirty-limit = true }")
    levels = SMALL | {"qemu_settings": "custom:own", "dirty_rate": "256KiB/s"}
    emulated = run_one(rig, plan_of(toml(levels, tables, **QUICK)))
    assert (emulated.outcome, "dirty-ring-size" in emulated.reason) == ("unsupported", True)
    levels |= {"hypervisor": "kvm", "route": "nested->nested", "downtime_limit": "10s"}
    row = run_one(rig, plan_of(toml(levels, tables, **QUICK, timeout="25min")))
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
