"""Every cipher that a transport offers, read from a stream between two QEMUs with no machine."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from secmig.hosts.profiles import Virtualization
from secmig.hosts.route import Route
from secmig.hypervisors.contract import MoveSettings
from secmig.hypervisors.qemu.monitor import Monitor
from secmig.hypervisors.qemu.move import QmpMove
from secmig.migration.wire import opened
from secmig.tunnels.contract import CIPHERS
from secmig.tunnels.table import TRANSPORTS, tunnel
from support.lab import eventually

pytestmark = pytest.mark.lab

OFFERED = [
    f"{name}:{cipher}"
    for name in ("ssh", "stunnel", "tls")
    for cipher in CIPHERS
    if cipher not in TRANSPORTS[name].lacks
]


@contextmanager
def empty_qemu(host, *options):
    with host.workspace() as folder:
        socket = folder / "monitor"
        qemu = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-machine", "none"]
        with host.listening(
            [*qemu, "-qmp", f"unix:{socket},server=on,wait=off", *options], socket
        ) as process:
            monitor = Monitor(process, 30)
            with monitor.connected(socket):
                yield SimpleNamespace(host=host, process=process, monitor=monitor, nic_socket=None)


@pytest.mark.parametrize("name", OFFERED)
def test_the_cipher_asked_for_is_the_one_negotiated(rig, name):
    route = Route(*(rig.fleet.host("fast", Virtualization.PLAIN, instance) for instance in (0, 1)))
    with (
        opened(tunnel(name), route) as path,
        empty_qemu(route.source, "-S") as source,
        empty_qemu(route.destination, "-incoming", "defer") as destination,
    ):
        QmpMove(source, destination, path, MoveSettings()).start()
        destination.monitor.await_migration("completed", 30)
        seen = eventually(path.cipher_seen, "the handshake", 10)
    wanted = name.partition(":")[2]
    assert seen in (CIPHERS if wanted == "default" else [wanted])
