"""Packets that dpkt builds, sorted into streams."""

import base64
import random
import socket
import struct
import zlib
from itertools import pairwise

import dpkt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from secmig.audit.capture.program.flow_table import FlowTable
from secmig.audit.capture.program.links import Link, LinkRole, parse_links
from secmig.audit.capture.program.services import in_socket_tables
from secmig.audit.capture.traffic import Stream, Traffic
from secmig.audit.markers import marked_content, new_markers

OWN, PEER, OTHER = "198.18.0.1", "198.18.0.2", "198.18.0.9"
OWN6, PEER6 = "fd00::1", "fd00::2"
MARKER = b"0123456789abcdefghij"
SYN, ACK, FIN = 2, 16, 1
NOISE = random.Random(0).randbytes(1 << 16)


def ip(source, destination, protocol, body, **fields):
    if ":" in source:
        ends = [socket.inet_pton(socket.AF_INET6, each) for each in (source, destination)]
        return bytes(dpkt.ip6.IP6(src=ends[0], dst=ends[1], nxt=protocol, plen=len(body))) + body
    ends = map(socket.inet_aton, (source, destination))
    return bytes(dpkt.ip.IP(src=next(ends), dst=next(ends), p=protocol, data=body, **fields))


def segment(number, data=b"", flags=ACK, source=PEER, destination=OWN):
    header = dpkt.tcp.TCP(sport=40000, dport=49152, seq=number % 2**32, ack=1, flags=flags)
    return ip(source, destination, 6, bytes(header) + data)


def reply(acknowledged):
    header = dpkt.tcp.TCP(sport=49152, dport=40000, seq=1, ack=acknowledged, flags=ACK)
    return ip(OWN, PEER, 6, bytes(header))


def udp(port, data, **fields):
    return ip(PEER, OWN, 17, struct.pack("!4H", port, port, 8 + len(data), 0) + data, **fields)


def connection(data, **ends):
    return [segment(0, flags=SYN, **ends), segment(1, data, **ends)]


def new_table():
    return FlowTable([OWN, OWN6], [PEER, PEER6], {"memory": MARKER.decode()})


def feed(table, packets, interfaces=(1,), role=LinkRole.CARD, left=None):
    for packet in packets:
        for interface in interfaces:
            leaves = packet[12:16] == socket.inet_aton(OWN) if left is None else left
            link = Link(f"{role.value}{interface}", interface, (), role)
            table.add_packet(bytearray(packet), len(packet), 0x0800, link, leaves, 1.0)


def streams(packets, interfaces=(1,)):
    (table := new_table()).begin()
    feed(table, packets, interfaces)
    return [Stream(**each) for each in table.streams()]


@given(st.data(), st.sampled_from([0, 2**32 - 50, 2**31 - 50]))
def test_bytes_and_markers_count_once_however_they_are_cut_repeated_and_reordered(data, first):
    sent = b"QEVM" + (MARKER + b"-" * 7) * 5 + MARKER
    cuts = sorted({0, len(sent), *data.draw(st.lists(st.integers(0, len(sent)), max_size=40))})
    again = data.draw(st.lists(st.tuples(*[st.integers(0, len(sent))] * 2), max_size=5))
    pieces = data.draw(st.permutations([*pairwise(cuts), *again]))
    packets = [segment(first + 1 + start, sent[start:end]) for start, end in pieces]
    (stream,) = streams([segment(first, flags=SYN), *packets], interfaces=(1, 2))
    assert (stream.protocol, stream.port, stream.outgoing) == ("QEMU", 49152, False)
    assert (stream.bytes, stream.markers, stream.missed_bytes) == (len(sent), {"memory": 6}, 0)


def test_a_gap_and_an_unseen_end_count_as_missed():
    packets = [*connection(b"x" * 100), segment(301, b"x" * 100), reply(452)]
    (stream,) = streams(packets)
    assert (stream.bytes, stream.missed_bytes) == (200, 250)


