"""What a report's tables hold. test_report_files.py has the files that it writes."""

import math
import random

import pytest
from matplotlib.figure import Figure
from reference import disks, operations, own_vm, streams, synthetic
from reference.operations import SSH, TLS, move, search

from secmig.analysis.load.sources import read
from secmig.analysis.present import export
from secmig.analysis.present.report import compose
from secmig.records import columns
from secmig.records.display.blocks import Number, TextTable
from secmig.records.trial import Outcome, Series
from secmig.records.units import GIB, MIB
from support.reports import block, overview

BLIND = {"plaintext_seen": None, "stranger_refused": None, "audit_reason": "no capture"}
FAILED = {"outcome": Outcome.FAILED, "reason": "it broke"}
STUCK = {"outcome": Outcome.NOT_CONVERGED}


@pytest.fixture
def report(tmp_path_factory):
    def composed(*records, series=None):
        folder = operations.folder(tmp_path_factory.mktemp("run"), list(records), series)
        return compose(read([folder]))

    return composed


def tables(report):
    shown = (each for each in report.blocks if isinstance(each, TextTable))
    return [each for each in shown if each.name not in ("sources", "hosts")]


def but(trial, changes):
    return trial.model_copy(update=changes)


def everything():
    return operations.untuned() + operations.tuned() + operations.drained() + operations.cut()


def test_the_first_screen_is_one_table_with_a_row_for_each_tunnel(report):
    slow = move(3.0, {"downtime_observed_ms": 250.0}, tunnel=SSH)
    found = report(move(2.0), slow, move(2.5, tunnel=TLS))
    assert overview(found).groups == {
        "pre-copy": [
            ["no tunnel", "2.00", "baseline", "100", "–", "plaintext, intact"],
            [SSH, "3.00", "1.50", "250", "–", "encrypted, intact"],
            [TLS, "2.50", "1.25", "100", "–", "encrypted, intact"],
        ]
    }
    assert found.parts[0].chart.name == "tunnel-cost"


@pytest.mark.parametrize(
    "factor",
    [{"mode": "postcopy"}, {"route": "a->b"}, {"hypervisor": "xen"}, {"link_mbit_s": None}],
)
def test_unlike_conditions_are_never_pooled(report, factor):
    other = [move(1.0, **factor), move(8.0, tunnel=SSH, **factor)]
    groups = overview(report(move(2.0), move(3.0, tunnel=SSH), *other)).groups
    assert sorted(rows[1][2] for rows in groups.values()) == ["1.50", "8.00"]


def test_a_ratio_has_an_interval_only_where_repeats_measured_the_noise(report):
    cells = {"routes": ["fast->fast"], "modes": ["postcopy"], "tunnels": ["none", "ssh:aes128-cbc"]}
    once, thrice = (overview(report(*synthetic.migrations(**cells, repeats=n))) for n in (1, 3))
    assert ["[" in table.rows[1][2] for table in (once, thrice)] == [False, True]
    assert "workload" in " ".join(once.notes)


def test_one_repeat_gives_no_interval_in_any_table(report):
    def spreads(repeats):
        records = synthetic.migrations(repeats=repeats) + synthetic.ciphers(repeats=repeats)
        return {
            table.name
            for table in tables(report(*records))
            for row in table.rows
            for entry in row
            if isinstance(entry, Number) and entry.spread.startswith(("[", "±"))
        }

    assert spreads(1) == set()
    assert spreads(2) >= {"overview", "doubling", "tunnel-ratios", "hypervisor-ratios"}


def test_the_first_table_counts_pages_dirtied_and_sent_again(report):
    plain = [move(1.0, {"pages_dirtied": 100 * n, "dirty_pages": 1000 * n}) for n in (1, 3)]
    stuck = but(move(9.0, {"pages_dirtied": 500, "dirty_pages": 9000}, tunnel=SSH), STUCK)
    assert [row[4:6] for row in overview(report(*plain, stuck)).rows] == [
        ["200", "2,000"],
        ["≥ 500", "≥ 9,000"],
    ]


