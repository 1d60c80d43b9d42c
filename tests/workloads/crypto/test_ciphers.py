"""The libraries, called in this process."""

import os
import signal
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secmig.records.units import MIB
from secmig.workloads.crypto.algorithms import ALGORITHMS
from secmig.workloads.crypto.guest import known_answers, libraries, media
from secmig.workloads.crypto.guest.data import Data
from secmig.workloads.crypto.guest.protocol import Failure, Mismatch, Spec
from secmig.workloads.crypto.guest.workers import Team

EVERY_SPEC = [
    Spec(name, 512 if name == "rsa" else algorithm.default_key_bits, mode, library)
    for name, algorithm in ALGORITHMS.items()
    for library, modes in algorithm.libraries.items()
    for mode in modes
]


def round_trip(medium):
    medium.before_encrypt()
    medium.encrypt()
    medium.before_decrypt()
    medium.decrypt()
    medium.verify()


@pytest.mark.parametrize("spec", EVERY_SPEC, ids=str)
def test_every_cipher_passes_vectors_for_its_algorithm_and_for_its_mode(spec):
    vectors = list(known_answers.vectors_for(spec))
    assert spec.algorithm in {vector.algorithm for vector in vectors}
    assert spec.mode in {vector.mode for vector in vectors}
    known_answers.check(spec)


@pytest.mark.parametrize("spec", EVERY_SPEC, ids=str)
def test_a_message_in_two_updates_decrypts_and_is_hidden(spec):
    cipher = libraries.with_new_key(spec)
    takes, gives = 64 * cipher.blocks.plain, 64 * cipher.blocks.sealed
    plain = memoryview(bytearray(b"x" * 2 * takes))
    sealed, restored = memoryview(bytearray(2 * gives)), memoryview(bytearray(2 * takes))
    stream = cipher.start(encrypt=True)
    stream.update(plain[:takes], sealed[:gives])
    stream.update(plain[takes:], sealed[gives:])
    stream = cipher.start(encrypt=False, tag=stream.finish())
    stream.update(sealed[:gives], restored[:takes])
    stream.update(sealed[gives:], restored[takes:])
    stream.finish()
    assert restored == plain
    assert b"x" * 7 not in bytes(sealed)
    # Only raw RSA may give equal ciphertext for equal input.
    assert (sealed[:gives] == sealed[gives:]) == (spec.mode == "raw")