def test_a_close_is_no_loss():
    (stream,) = streams([*connection(b"x" * 100), segment(101, flags=FIN | ACK), reply(102)])
    assert stream.missed_bytes == 0


def test_loss_is_bounded_by_the_drops_and_the_gaps():
    gap = Stream("TLS", 1, 0, missed_bytes=500)
    assert Traffic((gap,)).lost_bytes == 500
    assert Traffic((gap,), dropped_packets=2).lost_bytes == 2 << 16
    assert Traffic((), dropped_packets=None).lost_bytes is None


def test_a_new_connection_on_the_same_ports_is_a_new_stream():
    again = [segment(9000, flags=SYN), segment(9001, b"QEVM")]
    assert [each.protocol for each in streams([*connection(b"hello"), *again])] == ["TCP", "QEMU"]


def test_a_connection_without_its_start_says_so():
    (stream,) = streams([segment(5000, NOISE[:900])])
    assert (stream.fresh, stream.encrypted) == (False, None)


def vxlan(packet):
    return udp(4789, bytes(8 + 12) + b"\x08\x00" + packet)


def geneve(packet):
    return udp(6081, b"\x02" + bytes(7 + 8 + 12) + b"\x08\x00" + packet)


@pytest.mark.parametrize(
    ("wrap", "ends"),
    [
        (lambda packet: packet, {"source": PEER6, "destination": OWN6}),
        (lambda packet: b"\x40\x05\x08\x00" + packet, {}),
        (lambda packet: b"\x60\x05\x81\x00\x00\x07\x08\x00" + packet, {}),
        (lambda packet: packet + bytes(6), {}),
        (lambda packet: packet[:2] + bytes(2) + packet[4:], {}),
        (vxlan, {"source": "10.0.0.1", "destination": "10.0.0.2"}),
        (geneve, {"source": "10.0.0.1", "destination": "10.0.0.2"}),
    ],
    ids=["IPv6", "VLAN", "two VLANs", "padding", "BIG TCP", "VXLAN", "Geneve"],
)
def test_a_stream_is_found_however_it_is_framed(wrap, ends):
    (stream,) = streams(map(wrap, connection(b"QEVM" + MARKER, **ends)))
    assert (stream.protocol, stream.bytes, stream.fresh) == ("QEMU", 24, True)
    assert stream.markers == {"memory": 1}


def test_other_traffic_is_listed_only_if_it_holds_a_marker():
    assert streams(connection(b"QEVM", source=OTHER)) == []
    (stream,) = streams(connection(MARKER, source=OTHER))
    assert (stream.between_hosts, stream.sender, stream.markers) == (False, OTHER, {"memory": 1})
    assert streams([b"\0" * 30 + MARKER])[0].protocol == "not IP"


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        (ip(PEER, OWN, 50, NOISE[:1400]), ("ESP", None, True)),
        (udp(4500, NOISE[:1400]), ("ESP", 4500, True)),
        (ip(PEER, OWN, 50, bytes(1400)), ("ESP", None, None)),
        (udp(51820, b"\4\0\0\0" + NOISE[:1404]), ("WireGuard", 51820, True)),
        (udp(51820, b"\4\0\0\0" + bytes(1404)), ("UDP", 51820, None)),
        (udp(51820, NOISE[:1408]), ("UDP", 51820, None)),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_a_network_tunnel_is_encrypted_only_if_it_looks_it(packet, expected):
    (stream,) = streams([packet], interfaces=(1, 2))
    assert (stream.protocol, stream.port, stream.encrypted) == expected
    assert stream.bytes < len(packet)


def test_fragments_count_with_their_datagram():
    first = udp(51820, b"\4\0\0\0" + NOISE[:1396], mf=1)
    (stream,) = streams([first, ip(PEER, OWN, 17, NOISE[:600], offset=176)])
    assert (stream.protocol, stream.bytes) == ("WireGuard", 2000)


