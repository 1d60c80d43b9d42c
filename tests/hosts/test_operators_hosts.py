"""What differs on the hosts that operators have."""

import subprocess
import sys

import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from secmig.hosts.profiles import Virtualization
from secmig.hosts.ssh_keys import new_key_pair
from secmig.hosts.xen_room import xen_room_bytes
from secmig.hypervisors.contract import CpuOffer
from secmig.hypervisors.table import HYPERVISORS
from secmig.records.errors import InputError
from secmig.records.units import GIB, MIB
from secmig.study import doctor, preflight
from secmig.study.cpus import cpu_mismatch
from secmig.study.file import read_study
from secmig.study.host_tables import retargeted
from support.lab import plan_of, small_plan, toml

KVM, TCG = HYPERVISORS["kvm", "qmp"], HYPERVISORS["tcg", "qmp"]


def test_keys_are_of_a_kind_that_fips_mode_accepts():
    assert load_ssh_public_key(new_key_pair().public.encode()).curve.name == "secp256r1"


@pytest.mark.parametrize(
    ("arguments", "conf", "room"),
    [
        ("placeholder", "", 7 * GIB),
        ("placeholder", '#autoballoon="off"\nautoballoon="auto"', 7 * GIB),
        ("placeholder", 'autoballoon="off"', GIB),
        ("placeholder dom0_mem=4G,max:4G", "", GIB),
        ("dom0_mem=4G", "autoballoon=1", 7 * GIB),
    ],
)
def test_xen_has_room_where_xl_would_shrink_dom0(arguments, conf, room):
    info = f"free_memory            : {GIB // MIB}\nxen_commandline        : {arguments}\n"
    assert xen_room_bytes(info, conf, 6 * GIB) == room


def test_unlike_cpus_get_the_richest_model_that_both_have():
    old = CpuOffer(frozenset({"aes"}), {"Westmere-v1": 50, "Haswell-v2": 70})
    new = CpuOffer(frozenset({"aes", "vaes"}), {**old.models, "Icelake-Server-v2": 90})
    for names, ends in ((("a", "b"), (new, old)), (("b", "a"), (old, new))):
        problem = cpu_mismatch(names, *ends, KVM)
        assert 'a has vaes, which b lacks. Set cpu_model = "Haswell-v2"' in problem
    assert cpu_mismatch(("a", "b"), new, new, KVM) is None
    assert cpu_mismatch(("a", "b"), old, new, TCG) is None


@pytest.mark.lab
def test_qemu_says_which_cpus_a_host_can_give(rig):
    offer = TCG.cpu_offer(rig.fleet.host("local", Virtualization.PLAIN))
    assert {"aes", "lm"} <= offer.features
    assert offer.models["Westmere-v1"] > offer.models["Nehalem-v1"]
    assert not [name for name in offer.models if name.startswith(("Icelake", "486"))]


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (small_plan({"timeout": "30s"}, link="5Mbit"), "24MiB needs at least 40 s at 5 Mbit/s"),
        (
            plan_of(toml({"size": "8GiB", "link": "1Gbit"}, kind="throughput", timeout="60s")),
            "8GiB needs at least 69 s at 1000 Mbit/s, and `timeout` is 60 s",
        ),
    ],
    ids=["migration", "throughput"],
)
def test_plan_warns_of_data_that_cannot_cross_in_time(plan, words):
    (warning,) = preflight.warnings(plan)
    assert words in warning


def test_data_that_can_cross_gets_no_warning():
    assert preflight.warnings(small_plan({"timeout": "45s"}, link="5Mbit")) == []


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('debian = "sud"', "did you mean 'sid'"),
        ('ssh = "a"\nqemu = "qemu-kvm"', "not a whole path"),
        ('ssh = "a"\ndebian = "sid"', "debian does not go with this type of host"),
        ('nested = true\naccelerator = "hvf"', "Valid: auto, kvm, tcg"),
    ],
)
def test_a_bad_host_key_is_explained(table, words):
    with pytest.raises(InputError, match=words):
        plan_of(toml({}, f"[hosts.one]\n{table}"))


def test_host_turns_a_studys_own_lab_host_into_an_ssh_host():
    hosts = retargeted(read_study("throughput").hosts, ["source=ops@a,192.0.2.1"])
    assert (hosts["source"].target, hosts["source"].address) == ("ops@a", "192.0.2.1")
    assert hosts["destination"].owned
    with pytest.raises(InputError, match="describes no host of its own"):
        retargeted(read_study("smoke").hosts, ["fast=ops@a"])


@pytest.mark.lab
def test_doctor_finds_tools_that_are_off_the_path(monkeypatch, tmp_path):
    monkeypatch.setenv("SECMIG_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin")
    checks = {check.subject: check for check in doctor._this_machine(small_plan())}
    assert (checks["tools"].level, "mke2fs" in checks["tools"].finding) == (doctor.Impact.OK, True)
    assert "wrong-key proofs will be unknown" in checks["proofs"].finding


@pytest.mark.lab
@pytest.mark.full
def test_an_ordinary_user_owns_files_in_a_namespace_and_can_remove_them(tmp_path):
    """The spare ids are granted in a private mount namespace, so this machine keeps its own."""
    (granted := tmp_path / "ids").write_text("65534:300000:65536\n")
    (program := tmp_path / "build.py").write_text(BUILD)
    grant = 'mount --bind "$0" /etc/subuid && mount --bind "$0" /etc/subgid && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", grant, granted, sys.executable, program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.split() == [".cache/secmig/images", "300041", "None", "False"], done.stderr
    granted.write_text("")
    assert "install uidmap" in subprocess.run(command, capture_output=True, text=True).stderr


BUILD = """
import os, pathlib, tempfile
from secmig.hosts.images.cache import Image
from secmig.hosts.images.steps import root_step

os.environ.pop("SECMIG_CACHE", None)
os.setgroups([]), os.setgid(65534), os.setuid(65534), os.chdir("/")
make = 'cd "$0"; mkdir -p root/own; touch root/own/f; chmod 700 root/own; chown 42 root/own'
with tempfile.TemporaryDirectory() as home:
    os.environ["HOME"] = home
    image = Image("tiny", [], lambda folder: root_step(["sh", "-c", make, folder]))
    path = image.ensure()
    print(path.parent.relative_to(home), (path / "root/own").stat().st_uid, image.damage())
    image.discard()
    print(any(each.is_dir() for each in path.parent.iterdir()))
"""
