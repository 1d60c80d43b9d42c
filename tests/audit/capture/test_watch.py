"""The capture on real hosts: sshd in namespaces, as root and as an ordinary user."""

import subprocess
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from secmig.audit.capture.watch import CaptureError, capturing, handshake, links, sudo_rule
from secmig.hosts.profiles import SshProfile
from secmig.hosts.ssh import SshHost
from support.lab import eventually
from tests.sites.site import without_hypervisor

pytestmark = [pytest.mark.lab, pytest.mark.full]

MARKERS = {"memory": "memory-5f0c1d2e3b4a69788796a5b4", "disk": "disk-00112233445566778899aabb"}
SIZE = 4 << 20
SINK = "OPEN:/dev/null"
PLAIN = "socat -u OPEN:/run/data TCP:198.18.0.4:7000"
TLS = "socat -u OPEN:/run/data OPENSSL:198.18.0.4:7001,verify=0"


@pytest.fixture(scope="module")
def lab():
    """The two hosts share a bridged link, and a second one that carries IPv6."""
    with without_hypervisor() as site, ExitStack() as stack:
        one, two = site.hosts.values()
        ends = f"eth1 netns {one.init_pid} type veth peer name eth1 netns {two.init_pid}"
        subprocess.run(["ip", "link", "add", *ends.split()], check=True)
        for number, host in enumerate((one, two), start=1):
            sh(host, "echo 0 >/proc/sys/net/ipv6/conf/eth1/disable_ipv6; ip link set eth1 up")
            sh(host, f"ip address add fd00:2::{number}/64 dev eth1 nodad")
        sh(one, f"(printf QEVM; yes {MARKERS['memory']}) | head -c {SIZE} >/run/data")
        stack.enter_context(two.spawn(["socat", "-u", "TCP6-LISTEN:7000,fork", SINK]))
        tls = "OPENSSL-LISTEN:7001,fork,pf=ip4,cert=/run/tls.crt,key=/run/tls.key,verify=0"
        stack.enter_context(two.listening(["socat", "-u", tls, SINK], 7001))
        site.authorize(two, "ops")
        root, ops = (
            SshHost(name, None, SshProfile(name, site.config))
            for name in ("root@node2", "ops@node2")
        )
        for login in (root, ops):
            stack.enter_context(login.connected(site.config.parent))
        peer = [address for link in links(one) for address in link.addresses]
        yield SimpleNamespace(one=one, two=two, peer=peer, root=root, ops=ops)


def sh(host, script):
    return host.run(["sh", "-ec", script])


def watch(lab, script, host=None, **options):
    with capturing(host or lab.root, lab.peer, MARKERS, **options) as capture:
        capture.begin()
        sh(lab.one, script)
        sh(lab.two, "while ss -Ht 'sport >= 7000 and sport <= 7001' | grep -q .; do :; done")
        return capture.finish()


