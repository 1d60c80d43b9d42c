import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from reference import streams, synthetic
from typer.testing import CliRunner

from secmig.cli import analyse
from secmig.cli.main import app
from secmig.records.errors import InputError
from secmig.records.trial import Outcome

#: Real migrations, recorded by secmig on a busy machine.
GATE = Path(__file__).parents[1] / "fixtures" / "gate"


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def secmig(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def week(folder, **options):
    levels = {name: options.pop(name, 1) for name in ("slowdown", "repeats")}
    records = synthetic.migrations(routes=["fast->fast"], **levels)
    return synthetic.folder(folder, records, run=f"run-{folder.name}", **options)


def test_export_prints_one_array(tmp_path):
    assert len(json.loads(secmig("export", week(tmp_path), "--format", "json").stdout)) == 18


def test_compare_json_has_the_promised_keys():
    options = ["--by", "hypervisor", "--baseline", "kvm", "--per", "algorithm", "--json"]
    first = json.loads(secmig("compare", synthetic.THESIS, *options).stdout)[0]
    promised = "algorithm metric level pairs mean baseline_mean ratio_of_means ratio low high"
    assert {*promised.split(), "not_converged", "failed", "unpaired"} <= first.keys()


def test_the_compare_table_shows_stopped_trials_and_emulation(tmp_path):
    text = secmig("compare", week(tmp_path), "--by", "tunnel", "--baseline", "none").stdout
    assert "Total time (s) against no tunnel (emulated)" in text
    assert "1 stopped" in text


@pytest.mark.parametrize(("slowdown", "status"), [(1.05, 0), (1.5, 1)])
def test_the_gate_sets_the_exit_status(tmp_path, slowdown, status):
    old, new = (
        week(tmp_path / "old", repeats=3),
        week(tmp_path / "new", slowdown=slowdown, repeats=3),
    )
    result = secmig("compare", old, new, "--by", "run", "--baseline", old, "--fail-over", "10%")
    assert result.exit_code == status
    assert ("50.0% worse" in result.stderr) is bool(status)


def gate(baseline, *others, options=()):
    sources = [
        GATE / f"{name}.csv" if isinstance(name, str) else name for name in (baseline, *others)
    ]
    options = ["--by", "run", "--baseline", sources[0], "--fail-over", "10%", *options]
    return secmig("compare", *sources, *options)


def test_a_recorded_run_in_which_one_tunnel_slowed_fails_the_gate():
    result = gate("baseline", "slower", options=["--json"])
    assert result.exit_code == 1
    assert "gate failed: run slower (tls:aes256-gcm): total_time_s is 357.4% worse" in result.stderr
    assert "total_time_s ranges from 1.16 to 4.57" in result.stderr
    time = json.loads(result.stdout)[0]
    assert [round(time[key], 2) for key in ("ratio", "low", "high")] == [2.30, 1.93, 2.75]


def test_recorded_runs_on_a_saturated_machine_show_their_noise_and_say_why():
    result = gate("unchanged", "baseline", options=["--json"])
    time = json.loads(result.stdout)[0]
    assert [round(time[key], 2) for key in ("ratio", "low", "high")] == [1.57, 1.10, 2.24]
    assert "run baseline: the machine's CPUs were saturated in 10 of 10 trials" in result.stderr
    assert result.exit_code == 1
    assert "gate undecided" in result.stderr


def sheet(path, *times, outcome="completed", shared="false"):
    rows = [f"{n},{outcome},{time},{shared}" for n, time in enumerate(times, start=1)]
    path.write_text(
        "\n".join(
            ["repeat,outcome,pi_time_s,machine_shared,verified", *(f"{row},true" for row in rows)]
        )
    )
    return path


@pytest.mark.parametrize(
    ("old", "new", "outcome", "status", "last_line"),
    [
        ([1, 1.01, 1.02], [1.01, 1, 1.02], "completed", 0, "gate passed: "),
        ([1, 2, 3], [3, 1, 2], "completed", 1, "gate undecided: "),
        ([1], [1], "completed", 1, "gate undecided: 3 repeats"),
        ([1, 1], ["", ""], "unsupported", 1, "gate failed: run new: measured in the baseline"),
    ],
)
def test_only_a_gate_that_saw_everything_plainly_passes(
    tmp_path, old, new, outcome, status, last_line
):
    result = gate(
        sheet(tmp_path / "old.csv", *old), sheet(tmp_path / "new.csv", *new, outcome=outcome)
    )
    assert result.exit_code == status
    assert result.stderr.splitlines()[-1].startswith(last_line)


def test_compare_says_that_a_machine_was_shared(tmp_path):
    old, new = sheet(tmp_path / "old.csv", 1, 2), sheet(tmp_path / "new.csv", 1, 2, shared="true")
    result = secmig("compare", old, new, "--by", "run", "--baseline", "old")
    assert result.stderr == "warning: run new: another run shared the machine in 2 of 2 trials\n"


def test_a_tolerance_must_be_a_percentage(tmp_path):
    with pytest.raises(InputError, match="like 10%"):
        secmig("compare", tmp_path, "--by", "run", "--baseline", "a", "--fail-over", "lots")


def test_unlike_machines_get_a_warning_beside_clean_json(tmp_path):
    old, new = week(tmp_path / "old"), week(tmp_path / "new", cpu="Model B")
    result = secmig("compare", old, new, "--by", "run", "--baseline", "run-old", "--json")
    assert "unlike machines: Model A (2 cores); Model B (2 cores)" in result.stderr
    assert json.loads(result.stdout)[0]["level"] == "run-new"


def test_emulated_against_real_gets_a_warning(tmp_path):
    folder = synthetic.folder(tmp_path, synthetic.ciphers())
    result = secmig("compare", folder, "--by", "hypervisor", "--baseline", "native")
    assert "mixes emulated trials with real ones" in result.stderr


def test_effects_reproduce_key_generation():
    means = synthetic.REFERENCE / "rsa-setup-cell-means-2017.csv"
    result = secmig("effects", means, "--response", "key_generation", "--factors", "A,B", "--json")
    effects = [term["effect"] for term in json.loads(result.stdout)]
    assert effects == pytest.approx([0.35, 0.365, -0.01, None])


def test_effects_draw_residual_and_qq_plots(tmp_path):
    folder = synthetic.folder(tmp_path / "run", synthetic.requests())
    options = ["--response", "overall", "--factors", "clients,phase", "--log"]
    result = secmig("effects", folder, *options, "--plots", tmp_path / "fit.svg")
    assert "clients:phase" in result.stdout
    assert "Q-Q plot" in (tmp_path / "fit.svg").read_text()


def test_a_run_ends_with_a_short_summary_and_its_reports_path(tmp_path, capsys):
    analyse.conclude(synthetic.folder(tmp_path, synthetic.migrations()))
    summary, ending = capsys.readouterr()
    assert summary.count("ssh:aes128-cbc") >= 6
    assert max(map(len, summary.splitlines())) <= 80
    assert ending.startswith(f"Report: {tmp_path / 'report.html'}\n")


def test_a_plan_is_a_table_with_a_heading_for_each_factor_that_varies(tmp_path):
    (study := tmp_path / "s.toml").write_text(
        '[matrix]\ntunnel = ["none", "ssh:default"]\nlink = ["1Gbit", "unlimited"]\n'
    )
    shown = secmig("plan", study).stdout
    lines = [line.split() for line in shown.splitlines()]
    assert ["Tunnel", "Link", "time"] in lines
    assert ["ssh:default", "unlimited"] in [line[:2] for line in lines]
    assert "Channels: 1" in shown
    assert "OpenSSH's own default" in shown


def test_a_plan_calls_no_link_unlimited_where_there_is_no_link():
    assert "unlimited" not in secmig("plan", "crypto-matrix").stdout


@pytest.mark.parametrize("outcome", ["unsupported", "failed"])
@pytest.mark.parametrize(
    "records", [synthetic.migrations, synthetic.ciphers, synthetic.requests, synthetic.baselines]
)
def test_a_run_without_a_figure_still_concludes_with_its_reason(tmp_path, capsys, records, outcome):
    changes = {"outcome": Outcome(outcome), "reason": "no [/kvm] here", "emulated": None}
    empty = [
        each.model_copy(update=changes | {"metrics": dict.fromkeys(each.metrics)})
        for each in records()[:8]
    ]
    analyse.conclude(synthetic.folder(tmp_path, empty))
    assert "no [/kvm] here" in capsys.readouterr().out
    assert "no [/kvm] here" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        ({"plaintext_seen": True}, "FAILED: wire"),
        ({"memory_verified": None, "memory_reason": "it did not answer"}, "it did not answer"),
    ],
)
def test_the_short_summary_hides_no_failed_or_unknown_proof(tmp_path, capsys, metrics, said):
    analyse.conclude(
        streams.folder(tmp_path, [*streams.study(), streams.stream(metrics=metrics, repeat=2)])
    )
    assert said in " ".join(capsys.readouterr().out.split())


