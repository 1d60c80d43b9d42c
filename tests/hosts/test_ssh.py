"""The user's hosts: real sshd servers in namespaces, and an ordinary user on each."""

import shlex
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from types import SimpleNamespace

import psutil
import pytest

from secmig.hosts import ssh
from secmig.hosts.lab.lab import Lab
from secmig.hosts.profiles import LabProfile, Virtualization
from secmig.hosts.scratch import scratch_folder
from secmig.hosts.ssh_keys import new_key_pair
from secmig.hypervisors.qemu.move import QmpMove
from secmig.records.errors import MachineError
from secmig.records.run_folder import RunFolder
from secmig.study.images import PROGRAMS
from secmig.study.rig import open_rig
from secmig.study.runner import make_manifest, run_plan
from secmig.study.schedule import TrialSchedule
from support.lab import QUICK, SMALL, around, eventually, exported, plan_of, run_one, secmig, toml

pytestmark = [pytest.mark.lab, pytest.mark.full]

HOME = "/var/tmp/o'ps, café"
NAMES = ("one", "two")


@contextmanager
def serving(host, user_key):
    """Set a host up as its administrator would, and yield its part of an SSH configuration."""
    host_key, folder = new_key_pair(), host.folder
    host.run(["useradd", "--create-home", "--home-dir", HOME, "--password", "*", "ops"])
    host.run(["usermod", "--shell", "/bin/bash", "ops"])
    host.run(["sh", "-c", 'echo "echo Welcome to this host" >"$0/.bashrc"', HOME])
    host.run(["chmod", "666", "/dev/userfaultfd", "/dev/net/tun"])
    host.run(["chmod", "u+s", "/usr/lib/qemu/qemu-bridge-helper"])
    host.run(["sh", "-c", 'chmod 755 "$0" /var/tmp/secmig-*; chmod 1777 /var/tmp', folder])
    host.write(folder / "host_key", host_key.private)
    host.write(PurePosixPath("/etc/ssh/ops"), user_key.public)
    host.run(["chmod", "644", "/etc/ssh/ops"])
    options = [
        f"-oListenAddress={host.address}",
        "-oAuthorizedKeysFile=/etc/ssh/%u",
        "-oStrictModes=no",
    ]
    with host.listening(["/usr/sbin/sshd", "-De", "-h", folder / "host_key", *options], 22):
        proxy = shlex.join(map(str, host.wrap(["socat", "-", f"TCP4:{host.address}:22"])))
        yield f"Host {host.name}\n  ProxyCommand {proxy}\n", f"{host.name} {host_key.public}\n"


@pytest.fixture(scope="module")
def site():
    with scratch_folder() as scratch, ExitStack() as stack:
        lab, key = Lab(stack, scratch, PROGRAMS), new_key_pair()
        hosts = [lab.add(name, LabProfile(cpu_pct=None)) for name in NAMES]
        entries, known = zip(
            *(stack.enter_context(serving(host, key)) for host in hosts), strict=True
        )
        (scratch / "key").touch(0o600)
        (scratch / "key").write_text(key.private)
        (scratch / "known").write_text("".join(known))
        shared = f"Host *\n  IdentityFile {scratch}/key\n  UserKnownHostsFile {scratch}/known\n"
        (scratch / "config").write_text("".join(entries) + shared)

        def study(matrix, extra="", **settings):
            table = '[hosts.{0}]\nssh = "ops@{0}"\nssh_config = "{1}/config"\n{2}\n'
            return toml(
                matrix, "".join(table.format(name, scratch, extra) for name in NAMES), **settings
            )

        def moving(extra="", settings=None, **levels):
            return study(SMALL | {"route": "one->two"} | levels, extra, **QUICK | (settings or {}))

        yield SimpleNamespace(hosts=hosts, study=study, moving=moving)


@pytest.fixture(scope="module")
def remote(site):
    with open_rig(plan_of(site.moving()).study) as rig:
        yield lambda **options: run_one(rig, plan_of(site.moving(**options)))


def traces(host):
    """The processes and folders that the ordinary user has on a host."""
    find = ["find", "/proc", "/var/tmp", "-maxdepth", "1", "-user", "ops", "!", "-name", "o'ps*"]
    return set(host.run(["sh", "-c", '"$@" 2>/dev/null; true', "sh", *find]).split())


