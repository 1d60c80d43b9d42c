"""Three hosts follow `secmig rollout` word for word, and end with a check, a tour and a pack."""

import json
import re

import pytest

from secmig.hosts.profiles import Virtualization
from tests.sites.fleet import RESTART
from tests.sites.images import FILES
from tests.sites.site import VM, on_lab_hosts, on_nested_hosts
from tests.sites.workstation import Workstation

NAMES = ("node1", "node2", "node3")
#: A lab host has no systemd.
SYSTEMCTL = f'#!/bin/sh\n[ "$1" = restart ] || exit 3\nset --{RESTART}\n'


class Operator(Workstation):
    def follows(self, steps, halfway=lambda: None):
        """Calls `halfway` when only the first host has restarted."""
        for where, text in steps:
            if where != "each host":
                self.types(f"#{text}")
                continue
            if "restart" in text:
                self.site.run(NAMES[0], "sh", "-ec", f"#{text}").check_returncode()
                halfway()
            self.types_on_each_host(f"#{text}")

    def moves_round(self, *options):
        """Tells whether a VM with no guest gets through every host and home."""
        description = (FILES / "bare.xml").read_text()
        self.site.run(
            NAMES[0], "sh", "-c", 'echo "$0" | virsh create /dev/fd/0', description
        ).check_returncode()
        for source, name in zip(NAMES, (*NAMES[1:], NAMES[0]), strict=True):
            move = ["--migrateuri", f"tcp://{name}", *options, "bare", f"qemu+ssh://{name}/system"]
            if self.site.run(source, "virsh", "migrate", "--live", *move).returncode:
                self.site.run(source, "virsh", "destroy", "bare")
                return False
        return self.site.run(NAMES[0], "virsh", "destroy", "bare").returncode == 0

    def checks(self):
        return json.loads(self.types("secmig check --hosts hosts.txt --json --out evidence"))


def serials(check):
    return {each["sha256"] for host in check["hosts"] for each in host["certificates"]}


def roll_out(operator, renewal_options):
    def moves(*options):
        assert operator.moves_round(*options)

    *first, second, requiring, last = operator.reads()
    operator.follows(first, moves)
    operator.types_on_each_host(operator.modern_only)
    moves()
    operator.follows([second, requiring, last], lambda: moves("--tls"))
    assert not operator.moves_round()
    before = operator.checks()

    renewal = [step for step in operator.reads(*renewal_options) if "nova-compute" not in step[1]]
    operator.follows(renewal[:-3], lambda: moves("--tls"))
    after = operator.checks()
    assert (before["verdict"], after["verdict"]) == ("pass", "pass")
    assert len(serials(before) & serials(after)) == 1, "only the authority stays"

    # An emulated host sends too slowly for the usual downtime limit.
    move = (
        f"virsh migrate-setmaxdowntime {VM} 3000 && virsh migrate --live --tls --timeout 90 "
        f"--timeout-suspend --migrateuri tcp://{{to}} {VM} qemu+ssh://{{to}}/system"
    )
    with operator.site.libvirt_vm():
        tour = f"secmig audit --vm {VM} --tour {','.join(NAMES)} --out evidence --json"
        toured = json.loads(operator.types(f"{tour} -- ssh '{{from}}' '{move}'"))
    assert [move["verdict"] for move in toured["moves"]] == ["encrypted"] * 3
    assert "Covered: 3 of 3" in operator.types("secmig report evidence --out pack.html")
    assert (operator.folder / "pack.html").read_text().count("<td>Yes</td>") == 3

    restart = re.search(r"^if ! systemctl.*?^fi", requiring[1], re.M | re.S)[0]
    operator.types_on_each_host(f"{operator.way_back}\n{restart}")
    moves()


@pytest.mark.lab
@pytest.mark.site
def test_on_lab_hosts(tmp_path):
    with on_lab_hosts(NAMES) as site:
        for host in site.hosts.values():
            host.run(["rm", "-r", "/etc/pki/qemu"])
            host.feed(["install", "/dev/fd/0", "/usr/local/bin/systemctl"], SYSTEMCTL)
        roll_out(Operator(site, tmp_path), [])


@pytest.mark.site
def test_on_stock_hosts(tmp_path):
    """The renewal follows Nova's steps for libvirt, which open its TLS port through systemd."""
    with on_nested_hosts(Virtualization.KVM, with_certificates=False, names=NAMES) as site:
        roll_out(Operator(site, tmp_path), ["--for", "nova"])
        uri = f"qemu+tls://{site.hosts['node2'].address}/system"
        site.run("node1", "virsh", "-c", uri, "hostname").check_returncode()