def test_reasons_that_differ_only_in_their_figures_share_a_row(report):
    reasons = ["3 rounds left 1.5MiB", "248 rounds left 940KiB", "the disk never caught up"]
    found = report(*(but(move(9.0), STUCK | {"reason": reason}) for reason in reasons))
    assert [row[-1] for row in block(found, "troubles").rows] == ["2", "1"]


def drawn(chart):
    chart.draw(figure := Figure())
    return figure.axes


def test_a_line_passes_through_no_cell_that_had_a_stopped_repeat(report):
    moves = [move(size / 8, working_set_bytes=size * MIB) for size in (16, 32, 64, 128)]
    stuck = but(move(30.0, working_set_bytes=32 * MIB), STUCK)
    (axes,) = drawn(block(report(*moves, stuck), "time-by-working-set"))
    line, crosses = axes.lines
    assert list(line.get_ydata()) == pytest.approx([2, math.nan, 8, 16], nan_ok=True)
    assert list(crosses.get_xdata()) == [32 * MIB]


def test_a_panel_in_which_nothing_finished_has_only_crosses(report):
    stuck = [but(move(30.0, working_set_bytes=size * MIB), STUCK) for size in (16, 32)]
    (axes,) = drawn(block(report(*stuck), "time-by-working-set"))
    line, crosses = axes.lines
    assert all(map(math.isnan, line.get_ydata()))
    assert len(crosses.get_xdata()) == 2


@pytest.mark.parametrize(("sizes", "bar"), [(1, [0.5, 1.5]), (20, [1, 20])])
def test_a_bar_spans_the_repeats_or_the_settings_and_never_both(report, sizes, bar):
    moves = [
        move(size + noise, working_set_bytes=size * MIB, mode=mode)
        for size in range(1, sizes + 1)
        for noise in (-0.5, 0.5)
        for mode in ("precopy", "postcopy")
    ]
    axes = drawn(block(report(*moves), "total-time"))[0]
    assert list(axes.collections[0].get_segments()[0][:, 0]) == bar


def test_the_thesis_has_xen_beside_kvm_by_size_key_and_cores():
    found = compose(read([synthetic.THESIS]))
    assert [row[3] for row in overview(found).groups["3des†, 192-bit"][:2]] == ["323", "315"]
    # The first row of panels is AES on 2.09 GiB and two cores: 2:35, 2:48 and 2:52 on KVM.
    kvm, xen = drawn(block(found, "cipher-by-key_bits"))[0].lines
    assert (list(kvm.get_xdata()), list(kvm.get_ydata())) == ([128, 192, 256], [155, 168, 172])
    assert xen.get_ydata()[0] == 162
    assert {"cipher-by-size_bytes", "cipher-by-vcpus"} <= {each.name for each in found.blocks}


def test_a_migration_that_was_stopped_makes_a_lower_bound_and_not_a_fast_tunnel(report):
    plain = [move(1.0), move(1.0, workload="idle")]
    stuck = [but(move(32.0, tunnel=SSH), STUCK), move(2.0, tunnel=SSH, workload="idle")]
    row = overview(report(*plain, *stuck)).rows[1]
    assert (row[1], row[2], row[4]) == ("≥ 8.00", "≥ 8.00", "1/2 unconverged")


def test_tuned_concurrent_and_cut_trials_have_rows_of_their_own(report):
    found = report(*everything())
    usual = overview(found).groups["pre-copy, 1000 Mbit/s link"]
    assert [row[2] for row in usual] == ["baseline", "1.50", "1.05", "1.25", "0.50"]
    assert [row[1] for row in block(found, "tuning").rows] == ["0.70", "0.40", "0.50"]
    assert [row[1] for row in block(found, "ceilings").rows] == ["4,000", "1,000", "2,000"]
    assert [row[3] for row in block(found, "drain").rows] == ["2.00", "3.00", "4.00", "6.00"]
    assert block(found, "faults").rows[0][1:] == [
        "ran on at the source 1/1",
        "passed",
        "20.0",
        "0.20",
    ]


