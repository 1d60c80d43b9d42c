"""The audit, tuning, drains, faults and convergence limits, in the report and in comparisons."""

import pytest
from reference import operations, synthetic
from reference.operations import SSH, TLS, move, search

from secmig import analysis
from secmig.analysis import findings, load, sources
from secmig.analysis.present import export
from secmig.analysis.reporting import compose
from secmig.analysis.reporting.blocks import Chart, Table
from secmig.analysis.stats.bottleneck import bottleneck
from secmig.analysis.stats.comparison import compare
from secmig.records import columns
from secmig.records.errors import InputError
from secmig.records.trial import Outcome, Series
from secmig.records.units import MIB


def trials(records):
    return synthetic.trials(*(each.row("r") for each in records))


def part(path, records, series=None):
    return compose.report(sources.read([operations.folder(path, records, series)])).parts[0]


def table(found, title):
    blocks = (block for section in found.sections for block in section.shown)
    return next(each for each in blocks if isinstance(each, Table) and each.title.startswith(title))


def everything():
    return operations.untuned() + operations.tuned() + operations.drained() + operations.cut()


def test_tuned_concurrent_and_cut_trials_leave_a_tunnels_cost_alone(tmp_path):
    others = [move(1.0, channels=2), move(9.0, tunnel=SSH, channels=2), move(1.0, fault="cut")]
    records = operations.untuned() + others + operations.drained() + operations.cut()
    answers = part(tmp_path, records).answers
    cost = answers["What encryption cost"][0]
    assert cost.endswith(f"1.25 times as long through {TLS} and 1.50 times as long through {SSH}.")
    (felt,) = answers["What a client felt"]
    assert "without a fault" in felt
    assert "2,500 ms" not in felt


def test_downtime_is_compared_only_within_a_route(tmp_path):
    seen = [("a->a", "none", 200.0), ("a->a", TLS, 300.0), ("a->b", "none", 900.0)]
    records = [
        move(1.0, {"downtime_observed_ms": silence_ms}, route=route, tunnel=tunnel)
        for route, tunnel, silence_ms in seen
    ]
    (felt,) = part(tmp_path, records).answers["What a client felt"]
    assert felt.startswith("On the route a->a, the longest that a client heard nothing")
    assert (
        f"was 200 ms with no tunnel and 300 ms through {TLS}; elsewhere it reached 900 ms. "
        "On the route a->b, it was 900 ms with no tunnel."
    ) in felt


def test_downtime_is_given_by_mode_where_a_tunnel_did_not_run_in_both(tmp_path):
    seen = [("precopy", "none", 200.0), ("precopy", TLS, 300.0), ("postcopy", "none", 900.0)]
    records = [
        move(1.0, {"downtime_observed_ms": silence_ms}, mode=mode, tunnel=tunnel)
        for mode, tunnel, silence_ms in seen
    ]
    (felt,) = part(tmp_path, records).answers["What a client felt"]
    assert felt.startswith("In pre-copy, the longest that a client heard nothing")
    assert f"was 200 ms with no tunnel and 300 ms through {TLS}; elsewhere" in felt
    assert "In post-copy, it was 900 ms with no tunnel." in felt


def test_a_tunnels_cost_is_given_for_each_hypervisor(tmp_path):
    records = [
        move(seconds, hypervisor=hypervisor, tunnel=tunnel)
        for hypervisor, times in {"kvm": (1.0, 6.0), "xen": (30.0, 45.0)}.items()
        for tunnel, seconds in zip(("none", SSH), times, strict=True)
    ]
    found = part(tmp_path, records)
    assert found.answers["What encryption cost"] == [
        f"On kvm, a migration took 1.00 s with no tunnel. It took 6.0 times as long through {SSH}.",
        "On xen, a migration took 30.0 s with no tunnel. "
        f"It took 1.50 times as long through {SSH}.",
    ]