def test_what_ipsec_has_decrypted_is_not_the_wire_but_a_connection_beside_it_is():
    packets = [ip(PEER, OWN, 50, NOISE[:1400]), *connection(b"QEVM" + MARKER)]
    assert [stream.protocol for stream in streams(packets)] == ["ESP"]
    assert [stream.protocol for stream in streams([*packets, reply(25)])] == ["ESP", "QEMU"]


@pytest.mark.parametrize(("size", "moving_at"), [(60_000, 1.0), (500, 0)])
def test_only_large_packets_can_be_the_move(size, moving_at):
    (table := new_table()).begin()
    data = (segment(start, NOISE[:size]) for start in range(1, 1_100_000, size))
    feed(table, [segment(0, flags=SYN), *data])
    assert table.moving_at == moving_at


def test_what_crossed_before_the_command_is_kept_apart():
    feed(table := new_table(), connection(MARKER * 2))
    table.begin()
    feed(table, [segment(41, MARKER)])
    (stream,) = (Stream(**each) for each in table.streams())
    assert (stream.earlier_markers, stream.markers) == ({"memory": 2}, {"memory": 1})
    assert (stream.fresh, stream.bytes) == (False, len(MARKER))


@pytest.mark.parametrize(("earlier_client", "usual_bytes"), [(PEER, 300), (PEER6, None)])
def test_a_new_connection_knows_what_its_client_sent_that_service(earlier_client, usual_bytes):
    ends = {"source": earlier_client, "destination": OWN6 if earlier_client == PEER6 else OWN}
    feed(table := new_table(), connection(b"x" * 300, **ends))
    table.begin()
    feed(table, [segment(9000, flags=SYN), segment(9001, b"x" * 5000)])
    stream = table.streams()[-1]
    assert (stream["bytes"], stream["usual_bytes"]) == (5000, usual_bytes)


