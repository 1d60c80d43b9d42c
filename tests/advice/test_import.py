"""The lines in this file are invented, in the formats that each platform's source gives them."""

import csv
import gzip
import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from secmig.advice.importing import Import
from secmig.cli.main import app
from secmig.platforms.table import LOG_READERS
from secmig.records.errors import InputError
from secmig.records.units import GIB, MIB

CASES = Path(__file__).with_name("cases")
JOB, TASK = ((CASES / name).read_text() for name in ("domjobinfo.txt", "proxmox-task.log"))
LOGS = Path(__file__).with_name("logs")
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


def log(name):
    return (LOGS / name).read_text()


def task(hour, text=TASK):
    return text.replace(" 10:", f" {hour:02}:")


@pytest.fixture
def rows(tmp_path, secmig):
    def read(texts, *columns, options=()):
        texts = [texts] if isinstance(texts, str) else texts
        logs = [tmp_path / f"log.{number}" for number in range(len(texts))]
        for path, text in zip(logs, texts, strict=True):
            path.write_bytes(text.encode())
        found = csv.DictReader(secmig("import", *logs, *options).splitlines())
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
    texts = (task(*pair) for pair in enumerate([cut, TASK, offline, failed, cut]))
    found = rows("".join(texts), "outcome")
    assert found == [("timed-out",), ("completed",), ("failed",), ("timed-out",)]


def test_readings_of_a_running_job_are_one_move_named_by_the_command(rows):
    early = JOB.replace("Completed", "Unbounded").replace("16737", "9000").replace("0.000 B", "9 B")
    backup = JOB.replace("Incoming migration", "Backup")
    text = f"# virsh domjobinfo db\n{early}{JOB}{backup}{JOB.replace('16737', '17000')}{early}"
    assert rows(text, "vm", "outcome") == [
        ("db", "completed"),
        ("", "completed"),
        ("", "timed-out"),
    ]


def test_a_file_may_mix_formats_and_line_endings(rows):
    text = "\ufeff" + "\n".join([JOB, NOVA, TASK, LAUNCHER]).replace("\n", "\r\n")
    found = rows(text, "driver", "tunnel", options=["--tunnel", "TLS:AES256-GCM"])
    assert sorted(found) == [
        (driver, "ssh:default" if driver == "proxmox" else "tls:aes256-gcm")
        for driver in ("kubevirt", "kubevirt", "libvirt", "nova", "nova", "nova", "proxmox")
    ]


def test_a_name_does_not_become_a_formula(rows):
    assert rows(nova(1, "=1+1", running(1, 9)), "vm") == [("'=1+1",)]


def test_a_rotated_log_is_read_and_a_bad_one_leaves_the_output_alone(tmp_path, secmig):
    (path := tmp_path / "log.gz").write_bytes(packed := gzip.compress(TASK.encode()))
    secmig("import", path, "--out", out := tmp_path / "moves.csv")
    written = out.read_text()
    for content, cause in ((packed[:40], "cannot read"), (gzip.compress(b"x"), "no migration")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            secmig("import", path, "--out", out)
    with pytest.raises(InputError, match="one of the logs"):
        secmig("import", out, "--out", out)
    assert (out.read_text(), written.count("completed")) == (written, 1)


def test_a_full_disk_leaves_the_old_output_and_reports_no_rows(tmp_path):
    (out := tmp_path / "moves.csv").write_text("the old rows")
    done = subprocess.run(
        [Path(sys.executable).with_name("secmig"), "import", LOGS / "pve6-task.log", "--out", out],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, out.read_text(), [*tmp_path.iterdir()]) == (2, "the old rows", [out])
    assert "moves.csv" in done.stderr
    assert "completed" not in done.stderr


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "pve-cleanup-error.log",
            {"outcome": "completed", "failure_code": "cleanup", "total_time_s": 18},
        ),
        ("pve6-task.log", {"memory_bytes": 554_508_288, "total_time_s": 8, "platform_time_s": 6}),
        ("pve9-thin-disk.log", {"disk_bytes": 8 * GIB, "disk_time_s": 25, "platform_time_s": 43}),
        ("domjobinfo-poll-finished.txt", {"outcome": "completed", "total_time_s": 18.184}),
        ("nova-syslog-newyear.log", {"outcome": "completed", "total_time_s": 128}),
        ("nova-cancel.log", {"outcome": "not-converged", "failure_code": "cancelled"}),
        (
            "hmp-info-migrate.txt",
            {"total_time_s": 70.033, "downtime_reported_ms": 279, "bytes_sent": 19692747 * 1024},
        ),
        (
            "qmp-query-migrate.json",
            {"total_time_s": 5.503, "downtime_reported_ms": 99, "memory_bytes": 4312866816},
        ),
    ],
)
def test_a_log_gives_one_row_with_its_own_figures(rows, name, expected):
    ((source, *cells),) = rows(log(name), "record_source", *expected)
    values = [cell if cell[0].isalpha() else float(cell) for cell in cells]
    assert (source, values) == ("log", list(expected.values()))