def test_a_run_without_trials_concludes(tmp_path):
    analyse.conclude(synthetic.folder(tmp_path, []))
    assert "No trials yet" in (tmp_path / "report.html").read_text()


def test_the_commands_import_no_analysis_until_they_run():
    heavy = "{'pandas', 'numpy', 'scipy', 'matplotlib', 'pydantic'}"
    code = f"import sys, secmig.cli.analyse; print(*{heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_rate_under_a_heading_in_gigabits_fails_the_gate_at_half_the_speed():
    options = ["--by", "run", "--baseline", "before", "--fail-over", "10%", "--json"]
    result = secmig("compare", GATE / "gate-gbit.csv", *options)
    assert (result.exit_code, json.loads(result.stdout)[0]["mean"]) == (1, pytest.approx(10e9 / 8))
    assert result.stderr.splitlines()[-1].startswith("gate failed")


def test_one_repeat_is_undecided_and_says_how_many_would_decide():
    options = ["--by", "run", "--baseline", "old", "--fail-over", "10%"]
    result = secmig("compare", GATE / "gate-one-repeat.csv", *options)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("gate undecided: 3 repeats")
    assert "pools cells that differ in tunnel" in result.stderr


def test_unrelated_runs_are_two_groups():
    options = ["--by", "compression", "--baseline", "none", "--metric", "evacuation_time", "--json"]
    (row,) = json.loads(secmig("compare", GATE / "unrelated-runs.csv", *options).stdout)
    assert (round(row["ratio"], 2), row["unpaired"], row["correlation"]) == (1.31, 0, None)