def test_unlike_routes_are_never_pooled_on_the_first_screen(tmp_path):
    records = [
        move(seconds, route=route, **cell)
        for route, times in {"fast->fast": (1.0, 1.5, 1.2), "slow->fast": (1.0, 8.0, 4.0)}.items()
        for cell, seconds in zip(
            ({}, {"tunnel": SSH}, {"tunnel": SSH, "channels": 2}), times, strict=True
        )
    ]
    answers = part(tmp_path, records).answers
    sound, weak, why = answers["What encryption cost"]
    assert "route fast->fast" in sound and "1.50 times" in sound
    assert "route slow->fast" in weak and "8.0 times" in weak
    assert why.startswith("The host slow has only 50% of one core and no AES instructions.")
    assert ["×1.20" in each for each in answers["Tuning"]] == [True, False]


def test_one_figure_has_one_heading_in_every_table(tmp_path):
    guests = [{"total_time_s": 17.0, "downtime_observed_ms": 5.0}]
    found = part(tmp_path, operations.cut() + everything()[:-2], Series(guests=guests))
    for title in ("Migrations", "Each setting", "After the cut", "CPU seconds of each guest"):
        headings = " ".join(table(found, title).columns)
        assert "Downtime observed" in headings
        assert "stall" not in headings.lower()


@pytest.mark.parametrize(
    "setup", [{"channels": 2}, {"concurrent": 2}, {"fault": "cut"}, {"link_mbit_s": None}]
)
def test_published_findings_ignore_what_the_paper_did_not_run(setup):
    plain, other = operations.untuned(), [move(1.0, **setup), move(9.0, tunnel=SSH, **setup)]
    assert findings.judge(trials(plain + other)) == findings.judge(trials(plain))


def test_each_setting_stands_against_its_own_tunnel_and_plaintext(tmp_path):
    found = part(tmp_path, everything())
    groups = table(found, "Each setting").groups
    assert groups["precopy, 1000 Mbit/s link"] == [
        [f"{SSH} with 2 channels", "0.70", "1.05", "1.00"],
        [f"{TLS} with zstd", "0.40", "0.50", "1.00"],
    ]
    assert groups["precopy, unlimited link"][0][1:3] == ["0.50", "2.00"]
    best, ceilings = found.answers["Tuning"]
    assert f"without compression, ×1.05 ({SSH} with 2 channels); with compression, ×0.50" in best
    assert ceilings.endswith(f"no tunnel 4,000; {SSH} 2,000.")


def test_the_best_configuration_has_a_sound_cipher(tmp_path):
    weak = [move(2.0, tunnel=name, channels=2) for name in ("ssh:3des-cbc", "stunnel:null")]
    (best,) = part(tmp_path, operations.untuned() + weak).answers["Tuning"]
    assert f"×1.25 ({TLS} untuned)" in best


def test_a_drain_shows_time_by_guests_and_each_guests_cpu(tmp_path):
    guests = [{"total_time_s": 17.0, "source_tunnel_cpu_s": cpu} for cpu in (1.5, 2.5)]
    found = part(tmp_path, operations.untuned() + operations.drained(), Series(guests=guests))
    rows = table(found, "Drain by cell").groups[SSH]
    assert [row[:3] for row in rows] == [
        ["1 guest", "3.00", "–"],
        ["2 guests", "9.00", "3.00"],
        ["4 guests", "18.0", "6.00"],
    ]
    processes = table(found, "CPU seconds of each guest").groups[f"{SSH}, 4 guests"]
    assert [row[3] for row in processes] == ["1.50", "2.50"]
    assert "from 8.00 s with no tunnel (bottleneck: " in found.answers["Draining a host"][0]


def test_a_csv_file_that_is_named_like_a_run_adds_to_its_drain(tmp_path):
    folder = operations.folder(tmp_path / "run", operations.drained())
    sheet = tmp_path / f"{sources.read([folder]).runs[0].manifest.run}.csv"
    sheet.write_text("tunnel,concurrent,total_time_s\nnone,16,99\n")
    (found,) = compose.report(sources.read([folder, sheet])).parts
    assert found.answers["Draining a host"][0].startswith("16 guests at once took 99")


def test_several_half_idle_tunnels_are_not_one_busy_one():
    def named(count):
        busy = move(10.0, {"source_tunnel_cpu_s": 9.0}, concurrent=count, link_mbit_s=None)
        return bottleneck(trials([busy]))

    assert (named(1), named(2)) == ("source tunnel CPU", "nothing saturated")


