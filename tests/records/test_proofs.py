import pytest

from secmig.records.proofs import State, proofs
from secmig.records.tunnel import tunnel_name

SOUND = {
    "kind": "migration",
    "tunnel": "ssh:aes128-gcm",
    "outcome": "completed",
    "plaintext_seen": False,
    "stranger_refused": True,
    "cipher_seen": "aes128-gcm",
    "memory_verified": True,
}
PLAIN = {"tunnel": "none", "plaintext_seen": True, "stranger_refused": None, "cipher_seen": None}


def states(**changes):
    return {proof.name: proof.state for proof in proofs(SOUND | changes)}


def unpassed(**changes):
    found = proofs(SOUND | changes)
    return [(each.name, each.state, each.detail) for each in found if each.state != State.PASSED]


def test_a_sound_trial_passes_each_proof_and_says_how_much_it_saw():
    assert states() == dict.fromkeys(["wire", "wrong key", "cipher", "memory"], State.PASSED)
    wire, *_, memory = proofs(SOUND | {"audit_bytes": 80 << 20, "memory_checked_bytes": 1 << 30})
    assert "80MiB" in wire.detail
    assert "1GiB" in memory.detail


@pytest.mark.parametrize(
    ("changes", "name", "detail"),
    [
        ({"plaintext_seen": True}, "wire", "the guest's memory crossed the wire in the clear"),
        (
            PLAIN | {"plaintext_seen": False},
            "wire",
            "the audit missed plaintext that it should see",
        ),
        ({"stranger_refused": False}, "wrong key", "the tunnel let in a client with the wrong key"),
        ({"cipher_seen": "3des-cbc"}, "cipher", "the tunnel negotiated 3des-cbc, not aes128-gcm"),
        (
            {"tunnel": "tls:default", "cipher_seen": "null"},
            "cipher",
            "the tunnel negotiated null, not a cipher",
        ),
        ({"memory_verified": False, "memory_reason": "2 pages differ"}, "memory", "2 pages differ"),
        ({"memory_verified": False}, "memory", "the guest's memory failed its check"),
    ],
)
def test_a_planted_fault_fails_its_proof_alone(changes, name, detail):
    assert unpassed(**changes) == [(name, State.FAILED, detail)]


@pytest.mark.parametrize(
    ("column", "reason", "name"),
    [
        ("plaintext_seen", "audit_reason", "wire"),
        ("stranger_refused", "wrong_key_reason", "wrong key"),
        ("memory_verified", "memory_reason", "memory"),
    ],
)
def test_a_blinded_proof_is_unknown_and_says_why(column, reason, name):
    assert unpassed(**{column: None, reason: "blind"}) == [(name, State.UNKNOWN, "blind")]


def test_a_row_without_evidence_proves_nothing():
    found = proofs({"kind": "migration", "tunnel": "tls:default", "outcome": "completed"})
    assert [proof.state for proof in found] == [State.UNKNOWN] * 4


def test_only_the_proofs_that_apply_are_listed():
    assert states(**PLAIN) == {"wire": State.PASSED, "memory": State.PASSED}
    assert states(outcome="unsupported") == {}
    assert "memory" not in states(outcome="not-converged", memory_verified=None)
    assert "memory" not in states(kind="convergence", memory_verified=None)
    assert states(outcome="timed-out", memory_verified=False)["memory"] is State.FAILED
    assert unpassed(tunnel="stunnel:null", cipher_seen="null", plaintext_seen=True) == []


@pytest.mark.parametrize(
    ("verified", "state"), [(True, State.PASSED), (False, State.FAILED), (None, State.UNKNOWN)]
)
def test_a_benchmark_proves_its_own_result(verified, state):
    [proof] = proofs({"kind": "crypto", "outcome": "completed", "verified": verified})
    assert (proof.name, proof.state) == ("result", state)


@pytest.mark.parametrize(
    ("level", "cipher", "has_keys", "encrypts"),
    [
        (None, None, False, False),
        ("relay", None, False, False),
        ("stunnel:null", "null", True, False),
        ("ipsec:null", "null", True, False),
        ("tls:default", "default", True, True),
        ("wireguard", "chacha20-poly1305", True, True),
        ("custom:aes256-gcm", None, False, False),
        ("command:3des-cbc", None, False, False),
    ],
)
def test_what_the_name_of_a_tunnel_promises(level, cipher, has_keys, encrypts):
    name = tunnel_name(level)
    assert (name.cipher, name.has_keys, name.encrypts) == (cipher, has_keys, encrypts)


@pytest.mark.parametrize("name", ["command:plain", "command:tls", "command:null", "custom:tls"])
@pytest.mark.parametrize(
    ("seen", "cipher", "state", "detail"),
    [
        (True, None, State.PASSED, "the command sent memory in the clear"),
        (False, "aes256-gcm", State.PASSED, "no plaintext showed"),
        (False, None, State.PASSED, "no plaintext showed"),
        (None, None, State.UNKNOWN, "the wire was not audited"),
    ],
)
def test_what_a_command_shows_on_the_wire_is_a_finding(name, seen, cipher, state, detail):
    row = SOUND | PLAIN | {"tunnel": name, "plaintext_seen": seen, "cipher_seen": cipher}
    wire, memory = proofs(row)
    assert (wire.name, wire.state, wire.detail, memory.name) == ("wire", state, detail, "memory")
    assert not tunnel_name(name).encrypts
