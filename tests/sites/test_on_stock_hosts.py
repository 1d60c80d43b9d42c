"""`secmig audit` of `virsh migrate` on stock Debian hosts, with systemd and AppArmor."""

from contextlib import contextmanager

import pytest

from secmig.hosts.profiles import Virtualization
from tests.sites.cases import DiskCases, MemoryCases
from tests.sites.site import NAMES, VM, on_nested_hosts

pytestmark = pytest.mark.site

JUMBO_BYTES = 9000


@pytest.fixture(scope="module")
def site():
    with on_nested_hosts(Virtualization.KVM) as made:
        yield made


@pytest.fixture(params=[[], ["--parallel"]], ids=["one channel", "parallel"])
def channels(request):
    return request.param


def use_jumbo_frames(host):
    """WireGuard's packets are not merged, and an emulated host takes milliseconds to read each."""
    outer, (switch, port) = host.port_owner, host.port_owner.port
    links = {switch: [port], outer: ["eth0", "tap0"], host: ["eth0", "br0"]}
    for owner, names in links.items():
        for name in names:
            owner.run(["ip", "link", "set", name, "mtu", JUMBO_BYTES])


@contextmanager
def wireguard(site):
    """Yields each host's address inside the tunnel."""
    hosts = list(site.hosts.values())
    keys = [
        host.run(["sh", "-c", "wg genkey | tee /etc/wireguard/key | wg pubkey"]) for host in hosts
    ]
    inside = {name: f"198.19.0.{number}" for number, name in enumerate(NAMES, start=1)}
    for (name, host), peer, key in zip(site.hosts.items(), hosts[::-1], keys[::-1], strict=True):
        use_jumbo_frames(host)
        host.run(["ip", "link", "add", "wg0", "up", "mtu", JUMBO_BYTES - 80, "type", "wireguard"])
        own = ["listen-port", 51820, "private-key", "/etc/wireguard/key"]
        other = ["peer", key, "endpoint", f"{peer.address}:51820", "allowed-ips", "198.19.0.0/24"]
        host.run(["wg", "set", "wg0", *own, *other])
        host.run(["ip", "address", "add", f"{inside[name]}/24", "dev", "wg0"])
    try:
        yield inside
    finally:
        for host in hosts:
            host.run(["ip", "link", "delete", "wg0"])


class TestMemory(MemoryCases):
    def test_the_hosts_are_as_debian_ships_them(self, site):
        host = site.hosts[site.here]
        assert host.read("/proc/1/comm") == "systemd"
        assert "Security model: apparmor" in host.run(["virsh", "dominfo", VM])
        assert "(enforce)" in host.read(
            f"/proc/{host.read(f'/run/libvirt/qemu/{VM}.pid')}/attr/current"
        )
        assert host.run(["dpkg", "--verify", "libvirt-daemon-driver-qemu"]).count("/etc/") == 0

    def test_a_plain_stream_inside_wireguard_is_encrypted(self, site, tmp_path):
        with wireguard(site) as inside:
            command = site.virsh_migrate("--migrateuri", f"tcp://{inside[site.there]}")
            status, found = site.audit(command, tmp_path)
        assert (status, found["verdict"]) == (0, "encrypted"), found
        assert max(found["streams"], key=lambda stream: stream["bytes"])["protocol"] == "WireGuard"


class TestDisk(DiskCases):
    pass