@pytest.mark.parametrize("address", ["198.18.0.4", "[fd00:2::2]"], ids=["bridge", "IPv6"])
def test_a_plain_stream_counts_once(lab, address):
    traffic = watch(lab, PLAIN.replace("198.18.0.4", address))
    # IPv6's neighbour discovery is traffic between the hosts too.
    (stream,) = (each for each in traffic.streams if each.port)
    assert (stream.protocol, stream.port, stream.bytes) == ("QEMU", 7000, SIZE)
    assert stream.markers == {"memory": (SIZE - 3) // (len(MARKERS["memory"]) + 1)}
    assert (stream.outgoing, stream.fresh, traffic.lost_bytes) == (False, True, 0)


def test_tls_hides_the_markers_and_shows_its_cipher(lab):
    (stream,) = watch(lab, TLS).streams
    assert (stream.encrypted, stream.version, stream.cipher) == (True, "TLS 1.3", "aes256-gcm")
    assert (stream.markers, stream.key_exchange) == ({}, "secp256r1")


@pytest.mark.parametrize("version", ["1.2", "1.3"])
@pytest.mark.parametrize("credential", ["certificate", "none"])
def test_a_handshake_shows_whether_the_sender_had_a_certificate(lab, version, credential):
    shown = ",cert=/run/tls.crt,key=/run/tls.key" if credential == "certificate" else ""
    server = "openssl s_server -4 -rev -port 7002 -cert /run/tls.crt -key /run/tls.key -verify 1"
    with lab.two.listening(server.split(), 7002):
        client = f"OPENSSL:198.18.0.4:7002,verify=0,max-version=TLS{version}{shown}"
        (stream,) = watch(lab, f"echo data | socat - {client}").streams
    assert (stream.version, stream.sender_credential) == (f"TLS {version}", credential)


@pytest.mark.parametrize("interface", ["eth1", "br0"])
def test_a_named_interface_hides_nothing_and_counts_nothing_twice(lab, interface):
    assert [stream.bytes for stream in watch(lab, PLAIN, interface=interface).streams] == [SIZE]


def test_a_service_that_was_polled_before_the_capture_is_known_to_be_in_use(lab):
    poll = "echo ping | socat -u - TCP:198.18.0.4:7003; sleep 0.3"
    # The client closes first, so its own socket table keeps the connections.
    peer = [address for link in links(lab.two) for address in link.addresses]

    def usual_bytes(before=":"):
        with capturing(lab.one, peer, MARKERS) as capture:
            sh(lab.one, before)
            capture.begin()
            sh(lab.one, poll)
            streams = capture.finish().streams
        return [stream.usual_bytes for stream in streams if stream.fresh and stream.port == 7003]

    with lab.two.listening(["socat", "-u", "TCP4-LISTEN:7003,fork", SINK], 7003):
        assert [usual_bytes() for _ in range(3)] == [[None], [None], [0]]
        assert usual_bytes(poll) == [5]


def test_the_mac_of_a_real_ssh_connection_is_read(lab):
    sshd = "/usr/sbin/sshd -D -p 2222 -o AddressFamily=inet -o PidFile=none -o MACs=hmac-md5"
    with lab.two.listening(sshd.split(), 2222):
        traffic = watch(lab, "ssh -p 2222 -c aes128-ctr -m hmac-md5 node2 true")
    assert [(stream.cipher, stream.mac) for stream in traffic.streams if stream.port == 2222] == [
        ("aes128-ctr", "hmac-md5")
    ]


def test_loopback_is_not_the_wire(lab):
    with capturing(lab.root, lab.peer, MARKERS) as capture:
        sh(lab.two, f"echo {MARKERS['disk']} | socat -u - TCP:198.18.0.4:7000")
        assert capture.finish().streams == ()


def test_a_poll_tells_when_bulk_traffic_last_passed(lab):
    with capturing(lab.root, lab.peer, MARKERS) as capture:
        capture.begin()
        assert capture.poll() == (None, None)
        began_at = time.monotonic()
        sh(lab.one, PLAIN)
        assert began_at < capture.poll().moving_at < time.monotonic()


def test_a_capture_that_falls_behind_reports_its_loss(lab):
    with capturing(lab.root, lab.peer, MARKERS) as capture:
        pid = sh(lab.two, "pgrep -x python3")
        sh(lab.two, f"kill -STOP {pid}")
        sh(lab.one, "head -c 1300M /dev/zero | socat -b 1000000 -u - TCP:198.18.0.4:7000")
        sh(lab.two, f"kill -CONT {pid}")
        traffic = capture.finish()
    assert traffic.dropped_packets
    (stream,) = traffic.streams
    assert stream.bytes < 1300 << 20 <= stream.bytes + traffic.lost_bytes


def test_the_handshake_watch_ends_at_the_server_hello(lab):
    with handshake(lab.root, 7001) as seen:
        sh(lab.one, f"{PLAIN}; {TLS}")
        eventually(lambda: "capture.zip" not in sh(lab.two, "ps -eo args"), "its exit", 10)
        assert seen().cipher == "aes256-gcm"
    with handshake(lab.root, 7001) as seen:
        assert seen() is None


def test_an_ordinary_user_needs_exactly_the_printed_rule(lab):
    rule = sudo_rule(lab.ops)
    with pytest.raises(CaptureError, match="no right to capture on ops@node2") as refusal:
        watch(lab, "true", lab.ops)
    assert str(refusal.value).endswith(rule)
    lab.two.feed(
        ["sh", "-c", "cat >/etc/sudoers.d/secmig; visudo -cqf /etc/sudoers.d/secmig"], rule + "\n"
    )
    traffic = watch(lab, f"{PLAIN}; {TLS}", lab.ops)
    assert [stream.protocol for stream in traffic.streams] == ["QEMU", "TLS"]
    assert (traffic.streams[0].bytes, traffic.lost_bytes) == (SIZE, 0)
    with capturing(lab.ops, lab.peer, MARKERS):
        assert "root" not in sh(lab.two, "ps -o user= -C tcpdump,python3")
    eventually(lambda: "tcpdump" not in sh(lab.two, "ps -eo args"), "tcpdump's end", 10)
    assert sh(lab.two, "find /var/tmp -type f") == ""
