"""Disks that move, services that feel it, and disks at rest: report, comparison, gate, advice."""

import html
import math

import pytest
from reference import disks, operations
from reference.disks import diskless, served, with_disk
from reference.operations import TLS

from secmig.analysis import load, sources
from secmig.analysis.present import export
from secmig.analysis.reporting import compose, files
from secmig.analysis.stats.comparison import ask, compare
from secmig.analysis.stats.losses import losses
from secmig.analysis.trials import Trials
from secmig.cli import run_notes
from secmig.records.errors import InputError
from secmig.records.trial import Outcome, Series


@pytest.fixture
def read(tmp_path):
    return lambda *records, series=None: sources.read(
        [operations.folder(tmp_path / "run", list(records), series)]
    )


def part(found):
    return compose.report(found).parts[0]


def table(found, title):
    blocks = (block for section in found.sections for block in section.shown)
    return next(each for each in blocks if getattr(each, "note", None) and title in each.title)


def test_the_first_screen_says_what_a_disk_and_each_layer_cost(read):
    answers = part(read(*disks.study())).answers
    assert answers["What a disk adds"][0] == (
        "With no tunnel and a 128MiB disk, a migration took 3.0 times as long, and used 3.0 times "
        "as much host CPU. That is 3.00 s against 1.00 s without the disk."
    )
    tunnel, guest, qemu = answers["What each layer of encryption costs"]
    assert tunnel == (
        f"Through {TLS}, a migration with a disk took 1.20 times as long, "
        "and used 1.20 times as much host CPU."
    )
    assert guest.startswith("With dm-crypt storage, a migration with a disk took 1.10 times as")
    assert "took 1.50 times as long (" in qemu


def test_a_tunnels_cost_keeps_disks_apart_and_leaves_out_a_disk_outside_it(read):
    without, moved, notes = part(read(*disks.study())).answers["What encryption cost"]
    assert without.startswith("With no disk, a migration took 1.00 s with no tunnel. It took 2.0 ")
    assert moved.endswith(f"It took 1.20 times as long (1.20 to 1.20) through {TLS}.")
    assert notes == (
        "Each figure is a mean over every storage that ran. "
        "Migrations with the disk outside the tunnel are left out."
    )


def test_each_cell_has_a_name_of_its_own_and_cpu_counts_the_disks_bytes(read):
    found = part(read(diskless(2.0), with_disk(4.0)))
    rows = table(found, "Bottleneck").groups[""]
    assert [row[:2] for row in rows] == [["no disk", "4.00"], ["128MiB disk", "4.00"]]


def test_the_wire_table_says_which_layer_protects_what(read):
    found = part(read(*disks.study()))
    wire = found.leading[0].groups
    assert wire["qemu-luks storage"] == [
        ["no tunnel", "readable", "readable", "–", "8MiB", "2,048"],
        [f"{TLS}, disk outside the tunnel", "hidden", "readable", "–", "8MiB", "2,048"],
        [TLS, "hidden", "hidden", "aes128-gcm", "8MiB", "0"],
    ]
    assert [row[2] for row in wire["dm-crypt storage"]] == ["hidden"] * 3
    said = " ".join(found.answers["What protects the disk on the wire"])
    assert "encrypts at rest (qemu-luks) crossed in the clear" in said
    assert "In 2 trials the tunnel hid memory" in said
    audit = found.answers["What was proved"][0]
    assert "no readable memory" in audit
    assert "disk passed its check in 9 of 9 checked trials; a check covered 128MiB of" in audit


@pytest.mark.parametrize("seen", [None, False], ids=["not-audited", "blind"])
def test_a_disk_is_not_called_hidden_without_a_proof(read, seen):
    found = part(read(with_disk(3.0, {"disk_plaintext_seen": seen}, storage="qemu-luks")))
    assert found.leading[0].groups["qemu-luks storage"][0][2] == "unknown"
    assert "may or may not" in found.answers["What protects the disk on the wire"][0]


def test_a_copy_that_never_caught_up_is_named(read):
    stuck = with_disk(9.0, {"disk_time_s": None, "bytes_sent": 0}, workload="disk-write")
    stuck = stuck.model_copy(update={"outcome": Outcome.NOT_CONVERGED})
    said = part(read(with_disk(3.0), stuck)).answers["What a disk adds"]
    assert said[0].startswith("Unknown")
    assert said[-1].endswith("memory never moved (disk-write).")


def test_a_failed_trial_adds_to_a_clients_losses_and_to_no_latency(read):
    hurt = {"writes_lost": 2, "requests_failed": 3, "connections_dropped": 1}
    lossy = served(hurt | {"request_p99_ms": 280.0, "request_max_ms": 900.0}, tunnel=TLS)
    lossy = lossy.model_copy(update={"outcome": Outcome.FAILED})
    found = part(read(served(), served(tunnel=TLS), lossy))
    assert found.leading[0].groups[""][1][:9] == [
        *(TLS, "5.00", "120", "150", "3", "1", "2 of 600", "2.00", "3.00")
    ]
    assert found.answers["What a client felt"][-1] == (
        "During the move, redis answered 99 of 100 requests within 120 ms with no tunnel and "
        f"120 ms through {TLS}. Before the move, that figure was 5.00 ms. "
        "The slowest request took 150 ms."
    )
    assert f"writes lost: 2 of 900 ({TLS})" in found.answers["What a client lost"][0]
    assert len(found.answers["How far to trust this"]) == 1


