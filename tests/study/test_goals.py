"""Runs that repeat their cells until they are decided: precision, budget and the gate."""

import dataclasses
import json
import random
import shlex
from collections import Counter

import pytest
from typer.testing import CliRunner

from secmig import analysis
from secmig.analysis.load.sources import read
from secmig.analysis.stats import claims, evidence, questions
from secmig.analysis.stats.cells import prepared
from secmig.analysis.stats.derived import with_derived
from secmig.analysis.stats.intervals import LOOKS
from secmig.analysis.stats.papers import PAPERS
from secmig.cli.main import app
from secmig.cli.studies import load_plan
from secmig.records.errors import InputError, MachineError
from secmig.study import software
from support.lab import toml

SSH, TLS, DES = "ssh:aes128-gcm", "tls:aes256-gcm", "ssh:3des-cbc"
BUILDS = toml({"tunnel": TLS, "qemu": ["default", "sid"]}, kind="throughput")
GATE = {"by": "qemu", "baseline": "default", "fail_over": "10%"}


def timed(times, factor="tunnel", metric="total_time_s", drift=0.0):
    """Each level has its time and its noise, or else the figures of each of its trials."""
    chance, ran = random.Random(1), Counter()

    def measure(trial):
        level = trial.planned.cell[factor]
        ran[level] += 1
        if callable(times[level]):
            return times[level](ran[level])
        time_s, noise = times[level]
        return {metric: time_s * chance.lognormvariate(drift * ran.total(), noise)}

    return measure


def repeats(done, factor="tunnel"):
    return Counter(row[factor] for row in done.folder.rows())


def cost(done, level, by="tunnel", baseline="none"):
    table = analysis.compare(analysis.load(done.folder.path), by, baseline, ["total_time_s"])
    return table.set_index("level").loc[level]


def stopped(_):
    return {"outcome": "not-converged", "total_time_s": 20.0}


def offered(done):
    return shlex.split(done.said.splitlines()[-1])


def test_the_time_goes_to_the_ratio_that_is_open(run):
    times = {"none": (1, 0.005), TLS: (1.1, 0.005), SSH: (1.3, 0.06), DES: (9, 0.1)}
    done = run(
        toml({"tunnel": [*times, "relay"]}),
        measure=timed(times | {"relay": stopped}),
        precision="5%",
    )
    sizes = repeats(done)
    assert (done.status, sizes[TLS], sizes["relay"]) == (0, 4, 2)
    assert sizes[DES] <= 3 < 6 < sizes[SSH] <= sizes["none"]
    assert sizes[SSH] in LOOKS
    for level in (TLS, SSH):
        found = cost(done, level)
        assert found.low < times[level][0] < found.high <= 1.05 * found.ratio
    assert [trial.brief for trial in done.ran] == [trial.repeat > 1 for trial in done.ran]
    assert read([done.folder.path]).short == []
    assert run(toml({"tunnel": [*times, "relay"]}), precision="5%").ran == []


def test_a_ratio_is_taken_between_trials_that_ran_side_by_side(run):
    times = {"none": (1, 0.002), TLS: (1.1, 0.002), SSH: (1.3, 0.1)}
    done = run(toml({"tunnel": list(times)}, precision="5%"), measure=timed(times, drift=0.005))
    assert repeats(done)["none"] > 3 * repeats(done)[TLS]
    assert cost(done, TLS).ratio == pytest.approx(1.1, rel=0.015)