@pytest.mark.parametrize(
    ("algorithm", "key_bits", "mode", "iv_bytes", "pair"),
    [
        *(("arc4", bits, "", 0, "pycryptodome openssl") for bits in (24, 32, 48)),
        *(("blowfish", bits, "cbc", 8, "pycryptodome openssl") for bits in (32, 64, 448)),
        ("cast128", 64, "cbc", 8, "pycryptodome openssl"),
        ("chacha20", 256, "", 12, "pycryptodome openssl"),
        ("aes", 256, "xts", 16, "nettle openssl"),
    ],
)
def test_libraries_agree_beyond_the_vectors(algorithm, key_bits, mode, iv_bytes, pair):
    draw = Random(1).randbytes
    key, iv, plain = draw(key_bits // (4 if mode == "xts" else 8)), draw(iv_bytes), draw(4096)
    first, second = (
        libraries.symmetric(Spec(algorithm, key_bits, mode, library), key, iv).seal(plain)
        for library in pair.split()
    )
    assert first == second


@pytest.mark.parametrize("library", ["pycryptodome", "openssl"])
@pytest.mark.parametrize(("key_bits", "mode"), [(64, "raw"), (72, "raw"), (1024, "oaep")])
def test_a_new_rsa_key_holds_the_largest_block(library, key_bits, mode):
    cipher = libraries.with_new_key(Spec("rsa", key_bits, mode, library))
    plain = b"\xff" * cipher.blocks.plain + bytes(cipher.blocks.plain)
    sealed, tag = cipher.seal(plain)
    assert len(sealed) == 2 * key_bits // 8
    assert cipher.unseal(sealed, tag) == plain


@pytest.mark.parametrize("spec", [s for s in EVERY_SPEC if s.mode in ("gcm", "oaep")], ids=str)
def test_an_authenticated_mode_rejects_a_changed_bit(spec):
    cipher = libraries.with_new_key(spec)
    sealed, tag = cipher.seal(bytes(cipher.blocks.plain))
    with pytest.raises(Mismatch):
        cipher.unseal(sealed[:-1] + bytes([sealed[-1] ^ 1]), tag)


@settings(max_examples=25)
@given(
    mode=st.sampled_from(["cbc", "ctr", "gcm", "xts"]),
    chunks=st.sampled_from([0, 1, 4, 9]),
    more=st.integers(-17, 17),
    in_memory=st.booleans(),
)
def test_sizes_around_every_boundary_survive(tmp_path_factory, mode, chunks, more, in_memory):
    cipher = libraries.with_new_key(Spec("aes", 128, mode, "openssl"))
    size, data = max(16, chunks * MIB + more), Data("text")
    if in_memory:
        round_trip(media.InMemory(cipher, data, size))
        return
    folder = tmp_path_factory.mktemp("files")
    round_trip(media.Files(cipher, data, size, folder))
    assert (folder / "restored").read_bytes() == b"".join(data.chunks(size, MIB))
    for path in folder.iterdir():
        path.unlink()


def test_memory_puts_every_byte_through_the_cipher():
    cipher, counted = libraries.with_new_key(Spec("none")), []
    copy = cipher.update
    cipher.update = lambda source, target: (counted.append(len(source)), copy(source, target))
    round_trip(media.InMemory(cipher, Data("random"), 9 * MIB + 5))
    assert sum(counted) == 2 * (9 * MIB + 5)


def test_files_are_synced_and_then_dropped_from_the_cache(tmp_path, monkeypatch):
    calls = []

    def noting(action):
        return lambda fd, *_: calls.append(f"{action} {Path(f'/dev/fd/{fd}').resolve().name}")

    monkeypatch.setattr(os, "fsync", noting("sync"))
    monkeypatch.setattr(os, "posix_fadvise", noting("drop"))
    round_trip(media.Files(libraries.with_new_key(Spec("none")), Data("zeros"), 100, tmp_path))
    assert calls == [
        "sync input",
        "drop input",
        "sync ciphertext",
        "drop ciphertext",
        "sync restored",
    ]


def test_kinds_of_data_are_what_they_say_and_chunks_differ():
    random, text, zeros = (list(Data(k).chunks(2 * MIB, MIB)) for k in ("random", "text", "zeros"))
    assert len(set(random[0])) == 256
    assert text[0].decode("ascii").replace("\n", "").isprintable()
    assert zeros == [bytes(MIB)] * 2
    assert random[0] != random[1]
    assert text[0] != text[1]


def test_rsa_workers_each_take_their_share_of_the_blocks():
    cipher = libraries.with_new_key(Spec("rsa", 64, "raw", "openssl"))
    cipher.encrypt_block = lambda block: os.getpid().to_bytes(8, "big")
    team = Team(cipher)
    with team.working(3):
        sealed, _ = team.seal(bytes(7 * 6))
    hands = [int.from_bytes(sealed[start : start + 8], "big") for start in range(0, 48, 8)]
    assert hands == [pid for pid in (os.getpid(), *team.pids) for _ in range(2)]


def test_rsa_workers_are_spread_over_the_cores():
    cpus, team = os.sched_getaffinity(0), Team(libraries.with_new_key(Spec("none")))
    with team.working(2):
        own, workers = os.sched_getaffinity(0), os.sched_getaffinity(team.pids[0])
    assert len(own | workers) == min(2, len(cpus))
    assert os.sched_getaffinity(0) == cpus


def test_a_worker_reports_a_bad_block_and_a_dead_worker_fails_the_trial():
    team = Team(libraries.with_new_key(Spec("rsa", 512, "oaep", "openssl")))
    with team.working(2):
        sealed, tag = team.seal(bytes(2 * team.blocks.plain))
        with pytest.raises(Mismatch):
            team.unseal(sealed[:-1] + bytes([sealed[-1] ^ 1]), tag)
        os.kill(team.pids[0], signal.SIGKILL)
        os.waitid(os.P_PID, team.pids[0], os.WEXITED | os.WNOWAIT)
        with pytest.raises(Failure, match="died"):
            team.unseal(sealed, tag)