def test_an_unfinished_run_says_so_in_every_output(tmp_path):
    shutil.copytree(GATE.with_name("format-2"), run := tmp_path / "run")
    lines = (run / "trials.jsonl").read_text().splitlines(keepends=True)
    kept = [line for line in lines if json.loads(line)["factors"]["mode"] == "precopy"][:2]
    (run / "trials.jsonl").write_text("".join(kept))
    tunnel = json.loads(kept[0])["factors"]["tunnel"]
    export = secmig("export", run)
    (sheet := tmp_path / "export.csv").write_text(export.stdout)
    compare = ["compare", run, "--by", "tunnel", "--baseline", tunnel]
    effects = ["effects", run, "--response", "total_time", "--factors", "tunnel"]
    commands = [
        ["report", run],
        ["report", sheet, "--out", tmp_path / "sheet.html"],
        compare,
        effects,
    ]
    commands += [[*compare, "--json"], [*effects, "--json"]]
    outputs = [export.stderr, *(secmig(*words).stdout for words in commands)]
    files = [run / "report.html", run / "report.md", *run.glob("report-figures/*.svg")]
    assert all("2 of 6" in text for text in [*outputs, *(path.read_text() for path in files)])


def test_a_ratio_inside_the_tolerance_does_not_pass_while_its_interval_leaves_it():
    options = ["--by", "route", "--baseline", "old->old", "--fail-over", "10%"]
    result = secmig("compare", GATE / "gate-wide.csv", *options)
    assert (result.exit_code, "1.085 [0.760, 1.550]" in result.stderr) == (1, True)
    assert result.stderr.splitlines()[-1].startswith("gate undecided")