@pytest.mark.parametrize(
    ("text", "typed", "filed"),
    [
        (log("pve9-insecure.log"), "ssh:aes128-ctr", "none"),
        (log("pve9-insecure.log"), "unknown", "none"),
        (TASK, "ssh:aes256-gcm", "ssh:aes256-gcm"),
        (TASK, "none", "ssh:default"),
        (TASK, "unknown", "ssh:default"),
        (TASK.replace("\n", "\nlocal WS tunnel version: 2\n", 1), "unknown", "unknown"),
    ],
    ids=range(6),
)
def test_the_tunnel_that_a_log_shows_outranks_the_option(rows, text, typed, filed):
    assert rows(text, "tunnel", options=["--tunnel", typed]) == [(filed,)]


def test_a_nova_move_with_a_disk_keeps_its_bytes_and_its_fixed_time(rows):
    counts = running(30, 2 * GIB).replace("total=0", f"total={GIB}")
    text = NOVA.replace(running(30, 3 * GIB), counts)
    columns = "vm", "disk_time_s", "platform_time_s", "bytes_sent"
    (cells,) = (cells for vm, *cells in rows(text, *columns) if vm == "a")
    assert list(map(float, cells)) == [10, 17, 3 * GIB]


@pytest.mark.parametrize("kept", [range(14), [0, 1, 6, 10], [0, 1, 9], [0, 1, 13, 9]])
def test_proxmox_tasks_whose_lines_are_mixed_are_refused(rows, kept):
    lines = log("pve-parallel.log").splitlines(keepends=True)
    with pytest.raises(InputError, match="VM 100 ran beside another"):
        rows("".join(lines[index] for index in kept), "vm")


def test_parallel_proxmox_tasks_in_their_own_files_keep_their_own_figures(rows):
    lines = log("pve-parallel.log").splitlines(keepends=True)
    first = [lines[index] for index in (0, 2, 3, 6, 7, 8, 9)]
    second = [line for line in lines if line not in first]
    assert rows(["".join(second), "".join(first)], "vm", "total_time_s", "memory_bytes") == [
        ("100", "18", str(4 * GIB)),
        ("101", "609", str(256 * GIB)),
    ]


@pytest.mark.parametrize(
    ("kept", "errors", "outcome", "code"),
    [
        (1, ["can't migrate VM which uses local devices"], "failed", "refused"),
        (1, ["Can't connect to destination address using public key"], "failed", "tunnel"),
        (5, ["online migrate failure - interrupted by signal"], "timed-out", "cancelled"),
        (5, ["online migrate failure - aborting"], "failed", "unexplained"),
        (
            5,
            ["migration status error: failed - Broken pipe", "online migrate failure - aborting"],
            "failed",
            "tunnel",
        ),
        (6, ["tunnel replied 'ERR: resume failed'"], "failed", "unexplained"),
        (6, ["can't deactivate LV"], "completed", "cleanup"),
    ],
)
def test_a_proxmox_error_is_filed_by_its_cause(rows, kept, errors, outcome, code):
    ending = [*errors, "migration finished with problems (duration 00:00:18)"]
    lines = TASK.splitlines()[:kept] + [f"2026-01-05 10:00:18 ERROR: {line}" for line in ending]
    assert rows("\n".join(lines), "outcome", "failure_code") == [(outcome, code)]