@pytest.mark.parametrize(
    ("tunnel", "mode"),
    [
        ("none", "postcopy"),
        ("ssh:aes128-gcm", "precopy"),
        ("stunnel:default", "precopy"),
        ("tls:default", "postcopy"),
    ],
)
def test_an_ordinary_user_migrates_with_a_private_guest_network(remote, tunnel, mode):
    row = remote(tunnel=tunnel, mode=mode, link="400Mbit")
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
    assert row.downtime_reported_ms < row.downtime_observed_ms < 1000 * row.total_time_s + 500
    assert (row.workload_before_per_s > 0, row.downtime_round_trip_ms) == (True, None)
    # QEMU grants its allowance 100 ms at a time, and afresh at the switch to post-copy.
    assert row.bytes_sent < 400e6 / 8 * (row.total_time_s + 0.4)


def test_an_audit_that_cannot_capture_says_so(remote):
    row = remote(settings={"audit": True}, tunnel="ssh:aes128-gcm")
    assert (row.outcome, row.plaintext_seen, row.stranger_refused) == ("completed", None, True)
    assert "no right to capture on two" in row.audit_reason


def test_a_host_that_drops_off_fails_one_trial(remote, monkeypatch):
    with monkeypatch.context() as patch:
        around(patch, QmpMove, "start", after=lambda move: move._ends[1].host._master._popen.kill())
        assert remote(link="100Mbit").outcome == "failed"
    assert remote().outcome == "completed"


def test_a_host_that_stays_away_stops_the_run_with_its_other_trials_unrecorded(
    site, tmp_path, monkeypatch
):
    def lock_out(move):
        site.hosts[1].run(["mv", "/etc/ssh/ops", "/etc/ssh/away"])
        move._ends[1].host._master._popen.kill()

    text = site.moving(settings={"repeats": 3, "host_wait": "4s"}, link="400Mbit")
    (study := tmp_path / "study.toml").write_text(text)
    plan, folder = plan_of(text), RunFolder(tmp_path / "run")
    try:
        with monkeypatch.context() as patch, folder.writing(make_manifest(plan, ""), text):
            around(patch, QmpMove, "start", after=lock_out)
            with pytest.raises(MachineError, match="two has not come back within 4 s"):
                run_plan(plan, folder, TrialSchedule(plan, folder))
    finally:
        site.hosts[1].run(["mv", "/etc/ssh/away", "/etc/ssh/ops"])
    assert [trial.outcome for trial in folder.trials()] == ["failed"]
    assert secmig("run", study, "--out", folder.path, "--retry").returncode == 0
    assert sorted((row.attempt, row.outcome) for row in exported(folder.path)) == [
        (attempt, "completed") for attempt in (1, 1, 2)
    ]


def test_a_guest_joins_the_bridge_that_the_study_names(site):
    network = {"guest_address": "198.18.0.77/24", "client": "one"}
    plan = plan_of(
        site.moving('bridge = "br0"', network, workload="netperf-out", downtime_limit="2s")
    )
    with open_rig(plan.study) as rig:
        row = run_one(rig, plan)
    assert (row.outcome, row.reason) == ("completed", None)
    assert row.workload_before_per_s > 0


def test_a_guest_of_the_users_takes_a_cipher_under_their_label(site):
    matrix = {"host": "one", "size": "64KiB"}
    plan = plan_of(site.study(matrix, 'hypervisor = "HyperV"', kind="crypto", repeats=1))
    with open_rig(plan.study) as rig:
        row = run_one(rig, plan)
    assert (row.outcome, row.reason, row.hypervisor, row.vcpus) == (
        "completed",
        None,
        "hyperv",
        None,
    )
    assert row.hypervisor_seen


@pytest.mark.parametrize("loss", ["kill", "suspend"])
def test_all_that_was_started_ends_when_the_connection_is_lost(site, monkeypatch, loss):
    monkeypatch.setattr(ssh, "LEASE_S", 3)
    with open_rig(plan_of(site.moving()).study) as rig:
        host = rig.fleet.host("one", Virtualization.PLAIN)
        with host.spawn(["sleep", "600"]) as sleeper:
            started = {f"/proc/{sleeper.pid}", str(host.folder)}
            assert started <= traces(site.hosts[0])
            client = psutil.Process(host._master.local_pid)
            getattr(client, loss)()
            try:
                eventually(
                    lambda: not started & traces(site.hosts[0]), "the host to clean itself up"
                )
            finally:
                host._master._popen.kill()


