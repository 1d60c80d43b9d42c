from pathlib import Path

import pytest

from secmig.hosts.lab import cgroup
from secmig.hosts.profiles import Virtualization
from secmig.hypervisors.contract import Machine
from secmig.hypervisors.table import HYPERVISORS
from secmig.records.errors import CommandError
from secmig.study.images import GUEST

pytestmark = pytest.mark.lab

SPIN = ["timeout", "0.5", "sh", "-c", "while :; do :; done"]


def test_a_slow_host_is_throttled(rig):
    slow = rig.fleet.host("slow", Virtualization.PLAIN)
    before = slow.throttled_s()
    with pytest.raises(CommandError, match="status 124"):
        slow.run(SPIN)
    assert slow.throttled_s() > before
    assert rig.fleet.host("local", Virtualization.PLAIN).throttled_s() is None


def test_openssl_sees_no_aes_ni_on_a_slow_host(rig):
    def sees_aes_ni(name):
        settings = rig.fleet.host(name, Virtualization.PLAIN).run(
            ["openssl", "info", "-cpusettings"]
        )
        basic, extended = (int(word, 16) for word in settings.split("=")[1].split(":")[:2])
        aes_ni, vaes = basic >> 57 & 1, extended >> 41 & 1
        return aes_ni or vaes

    assert sees_aes_ni("fast")
    assert not sees_aes_ni("slow")


def test_a_lab_host_has_no_route_out(rig):
    routes = rig.fleet.host("fast", Virtualization.PLAIN).run(["ip", "route"])
    assert [line.split()[0] for line in routes.splitlines()] == ["198.18.0.0/24"]


def test_awkward_words_reach_a_command_unchanged(rig):
    words = ["a b", "it's", '"$HOME"', "x,y;z", "café `id`"]
    assert (
        rig.fleet.host("fast", Virtualization.PLAIN).run(["printf", "%s\\n", *words]).split("\n")
        == words
    )


@pytest.mark.full
def test_the_cpu_limit_holds_on_cgroup_v2(rig):
    """In a guest, whose kernel offers version 2 whatever this machine's does."""
    module = Path(cgroup.__file__).read_text().replace("from secmig.records", "# ")
    trial = (
        "import subprocess\n"
        "controller = cpu_controller()\n"
        "limit = CpuLimit(controller, Path('/tmp'), 'test', 10)\n"
        f"subprocess.run(limit.prefix + {SPIN})\n"
        "print(controller.version, limit.throttled_s() > 0)"
    )
    host = rig.fleet.host("local", Virtualization.PLAIN)
    with HYPERVISORS["tcg", "qmp"].boot(host, Machine(GUEST, 256 << 20, 1)) as guest:
        mount = "mount -t cgroup2 none $0 && echo +cpu >$0/cgroup.subtree_control"
        guest.shell.run(["sh", "-c", mount, "/sys/fs/cgroup"])
        assert guest.shell.run(["python3", "-c", module + trial]) == "2 True"