@pytest.mark.parametrize(
    ("tunnel", "finding", "proved"),
    [
        (SSH, {"plaintext_seen": True}, "FAILED: wire"),
        ("none", {"plaintext_seen": False}, "FAILED: wire"),
        (SSH, {"stranger_refused": False}, "FAILED: wrong key"),
        (SSH, {"cipher_seen": "3des-cbc"}, "FAILED: cipher"),
        (SSH, {"memory_verified": False, "memory_reason": "3 pages"}, "FAILED: memory"),
    ],
)
def test_a_proof_that_failed_once_stands_in_its_row(report, tunnel, finding, proved):
    found = report(move(2.0, tunnel=tunnel), but(move(None, finding, tunnel=tunnel), FAILED))
    assert overview(found).rows[0][-2:] == ["1/2 failed", proved]
    assert "proofs failed" in found.badges


def test_a_pass_does_not_hide_an_unknown_proof(report):
    found = report(move(2.0, tunnel=TLS), move(2.0, BLIND, tunnel=TLS))
    assert overview(found).rows[0][-1] == "unknown: wire, wrong key"
    assert block(found, "paths").rows[0][1:3] == ["unknown", "unknown"]
    assert {row[1] for row in block(found, "doubts").rows} == {"no capture"}


@pytest.mark.parametrize(
    ("leak", "retry"),
    [
        (move(2.0, {"plaintext_seen": True}, tunnel=TLS), move(2.0, tunnel=TLS)),
        (own_vm.move("tls", own_vm.CLEAR, 2.0), own_vm.move("tls", own_vm.TLS, 2.0)),
    ],
    ids=["tunnel", "command"],
)
def test_a_leak_is_not_forgotten_after_a_retry(tmp_path, leak, retry):
    attempts = [but(leak, FAILED), but(retry, {"attempt": 2})]
    found = compose(read([synthetic.folder(tmp_path, attempts)]))
    assert overview(found).rows[0][-1] == "FAILED: wire"
    assert "proofs failed" in found.badges


def test_the_first_screen_has_three_sentences_at_most(report):
    broken = but(move(None, {"plaintext_seen": True}, tunnel=SSH), FAILED)
    refused = but(move(None, tunnel="relay"), {"outcome": Outcome.UNSUPPORTED, "reason": "no"})
    odd = move(2.0, BLIND | {"machine_saturated": True, "cpu_flags_missing": "+vaes"}, tunnel=TLS)
    remarks = report(move(1.0), broken, refused, odd).parts[0].remarks
    assert [text.count(". ") for text in remarks] == [0, 0, 0]
    assert "+vaes" in remarks[-1]


def test_a_command_is_judged_by_what_was_seen_and_not_by_its_name(report):
    seen = {"tls": own_vm.CLEAR, "plain": own_vm.TLS, "aes": own_vm.BLIND, "old": own_vm.OLD_TLS}
    moves = [own_vm.move(name, each, 2.0 if name == "tls" else 3.0) for name, each in seen.items()]
    assert [(row[0], row[2], row[-1]) for row in overview(report(*moves)).rows] == [
        ("command:aes", "1.50", "unknown: wire"),
        ("command:old", "1.50", "weak, intact"),
        ("command:plain", "1.50", "encrypted, intact"),
        ("command:tls", "baseline", "plaintext, intact"),
    ]


def test_no_plaintext_command_gives_no_ratio(report):
    moves = own_vm.moves("plain", own_vm.TLS, 2.0) + own_vm.moves("tls", own_vm.TLS, 3.0)
    assert [row[2] for row in overview(report(*moves)).rows] == ["–", "–"]


def test_a_disk_and_each_layer_have_their_cost_and_their_exposure(report):
    found = report(*disks.study())
    ratios = block(found, "disk-ratios").groups
    times = {name: [row[3] for row in rows] for name, rows in ratios.items() if "Total" in name}
    assert times == {
        "Total time ÷ no disk": ["3.000", "1.800"],
        "Total time ÷ no tunnel": ["1.200"],
        "Total time ÷ plain storage": ["1.100", "1.500"],
    }
    wire = block(found, "disk-paths").groups
    assert [row[1:3] for row in wire["qemu-luks storage"]] == [
        ["plaintext", "plaintext"],
        ["encrypted", "encrypted"],
        ["encrypted", "plaintext"],
    ]
    assert [row[2] for row in wire["dm-crypt storage"]] == ["encrypted"] * 3
    assert [row[-1] for row in overview(found).rows].count("plaintext disk, intact") == 2


