"""`secmig audit` as an operator types it: refusals, rights, tours, and what it leaves behind."""

import hashlib
import json
import os
import signal
import subprocess

import pytest

from support.lab import eventually
from tests.sites.cases import planted
from tests.sites.site import SECMIG, TLS, VM, on_lab_hosts
from tests.sites.stage import THREE

pytestmark = [pytest.mark.lab, pytest.mark.full]


@pytest.fixture(scope="module")
def site():
    with on_lab_hosts(THREE) as made, made.libvirt_vm():
        yield made


@pytest.fixture
def hosts(site):
    """The VM is on the first of these."""
    here = site.host_of(VM)
    return [here, *(name for name in THREE if name != here)]


@pytest.fixture
def words(site, tmp_path):
    return [SECMIG, "audit", "--vm", VM, "--ssh-config", site.config, "--out", tmp_path]


def run(*words):
    # An audit needs no image.
    environment = os.environ | {"SECMIG_CACHE": "/nonexistent"}
    return subprocess.run(words, capture_output=True, text=True, env=environment, timeout=300)


def migrate(site):
    return [*site.on("{from_name}"), "virsh", "migrate", "--live", *TLS, VM]


@pytest.mark.parametrize("ends", [(1, 0), (1, 2)], ids=["swapped", "on neither"])
def test_a_vm_that_is_not_on_the_source_is_refused(site, hosts, words, tmp_path, ends):
    done = run(*words, "--from", hosts[ends[0]], "--to", hosts[ends[1]], "touch", tmp_path / "ran")
    assert (done.returncode, list(tmp_path.iterdir()), planted(site)) == (2, [], "")


def test_a_tour_has_each_host_send_and_receive_once(site, hosts, words, tmp_path):
    command = [*migrate(site), "qemu+ssh://{to}/system"]
    done = run(*words, "--tour", ",".join(hosts), "--json", "--", *command)
    tour = json.loads(done.stdout)
    assert (done.returncode, tour["verdict"], site.host_of(VM)) == (0, "encrypted", hosts[0])
    legs = [tuple(move["located"].values()) for move in tour["moves"]]
    assert legs == list(zip(hosts, [*hosts[1:], hosts[0]], strict=True))
    records = sorted(tmp_path.glob("*.json"))
    assert [json.loads(record.read_text()) for record in records] == tour["moves"]
    for record in records:
        digest = hashlib.sha256(record.read_bytes()).hexdigest()
        assert digest in record.with_suffix(".html").read_text()


def test_a_tour_stops_where_the_vm_stays(site, hosts, words):
    site.hosts[hosts[2]].run(["mv", "/etc/pki/qemu", "/etc/pki/away"])
    command = [*migrate(site), "qemu+ssh://{to}/system"]
    done = run(*words, "--tour", ",".join(hosts), "--json", "--", *command)
    site.hosts[hosts[2]].run(["mv", "/etc/pki/away", "/etc/pki/qemu"])
    tour = json.loads(done.stdout)
    assert [move["verdict"] for move in tour["moves"]] == ["encrypted", "unknown"]
    assert (done.returncode, tour["verdict"], tour["vm_on"]) == (1, "unknown", hosts[1])


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_what_was_planted_goes_however_the_audit_ends(site, hosts, words, ending):
    command = ["sh", "-c", "echo started; while echo; do sleep 0.2; done"]
    words += ["--from", hosts[0], "--to", hosts[1], "--", *command]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as audit:
        assert "started\n" in audit.stderr
        assert "markers" in planted(site)
        audit.send_signal(ending)
        if ending != signal.SIGKILL:
            assert any(f"last seen on {hosts[0]}" in line for line in audit.stderr)
    eventually(lambda: not planted(site), "the VM to remove the files", 40)
    for name in hosts:
        assert "capture.zip" not in site.hosts[name].run(["ps", "-eo", "args"])


def test_an_ordinary_user_is_told_the_rule_for_both_hosts(site, hosts, words):
    logins = [f"ops@{name}" for name in hosts[:2]]
    for name in hosts[:2]:
        site.add_user(site.hosts[name], "ops")
    virsh = ["virsh", "-c", "qemu:///system", "migrate", "--live", *TLS, VM]
    command = [*site.on("{from}"), *virsh, "qemu+ssh://{to}/system"]
    words += ["--from", logins[0], "--to", logins[1], "--json", "--", *command]
    doctor = [SECMIG, "doctor", "--ssh-config", site.config]
    advice = run(*doctor, *(f"--capture={login}" for login in logins)).stdout.splitlines()
    rules = [line.partition("sudo rule: ")[2] for line in advice if "sudo rule: " in line]
    for name, rule, lacking in zip(hosts, rules, (2, 1), strict=False):
        refused = json.loads(run(*words).stdout)
        assert (refused["verdict"], refused["fix"].count(rule)) == ("unknown", lacking)
        assert site.host_of(VM) == hosts[0]
        site.hosts[name].feed(["tee", "/etc/sudoers.d/secmig"], rule + "\n")
    found = json.loads(run(*words).stdout)
    assert (found["verdict"], list(found["located"].values())) == ("encrypted", logins)