@pytest.mark.parametrize("recorded", [{"source_cores": 2}, {"source_cores": 0.5}, {}])
@pytest.mark.parametrize(
    ("cpu_s", "named"),
    [(4.5, "source CPU limit in 1 cell."), (3.5, "nothing saturated in 1 cell.")],
)
def test_a_host_limited_to_half_a_core_is_full_at_half_a_core(tmp_path, recorded, cpu_s, named):
    slow = move(10.0, {"source_tunnel_cpu_s": cpu_s, **recorded}, route="slow->fast")
    blocks = [each for section in part(tmp_path, [slow]).sections for each in section.shown]
    assert f"Bottlenecks: {named}" in blocks


def test_a_csv_file_gives_the_cores_that_a_host_may_use(tmp_path):
    (sheet := tmp_path / "a.csv").write_text(
        "total_time_s,destination_tunnel_cpu_s,destination_cores\n10,4.5,0.5\n"
    )
    found = bottleneck(sources.read([sheet]).trials)
    assert found == "destination CPU limit, spent most on its tunnel"


def test_pages_dirtied_stand_beside_pages_sent_again_or_say_why_not(tmp_path):
    blind = {"dirty_pages": 3, "pages_dirtied": None, "pages_dirtied_reason": "no sample"}
    records = [move(2.0, {"dirty_pages": 17, "pages_dirtied": 4096}), move(2.0, blind, tunnel=SSH)]
    found = part(tmp_path, records)
    memory = table(found, "Memory by cell")
    assert memory.columns[1:] == ["Pages dirtied", "Pages sent again"]
    assert memory.groups[""] == [["no tunnel", "4,096", "17"], [SSH, "–", "3"]]
    assert (found.cells.columns[-1], found.cells.groups[""][0][-1]) == ("Pages dirtied", "4,096")
    assert "Pages dirtied is unknown in 1 trial: no sample." in str(found.sections)


def test_the_round_trip_and_the_workloads_stall_stand_beside_the_downtime(tmp_path):
    stalls = {"downtime_round_trip_ms": 1100.0, "workload_stall_ms": 700.0}
    found = part(tmp_path, [move(2.0), move(2.0, stalls, tunnel=SSH)])
    assert table(found, "Downtime by cell").groups[""][1] == [SSH, "100", "1,100", "700"]
    assert found.answers["What a client felt"][1] == (
        f"A client waited up to 1,100 ms for an answer (downtime round trip) through {SSH}. "
        f"The guest's own work stood still for up to 700 ms (workload stall) through {SSH}."
    )


def test_a_trial_whose_clocks_disagreed_feeds_no_figure(tmp_path):
    def shown(name, size):
        spoilt = dict.fromkeys(columns.METRICS["migration"], size) | {"rounds": 3}
        # Lost writes are a proof, which is reported whatever the clocks did.
        del spoilt["writes_lost"]
        ending = {"outcome": Outcome.FAILED, "reason": "the clocks disagree"}
        failed = [
            each.model_copy(update=ending | {"metrics": each.metrics | spoilt})
            for each in everything()
        ]
        report = compose.report(
            sources.read([operations.folder(tmp_path / name, everything() + failed)])
        )
        (found,) = report.parts
        blocks = [found.headline, *(each for section in found.sections for each in section.shown)]
        drawn = [each.draw() if isinstance(each, Chart) else each for each in blocks]
        return repr([found.answers, drawn, report.findings])

    assert shown("early", 0.001) == shown("late", 1e9)


def test_a_cut_shows_fate_memory_and_stall_even_when_the_guest_is_lost(tmp_path):
    lost = move(None, {"guest_fate": "lost", "memory_verified": None}, tunnel=TLS, fault="cut")
    found = part(tmp_path, [*everything(), lost.model_copy(update={"outcome": Outcome.FAILED})])
    assert table(found, "After the cut").groups["precopy"] == [
        [SSH, "ran on at the source", "intact", "20.0", "100"],
        [TLS, "was LOST", "unknown", "–", "100"],
    ]
    assert found.answers["When the tunnel was cut"][1] == (
        "In post-copy, the guest was recovered. Its memory afterwards: intact. "
        "The longest downtime observed was 2,500 ms."
    )


