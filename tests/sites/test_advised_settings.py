"""From a ceiling and a survey to the settings that `advise` prints, on stock Debian hosts."""

import json
import re
from pathlib import Path, PurePosixPath

import pytest

from secmig.hosts.profiles import Virtualization
from secmig.hosts.templates import script
from secmig.hypervisors.libvirt import daemon
from secmig.records.errors import CommandError
from tests.sites.site import NAMES, VM, on_nested_hosts
from tests.sites.workstation import Workstation

pytestmark = pytest.mark.site

#: An emulated host sends a few MiB a second.
CEILING = """
kind = "throughput"
repeats = 1
hosts = { node1 = { ssh = "node1" }, node2 = { ssh = "node2" } }

[matrix]
route = "node1->node2"
tunnel = ["none", "tls:aes256-gcm"]
channels = [1, 2]
size = "32MiB"
"""
PLANNING = """
secmig doctor ceiling.toml
secmig run ceiling.toml --out ceiling
secmig survey qemu+ssh://node1/system qemu+ssh://node2/system --out vms.csv
secmig advise ceiling --vms vms.csv --link 10GbE --downtime 5s --for libvirt >plan.txt
secmig rollout --for libvirt >rollout.txt
"""
AUDITING = """
secmig audit --vm canary --from node1 --to node2 --disk --out audit -- ssh node1 sh move.sh
"""
#: A network that neither SSH nor the hosts' names lead to.
ADDRESSES = {"node1": "198.19.1.1", "node2": "198.19.1.2"}
VARIABLES = (
    f"VM={VM} DESTINATION=root@node2 DESTINATION_ADDRESS={ADDRESSES['node2']} COPY_DISKS=vdb\n"
)
PLACES = {"each host": NAMES, "the source": NAMES[:1], "the destination": NAMES[1:]}


@pytest.fixture(scope="module")
def site():
    with on_nested_hosts(Virtualization.KVM, with_certificates=False) as made:
        for name, address in ADDRESSES.items():
            made.hosts[name].run(["ip", "address", "add", f"{address}/24", "dev", "br0"])
        yield made


@pytest.fixture
def workstation(site, tmp_path):
    return Workstation(site, tmp_path, ADDRESSES).types


def test_two_hosts_end_with_a_drain_plan_and_a_filed_audit(site, workstation, tmp_path):
    (tmp_path / "ceiling.toml").write_text(CEILING)
    (tmp_path / "hosts.txt").write_text("".join(f"root@{n}={a}\n" for n, a in ADDRESSES.items()))
    with site.libvirt_vm(with_disk=True):
        source, destination = site.hosts.values()
        source.run(["sh", "-c", 'virsh dumpxml --inactive "$0" >vm.xml; virsh define vm.xml', VM])
        workstation(PLANNING)
        plan = (tmp_path / "plan.txt").read_text()
        assert re.search(rf"^{VM} +node1\b", plan, re.M), plan

        *steps, (_, move) = re.findall(
            r"^# \d+\. On (each host|the \w+|your workstation)(.*?)(?=^# \d+\. On |\Z)",
            (tmp_path / "rollout.txt").read_text() + plan[plan.index("# 1. On") :],
            re.M | re.S,
        )
        assert len(steps) >= 4
        for where, text in steps:
            lines = f"{VARIABLES}#{text}"
            if where not in PLACES:
                workstation(lines)
            for name in PLACES.get(where, ()):
                done = site.run(name, "sh", "-ec", lines)
                assert done.returncode == 0, f"{lines}\n{done.stderr}"
        source.write(PurePosixPath("/root/move.sh"), f"{VARIABLES}#{move}")
        workstation(AUDITING)

        (record,) = (tmp_path / "audit").glob("*.json")
        found = json.loads(record.read_text())
        assert found["verdict"] == "encrypted"
        assert (found["memory_verified"], found["disk_verified"]) == (True, True)
        assert record.with_suffix(".html").exists()
        arrived = destination.run(["virsh", "dominfo", VM])
        assert re.search(r"Persistent: +yes", arrived)
        assert "(enforcing)" in arrived
        assert VM not in source.run(["virsh", "list", "--all"])


def test_apparmor_lets_libvirtd_run_the_labs_emulator(site):
    """Its profile goes by the path of libvirtd, so it confines a lab host's daemon too."""
    host = site.hosts["node2"]

    def capabilities(emulator):
        prepare = Path(daemon.__file__).with_name("prepare.sh")
        host.run(script(prepare, daemon.LINKS, host.folder, emulator, ""))
        return host.run(["virsh", "domcapabilities", "--emulatorbin", emulator], 600)

    assert f"<path>{daemon.EMULATOR}</path>" in capabilities(daemon.EMULATOR)
    with pytest.raises(CommandError, match="Permission denied"):
        capabilities("/usr/local/bin/secmig-qemu")