def test_a_failed_trial_adds_to_a_clients_losses_and_to_no_latency(report):
    hurt = {"writes_lost": 2, "requests_failed": 3, "request_p99_ms": 280.0}
    lossy = but(disks.served(hurt, tunnel=TLS), FAILED)
    blind = disks.served({"writes_lost": None, "request_p50_before_ms": 61.0})
    unknown, lost = block(report(blind, disks.served(tunnel=TLS), lossy), "services").rows
    assert lost[4:11] == ["120", "150", "3", "0", "2", "600", "FAILED"]
    assert (unknown[8], unknown[10], unknown[11]) == (
        "unknown",
        "unknown",
        "behind before the move",
    )


def test_the_timeline_marks_each_failed_request(report):
    series = Series(latency=[(-1, 2.0), (1, None), (2, 150.0), (5, 0.0)])
    block(report(disks.served(), series=series), "latency").draw(figure := Figure())
    (crosses,) = [line for line in figure.axes[0].lines if line.get_marker() == "x"]
    assert list(crosses.get_xdata()) == [1]


def test_a_drain_shows_each_guests_cpu(report):
    guests = [{"total_time_s": 17.0, "source_tunnel_cpu_s": cpu} for cpu in (1.5, 2.5)]
    found = report(*operations.drained(), series=Series(guests=guests))
    assert [row[-1] for row in block(found, "guests").rows] == ["1.50", "2.50"]


def test_a_check_says_how_much_it_covered(report):
    sizes = ({"memory_checked_bytes": size * MIB} for size in (48, 32))
    found = report(*(move(2.0, size, memory_bytes=192 * MIB) for size in sizes))
    assert block(found, "coverage").rows == [["memory", "2", "0", "32MiB", "48MiB", "192MiB"]]


def test_a_failed_trial_feeds_no_figure(report):
    def shown(size):
        spoilt = dict.fromkeys({*columns.METRICS["migration"]} - {"writes_lost", "rounds"}, size)
        failed = [but(each, FAILED | {"metrics": each.metrics | spoilt}) for each in everything()]
        return tables(report(*everything(), *failed))

    assert shown(0.001) == shown(1e9)


def test_a_limit_comes_with_its_bracket_or_as_a_lower_bound(report):
    steps = [{"dirty_rate_bytes_per_s": rate, "outcome": "completed"} for rate in (None, 40 * MIB)]
    found = report(search(90, None), search(40, 44, tunnel=SSH), series=Series(steps=steps))
    assert [(row[1], row[3]) for row in overview(found).rows] == [
        ("–", "≥ 90.0"),
        ("42.0", "40.0 to 44.0"),
    ]
    assert [row[0] for row in block(found, "steps").rows] == ["unlimited", "40MiB/s"]


def test_a_stream_has_its_knee_its_cpu_and_a_line_by_channels(report):
    found = report(*streams.study())
    assert [row[1:3] for row in block(found, "knees").rows] == [
        ["8", "64,000"],
        ["1", "1,000"],
        ["4", "7,600"],
    ]
    assert block(found, "stream-parts").rows[-1][1:5] == ["4.00", "1.00", "3.00", "25.0"]
    found.parts[0].chart.draw(figure := Figure())
    assert [list(line.get_ydata()) for line in figure.axes[0].lines] == [
        list(streams.RATES[tunnel].values()) for tunnel in ("none", streams.SSH, TLS)
    ]


@pytest.mark.parametrize(
    ("sent", "more", "fate"),
    [
        (40 * GIB, {}, "survived"),
        (40 * GIB, {"channels": 2}, None),
        (40 * GIB, {"tunnel": streams.SSH}, None),
        (34.3e9, {"outcome": "failed"}, "FAILED"),
        (34.4e9, {"outcome": "failed", "channels": 4, "mode": "postcopy"}, "FAILED"),
        (None, {"outcome": "failed"}, "FAILED"),
        (1e9, {"outcome": "failed"}, "failed before any change of key"),
        (9e9, {"outcome": "timed-out"}, "sent too little to test it"),
    ],
)
def test_a_long_stream_survived_only_if_it_passed_the_change_of_key(report, sent, more, fate):
    found = report(streams.stream(metrics={"bytes_sent": sent}, size_bytes=40 * GIB, **more))
    fates = (each.rows[0][1] for each in found.blocks if each.name == "long-streams")
    assert next(fates, None) == fate


