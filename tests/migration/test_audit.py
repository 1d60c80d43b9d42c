"""The audit of secmig's own tunnels: its evidence, and what it says when it has none."""

import dataclasses

import pytest

from secmig.audit.capture.traffic import Stream, Traffic
from secmig.hypervisors.qemu.move import QmpMove
from secmig.migration import memory
from secmig.migration.audit import Audits, marked_method, refusal
from secmig.migration.outcome import Findings, with_proofs
from secmig.migration.result import Result
from secmig.migration.wire import evidence
from secmig.records.errors import SecmigError
from secmig.records.proofs import State, proofs
from secmig.records.trial import Outcome
from secmig.records.units import MIB
from secmig.study.kinds.migration.cells import migration_of
from secmig.tunnels import stunnel
from secmig.tunnels.contract import KeyRefusedError
from support.lab import Row, around, small_plan
from support.replay import METHOD, guest, played, recording


@pytest.fixture
def audit(rig):
    """Audits alone. They know nothing that another test found, and leave no planted fault."""
    audits = Audits(rig.saved_guests)

    def run(tunnel):
        found = audits.of(migration_of(small_plan(tunnel=tunnel).cells[0].cell, rig))
        judged = with_proofs(Findings(Outcome.COMPLETED), {"tunnel": tunnel}, found)
        return Row(vars(found), tunnel=tunnel, outcome=judged.outcome, reason=judged.reason)

    return run


@pytest.fixture
def lax_stunnel(monkeypatch, tmp_path):
    lines = stunnel.CONFIG.read_text().splitlines(keepends=True)
    lax = tmp_path / "lax.conf"
    lax.write_text("".join(line for line in lines if not line.startswith(("verify", "checkHost"))))
    monkeypatch.setattr(stunnel, "CONFIG", lax)


def kill_destination(move):
    move._ends[1].process.end()


def test_an_audit_takes_nothing_from_a_cell_but_its_path():
    odd = {"link_mbit_s": 1, "memory_bytes": 1 << 40, "vcpus": 8, "cpu_model": "qemu64"}
    other = dataclasses.replace(METHOD, concurrent=3, cut=True, **odd)
    assert marked_method(other, secmigs_hosts=True) == marked_method(METHOD, secmigs_hosts=True)


@pytest.mark.parametrize("link_mbit_s", [None, 25_000])
def test_on_a_fast_network_it_is_capped_for_the_capture(link_mbit_s):
    fast = dataclasses.replace(METHOD, link_mbit_s=link_mbit_s)
    assert marked_method(fast, secmigs_hosts=False).link_mbit_s == 1000


def test_on_the_users_hosts_it_keeps_the_cap_and_allows_the_time():
    marked = marked_method(dataclasses.replace(METHOD, link_mbit_s=1), secmigs_hosts=False)
    assert marked.link_mbit_s == 1
    assert marked.limits.timeout_s > marked.memory_bytes * 8e-6


@pytest.mark.parametrize(
    ("broke", "accepted", "refused"),
    [
        (True, False, True),
        (True, True, False),
        (False, True, False),
        (True, None, None),
        (False, False, None),
    ],
)
def test_a_wrong_key_is_judged_by_what_was_accepted(broke, accepted, refused):
    end = [(1, SecmigError("TLS handshake failed: certificate verify failed"))] * broke
    ending = played([*recording("diverges")[:8], *end], timeout_s=1)
    found, why_not = refusal(Result(METHOD, 1, (guest(ending, accepted=accepted),)))
    assert (found, why_not is None) == (refused, refused is not None)


def test_the_wire_is_called_clean_only_if_the_stream_was_seen():
    def seen(size, markers):
        return evidence(Traffic((Stream("TLS", 1, size, markers),)), sent_bytes=MIB)

    assert (seen(MIB, {}).plaintext_seen, seen(10, {"memory": 1}).plaintext_seen) == (False, True)
    assert seen(10, {}).plaintext_seen is None
    assert seen(10, {}).audit_reason


def test_a_tunnel_that_does_not_start_proves_nothing_about_keys():
    assert refusal(Result(METHOD, 1, error=SecmigError("Permission denied (publickey)")))[0] is None
    assert refusal(Result(METHOD, 1, error=KeyRefusedError()))[0] is True


@pytest.mark.lab
def test_a_wrong_key_that_got_through_is_not_refused_by_the_destinations_death(
    audit, lax_stunnel, monkeypatch
):
    def die_in_the_second_migration(move, wait_s):
        moves[move] = None
        if len(moves) == 2 and move._latest.bytes_sent > 20 * MIB:
            kill_destination(move)

    moves = {}
    monkeypatch.setattr("secmig.migration.audit._SIMPLEST", METHOD.settings)
    around(monkeypatch, QmpMove, "poll", after=die_in_the_second_migration)
    row = audit(tunnel="stunnel:aes128-gcm")
    assert (row.outcome, row.plaintext_seen, row.stranger_refused) == ("failed", False, False)
    assert "let in a client with the wrong key" in row.reason
    assert not list(moves)[1]._latest.finished_at


@pytest.mark.lab
def test_an_audit_that_breaks_is_unknown_and_the_next_one_tries_again(audit, monkeypatch):
    def break_the_first_and_third(move):
        moves.append(move)
        if len(moves) in (1, 3):
            kill_destination(move)

    moves = []
    around(monkeypatch, QmpMove, "start", before=break_the_first_and_third)
    row = audit(tunnel="tls:aes128-gcm")
    assert (row.outcome, row.plaintext_seen, row.stranger_refused) == ("completed", None, None)
    assert "the audit's own migration failed" in row.audit_reason
    assert [
        proof.name
        for proof in proofs(row | {"kind": "convergence", "cipher_seen": "aes128-gcm"})
        if proof.state is State.UNKNOWN
    ] == ["wire", "wrong key"]
    row = audit(tunnel="tls:aes128-gcm")
    assert (row.plaintext_seen, row.stranger_refused) == (False, None)
    assert "nothing shows what became" in row.wrong_key_reason
    assert audit(tunnel="tls:aes128-gcm").stranger_refused is True


@pytest.mark.lab
@pytest.mark.full
def test_a_source_that_dies_has_offered_no_key(audit, monkeypatch):
    def kill_the_second_source(move):
        moves.append(move)
        if len(moves) == 2:
            move._ends[0].process.end()

    moves = []
    around(monkeypatch, QmpMove, "start", before=kill_the_second_source)
    assert audit("tls:aes128-gcm").stranger_refused is None


@pytest.mark.lab
@pytest.mark.full
def test_wrong_memory_in_the_audits_own_migration_fails_the_trial(audit, monkeypatch):
    edit = ["sh", "-c", 'printf wrong | dd of="$0" bs=1 seek=70000 conv=notrunc', memory.FILE]
    around(monkeypatch, QmpMove, "arrived", after=lambda move: move._ends[1].console.run(edit))
    row = audit("tls:aes128-gcm")
    assert row.outcome == "failed"
    assert "1 of the pattern's" in row.reason


@pytest.mark.lab
@pytest.mark.full
def test_a_cell_on_a_slow_link_is_audited_on_a_fast_one(migrate, rig, monkeypatch):
    monkeypatch.setattr(rig, "audits", Audits(rig.saved_guests))
    row = migrate({"audit": True, "timeout": "1s"}, tunnel="relay", link="10Mbit")
    assert (row.outcome, row.plaintext_seen) == ("timed-out", True)
