"""The lines are invented, in the formats that each platform's source gives them."""

import csv
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secmig.platforms.table import LOG_READERS
from secmig.records.errors import InputError
from secmig.records.units import GIB, MIB

CASES = Path(__file__).with_name("cases")
JOB, TASK = ((CASES / name).read_text() for name in ("domjobinfo.txt", "proxmox-task.log"))
NOISE = "2026-01-05 10:00:00.000 7 INFO nova.compute.resource_tracker [-] Final resource view\n"


def nova(second, instance, message):
    stamp = f"2026-01-05 10:{second // 60:02}:{second % 60:02}.000"
    return f"{stamp} 7 INFO nova.virt.libvirt.driver [-] [instance: {instance}] {message}\n{NOISE}"


def running(seconds, sent, left=0):
    return (
        f"Migration running for {seconds} secs, memory 9% remaining (bytes processed={sent}, "
        f"remaining={left}, total={4 * GIB}); disk 100% remaining (bytes processed=0, "
        "remaining=0, total=0)."
    )


def launcher(name, message):
    return json.dumps(
        {"component": "virt-launcher", "msg": message, "name": name, "namespace": "n"}
    )


def info(name, milliseconds, sent, left):
    return launcher(
        name,
        f"Migration info for u-{name}: TimeElapsed:{milliseconds}ms DataProcessed:{sent}MiB "
        f"DataRemaining:{left}MiB DataTotal:2048MiB MemoryProcessed:{sent}MiB "
        f"MemoryRemaining:{left}MiB MemoryTotal:2048MiB MemoryBandwidth:13Mbps DirtyRate:0Mbps "
        "Iteration:1 PostcopyRequests:0 ConstantPages:9 NormalPages:9 NormalData:9MiB "
        "ExpectedDowntime:300ms DiskMbps:0",
    )


NOVA = "".join(
    [
        nova(4, "a", "Took 4.00 seconds for pre_live_migration on destination host b."),
        nova(4, "a", running(0, 0)),
        nova(5, "b", running(0, 0)),
        nova(6, "c", running(0, 0)),
        nova(7, "c", "Live Migration failure: unsupported CPU"),
        nova(7, "c", "Migration operation has aborted"),
        nova(34, "a", running(30, 3 * GIB)),
        nova(35, "b", running(30, 3 * GIB, GIB)),
        nova(44, "a", "Migration operation has completed"),
        nova(47, "a", "Migrating instance to b finished successfully."),
    ]
)
LAUNCHER = "\n".join(
    [
        info("db", 3000, 100, 1900),
        info("web", 3000, 100, 1900),
        info("db", 12000, 1000, 20),
        launcher("db", "Live migration succeeded."),
    ]
)


@pytest.fixture
def rows(tmp_path, secmig):
    def read(text, *columns, options=()):
        (log := tmp_path / "log").write_bytes(text.encode())
        found = csv.DictReader(secmig("import", log, *options).splitlines())
        return [tuple(row[name] for name in columns) for row in found]

    return read


def test_overlapping_nova_moves_each_get_their_own_end(rows):
    assert sorted(rows(NOVA, "vm", "outcome", "total_time_s", "platform_time_s", "bytes_sent")) == [
        ("a", "completed", "47.0", "7.0", str(4 * GIB)),
        ("b", "timed-out", "30", "", str(3 * GIB)),
        ("c", "failed", "0", "", "0"),
    ]


def test_kubevirts_rate_comes_from_its_counts(rows):
    assert rows(LAUNCHER, "vm", "outcome", "bytes_sent", "platform_time_s") == [
        ("n/db", "completed", str(1000 * MIB), "2.0"),
        ("n/web", "timed-out", str(100 * MIB), ""),
    ]


def test_a_proxmox_task_without_its_end_is_not_completed(rows):
    cut = TASK.partition("2026-01-05 10:00:14")[0]
    failed = cut + "2026-01-05 10:00:15 ERROR: migration aborted (duration 00:00:15): oops\n"
    offline = "".join(TASK.splitlines(keepends=True)[index] for index in (0, -2))
    found = rows(cut + TASK + offline + failed + cut, "outcome")
    assert found == [("timed-out",), ("completed",), ("failed",), ("timed-out",)]


def test_readings_of_a_running_job_are_one_move_named_by_the_command(rows):
    early = JOB.replace("Completed", "Unbounded").replace("16737", " 9000")
    backup = JOB.replace("Incoming migration", "Backup")
    text = f"# virsh domjobinfo db\n{early}{JOB}{backup}{JOB}{early}"
    assert rows(text, "vm", "outcome") == [
        ("db", "completed"),
        ("", "completed"),
        ("", "timed-out"),
    ]


def test_a_file_may_mix_formats_and_line_endings(rows):
    text = "\ufeff" + "\n".join([JOB, NOVA, TASK, LAUNCHER]).replace("\n", "\r\n")
    found = rows(text, "driver", "tunnel", options=["--tunnel", "TLS:AES256-GCM"])
    assert sorted(found) == [
        (driver, "tls:aes256-gcm")
        for driver in ("kubevirt", "kubevirt", "libvirt", "nova", "nova", "nova", "proxmox")
    ]


def test_a_name_does_not_become_a_formula(rows):
    assert rows(nova(1, "=1+1", running(1, 9)), "vm") == [("'=1+1",)]


def test_a_rotated_log_is_read_and_a_bad_one_leaves_the_output_alone(tmp_path, secmig):
    (log := tmp_path / "log.gz").write_bytes(packed := gzip.compress(TASK.encode()))
    secmig("import", log, "--out", out := tmp_path / "moves.csv")
    written = out.read_text()
    for content, cause in ((packed[:40], "cannot read"), (gzip.compress(b"x"), "no migration")):
        log.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            secmig("import", log, "--out", out)
    with pytest.raises(InputError, match="one of the logs"):
        secmig("import", out, "--out", out)
    assert (out.read_text(), written.count("completed")) == (written, 1)


LINES = "\n".join([JOB, NOVA, TASK, LAUNCHER]).splitlines()


@given(st.lists(st.tuples(st.sampled_from(LINES), st.sampled_from([999, 999, 60, 120, 160]))))
def test_lines_that_are_cut_or_out_of_order_give_outcomes_and_no_negative_time(lines):
    for reader in (make() for make in LOG_READERS):
        found = [reader.read(line[:length]) for line, length in lines]
        for migration in filter(None, [*found, *reader.finish()]):
            assert migration.outcome
            assert 0 <= (migration.platform_time_s or 0) <= (migration.total_time_s or 0)


def test_moves_are_found_across_the_blocks_of_a_long_file(rows):
    found = rows(NOISE * 13_000 + (TASK + JOB) * 2000, "total_time_s", "platform_time_s")
    assert (len(found), set(found)) == (4000, {("18", "9.0"), ("16.737", "5.351")})