def test_a_real_novas_logs_give_every_move_in_order_and_say_why_they_have_no_counts():
    logs = [str(LOGS / f"nova-node{number}-info.log") for number in (2, 1)]
    result = CliRunner().invoke(app, ["import", *logs], catch_exceptions=False)
    found = csv.DictReader(result.stdout.splitlines())
    assert [(row["started"][11:], row["failure_code"], row["total_time_s"]) for row in found] == [
        ("09:52:24", "refused", ""),
        ("09:53:14", "", "17.779"),
        ("09:54:29", "", "18.401"),
        ("09:55:17", "tunnel", ""),
        ("09:56:27", "", "19.052"),
        ("09:57:18", "", "20.904"),
        ("09:58:52", "", "52.485"),
    ]
    assert "debug = true" in result.stderr
    assert "--vms" in result.stderr


@pytest.mark.parametrize("order", [1, -1])
def test_novas_two_lines_about_one_failure_may_come_in_either_order(rows, order):
    messages = ["Live Migration failure: Unsafe migration", "Migration operation has aborted"]
    text = "".join(
        nova(*pair) for pair in zip(range(4), "aaaa", messages[::order] * 2, strict=True)
    )
    assert rows(text, "outcome", "failure_code") == [("failed", "refused")] * 2


FIGURES = ("vm", "outcome", "total_time_s", "platform_time_s", "bytes_sent", "memory_bytes")
WHOLE = {
    "nova": log("nova-node1-info.log"),
    "new year": log("nova-syslog-newyear.log"),
    "proxmox": task(10) + task(11),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_log_that_is_rotated_at_any_line_or_copied_early_gives_the_same_rows(rows, name):
    lines, expected = WHOLE[name].splitlines(keepends=True), rows(WHOLE[name], *FIGURES)
    for cut in range(1, len(lines)):
        older, newer = "".join(lines[:cut]), "".join(lines[cut:])
        assert rows([newer, older], *FIGURES) == expected
        assert rows([WHOLE[name], older], *FIGURES) == expected


@pytest.mark.parametrize(
    "text",
    [JOB, NOVA, TASK, LAUNCHER, log("domjobinfo-poll-finished.txt"), log("hmp-info-migrate.txt")],
    ids=range(6),
)
def test_a_log_that_is_given_twice_counts_once(rows, text):
    once = rows(text, *FIGURES)
    assert rows([text, text], *FIGURES) == rows(f"{text}\n{text}", *FIGURES) == once


def test_rotated_polls_without_time_stamps_are_ordered_by_their_numbers(tmp_path, secmig):
    text = log("domjobinfo-poll-finished.txt")
    cut = text.index("Job type", text.index("9531"))
    (newer := tmp_path / "polls").write_text(text[cut:])
    (older := tmp_path / "polls.1").write_text(text[:cut])
    assert secmig("import", newer, older) == secmig("import", LOGS / "domjobinfo-poll-finished.txt")


def test_a_log_that_was_pasted_from_a_web_page_reads_the_same(rows):
    assert rows(TASK.replace(" ", "\u00a0"), *FIGURES) == rows(TASK, *FIGURES)


def test_polls_of_two_vms_in_turn_are_two_moves(rows):
    early = JOB.replace("Completed", "Unbounded").replace("16737", "9000").replace("0.000 B", "9 B")
    readings = [("a", early), ("b", early), ("a", JOB), ("b", early.replace("9000", "20000"))]
    text = "".join(f"$ virsh domjobinfo {vm}\n{reading}" for vm, reading in readings)
    assert rows(text, "vm", "outcome", "total_time_s") == [
        ("a", "completed", "16.737"),
        ("b", "timed-out", "20.0"),
    ]


QMP = json.loads(log("qmp-query-migrate.json"))
ACTIVE = {"return": QMP["return"] | {"status": "active", "total-time": 4000}}
MONITOR_10_1 = """(qemu) info migrate
Status: \t\tcompleted
Time (ms): \t\ttotal=5503, setup=1, down=99
RAM info:
  Throughput (Mbps): \t1074.03
  Sizes: \t\tpagesize=4 KiB, total=4.02 GiB
  Transfers: \t\ttransferred=701 MiB, remain=0 B
    Channels: \t\tprecopy=690 MiB, multifd=0 B, postcopy=0 B
    Page Types: \tnormal=177205, zero=876668
  Page Rates (pps): \ttransfer=32710
  Others: \t\tdirty_syncs=3, downtime_bytes=11534336
"""


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(QMP, indent=4, sort_keys=True),
        json.dumps([ACTIVE["return"], QMP["return"]], indent=2),
        "\n".join(
            f'-> {{"execute": "query-migrate"}}\n<- {json.dumps(answer)}'
            for answer in (ACTIVE, {"event": "MIGRATION", "data": {"status": "failed"}}, QMP, QMP)
        ),
        MONITOR_10_1,
    ],
    ids=["indented", "list", "session", "QEMU 10.1"],
)
def test_qemus_answer_is_read_in_each_of_its_layouts(rows, text):
    names = ("total_time_s", "downtime_reported_ms", "zero_pages", "rounds")
    (row,) = rows(text, *names, "bytes_sent", "memory_bytes")
    assert row[:4] == ("5.503", "99", "876668", "3")
    assert list(map(int, row[4:])) == pytest.approx([735138816, 4312866816], rel=0.001)


