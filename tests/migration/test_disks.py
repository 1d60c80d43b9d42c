"""A local disk moves with its guest, and each of its proofs catches a planted fault."""

import dataclasses
import os
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from secmig.audit.capture.watch import CaptureError
from secmig.hosts.route import StreamPath, Tcp
from secmig.hypervisors.qemu.mirror import Mirror
from secmig.hypervisors.qemu.move import QmpMove
from secmig.migration import disk
from secmig.records.proofs import DISK, DISK_WIRE, State, proofs
from secmig.records.units import KIB, MIB
from secmig.tunnels import openssh
from secmig.workloads.disk.blocks import JOURNAL_BYTES
from support.lab import around

pytestmark = pytest.mark.lab
full = pytest.mark.full

SIZE = 16 * MIB
#: The audit's own guest, so that one boot serves both.
SMALL = {"disk": "16MiB", "workload": "idle"}
WRITING = {"disk": "16MiB", "workload": "disk-write", "fill": "1MiB"}


def state(row, name):
    return next(proof.state for proof in proofs(row) if proof.name == name)


def image_of(instance):
    (writable,) = (each.path for each in instance.disks if each.writable)
    return Path(writable)


def at_switchover(monkeypatch, change):
    """Change the destination's image when the copy is whole, and the guest stands still."""
    moves = []

    def once(mirror):
        if mirror.finished and moves:
            with image_of(moves.pop()._ends[1]).open("r+b") as image:
                change(image)
                image.flush()
                os.fsync(image.fileno())

    around(monkeypatch, QmpMove, "start", before=moves.append)
    around(monkeypatch, Mirror, "poll", after=once)


def lose_writes(monkeypatch, offset, size):
    """The destination keeps what these blocks held at the request."""
    old = []

    def keep(move):
        with image_of(move._ends[0]).open("rb") as image:
            old.append(os.pread(image.fileno(), size, offset))

    around(monkeypatch, QmpMove, "start", before=keep)
    at_switchover(monkeypatch, lambda image: os.pwrite(image.fileno(), old[0], offset))


def test_a_corrupt_block_fails_the_trial(migrate, monkeypatch):
    at_switchover(monkeypatch, lambda image: os.pwrite(image.fileno(), b"wrong", 9 * MIB + 77))
    row = migrate(**SMALL)
    assert (row.outcome, row.disk_verified, row.memory_verified) == ("failed", False, True)
    assert row.reason == "1 of the disk's 4096 blocks are wrong"


@full
def test_a_write_that_was_made_during_the_move_and_lost_is_caught(migrate, monkeypatch):
    lose_writes(monkeypatch, 0, JOURNAL_BYTES)
    row = migrate(**SMALL)
    assert (row.outcome, row.disk_verified) == ("failed", False)


@full
def test_a_write_of_fios_that_was_lost_is_caught(migrate, monkeypatch):
    lose_writes(monkeypatch, JOURNAL_BYTES, 8 * MIB)
    row = migrate(**WRITING, working_set="8MiB", dirty_rate="512KiB/s")
    assert (row.outcome, row.disk_verified) == ("failed", False)
    assert "fio" in row.reason


@full
def test_a_disk_check_that_cannot_run_is_unknown(migrate, monkeypatch):
    monkeypatch.setattr(disk, "verify", _on_missing_device(disk.verify))
    row = migrate(**SMALL)
    assert (row.outcome, row.disk_verified, state(row, DISK)) == ("failed", None, State.UNKNOWN)
    assert "could not run" in row.disk_reason


def _on_missing_device(verify):
    return lambda site, *rest: verify(dataclasses.replace(site, local_disk="/dev/gone"), *rest)


@full
@pytest.mark.parametrize(
    "levels",
    [
        {"tunnel": "relay", "mode": "postcopy", "postcopy_after_rounds": 1},
        {"tunnel": "stunnel:aes128-gcm", "mode": "postcopy"},
        {"tunnel": "tls:chacha20-poly1305", "channels": 2},
        {"tunnel": "ssh:aes128-gcm", "driver": "libvirt", "storage": "qemu-luks"},
        {"tunnel": "tls:default", "driver": "libvirt", "storage": "qemu-luks", "mode": "postcopy"},
    ],
    ids=lambda levels: " ".join(map(str, levels.values())),
)
def test_a_disk_arrives_whole(migrate, levels):
    row = migrate(**SMALL | levels)
    assert (row.outcome, row.disk_verified) == ("completed", True), row.reason
    assert row.disk_checked_bytes == SIZE
    assert SIZE <= row.disk_bytes_sent < SIZE + 8 * MIB
    assert SIZE * 8 / 1.05e9 < row.disk_time_s < row.total_time_s
    assert row.disk_tunnel_cipher_seen == row.cipher_seen
    sent_mbit = (row.bytes_sent + row.disk_bytes_sent) * 8e-6
    assert row.bandwidth_mbit_s == pytest.approx(sent_mbit / row.total_time_s)