@pytest.mark.parametrize(
    ("kind", "matrix", "metric"),
    [
        ("crypto", {"hypervisor": ["tcg", "native"]}, "encrypt_time_s"),
        ("crypto", {"algorithm": ["aes", "des"]}, "encrypt_time_s"),
        ("disk", {"storage": ["plain", "dm-crypt"]}, "iops"),
        ("rpc", {"clients": [1, 2]}, "overall_ms"),
        ("platform", {"benchmark": ["pi"], "vcpus": [1, 2]}, "pi_time_s"),
        ("convergence", {"tunnel": ["none", TLS]}, "dirty_limit_bytes_per_s"),
        ("throughput", {"tunnel": [SSH, TLS]}, "total_time_s"),
    ],
)
def test_every_kind_repeats_until_its_ratio_or_its_own_mean_is_decided(run, kind, matrix, metric):
    factor = list(matrix)[-1]
    for noise, out in ((0.004, "quiet"), (0.05, "noisy")):
        measure = timed(dict.fromkeys(matrix[factor], (1, noise)), factor, metric)
        sizes = repeats(run(toml(matrix, kind=kind), out, measure=measure, precision="5"), factor)
        assert (max(sizes.values()) == 4) is (out == "quiet")
        assert len(sizes) == 2 and {*sizes.values()} <= {*LOOKS}


def test_a_run_that_ends_at_its_budget_is_finished_and_the_offered_budget_decides_it(run):
    text, times = toml({"tunnel": ["none", SSH]}), {"none": (1, 0.01), SSH: (1, 0.06)}
    done = run(text, measure=timed(times), budget="40s")
    assert (done.status, read([done.folder.path]).short) == (0, [])
    assert 30 < done.folder.spent_s() <= 41
    assert run(text, budget="40s").ran == []
    page = analysis.report(done.folder.path, out=done.folder.path / "report.html")
    assert f"| {SSH} | 6 |" in page.with_suffix(".md").read_text().partition("Still open")[2]
    words = offered(done)
    more = run(text, measure=timed(times), budget=words[words.index("--budget") + 1])
    assert cost(more, SSH).high <= 1.05 * cost(more, SSH).ratio
    assert len({row["trial"] for row in more.folder.rows()}) == len(done.ran) + len(more.ran)


def test_every_cell_runs_once_however_small_the_budget(run):
    times = dict.fromkeys(["none", SSH, TLS], (1, 0.01))
    assert repeats(
        run(toml({"tunnel": list(times)}), measure=timed(times), budget="1s")
    ) == dict.fromkeys(times, 1)


def test_a_run_that_is_stopped_says_so_and_resumes(run, capsys, tmp_path):
    def interrupt(number):
        if number == 3:
            raise KeyboardInterrupt
        return {"total_time_s": 1.0}

    text, times = toml({"tunnel": ["none", SSH]}, precision="5%"), {"none": (1, 0.004)}
    with pytest.raises(KeyboardInterrupt):
        run(text, measure=timed(times | {SSH: interrupt}))
    said, ((_, held, _),) = capsys.readouterr().err, read([tmp_path / "out"]).short
    assert f"{held} trials saved" in said
    assert shlex.split(said.splitlines()[-1])[-4:] == [
        "--precision",
        "5%",
        "--out",
        str(tmp_path / "out"),
    ]
    done = run(text, measure=timed(times | {SSH: (1, 0.004)}))
    assert (cost(done, SSH).pairs, read([done.folder.path]).short) == (4, [])


def test_shards_decide_their_own_cells(run):
    text = toml({"tunnel": ["none", SSH], "mode": ["precopy", "postcopy"]}, precision="5%")
    times = dict.fromkeys(["none", SSH], (1, 0.004))
    parts = [run(text, f"{k}", measure=timed(times), shard=f"{k}/2") for k in (1, 2)]
    assert sorted(tuple(repeats(part, "mode").items()) for part in parts) == [
        (("postcopy", 8),),
        (("precopy", 8),),
    ]


def test_a_failed_repeat_is_retried_and_a_cell_that_always_fails_is_left(run):
    def second_fails(number):
        return {"outcome": "failed"} if number == 2 else {"total_time_s": 1.0}

    times = {"none": (1, 0.004), SSH: second_fails, TLS: lambda _: {"outcome": "failed"}}
    text = toml({"tunnel": list(times)}, precision="5%")
    done = run(text, measure=timed(times))
    assert (done.status, repeats(done)[TLS], offered(done)[-1]) == (1, 2, "--retry")
    again = run(text, measure=timed(dict.fromkeys(times, (1, 0.004))), retry=True, strict=True)
    assert again.status == 0