def test_each_cipher_at_rest_is_held_against_plain_storage_under_the_same_load(report):
    for rows in overview(report(*disks.fio())).groups.values():
        assert [row[2].split()[0] for row in rows] == ["baseline", "0.50", "0.10", "0.80"]


def test_the_crypto_report_marks_unfit_ciphers_and_finds_time_proportional_to_size(report):
    found = report(*synthetic.ciphers())
    groups = overview(found).groups
    assert {"3des†, 192-bit", "rsa, 1024-bit†", "rsa, 2048-bit"} <= groups.keys()
    costs = [float(row[2].split()[0]) for row in groups["aes, 128-bit"][1::2]]
    assert costs == pytest.approx([4] * 3, abs=0.15)
    by_size = [float(row[1].split()[0]) for row in block(found, "doubling").groups["Encrypt time"]]
    assert by_size == pytest.approx([2] * 6, abs=0.05)


def test_the_rpc_report_has_a_factorial_model_for_each_phase(report):
    setup, request = (
        each for each in report(*synthetic.requests()).blocks if each.name == "effects"
    )
    assert [row[0] for row in setup.groups["Overall"]][:2] == ["key_bits", "clients"]
    assert [row[0] for row in request.groups["Overall"]][:3] == ["algorithm", "clients", "requests"]


def test_the_platform_report_holds_each_nic_against_native(report):
    routing = overview(report(*synthetic.baselines())).groups["iperf received (Mbit/s)"]
    assert [float(row[2].split()[0]) for row in routing[1:]] == pytest.approx([0.2, 1], abs=0.02)


def test_unlike_machines_are_not_averaged_together(tmp_path):
    runs = [synthetic.folder(tmp_path / cpu, [move(1.0)], run=cpu, cpu=cpu) for cpu in "AB"]
    assert list(overview(compose(read(runs))).groups) == ["run A, pre-copy", "run B, pre-copy"]


def test_a_tunnel_keeps_its_colour_in_every_figure(report):
    def colours(part):
        part.chart.draw(figure := Figure())
        (legend,) = figure.legends
        keys = zip(legend.get_texts(), legend.get_lines(), strict=True)
        return {text.get_text(): line.get_color() for text, line in keys}

    costs, limits = map(colours, report(*operations.untuned(), search(40, 44, tunnel=TLS)).parts)
    assert limits[TLS] == costs[TLS] != costs[SSH]


def test_neither_an_export_nor_the_order_of_its_rows_changes_a_table(tmp_path):
    records = [*everything(), *disks.study(), *streams.study(), *synthetic.requests(2)]
    run = read([operations.folder(tmp_path / "run", records)])
    with (sheet := tmp_path / "r.csv").open("w") as out:
        order = random.Random(1).sample(range(len(records)), len(records))
        export.write_csv(run.trials.take(order), out)
    assert tables(compose(read([sheet]))) == tables(compose(run))


def test_a_streams_cost_is_against_plaintext_on_as_many_channels(report):
    rows = overview(report(*streams.study())).groups["pre-copy, 8 channels"]
    assert [row[2] for row in rows] == ["baseline", "71.1", "8.00"]


def test_a_compressed_streams_cost_is_against_uncompressed_plaintext(report):
    stored = streams.stream("tls:aes128-gcm", 2, compression="zlib-0")
    rows = overview(
        report(streams.stream("none", 2), streams.stream("tls:aes128-gcm", 2), stored)
    ).rows
    assert rows[1][2] == rows[2][2] != "–"


def test_a_command_that_crossed_in_the_clear_is_named_first(report):
    moves = own_vm.moves("mine", own_vm.CLEAR, 2.0) + own_vm.moves("tls", own_vm.TLS, 3.0)
    first = report(*moves).parts[0].remarks[0]
    assert ("command:mine" in first, "command:tls" in first) == (True, False)
