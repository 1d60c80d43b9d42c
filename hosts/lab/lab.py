"""The lab: hosts joined by a bridge that has no way out of this machine."""

import os
from contextlib import ExitStack
from pathlib import Path

from secmig.hosts.images.cache import Image
from secmig.hosts.lab.host import LabHost
from secmig.hosts.process import run_here
from secmig.hosts.profiles import LabProfile, Virtualization
from secmig.hosts.shell import Command
from secmig.hosts.templates import SCRIPTS, script
from secmig.records.errors import MachineError

# RFC 2544 sets this range aside for benchmarks.
NETWORK = "198.18.0"
GUEST_ADDRESS = f"{NETWORK}.200/24"


def require_root() -> None:
    if os.geteuid() != 0:
        raise MachineError(
            "lab and nested hosts need root, for their namespaces: run this under sudo, "
            "or use the Makefile, which does"
        )


class Lab:
    """What it starts ends when `stack` closes."""

    def __init__(self, stack: ExitStack, scratch: Path, programs: Image | None) -> None:
        require_root()
        self._stack = stack
        self._scratch = scratch
        self._programs = programs
        self.hosts: list[LabHost] = []
        # A lab that is started again finds the guests that the one before it saved.
        (scratch / "store").mkdir(exist_ok=True)
        self._switch = self._start("switch", LabProfile(cpu_pct=None), [])
        self._switch.run(["ip", "link", "add", "br0", "up", "type", "bridge"])

    def add(
        self,
        name: str,
        profile: LabProfile,
        virtualization: Virtualization = Virtualization.PLAIN,
        root: Image | None = None,
    ) -> LabHost:
        """`root` takes the place of the usual Debian root."""
        # Where KVM does not work, libvirt spends over a minute on a device that it can see.
        host = self._start(
            name, profile, ["kvm"] if virtualization is Virtualization.KVM else [], root
        )
        number = len(self.hosts)
        port = f"port{number}"
        host.port = (self._switch, port)
        host.address = f"{NETWORK}.{number}"
        near_end: Command = ["ip", "link", "add", port, "netns", self._switch.init_pid]
        run_here([*near_end, "type", "veth", "peer", "name", "eth0", "netns", host.init_pid])
        self._switch.run(["ip", "link", "set", port, "master", "br0", "up"])
        mac = f"02:00:00:00:00:{number:02x}"
        host.run(script(SCRIPTS / "lab-network.sh", f"{host.address}/24", mac))
        return host

    def _start(
        self, name: str, profile: LabProfile, devices: list[str], root: Image | None = None
    ) -> LabHost:
        host = LabHost(name, self._programs, profile)
        folder = self._scratch / f"host{len(list(self._scratch.glob('host*'))) + 1}"
        self._stack.enter_context(host.running(folder, self._scratch / "store", devices, root))
        self.hosts.append(host)
        return host