def test_repeats_alone_are_fixed_whatever_the_study_asks():
    assert load_plan("migrate-matrix").study.goal.precision_pct == 5
    fixed = load_plan("migrate-matrix", repeats=2)
    assert (fixed.study.goal, len(fixed.trials)) == (None, 120)
    assert len(load_plan("throughput", precision="5%").trials) == len(load_plan("throughput").cells)


@pytest.mark.parametrize(
    ("new", "options", "status"),
    [
        ((1, 0.03), {}, 0),
        ((0.5, 0.1), {}, 0),
        ((1.2, 0.03), {}, 1),
        ((1.08, 0.1), {"budget": "40s"}, 125),
        (lambda _: {"outcome": "failed"}, {}, 1),
        (stopped, {}, 1),
        (lambda _: {"total_time_s": 1.0, "plaintext_seen": True}, {}, 1),
        (lambda _: {"total_time_s": 1.0, "plaintext_seen": None}, {}, 1),
        (lambda n: stopped(n) if n == 2 else {"total_time_s": 1.0}, {"budget": "2min"}, 125),
    ],
)
def test_the_gate_gives_the_status_that_bisect_needs_and_compare_agrees(run, new, options, status):
    done = run(BUILDS, measure=timed({"default": (1, 0.03), "sid": new}, "qemu"), **GATE | options)
    assert done.status == status
    assert len(done.ran) <= 40
    words = [
        "--by",
        "qemu",
        "--baseline",
        "default",
        "--fail-over",
        "10%",
        "--metric",
        "total_time",
    ]
    compared = CliRunner().invoke(app, ["compare", str(done.folder.path), *words])
    verdict = {0: "gate passed", 1: "gate failed", 125: "gate undecided"}[status]
    assert compared.stderr.splitlines()[-1].startswith(verdict)
    page = analysis.report(done.folder.path, out=done.folder.path / "report.html")
    assert verdict in page.with_suffix(".md").read_text()


@pytest.mark.parametrize(
    "old", [lambda _: {"outcome": "failed"}, lambda _: {"outcome": "unsupported"}]
)
def test_a_gate_with_no_baseline_is_undecided(run, old):
    assert (
        run(BUILDS, measure=timed({"default": old, "sid": (1, 0.01)}, "qemu"), **GATE).status == 125
    )


def test_a_gate_on_the_clients_figures_keeps_the_whole_windows(run):
    text = toml({"qemu": ["default", "sid"]})
    measure = timed(dict.fromkeys(["default", "sid"], (9, 0.01)), "qemu", "workload_during_per_s")
    done = run(text, measure=measure, metric=["workload_during"], **GATE)
    assert (done.status, {trial.brief for trial in done.ran}) == (0, {False})


def test_a_build_that_does_not_start_is_skipped_by_a_gate_and_stops_a_study(run, monkeypatch):
    def survey(plan, rig):
        raise MachineError("it does not start")

    monkeypatch.setattr(software, "survey", survey)
    assert run(BUILDS, **GATE).status == 125
    with pytest.raises(MachineError):
        run(BUILDS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "qemu"}, "together"),
        (GATE | {"baseline": "forky"}, "forky"),
        (GATE | {"by": "tunel"}, "did you mean 'tunnel'"),
        (GATE | {"by": "tunnel", "baseline": TLS}, "nothing to compare"),
        (GATE | {"metric": ["iops"]}, "iops"),
        (
            {
                "by": "size",
                "baseline": "1GiB",
                "fail_over": "5",
                "changes": ["size=1GiB,2GiB"],
                "shard": "1/2",
            },
            "shard",
        ),
        ({"precision": "0%"}, "--precision"),
        ({"budget": "10"}, "--budget"),
        ({"changes": ["tunnel"]}, "--set"),
        ({"changes": ["qemu=stretch"]}, "path of a build"),
        ({"changes": ["qemu=sid->default->sid"]}, "one build nor two"),
    ],
)
def test_a_goal_that_cannot_be_met_is_refused_before_anything_is_made(
    run, tmp_path, options, cause
):
    with pytest.raises(InputError, match=cause):
        run(BUILDS, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [{"repeats": 2}, GATE])