@full
@pytest.mark.parametrize(
    ("storage", "disk_tunnel", "seen"),
    [
        ("plain", "same", False),
        ("plain", "none", True),
        ("qemu-luks", "none", True),
        ("dm-crypt", "none", False),
    ],
)
def test_the_audit_judges_the_disks_stream_by_itself(migrate, storage, disk_tunnel, seen):
    levels = {"storage": storage, "disk_tunnel": disk_tunnel, "tunnel": "tls:aes128-gcm"}
    row = migrate({"audit": True}, **SMALL | levels)
    assert (row.outcome, row.plaintext_seen, row.disk_plaintext_seen) == ("completed", False, seen)
    assert row.disk_audit_bytes > 14 * MIB
    assert (
        row.disk_audit_markers >= SIZE // (4 * KIB) * 0.99 if seen else not row.disk_audit_markers
    )


@full
def test_the_audit_finds_the_disks_stream_in_ssh_which_connects_before_the_capture(migrate):
    row = migrate({"audit": True}, **SMALL, tunnel="ssh:aes128-gcm")
    assert (row.outcome, row.plaintext_seen, row.disk_plaintext_seen) == ("completed", False, False)


def test_a_disk_that_goes_around_its_tunnel_fails_the_audit(migrate, monkeypatch):
    real, opened = openssh.OpenSsh.open, []

    @contextmanager
    def second_is_miswired(self, route, request):
        opened.append(request)
        bypass = Tcp(route.destination.address, request.port)
        with real(self, route, request) if len(opened) % 2 else nullcontext() as path:
            yield path or StreamPath(bypass, bypass)

    monkeypatch.setattr(openssh.OpenSsh, "open", second_is_miswired)
    row = migrate({"audit": True}, **SMALL, tunnel="ssh:aes128-ctr")
    assert (row.outcome, row.plaintext_seen, row.disk_plaintext_seen) == ("failed", False, True)
    assert "disk crossed the wire in the clear" in row.reason


@full
def test_without_a_capture_the_disks_stream_is_unknown(migrate, monkeypatch):
    def refuse(*arguments):
        raise CaptureError("no right to capture")

    monkeypatch.setattr("secmig.migration.wire.capturing", refuse)
    row = migrate({"audit": True}, **SMALL, tunnel="relay")
    assert (row.outcome, row.disk_plaintext_seen) == ("completed", None)
    assert state(row, DISK_WIRE) is State.UNKNOWN


@full
def test_fio_keeps_its_pace_and_its_writes_are_checked(migrate):
    row = migrate({"window_before": "2s"}, **WRITING, working_set="2MiB", dirty_rate="1MiB/s")
    assert (row.outcome, row.disk_verified) == ("completed", True)
    assert row.disk_checked_bytes == SIZE - 2 * MIB
    assert row.workload_before_per_s == pytest.approx(MIB + 80 * KIB, rel=0.3)


@full
@pytest.mark.parametrize("driver", ["qmp", "libvirt"])
def test_a_mirror_that_never_catches_up_is_cancelled_and_the_disk_is_whole(migrate, driver):
    levels = {"working_set": "2MiB", "dirty_rate": "unlimited", "link": "16Mbit", "driver": driver}
    row = migrate({"patience": "1s"}, **WRITING, **levels)
    assert (row.outcome, row.disk_time_s, row.bytes_sent) == ("not-converged", None, 0), row.reason
    assert "did not catch up" in row.reason
    assert (row.disk_verified, "sound at the source" in row.disk_reason) == (None, True)


@full
def test_a_cut_in_the_copy_leaves_the_disk_whole_at_the_source(migrate):
    row = migrate(**WRITING, tunnel="ssh:aes128-gcm", fault="cut", link="100Mbit")
    assert (row.outcome, row.guest_fate) == ("completed", "ran-on-at-source"), row.reason
    assert (row.disk_verified, row.disk_time_s) == (True, None)
    assert SIZE / 2 <= row.disk_bytes_sent < SIZE