def test_a_limit_comes_with_its_bracket_or_as_a_lower_bound(tmp_path):
    steps = [{"dirty_rate_bytes_per_s": rate, "outcome": "completed"} for rate in (None, 40 * MIB)]
    found = part(tmp_path, [search(90, None), search(40, 44, tunnel=SSH)], Series(steps=steps))
    assert (
        found.answers["Dirty limit (MiB/s)"][1] == f"no tunnel ≥ 90.0; {SSH} 42.0 (40.0 to 44.0)."
    )
    assert found.answers["No exact limit"] == ["no tunnel: there is no limit to find."]
    assert [row[0] for row in table(found, "Each migration").groups[SSH]] == ["unlimited", "40.0"]


def test_a_tunnel_keeps_its_colour_from_migration_to_convergence(tmp_path):
    records = [*operations.untuned(), search(40, 44, tunnel=TLS)]
    report = compose.report(sources.read([operations.folder(tmp_path, records)]))
    costs, limits = (each.headline.draw().plots[0].traces for each in report.parts)
    _, ssh, tls = (trace.stroke.colour for trace in costs)
    assert limits[-1].stroke.colour == tls != ssh


def test_an_export_loads_back_to_the_same_answers_and_tables(tmp_path):
    records = [*everything(), search(90, None), search(40, 44, tunnel=SSH)]
    run = sources.read([operations.folder(tmp_path / "run", records)])
    with (sheet := tmp_path / "run.csv").open("w") as out:
        export.write_csv(load(run.runs[0].folder.path), out)
    before, after = (compose.report(each).parts for each in (run, sources.read([sheet])))
    assert [(each.answers, each.brief) for each in after] == [
        (each.answers, each.brief) for each in before
    ]


def test_the_markdown_has_the_new_tables(tmp_path):
    page = analysis.report(operations.folder(tmp_path, everything()), out=tmp_path)
    text = page.with_suffix(".md").read_text()
    for title in ("Each setting's", "Each transport's", "Drain by", "After the cut", "Audit of"):
        assert f"### {title}" in text


def test_unlimited_is_a_level_to_name_and_never_a_wildcard(tmp_path):
    (sheet := tmp_path / "a.csv").write_text(
        "tunnel,link,total_time_s\nnone,unlimited,1\nnone,1Gbit,4\nrelay,unlimited,2\n"
    )
    read = sources.read([sheet]).trials
    (slower,) = compare(read, "link", "unlimited")
    assert slower.ratio.estimate.value == pytest.approx(4)
    assert compare(read, "link", "1Gbit")[0].subject == "unlimited link"
    with pytest.raises(InputError, match="differ in link_mbit_s"):
        compare(trials([move(1.0), move(1.0, tunnel=SSH, link_mbit_s=None)]), "tunnel", "none")


def test_a_null_dirty_rate_is_unlimited_only_where_the_guest_writes(tmp_path):
    records = [move(1.0), move(1.0, dirty_rate_bytes_per_s=MIB), move(1.0, workload="idle")]
    names = [row[0] for row in part(tmp_path, records).cells.groups[""]]
    assert names == ["idle", "memory-write, unlimited dirtying", "memory-write, dirtying 1MiB/s"]


def test_a_cell_is_named_as_tuned_though_its_tunnel_implies_it(tmp_path):
    slow = move(2.0, {"downtime_observed_ms": 900.0}, tunnel=SSH, channels=2)
    (felt,) = part(tmp_path, [move(1.0), slow]).answers["What a client felt"]
    assert felt.endswith(f"900 ms through {SSH}. The worst was on 2 channels.")


def test_modes_and_drivers_pair_across_the_settings_that_they_bring():
    post = {"mode": "postcopy", "auto_converge": None, "postcopy_after_rounds": 0}
    records = [
        move(2.0, downtime_limit_ms=300),
        move(4.0, downtime_limit_ms=300, driver="libvirt"),
        move(1.0, **post, postcopy_preempt=False),
        move(2.0, **post, postcopy_preempt=True, driver="libvirt"),
    ]
    for by, base, expected in (("mode", "precopy", 0.5), ("driver", "qmp", 2)):
        (found,) = compare(trials(records), by, base, ["total_time_s"])
        assert (found.ratio.cells, found.ratio.estimate.value) == (2, pytest.approx(expected))