def test_a_resume_with_other_software_is_refused_and_changes_nothing(run, options):
    measure = timed(dict.fromkeys(["default", "sid"], (1, 0.01)), "qemu")
    first = {"QEMU sid": "11.1.3", "openssl in the host-root image": "3.5.1"}
    folder = run(BUILDS, measure=measure, installed=first, repeats=1, **GATE).folder
    before = {path: path.read_bytes() for path in folder.path.glob("*.*")}
    for name in first:
        with pytest.raises(InputError, match=f"{name} was {first[name]} and is now 12"):
            run(
                BUILDS,
                installed=first | {name: "12"},
                **options | {"repeats": 9 if "repeats" in options else None},
            )
    assert {path: path.read_bytes() for path in folder.path.glob("*.*")} == before
    assert run(BUILDS, measure=measure, installed=first | {"socat": "1"}, repeats=9).ran


def test_set_replaces_a_factors_levels_throughout(tmp_path, monkeypatch):
    (tmp_path / "tree/build").mkdir(parents=True)
    (program := tmp_path / "tree/build/qemu-system-x86_64").touch()
    monkeypatch.chdir(tmp_path)
    changes = ["Tunnel=none, relay", "cpu-model=EPYC,+vaes,-avx,host", "qemu=tree->SID,default"]
    words = [word for change in changes for word in ("--set", change)]
    cells = json.loads(
        CliRunner().invoke(app, ["plan", "migrate-matrix", "--json", *words]).stdout
    )["cells"]
    assert {name: {cell[name] for cell in cells} for name in ("tunnel", "cpu_model", "qemu")} == {
        "tunnel": {"none", "relay"},
        "cpu_model": {"EPYC,+vaes,-avx", "host"},
        "qemu": {f"{program}->sid", "default"},
    }


@pytest.mark.parametrize("change", ["route=nested->nested", "driver=libvirt"])
def test_another_build_needs_a_lab_host_and_qmp(change):
    plan = load_plan("smoke", changes=["tunnel=none", "mode=precopy", "qemu=default,sid", change])
    assert [bool(planned.unsupported) for planned in plan.cells] == [False, True]


@pytest.mark.parametrize(
    ("emulated", "tunnel", "options", "step"),
    [
        (False, TLS, {}, "advise"),
        (True, TLS, {}, "--precision"),
        (True, TLS, {"repeats": 2}, "throughput"),
        (False, "relay", {}, "--precision"),
    ],
)
def test_a_run_ends_with_a_step_that_suits_its_data(run, emulated, tunnel, options, step):
    figures = {"total_time_s": 1.0, "bytes_sent": 10**8, "emulated": emulated}
    done = run(toml({"tunnel": ["none", tunnel]}, repeats=1), measure=lambda _: figures, **options)
    assert step in offered(done)
    assert ("advise" in done.said) is (step == "advise")