def test_a_failure_without_figures_ends_the_migration_that_was_being_polled(rows):
    failed = {"return": {"status": "failed", "error-desc": "Cannot write to TLS channel"}}
    text = f"{json.dumps(ACTIVE)}\n{json.dumps(failed)}\n"
    assert rows(text, "outcome", "failure_code", "total_time_s") == [("failed", "tunnel", "4.0")]


def test_kubevirt_counts_in_bytes_in_some_releases_and_may_fail_before_any_count(rows):
    text = "\n".join(
        [
            launcher("db", "Live migration failed."),
            info("db", 3000, 100, 1900).replace("MiB", "B"),
            launcher("db", "Live migration abort detected with reason: stuck for 150 sec"),
        ]
    )
    assert rows(text, "failure_code", "bytes_sent") == [("unexplained", ""), ("timeout", "100")]


LINES = "\n".join([JOB, NOVA, TASK, LAUNCHER, MONITOR_10_1, json.dumps(QMP)]).splitlines()


@given(st.lists(st.tuples(st.sampled_from(LINES), st.sampled_from([999, 999, 60, 120, 160]))))
def test_lines_that_are_cut_or_out_of_order_give_outcomes_and_no_negative_time(lines):
    for reader in (make() for make in LOG_READERS):
        try:
            found = [*reader.read(line[:length] for line, length in lines), *reader.finish()]
        except InputError as error:
            assert "mixed" in str(error)
            continue
        for migration in found:
            assert migration.outcome
            assert 0 <= (migration.platform_time_s or 0) <= (migration.total_time_s or 0)


def test_moves_are_found_across_the_blocks_of_a_long_file(rows):
    moves = (f"{TASK.replace('VM 100', f'VM {vm}')}domjobinfo vm{vm}\n{JOB}" for vm in range(2000))
    found = rows(NOISE * 13_000 + "".join(moves), "total_time_s", "platform_time_s")
    assert (len(found), set(found)) == (4000, {("18", "9.0"), ("16.737", "5.351")})


def test_the_newer_half_of_a_rotated_task_is_not_called_empty(tmp_path):
    lines = TASK.splitlines(keepends=True)
    (older := tmp_path / "task.1").write_text("".join(lines[:3]))
    (newer := tmp_path / "task").write_text("".join(lines[3:]))
    with Import([newer, older], "ssh:aes128-ctr") as imported:
        assert (imported.outcomes, imported.warnings()) == ({"completed": 1}, [])
