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
from tests.audit.cases import CASES, observed, outcome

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


@pytest.mark.parametrize("name", CASES)
def test_each_real_move_gets_its_verdict_and_a_reason(name):
    judgement = judge(observation := observed(name))
    assert outcome(judgement) == CASES[name]
    assert "None" not in wording.reason(judgement, observation)
    assert (wording.fix(judgement) is None) == (CASES[name] == PASS)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    "blindness",
    [{"vm_on": None}, {"exit_status": None}, {"intact": {"memory": None}}],
    ids=lambda change: next(iter(change)),
)
def test_blindness_never_passes_and_never_excuses_plaintext(name, blindness):
    verdict = "plaintext" if CASES[name][0] == "plaintext" else "unknown"
    assert judge(replace(observed(name), **blindness)).verdict == verdict


@given(st.sampled_from(list(CASES)), st.randoms(use_true_random=False))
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
BESIDE = {
    "a small plain disk": ([PLAIN_DISK], ("plaintext", "NO_CIPHER")),
    "another VM's move": ([PLAIN_MEMORY], PASS),
    "a disk of either VM": ([PLAIN_DISK, PLAIN_MEMORY], ("unknown", "UNATTRIBUTED")),
    "a disk the other way": ([replace(PLAIN_DISK, outgoing=False)], PASS),
    "a time request": ([stream("UDP", 96, 123, datagrams=True)], PASS),
    "datagrams in bulk": ([stream("UDP", MIB, datagrams=True)], ("unknown", "UNRECOGNIZED")),
    "a handshake that has just begun": ([stream("TLS", 517)], PASS),
    "a monitor with no certificate": ([stream("TLS", 9000, **TLS, sender_credential="none")], PASS),
    "a null cipher": ([stream("TLS", 9000, encrypted=False)], ("plaintext", "NO_CIPHER")),
    "one marker on an older connection": (
        [stream("TCP", 40, markers={"memory": 1}, fresh=False, between_hosts=False)],
        ("plaintext", "MARKERS"),
    ),
}


@pytest.mark.parametrize("name", BESIDE)
def test_traffic_beside_a_good_move(name):
    streams, expected = BESIDE[name]
    assert outcome(judge(with_streams(*streams))) == expected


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
