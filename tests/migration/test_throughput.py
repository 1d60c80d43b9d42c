"""Migrations with no guest, between real QEMUs."""

import os
import signal

import psutil
import pytest

from secmig.hosts.lab.host import LabHost
from secmig.hosts.profiles import Virtualization
from secmig.hypervisors.qemu import filler, guestless
from secmig.hypervisors.qemu.guestless import GuestlessMemory, GuestlessMove
from secmig.migration.throughput.side_runs import GuestlessAudits
from secmig.records.units import GIB, MIB
from secmig.study import preflight
from secmig.tunnels import native, plain
from secmig.tunnels.cipher_speed import cipher_speed
from secmig.tunnels.contract import Library
from support.lab import around, plan_of, run_one, toml

lab = pytest.mark.lab


def planned(settings=None, tables="", **levels):
    top = {"kind": "throughput", "repeats": 1, "audit": False} | (settings or {})
    return plan_of(toml({"size": "64MiB"} | levels, tables, **top))


@pytest.fixture
def move(rig):
    return lambda settings=None, **levels: run_one(rig, planned(settings, **levels))


@pytest.mark.parametrize("size", [16 * MIB, 1000 * MIB, GIB, 33 * GIB + 1, 64 * GIB, 512 * GIB])
def test_modules_hold_the_size_and_little_more(size):
    memory = GuestlessMemory(size, "random")
    assert size <= memory.size_bytes <= size * 1.02
    assert memory.modules <= 256


def test_64_gib_takes_under_1_gib_for_both_ends():
    assert preflight.guest_bytes(planned(size="64GiB"), ["local"]) < GIB


def test_it_needs_only_the_host_image():
    assert [image.name for image in preflight.images_of(planned())] == ["host-root"]


def test_channels_go_up_to_qemus_limit():
    assert planned(channels=255).runnable
    with pytest.raises(Exception, match="from 1 to 255"):
        planned(channels=256)


@pytest.mark.parametrize(
    ("levels", "reason"),
    [
        ({"tunnel": "libvirt:default"}, "only a guest that libvirt runs"),
        ({"tunnel": "stunnel:3des-cbc"}, "without 3DES"),
        ({"mode": "postcopy", "channels": 2}, "QEMU 10.0 cannot use multifd"),
    ],
)
def test_what_cannot_run_is_refused_with_its_reason(levels, reason):
    assert reason in planned(**levels).cells[0].unsupported


def test_a_newer_debian_is_asked_at_run_time():
    levels = {"mode": "postcopy", "channels": 2, "route": "next->next"}
    plan = planned(tables='[hosts.next]\ndebian = "sid"', **levels)
    assert plan.runnable
    assert [image.name for image in preflight.images_of(plan)] == ["host-root-sid"]


def test_the_check_counts_each_wrong_or_misplaced_page(tmp_path, capsys):
    data = bytearray(filler.block("random", "m" * 16) * 2)
    data[5000] ^= 0x80
    data[-4096:] = data[-8192:-4096]
    (tmp_path / "kept").write_bytes(data)
    filler.check(str(tmp_path / "kept"), "random", "m" * 16)
    assert capsys.readouterr().out == "2 2042\n"


@lab
@pytest.mark.parametrize(
    ("tunnel", "channels"),
    [
        ("none", 1),
        ("tls:aes128-gcm", 3),
        pytest.param("ssh:aes128-gcm", 2, marks=pytest.mark.full),
        pytest.param("stunnel:chacha20-poly1305", 1, marks=pytest.mark.full),
    ],
)
def test_a_row_is_real_and_proved(move, tunnel, channels):
    row = move({"audit": True}, tunnel=tunnel, channels=channels, size="384MiB")
    assert (row.outcome, row.reason, row.emulated) == ("completed", None, False)
    assert 384 * MIB < row.bytes_sent < 1.01 * 384 * MIB
    assert (row.memory_verified, row.memory_checked_bytes) == (True, 128 * MIB)
    assert row.plaintext_seen is (tunnel == "none")
    both_s = row.source_cpu_s + row.destination_cpu_s
    assert row.cpu_per_gib_s == pytest.approx(both_s * 1024 / 384, rel=0.02)
    assert row.zero_scan_bytes_per_s > 0
    if tunnel == "none":
        assert (row.cipher_share_pct, row.cipher_share_reason) == (None, "the path has no cipher")
    else:
        assert (row.cipher_seen, row.stranger_refused) == (tunnel.partition(":")[2], True)
        assert 1 < row.cipher_share_pct < 100


@lab
@pytest.mark.parametrize("mode", ["precopy", "postcopy"])
def test_a_large_stream_is_freed_as_it_arrives(move, monkeypatch, mode):
    held = []

    def look(moving):
        pid = moving.process_ids()[1]
        files = f"/proc/{moving._ends[1].host.init_pid}/root/proc/{pid}/fd"
        held.append(sum(os.stat(f"{files}/{100 + n}").st_blocks for n in range(6)) * 512)  # noqa: PTH116

    monkeypatch.setattr(guestless, "MOST_HELD_BYTES", 512 * MIB)
    around(monkeypatch, GuestlessMove, "wrong_pages", before=look)
    row = move(mode=mode, size="768MiB", link="4Gbit")
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
    assert mode == "precopy" or row.network_faults > 10
    assert 128 * MIB <= held[0] < 384 * MIB