def test_a_host_that_forwards_no_sockets_is_refused_before_any_trial(site, tmp_path):
    (study := tmp_path / "study.toml").write_text(site.moving())
    site.hosts[1].run(["sed", "-i", "s/^/restrict /", "/etc/ssh/ops"])
    try:
        result = secmig("run", study, "--out", tmp_path / "run")
    finally:
        site.hosts[1].run(["sed", "-i", "s/^restrict //", "/etc/ssh/ops"])
    assert result.returncode == 2
    assert "sshd on two does not forward Unix sockets" in result.stderr


def test_doctor_checks_each_host_and_names_the_fix(site, tmp_path):
    (study := tmp_path / "study.toml").write_text(
        site.moving('address = "198.18.0.99"', mode="postcopy", tunnel="tls:default")
    )
    site.hosts[1].run(["chmod", "600", "/dev/userfaultfd"])
    try:
        result = secmig("doctor", study)
    finally:
        site.hosts[1].run(["chmod", "666", "/dev/userfaultfd"])
    assert result.returncode == 2
    assert "ok      one, userfaultfd" in result.stdout
    assert "(`cipher_seen`) will be unknown\n        Fix: log in there as root" in result.stdout
    assert "FAILED  two, ports" in result.stdout
    assert "Fix: set `address` under [hosts.two]" in result.stdout


def test_throughput_needs_no_root_and_finds_qemu_where_rhel_keeps_it(site):
    def row(extra=""):
        matrix = {"route": "one->two", "tunnel": "tls:aes128-gcm", "size": "64MiB", "link": "2Gbit"}
        plan = plan_of(site.study(matrix, extra, kind="throughput", repeats=1))
        with open_rig(plan.study) as rig:
            found = run_one(rig, plan)
            return found, {host.provenance().versions.get("qemu") for host in rig.fleet.used}

    places = ["/usr/bin/qemu-system-x86_64", "/usr/libexec/qemu-kvm"]
    for host in site.hosts:
        host.run(["mv", *places])
    try:
        (found, versions), (lost, _) = row(), row('qemu = "/opt/qemu"')
    finally:
        for host in site.hosts:
            host.run(["mv", *reversed(places)])
    assert (found.outcome, found.emulated, found.memory_verified) == ("completed", False, True)
    assert (found.plaintext_seen, found.stranger_refused) == (None, True)
    assert found.cipher_share_pct > 0
    assert [version[:3] for version in versions] == ["10."]
    assert (lost.outcome, "has no program /opt/qemu" in lost.reason) == ("unsupported", True)


def test_unlike_cpus_are_refused_before_any_trial(site, tmp_path):
    """A host's `qemu` is a wrapper that takes AVX2 from the CPU that it offers."""
    for host, hidden in zip(site.hosts, ("", "-global max-x86_64-cpu.avx2=off"), strict=True):
        wrapper = f'#!/bin/sh\nexec qemu-system-x86_64 "$@" {hidden}\n'
        host.write(PurePosixPath("/opt/wrapped"), wrapper)
        host.run(["chmod", "755", "/opt/wrapped"])
    (study := tmp_path / "study.toml").write_text(site.moving('qemu = "/opt/wrapped"'))
    result = secmig("run", study, "--out", tmp_path / "run")
    assert (result.returncode, RunFolder(tmp_path / "run").trials()) == (2, [])
    assert "one has avx2, which two lacks" in result.stderr
    model = result.stderr.rpartition('Set cpu_model = "')[2].partition('"')[0]
    study.write_text(site.moving('qemu = "/opt/wrapped"', cpu_model=model))
    assert secmig("run", study, "--out", tmp_path / "again").returncode == 0


def test_doctor_says_that_an_old_openssh_cannot_carry_channels(site, tmp_path):
    matrix = {"route": "one->two", "tunnel": "ssh:default", "channels": [1, 2]}
    (study := tmp_path / "study.toml").write_text(site.study(matrix, kind="throughput"))
    site.hosts[0].write(PurePosixPath("/usr/local/bin/ssh"), "#!/bin/sh\necho OpenSSH_8.7p1\n")
    site.hosts[0].run(["chmod", "755", "/usr/local/bin/ssh"])
    try:
        result = secmig("doctor", study)
    finally:
        site.hosts[0].run(["rm", "/usr/local/bin/ssh"])
    assert result.returncode == 0, result.stdout
    assert "one, channels: a connection for each channel needs OpenSSH 9.4" in result.stdout
