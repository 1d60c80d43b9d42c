"""Migrations with no guest, in the report, `compare` and the gate."""

import json

import pytest
from reference import streams
from reference.streams import SSH, TLS, stream
from typer.testing import CliRunner

from secmig.analysis import load, sources
from secmig.analysis.present import export
from secmig.analysis.reporting import compose, files
from secmig.cli.main import app
from secmig.records.units import GIB

FULL = {"machine_saturated": True}
IDLE = {"destination_cpu_s": 1.0, "destination_migration_cpu_s": 1.0}
LONG = {"size_bytes": 40 * GIB}
CRASH = {"outcome": "failed", "reason": "the source's QEMU died of SIGSEGV"}
DEFAULT = "OpenSSH's own default"


@pytest.fixture
def report(tmp_path):
    def composed(*records, host_type="lab"):
        return compose.report(sources.read([streams.folder(tmp_path, list(records), host_type)]))

    return composed


def answer(found, question):
    return " ".join(found.parts[0].answers[question])


def rates(found):
    return answer(found, "How fast each tunnel ran")


def secmig(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_part_that_is_timed_once_for_all_repeats_gets_no_interval(report):
    repeats = [stream(metrics={"zero_scan_bytes_per_s": 2.0 * GIB}, repeat=n) for n in (1, 2)]
    alone = report(*repeats).parts[0].sections[0].shown[-1]
    assert (alone.groups[""], alone.note) == ([[TLS, "2,048"]], "")


def test_each_tunnel_is_given_the_channels_after_which_more_do_not_help(report):
    plain, ssh, tls = report(*streams.study()).parts[0].answers["How fast each tunnel ran"]
    assert "64,000 Mbit/s on 8 channels. It was still gaining" in plain
    assert "1,000 Mbit/s on 1 channel. More channels added under 10%." in ssh
    assert "2,000 Mbit/s on 1 channel and 7,600 Mbit/s on 4 channels. More channels" in tls


@pytest.mark.parametrize(("again", "doubted"), [(4100.0, False), (6000.0, True)])
def test_noisy_repeats_put_that_point_in_doubt(report, again, doubted):
    repeated = stream(TLS, 2, {"bandwidth_mbit_s": again}, repeat=2)
    assert ("it is uncertain where" in rates(report(*streams.study(), repeated))) is doubted


def test_the_figure_has_a_line_of_rates_by_channels_for_each_tunnel(report):
    found = report(*streams.study(), stream(metrics={"bandwidth_mbit_s": 5.0}, **LONG))
    (plot,) = found.parts[0].headline.draw().plots
    assert plot.x.ticks == [1, 2, 4, 8]
    assert [trace.ys for trace in plot.traces] == [
        list(streams.RATES[tunnel].values()) for tunnel in ("none", SSH, TLS)
    ]


def test_unlike_links_are_not_one_sweep(report):
    limited = [
        stream(tunnel, 1, {"bandwidth_mbit_s": 950.0}, link_mbit_s=1000) for tunnel in (SSH, TLS)
    ]
    free, slow = rates(report(*streams.study(), *limited)).split("Over the 1000 Mbit/s link:")
    assert "950" not in free
    assert slow.count("950 Mbit/s on 1 channel. The limit was the link.") == 2


@pytest.mark.parametrize(
    ("metrics", "host_type", "said"),
    [
        ({}, "lab", "The limit was the destination's migration CPU."),
        (FULL, "lab", "The limit was the shared machine."),
        (FULL, "ssh", "The limit was the destination's migration CPU."),
        (FULL | {"source_throttled_s": 5.0}, "lab", "The limit was the source's CPU."),
        (IDLE, "lab", "Nothing was saturated, and the source was the busier end."),
        (IDLE | {"machine_busy_pct": 90.0}, "lab", "The limit was the shared machine."),
        ({"machine_busy_pct": 90.0}, "lab", "The limit was the destination's migration CPU."),
    ],
)
def test_the_limit_is_an_end_unless_both_filled_one_machine(report, metrics, host_type, said):
    text = rates(report(stream(metrics=metrics), host_type=host_type))
    assert said in text
    assert ("say nothing about what more channels" in text) is ("shared" in said)


def test_cpu_is_a_multiple_of_plaintexts_and_is_split_into_the_cipher_and_the_rest(report):
    text = answer(report(*streams.study()), "What encryption cost")
    assert (
        f"Through {TLS}, 4.00 s, or 4.0 times as much as plaintext: "
        "1.00 s for the cipher and 3.00 s for the rest."
    ) in text
    assert "two records for each page" in text


def test_a_cipher_that_was_not_timed_has_no_share(report):
    untimed = {"cipher_share_pct": None, "cipher_share_reason": "no openssl there"}
    text = answer(report(stream(SSH, 1, untimed)), "What encryption cost")
    assert text.endswith("10.0 s. The cipher's part is unknown: no openssl there.")


@pytest.mark.parametrize(
    ("trial", "said"),
    [
        (stream(), "No trial sent that much"),
        (stream(channels=2, **LONG), "No trial sent that much"),
        (stream(**LONG), "pre-copy, 1 trial sent 42.9 GB on a channel and survived. No such"),
        (
            stream(metrics={"network_faults": 0}, mode="postcopy", **LONG),
            "with no page requests, 1 trial sent 42.9 GB on a channel and survived. No such",
        ),
        (
            stream(metrics={"bytes_sent": 34.3e9}, **LONG, **CRASH),
            "FAILED after 34.3 GB on a channel: the source's QEMU died of SIGSEGV.",
        ),
        (stream(metrics={"bytes_sent": None}, **LONG, **CRASH), "FAILED after an unknown amount"),
        (stream(metrics={"bytes_sent": 1e9}, **LONG, **CRASH), "before any change of key"),
        (stream(metrics={"bytes_sent": 9e9}, **LONG, outcome="timed-out"), "tests nothing"),
    ],
)
def test_a_long_stream_survived_only_if_it_passed_the_change_of_key(report, trial, said):
    text = answer(report(trial), "Long streams")
    assert said in text
    assert ("survived" in text) is ("survived" in said)


def test_post_copy_with_page_requests_leaves_nothing_untested(report):
    requested = stream(metrics={"network_faults": 120}, mode="postcopy", **LONG)
    assert answer(report(requested), "Long streams").endswith(
        "in post-copy with 120 page requests, 1 trial sent 42.9 GB on a channel and survived."
    )


def test_ssh_has_no_change_of_key_to_report(report):
    assert "Long streams" not in report(stream(SSH, **LONG)).parts[0].answers


def test_the_memory_check_is_held_against_all_that_moved(report):
    assert "a check covered 256MiB of 2GiB." in answer(report(stream()), "What was proved")


@pytest.mark.parametrize("tunnel", [SSH, TLS])
def test_ssh_default_is_explained_wherever_it_is_shown(report, tmp_path, tunnel):
    found = report(stream("none"), stream(tunnel))
    files.write(found, tmp_path)
    (part,) = found.parts
    compared = secmig("compare", tmp_path, "--by", "tunnel", "--baseline", "none").stdout
    places = [" ".join(part.terms), *(" ".join(table.notes) for table in part.brief), compared]
    places += [svg.read_text() for svg in (tmp_path / "report-figures").glob("*.svg")]
    assert {DEFAULT in text for text in places} == {tunnel == SSH}


def test_compare_gives_time_rate_and_cpu(tmp_path):
    run = streams.folder(tmp_path, [stream("none"), stream()])
    rows = json.loads(
        secmig("compare", run, "--by", "tunnel", "--baseline", "none", "--json").stdout
    )
    assert {row["metric"]: row["ratio"] for row in rows} == pytest.approx(
        {"total_time_s": 4, "bandwidth_mbit_s": 0.25, "cpu_per_gib_s": 4}
    )


@pytest.mark.parametrize(
    ("change", "status", "said"),
    [
        ({}, 0, "gate passed: "),
        ({"cpu_per_gib_s": 6.0}, 1, "cpu_per_gib_s is 50.0% worse"),
        ({"bandwidth_mbit_s": 1000.0}, 1, "bandwidth_mbit_s is 50.0% worse"),
        ({"memory_verified": None}, 1, "memory proof passed in the baseline"),
    ],
)
def test_the_gate_judges_a_stream(tmp_path, change, status, said):
    old, new = (
        streams.folder(tmp_path / name, [stream(metrics=metrics, repeat=n) for n in (1, 2, 3)])
        for name, metrics in (("old", {}), ("new", change))
    )
    done = secmig("compare", old, new, "--by", "run", "--baseline", old, "--fail-over", "10%")
    assert (done.exit_code, said in done.stderr) == (status, True)


def test_an_export_loads_back_to_the_same_answers(tmp_path):
    run = sources.read([streams.folder(tmp_path / "run", streams.study())])
    with (sheet := tmp_path / "run.csv").open("w") as out:
        export.write_csv(load(run.runs[0].folder.path), out)
    before, after = (compose.report(each).parts[0] for each in (run, sources.read([sheet])))
    assert after.answers == before.answers


def test_post_copy_sends_all_on_one_channel_however_many_it_has(report):
    broken = stream(channels=4, metrics={"bytes_sent": 34.41e9}, mode="postcopy", **LONG, **CRASH)
    found = report(broken)
    assert "FAILED after 34.4 GB on a channel" in answer(found, "Long streams")
    assert next(each for each in found.parts[0].answers if "proofs" not in each) == "Long streams"


@pytest.mark.parametrize("mode", ["precopy", "postcopy"])
def test_a_sweep_of_channels_in_post_copy_says_that_they_carry_no_pages(report, mode):
    found = report(*(stream(channels=count, mode=mode) for count in (1, 2)))
    for text in (rates(found), found.parts[0].headline.caption):
        assert ("main channel alone" in text) is (mode == "postcopy")