def steady(**figures):
    return lambda _: {"total_time_s": 1.0} | figures


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        (steady(outcome="failed"), steady(outcome="failed"), {}),
        (steady(outcome="failed"), steady(total_time_s=50.0), {"strict": True}),
        (steady(outcome="unsupported"), steady(outcome="unsupported"), {}),
        (steady(plaintext_seen=None), steady(plaintext_seen=None), {}),
        (steady(outcome="failed", memory_verified=False), steady(), {}),
        (steady(), steady(), {"metric": ["total_time,cpu_per_gib"]}),
        (steady(), steady(), {"budget": "25s"}),
    ],
)
def test_a_gate_that_lacks_evidence_in_one_cell_is_undecided(run, old, new, options):
    def measure(trial):
        cell = trial.planned.cell
        own = steady() if cell["tunnel"] == "none" else {"default": old, "sid": new}[cell["qemu"]]
        return {"cpu_per_gib_s": None} | own(0)

    assert (
        run(BUILDS, measure=measure, changes=[f"tunnel=none,{TLS}"], **GATE | options).status == 125
    )


def test_a_gate_does_not_pair_trials_from_before_a_resume(run):
    run(BUILDS, measure=steady(total_time_s=1.2), changes=["qemu=default"], repeats=4)
    measure = timed({"default": (1, 0.005), "sid": (1.2, 0.005)}, "qemu")
    done = run(BUILDS, measure=measure, repeats=4, **GATE)
    assert (done.status, cost(done, "sid", "qemu", "default").ratio) == (
        1,
        pytest.approx(1.2, rel=0.01),
    )


@pytest.mark.parametrize(("options", "status"), [({"precision": "5%"}, 0), (GATE, 125)])
def test_a_cell_that_can_no_longer_run_is_left(run, options, status):
    def later_unsupported(number):
        return {"outcome": "unsupported"} if number > 1 else {"total_time_s": 1.0}

    done = run(
        BUILDS, measure=timed({"default": steady(), "sid": later_unsupported}, "qemu"), **options
    )
    assert (repeats(done, "qemu")["sid"], done.status) == (2, status)


def test_the_run_decides_the_cost_that_the_report_shows(run):
    chance = random.Random(1)

    def measure(trial):
        noisy = (trial.planned.cell["tunnel"], trial.planned.cell["channels"]) == ("none", 2)
        return {"total_time_s": chance.lognormvariate(0, 0.06 if noisy else 0.004)}

    text = toml({"tunnel": ["none", TLS], "channels": [1, 2]}, kind="throughput", precision="5%")
    trials = analysis.load(run(text, measure=measure).folder.path)
    costs = analysis.compare(trials, "tunnel", "none", ["total_time_s"], ["channels"])
    assert (costs["high"] <= 1.05 * costs["ratio"]).tolist() == [True, True]


def test_a_gate_is_refused_where_the_plan_cannot_run_the_level(run):
    with pytest.raises(InputError, match="nested is not one"):
        run(BUILDS, changes=["route=fast->fast,nested->nested"], **GATE)


def test_a_papers_study_spends_its_time_on_the_findings_that_are_open(run, monkeypatch):
    """Total times are steady here, so only the noisy count of faults can keep a cell going."""
    monkeypatch.setattr(questions, "PAPERS", [dataclasses.replace(PAPERS[0], study="study")])
    chance, routes = random.Random(1), ["fast->fast", "fast->slow", "slow->fast"]
    levels = {"mode": "postcopy", "tunnel": "relay", "memory": "1GiB", "working_set": "64MiB"}
    levels["hypervisor"] = "tcg"

    def measure(trial):
        usual = 1300 if trial.planned.cell["route"] == "slow->fast" else 1000
        return {"total_time_s": 1.0, "network_faults": usual * chance.lognormvariate(0, 0.2)}

    other = '[[include]]\nworkload = "idle"'
    done = run(toml(levels | {"route": routes}, other, precision="5%"), measure=measure)
    sizes = repeats(done, "workload")
    assert sizes["idle"] == 3 * LOOKS[0] < sizes["memory-write"] < 3 * 45
    trials = with_derived(evidence.judged(prepared(analysis.load(done.folder.path))))
    assert claims.judge(PAPERS[0], trials)["network-faults"].verdict == "reproduced"