def test_writes_that_were_not_looked_for_are_unknown(read):
    found = part(read(served({"writes_lost": None, "requests_failed": None})))
    assert found.leading[0].groups[""][0][4:7] == ["unknown", "0", "unknown"]


def test_a_backlog_and_a_thin_p99_are_warned_of(read):
    found = part(read(served({"request_p50_before_ms": 61.0, "requests_during": 99})))
    backlog, thin, _ = found.answers["How far to trust this"]
    assert "not keeping up even before the move in 1 of 1 trial" in backlog
    assert "p99 during the move rests on fewer than 100 requests" in thin


def test_the_timeline_marks_the_move_and_each_failed_request(read):
    series = Series(latency=[(-1, 2.0), (1, None), (2, 150.0), (5, 0.0)])
    sheet = part(read(served(), series=series)).headline.draw()
    (plot,) = sheet.plots
    start, line, failed, end = plot.traces
    assert plot.y.log and plot.y.low > 0
    assert (start.xs, failed.xs, end.xs) == ([0, 0], [1], [4, 4])
    assert math.isnan(line.ys[1])
    assert "failed request" in sheet.keys


def test_each_cipher_is_held_against_plain_storage_under_the_same_load(read):
    found = part(read(*disks.fio()))
    aes, serpent, qemu = found.answers["IOPS against plain storage"]
    assert aes.startswith("dm-crypt storage, aes-xts-512, 512B sectors: from ×0.50 [0.50, 0.50]")
    assert "to ×0.10" in serpent
    assert "to ×0.80" in qemu
    assert "do not compare fairly" in found.answers["Emulated ciphers"][0]


@pytest.mark.parametrize(
    ("records", "metric", "ratios"),
    [
        (disks.fio(), "iops", [0.1, 0.5, 0.8]),
        (disks.study()[:4] + disks.study()[5:7], "total_time", [1.1]),
    ],
    ids=["disk", "migration"],
)
def test_storage_compares_the_same_from_a_folder_and_its_export(
    read, tmp_path, records, metric, ratios
):
    trials = read(*records).trials
    with (sheet := tmp_path / "trials.csv").open("w") as out:
        export.write_csv(load(tmp_path / "run"), out)
    first, again = (
        [each.row() for each in compare(some, "storage", "plain", [metric])]
        for some in (trials, sources.read([sheet]).trials)
    )
    assert sorted(row["ratio"] for row in first) == pytest.approx(ratios)
    assert first == again


def test_a_move_with_a_disk_does_not_pair_with_one_without(read):
    with pytest.raises(InputError, match="no pairs"):
        compare(read(diskless(1.0), with_disk(3.0, tunnel=TLS)).trials, "tunnel", "none")


@pytest.mark.parametrize(
    ("make", "change", "text"),
    [
        (with_disk, {"disk_verified": None}, "disk proof passed in the baseline"),
        (with_disk, {"disk_verified": False}, "disk proof failed"),
        (with_disk, {"disk_plaintext_seen": None}, "disk wire proof passed in the baseline"),
        (with_disk, {"disk_plaintext_seen": True}, "disk wire proof failed"),
        (with_disk, {"disk_tunnel_cipher_seen": None}, "disk cipher proof passed in the baseline"),
        (served, {"writes_lost": None}, "writes proof passed in the baseline"),
        (served, {"writes_lost": 1}, "writes proof failed"),
    ],
)
def test_the_gate_fails_on_a_lost_proof(make, change, text):
    old = (make(3.0, tunnel=TLS) if make is with_disk else make(tunnel=TLS)).row("old")
    trials = Trials([old, old | {"run": "new"} | change])
    (loss,) = losses(trials, ask(trials, "run", "old"))
    assert loss.fails
    assert text in loss.text


def test_a_missing_cpu_flag_is_said_in_the_report_and_after_the_run(read, tmp_path):
    trial = operations.move(1.0, {"cpu_flags_missing": "+<vaes>"}, cpu_model="EPYC,+vaes")
    said = "In 1 trial, the guest's CPU did not follow +<vaes>, so the figures are not those of "
    assert run_notes.closing([trial]) == [f"{said}EPYC,+vaes."]
    page = files.write(compose.report(read(trial)), tmp_path).read_text()
    assert said in html.unescape(page)
    assert "<vaes>" not in page


def test_rewriting_a_report_removes_its_old_figures_and_no_other_file(read, tmp_path):
    files.write(compose.report(read(diskless(1.0))), tmp_path)
    figures = tmp_path / "report-figures"
    assert (figures / "total-time.png").exists()
    own = {"mine.svg", "mine.png", "notes.txt"}
    for name in own:
        (figures / name).write_text("")
    fio = sources.read([operations.folder(tmp_path / "fio", disks.fio())])
    files.write(compose.report(fio), tmp_path)
    assert {each.name for each in figures.iterdir()} == own | {
        "storage-cost.svg",
        "storage-cost.png",
    }