@pytest.mark.parametrize(
    ("family", "bound"), [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::ffff:127.0.0.1")]
)
def test_the_socket_table_shows_an_open_connection_or_two_closed_ones(family, bound):
    with socket.socket(family) as server:
        server.bind((bound, 0))
        server.listen()
        port, loopback = server.getsockname()[1], socket.inet_aton("127.0.0.1")
        shown = [(loopback, loopback, port) in in_socket_tables()]
        for _ in range(2):
            with socket.create_connection(("127.0.0.1", port)) as client:
                with server.accept()[0]:
                    shown.append((loopback, loopback, port) in in_socket_tables())
                client.recv(1)
            shown.append((loopback, loopback, port) in in_socket_tables())
    assert shown == [False, True, False, True, True]


def libvirt_call(procedure):
    return struct.pack("!7I", 28, 0x20008086, 1, procedure, 0, 1, 0)


@pytest.mark.parametrize("opening", [[segment(0, flags=SYN, source=OTHER)], []], ids=["new", "old"])
@pytest.mark.parametrize(("procedure", "migrates"), [(305, True), (214, True), (344, False)])
def test_libvirts_calls_are_seen_from_any_address(opening, procedure, migrates):
    (stream,) = streams([*opening, segment(1, libvirt_call(procedure), source=OTHER)])
    assert (stream.protocol, stream.migration_calls) == ("libvirt", migrates)


def test_calls_before_the_command_or_to_another_machine_are_not_this_moves():
    assert streams(connection(libvirt_call(305), source=OTHER, destination="198.18.0.8")) == []
    feed(table := new_table(), connection(libvirt_call(305)))
    table.begin()
    assert [stream["migration_calls"] for stream in table.streams()] == [False]


@pytest.mark.parametrize(
    "encode",
    [
        bytes,
        base64.encodebytes,
        lambda data: data.hex().encode(),
        lambda data: zlib.compress(data, 1),
    ],
    ids=["plain", "base64", "hex", "zlib"],
)
@pytest.mark.parametrize("header_bytes", [0, 8])
def test_an_encoded_copy_of_the_planted_pages_shows_the_marker(encode, header_bytes):
    marker = new_markers()["memory"]
    content = marked_content(marker)[: 4 << 20]
    pages = (content[start : start + 4096] for start in range(0, len(content), 4096))
    encoded = encode(b"".join(bytes(header_bytes) + page for page in pages))
    assert encoded.count(marker.encode()) >= 5


@pytest.mark.parametrize("role", [LinkRole.TAP, LinkRole.TUNNEL, LinkRole.LOOPBACK, LinkRole.POD])
def test_only_a_card_is_the_wire(role):
    feed(table := new_table(), connection(MARKER), role=role)
    assert table.streams() == []


VM, CLIENT = "198.18.0.210", "198.18.0.5"


@pytest.mark.parametrize(
    ("hops", "source", "port"),
    [
        ([(LinkRole.TAP, False), (LinkRole.CARD, True)], VM, "tap1"),
        ([(LinkRole.MACVTAP, True)], VM, "macvtap1"),
        ([(LinkRole.POD, False)], "10.244.0.7", "pod1"),
        ([(LinkRole.TAP, False)], OTHER, None),
        ([(LinkRole.CARD, False), (LinkRole.CARD, True)], VM, None),
        ([(LinkRole.CARD, False), (LinkRole.TAP, True), (LinkRole.TAP, False)], VM, None),
        ([(LinkRole.TUNNEL, False)], VM, None),
    ],
    ids=["tap", "macvtap", "pod", "another VM", "router", "router VM", "overlay"],
)
def test_the_vm_is_where_its_packets_first_appear(hops, source, port):
    (table := new_table()).locator.follow(CLIENT, "49152", VM, "40000")
    for role, left in hops:
        feed(table, [segment(7, b"answer", source=source, destination=CLIENT)], (1,), role, left)
    assert table.locator.port == port


@given(st.integers(0, 70), st.binary(max_size=3), st.integers(0, 120))
def test_a_damaged_packet_never_stops_the_capture(at, damage, length):
    for packet in (vxlan(segment(1, MARKER)), segment(1, MARKER, source=PEER6, destination=OWN6)):
        damaged = (packet[:at] + damage + packet[at + len(damage) :])[:length]
        assert sum(stream.bytes for stream in streams([damaged])) <= len(damaged)


LISTING = """[
{"ifindex": 1, "ifname": "lo", "link_type": "loopback",
 "addr_info": [{"local": "127.0.0.1", "scope": "host"}]},
{"ifindex": 2, "ifname": "eno1", "link_type": "ether", "linkinfo": {"info_slave_kind": "bond"}},
{"ifindex": 3, "ifname": "bond0", "link_type": "ether", "linkinfo": {"info_kind": "bond"}},
{"ifindex": 4, "ifname": "bond0.5", "link_type": "ether", "linkinfo": {"info_kind": "vlan"},
 "addr_info": [{"local": "198.18.0.1", "scope": "global"}]},
{"ifindex": 5, "ifname": "wg0", "link_type": "none", "linkinfo": {"info_kind": "wireguard"}},
{"ifindex": 6, "ifname": "tap0", "link_type": "ether", "linkinfo": {"info_kind": "tun"}},
{"ifindex": 7, "ifname": "vx0", "link_type": "ether", "linkinfo": {"info_kind": "vxlan"}},
{"ifindex": 8, "ifname": "vif3.0", "link_type": "ether"},
{"ifindex": 9, "ifname": "cali1", "link_netnsid": 0, "linkinfo": {"info_kind": "veth"}}
]"""


def test_a_card_is_told_from_what_is_stacked_on_it_and_from_a_guests_port():
    links = parse_links(LISTING)
    assert [address for link in links for address in link.addresses] == ["198.18.0.1"]
    roles = "loopback card stacked stacked tunnel tap tunnel tap pod"
    assert [link.role.value for link in links] == roles.split()
