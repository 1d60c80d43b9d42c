"""The pure verdict, on the observations of real moves and on changes to them."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secmig.audit import wording
from secmig.audit.capture.traffic import Stream
from secmig.audit.observation import HostRole
from secmig.audit.verdict import judge
from secmig.records.policy import Policy, Weakness
from secmig.records.units import MIB
from tests.audit.cases import CASES, RECORDED, observed, outcome

PASS = ("encrypted", None)
ENDS = {"sender": "10.0.0.1", "receiver": "10.0.0.2"}
TLS = {"encrypted": True, "version": "TLS 1.3", "cipher": "aes256-gcm"}


def stream(protocol, size, port=7000, **fields):
    return Stream(protocol, port, size, **{**ENDS, "ports": (1, port), "outgoing": True} | fields)


def with_streams(*streams, keep=True, roles=tuple(HostRole)):
    """Returns the real move in TLS, with these streams as the source would see them."""
    observation = observed("a_move_in_tls")
    traffic = dict(observation.traffic)
    for role in HostRole:
        flipped = role is HostRole.DESTINATION
        seen = [replace(each, outgoing=each.outgoing != flipped) for each in streams]
        seen = seen if role in roles else []
        kept = traffic[role].streams if keep else ()
        traffic[role] = replace(traffic[role], streams=(*kept, *seen))
    return replace(observation, traffic=traffic)


@pytest.mark.parametrize("name", RECORDED)
def test_each_real_move_gets_its_verdict_and_a_reason(name):
    judgement = judge(observation := observed(name))
    assert outcome(judgement) == CASES[name]
    assert "None" not in wording.reason(judgement, observation)
    assert (wording.fix(judgement) is None) == (CASES[name] == PASS)


@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.parametrize(
    "blindness",
    [{"vm_on": None}, {"exit_status": None}, {"intact": {"memory": None}}],
    ids=lambda change: next(iter(change)),
)
def test_blindness_never_passes_and_never_excuses_plaintext(name, blindness):
    verdict = "plaintext" if CASES[name][0] == "plaintext" else "unknown"
    assert judge(replace(observed(name), **blindness)).verdict == verdict


@given(st.sampled_from(RECORDED), st.randoms(use_true_random=False))
def test_the_order_of_streams_changes_no_verdict(name, random):
    observation = observed(name)
    shuffled = {
        role: seen and replace(seen, streams=random.sample(seen.streams, len(seen.streams)))
        for role, seen in observation.traffic.items()
    }
    assert outcome(judge(replace(observation, traffic=shuffled))) == CASES[name]


@pytest.mark.parametrize(
    ("dropped", "expected"),
    [((1, 0), "encrypted"), ((1, 1), "unknown"), ((16, 0), "unknown"), ((0, None), "unknown")],
)
def test_one_capture_covers_only_a_small_gap_in_the_other(dropped, expected):
    observation = observed("a_move_in_tls")
    traffic = {
        role: replace(seen, dropped_packets=count)
        for (role, seen), count in zip(observation.traffic.items(), dropped, strict=True)
    }
    assert judge(replace(observation, traffic=traffic)).verdict == expected


PLAIN_DISK = stream("NBD", 366 << 10, encrypted=False)
PLAIN_MEMORY = stream("QEMU", 90 * MIB, 49153, encrypted=False)
BACKUP = stream("TLS", 400 * MIB, 443, **TLS, sender_credential="none")
THIRD = {"receiver": "10.0.0.9", "between_hosts": False}
WEAK_SSH = stream("SSH", 9000, 22, encrypted=True, cipher="aes128-ctr", mac="hmac-md5")
LIBVIRT = stream("libvirt", 9000, 16509, **THIRD)
WEAK, WEAK_BESIDE = ("weak", "WEAK"), ("unknown", "WEAK_BESIDE")
UNRECOGNIZED, CONTROL = ("unknown", "UNRECOGNIZED"), ("unknown", "CONTROL_IN_CLEAR")
BESIDE = {
    "a small plain disk": ([PLAIN_DISK], ("plaintext", "NO_CIPHER")),
    "another VM's move": ([PLAIN_MEMORY], PASS),
    "a disk of either VM": ([PLAIN_DISK, PLAIN_MEMORY], ("unknown", "UNATTRIBUTED")),
    "a disk the other way": ([replace(PLAIN_DISK, outgoing=False)], PASS),
    "a time request": ([stream("UDP", 96, 123, datagrams=True)], PASS),
    "datagrams in bulk": ([stream("UDP", MIB, datagrams=True)], ("unknown", "UNRECOGNIZED")),
    "a handshake that has just begun": ([stream("TLS", 517)], PASS),
    "a monitor with no certificate": ([stream("TLS", 9000, **TLS, sender_credential="none")], PASS),
    "a health check": ([stream("TCP", 200, usual_bytes=0)], PASS),
    "a first request": ([stream("TCP", 200)], UNRECOGNIZED),
    "a disk to a port that is polled": ([stream("TCP", 366 << 10, usual_bytes=200)], UNRECOGNIZED),
    "plain storage at its usual size": ([stream("TCP", 60 * MIB, usual_bytes=20 * MIB)], PASS),
    "a marker in a usual service": (
        [stream("TCP", 200, usual_bytes=MIB, markers={"memory": 1})],
        ("plaintext", "MARKERS"),
    ),
    "a plain disk to a busy port": (
        [replace(PLAIN_DISK, usual_bytes=99 * MIB)],
        ("plaintext", "NO_CIPHER"),
    ),
    "a running HTTPS backup": ([replace(BACKUP, usual_bytes=300 * MIB)], PASS),
    "a new HTTPS backup": ([BACKUP], WEAK_BESIDE),
    "an HTTPS backup to a third host": ([replace(BACKUP, **THIRD)], PASS),
    "a weak copy to a third host": ([replace(BACKUP, **THIRD, anonymous=True)], WEAK_BESIDE),
    "a weak disk": ([replace(BACKUP, protocol="NBD", usual_bytes=300 * MIB)], WEAK),
    "a weak channel": ([replace(BACKUP, port=49152, usual_bytes=300 * MIB)], WEAK),
    "a weak control connection": ([replace(WEAK_SSH, usual_bytes=0)], WEAK),
    "weak SSH that polls": ([replace(WEAK_SSH, usual_bytes=9000)], WEAK_BESIDE),
    "a controller in the clear": ([replace(LIBVIRT, migration_calls=True)], CONTROL),
    "an older controller": ([replace(LIBVIRT, migration_calls=True, fresh=False)], CONTROL),
    "a controller that also polls": (
        [replace(LIBVIRT, migration_calls=True, usual_bytes=9000)],
        CONTROL,
    ),
    "a controller whose calls SASL hides": ([LIBVIRT], CONTROL),
    "a monitor of libvirt": ([replace(LIBVIRT, usual_bytes=9000)], PASS),
    "a null cipher": ([stream("TLS", 9000, encrypted=False)], ("plaintext", "NO_CIPHER")),
    "one marker on an older connection": (
        [stream("TCP", 40, markers={"memory": 1}, fresh=False, between_hosts=False)],
        ("plaintext", "MARKERS"),
    ),
}


@pytest.mark.parametrize("name", BESIDE)
def test_traffic_beside_a_good_move(name):
    streams, expected = BESIDE[name]
    at_source = [each for each in streams if not each.between_hosts]
    roles = [HostRole.SOURCE] if at_source else list(HostRole)
    judgement = judge(observation := with_streams(*streams, roles=roles))
    assert outcome(judgement) == expected
    assert "None" not in wording.reason(judgement, observation)
    assert ("qemu+ssh" in str(wording.fix(judgement))) == (expected == CONTROL)


SOUND_COPY = stream("SSH", 48 * MIB, 2222, encrypted=True, cipher="aes256-gcm")
OLDER_TUNNEL = stream("TCP", 90 * MIB, 22, fresh=False)
BUSY_TUNNEL = replace(BACKUP, port=7001, usual_bytes=200 * MIB)


@pytest.mark.parametrize(
    ("streams", "expected"),
    [
        ([BACKUP], WEAK),
        ([replace(WEAK_SSH, bytes=90 * MIB), BUSY_TUNNEL], WEAK),
        ([BACKUP, SOUND_COPY], WEAK_BESIDE),
        ([BACKUP, OLDER_TUNNEL], WEAK_BESIDE),
        ([BUSY_TUNNEL], WEAK_BESIDE),
        ([BUSY_TUNNEL, SOUND_COPY], WEAK_BESIDE),
        ([stream("TCP", 90 * MIB, usual_bytes=90 * MIB)], ("unknown", "TOO_LITTLE")),
    ],
)
def test_a_move_that_may_have_taken_an_unsound_way_never_passes(streams, expected):
    assert outcome(judge(with_streams(*streams, keep=False))) == expected


def test_a_busy_weak_tunnel_may_have_carried_a_disk_that_is_not_seen_elsewhere():
    observation = replace(with_streams(BUSY_TUNNEL), least_bytes={"memory": MIB, "disk": MIB})
    assert outcome(judge(observation)) == WEAK_BESIDE


def test_one_host_is_enough_to_show_that_a_service_was_in_use():
    observation = with_streams(stream("TCP", 200))
    seen = observation.traffic[HostRole.DESTINATION]
    streams = [replace(each, usual_bytes=0) for each in seen.streams]
    traffic = {**observation.traffic, HostRole.DESTINATION: replace(seen, streams=streams)}
    assert outcome(judge(replace(observation, traffic=traffic))) == PASS


def test_a_disk_in_tls_does_not_stand_in_for_memory_that_showed_no_marker():
    observation = with_streams(stream("NBD", 90 * MIB, **TLS), PLAIN_MEMORY, keep=False)
    assert outcome(judge(observation)) == ("unknown", "TOO_LITTLE")


def test_markers_before_the_command_decide_only_with_the_disk():
    observation = with_streams(stream("TCP", 0, earlier_markers={"disk": 5}, fresh=False))
    assert outcome(judge(observation)) == PASS
    with_disk = replace(observation, least_bytes={"memory": MIB, "disk": MIB})
    assert outcome(judge(with_disk)) == ("plaintext", "STORAGE_MARKERS")


def test_a_stream_between_pods_counts_if_both_hosts_saw_it():
    pods = stream("TLS", 90 * MIB, **TLS, between_hosts=False)
    assert outcome(judge(with_streams(pods, keep=False))) == PASS
    one_end = with_streams(pods, keep=False, roles=[HostRole.SOURCE])
    assert outcome(judge(one_end)) == ("unknown", "TOO_LITTLE")


@pytest.mark.parametrize(
    ("fields", "default", "fips"),
    [
        ({}, None, None),
        ({"cipher": "chacha20-poly1305"}, None, Weakness.NOT_FIPS),
        ({"return_cipher": "3des-cbc"}, Weakness.SMALL_BLOCK, Weakness.SMALL_BLOCK),
        ({"version": "TLS 1.0"}, Weakness.OBSOLETE_VERSION, Weakness.OBSOLETE_VERSION),
        ({"key_exchange": "rsa"}, Weakness.NO_FORWARD_SECRECY, Weakness.NO_FORWARD_SECRECY),
        ({"mac": "hmac-md5"}, Weakness.BROKEN_MAC, Weakness.BROKEN_MAC),
        ({"return_mac": "umac-64-etm"}, None, Weakness.NOT_FIPS),
        ({"mac": "hmac-sha2-256-etm"}, None, None),
        ({"sender_credential": "psk"}, None, None),
    ],
)
def test_the_policy_decides_what_is_weak(fields, default, fips):
    observation = with_streams(stream("TLS", 90 * MIB, **TLS | fields), keep=False)
    for policy, weakness in ((Policy.DEFAULT, default), (Policy.FIPS, fips)):
        found = [each.weakness for each in judge(observation, policy).defects]
        assert found == ([weakness] if weakness else [])


def test_an_older_network_tunnel_carries_the_move_but_ipsec_shows_no_cipher():
    esp = stream("ESP", 90 * MIB, encrypted=True, fresh=False, datagrams=True)
    assert outcome(judge(with_streams(esp, keep=False))) == PASS
    assert outcome(judge(with_streams(esp, keep=False), Policy.FIPS))[1] == "CIPHER_UNSEEN"