@lab
@pytest.mark.parametrize("mode", ["precopy", "postcopy"])
def test_the_destination_takes_each_page_into_fresh_memory(move, monkeypatch, mode):
    held = []

    def look(moving):
        status = moving._ends[1].host.read(f"/proc/{moving.process_ids()[1]}/status")
        held.append(int(status.partition("RssAnon:")[2].split()[0]) * 1024)

    around(monkeypatch, GuestlessMove, "wrong_pages", before=look)
    assert move(mode=mode, size="256MiB").memory_verified
    assert held[0] > 256 * MIB


@lab
def test_a_damaged_page_fails_the_trial(move, monkeypatch):
    def damage(moving):
        source = f"of=/proc/{moving.process_ids()[0]}/fd/100"
        moving._ends[0].host.run(
            ["dd", "if=/dev/zero", source, "seek=9", "count=1", "conv=notrunc"]
        )

    around(monkeypatch, GuestlessMove, "start", before=damage)
    row = move()
    assert (row.outcome, row.memory_verified) == ("failed", False)
    assert row.reason == "1 of the 16384 pages that the destination kept are wrong"


@lab
def test_a_check_that_cannot_run_is_unknown(move, monkeypatch):
    around(monkeypatch, GuestlessMove, "wrong_pages", before=lambda it: it._ends[1].process.end())
    row = move()
    assert (row.outcome, row.memory_verified) == ("failed", None)
    assert "the memory check could not run" in row.reason


@lab
def test_a_tunnel_that_does_not_encrypt_is_caught(rig, move, monkeypatch):
    monkeypatch.setattr(rig, "guestless_audits", GuestlessAudits())
    monkeypatch.setattr(native.QemuTls, "open", plain.Direct.open)
    row = move({"audit": True}, tunnel="tls:aes256-gcm")
    assert (row.outcome, row.plaintext_seen) == ("failed", True)
    assert "in the clear" in row.reason


@lab
def test_a_crash_keeps_how_far_the_stream_got(move, monkeypatch):
    def crash(moving, wait_s):
        if moving._latest.bytes_sent > 8 * MIB:
            started = psutil.Process(moving._ends[0].process.local_pid).children(recursive=True)
            for process in (each for each in started if each.name().startswith("qemu")):
                process.send_signal(signal.SIGSEGV)

    around(monkeypatch, GuestlessMove, "poll", after=crash)
    row = move(link="200Mbit")
    assert (row.outcome, row.total_time_s, row.memory_verified) == ("failed", None, None)
    assert 8 * MIB < row.bytes_sent < 64 * MIB


@lab
def test_a_warning_at_the_start_is_not_quoted_as_a_cause(move, monkeypatch):
    real = LabHost.spawn

    def warning_first(host, command, *rest):
        warn = 'echo "qemu-system-x86_64: warning: this option is deprecated"; exec "$@"'
        return real(
            host, ["sh", "-c", warn, "sh", *command] if "-qmp" in command else command, *rest
        )

    monkeypatch.setattr(LabHost, "spawn", warning_first)
    around(monkeypatch, GuestlessMove, "start", after=lambda it: it._ends[1].process.end())
    row = move(link="200Mbit")
    assert (row.outcome, "deprecated" in row.reason) == ("failed", False)
    assert row.reason.startswith("the migration broke off")


@lab
@pytest.mark.full
def test_text_shrinks_under_zstd_and_random_data_does_not(move):
    sent = {kind: move(compression="zstd", fill_kind=kind) for kind in ("text", "random")}
    assert [row.memory_verified for row in sent.values()] == [True, True]
    assert 2 * sent["text"].bytes_sent < 64 * MIB < sent["random"].bytes_sent


@lab
def test_zlib_at_level_0_carries_text_at_its_full_size(move):
    row = move(compression="zlib-0", fill_kind="text", tunnel="tls:aes128-gcm")
    assert row.memory_verified
    assert 64 * MIB < row.bytes_sent < 65 * MIB


@lab
@pytest.mark.full
@pytest.mark.parametrize("library", Library)
def test_the_cipher_alone_is_timed_in_the_hosts_own_library(rig, library):
    fast, slow = (
        cipher_speed(rig.fleet.host(name, Virtualization.PLAIN), library, "aes128-gcm")
        for name in ("fast", "slow")
    )
    # These are for each second of CPU, and the slow host has no AES-NI.
    assert fast.seals_bytes_per_s > 3 * slow.seals_bytes_per_s
    assert fast.opens_bytes_per_s > 3 * slow.opens_bytes_per_s
