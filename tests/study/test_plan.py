import pytest

from secmig.cli.studies import load_plan
from secmig.records.columns import Role, describe
from secmig.study.file import read_study, shipped_studies
from secmig.study.plan import make_plan
from secmig.study.preflight import warnings
from support.lab import plan_of, toml


def levels(plan, *columns):
    return [tuple(planned.cell[column] for column in columns) for planned in plan.cells]


def test_a_factor_that_means_nothing_to_a_cell_is_null_and_does_not_multiply_it():
    plan = plan_of(toml({"workload": ["memory-read", "netperf-in"], "working_set": ["1M", "2M"]}))
    assert levels(plan, "workload", "working_set_bytes") == [
        ("memory-read", 1 << 20),
        ("memory-read", 2 << 20),
        ("netperf-in", None),
    ]


def test_an_exclusion_spares_the_cells_to_which_its_factor_means_nothing():
    plan = plan_of(toml({"workload": ["memory-read", "idle"]}, '[[exclude]]\nworking_set = "16M"'))
    assert levels(plan, "workload") == [("idle",)]


def test_an_exclusion_that_drops_nothing_gets_a_warning():
    rules = '[[exclude]]\ntunnel = "relay"\n[[exclude]]\ntunnel = "ssh:3des-cbc"'
    plan = plan_of(toml({"tunnel": ["none", "relay"]}, rules))
    assert warnings(plan) == ["Exclude 2 matches no cell."]


def test_an_inclusion_adds_cells_over_the_matrix():
    plan = plan_of(toml({"link": "100Mbit"}, '[[include]]\ntunnel = ["relay", "none"]'))
    assert levels(plan, "tunnel", "link_mbit_s") == [("none", 100), ("relay", 100)]


XEN = {"hypervisor": "xen", "route": "nested->nested"}


@pytest.mark.parametrize(
    ("matrix", "reason"),
    [
        ({"tunnel": "stunnel:3des-cbc"}, "without 3DES"),
        ({"tunnel": "ssh:null"}, "no null cipher"),
        ({"tunnel": "tls:aes128-ctr"}, "CTR"),
        ({"tunnel": "libvirt:default"}, "needs driver"),
        (
            {"tunnel": "libvirt:default", "driver": "libvirt", "mode": "postcopy"},
            "refuses post-copy",
        ),
        ({"tunnel": "tls:aes128-gcm", "driver": "libvirt"}, "cannot choose"),
        ({"hypervisor": "xen"}, "cannot be a Xen dom0"),
        (XEN | {"mode": "postcopy"}, "no post-copy"),
        (XEN | {"tunnel": "tls:default"}, "does not migrate over"),
    ],
)
def test_what_cannot_run_keeps_its_cell_and_says_why(matrix, reason):
    (planned,) = plan_of(toml(matrix)).cells
    assert reason in planned.unsupported
    assert planned.cell["tunnel"] == matrix.get("tunnel", "none")


def test_xen_takes_xl_and_no_downtime_limit():
    plan = plan_of(toml(XEN | {"driver": ["qmp", "libvirt"], "downtime_limit": ["30ms", "1s"]}))
    assert levels(plan, "driver", "downtime_limit_ms") == [("xl", None)]


def test_the_seed_fixes_an_order_that_differs_between_repeats():
    def order(seed):
        plan = plan_of(toml({"vcpus": list(range(1, 9))}, seed=seed, repeats=2))
        return [trial.planned.cell["vcpus"] for trial in plan.trials]

    first, second = order(1)[:8], order(1)[8:]
    assert order(1) == order(1) != order(2)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(1, 9))


def test_shards_hold_every_trial_once():
    study = read_study("migrate-matrix")
    names = [trial.name for k in (1, 2, 3, 4) for trial in make_plan(study, (k, 4)).trials]
    assert sorted(names) == sorted({trial.name for trial in make_plan(study).trials})


@pytest.mark.parametrize("name", shipped_studies())
def test_each_shipped_study_plans_columns_that_the_analysis_knows(name):
    plan = make_plan(read_study(name))
    assert plan.runnable
    assert plan.idle_excludes == []
    assert [
        column for column in plan.cells[0].cell if describe(column).role is not Role.FACTOR
    ] == []


def test_a_long_or_large_study_gets_a_warning():
    assert "will take about" in warnings(make_plan(read_study("hu-migration")))[0]
    assert warnings(make_plan(read_study("smoke"))) == []


SSH_HOSTS = '[hosts.a]\nssh = "ops@a"\n[hosts.b]\nssh = "ops@b"\n'


@pytest.mark.parametrize(
    ("levels", "working_set_mib"),
    [
        ({}, 72),
        ({"link": "100Mbit"}, 16),
        ({"link": "10Gbit", "memory": "4GiB"}, 716),
        ({"working_set": "8MiB"}, 8),
    ],
)
def test_a_search_gets_a_working_set_that_outlasts_the_downtime_limit(levels, working_set_mib):
    (planned,) = plan_of(toml(levels, kind="convergence")).cells
    assert planned.cell["working_set_bytes"] == working_set_mib << 20


@pytest.mark.parametrize("kind", ["migration", "convergence"])
def test_ssh_hosts_have_no_cap_by_default_and_the_lab_has_one_gigabit(kind):
    plan = plan_of(toml({"route": ["a->b", "fast->slow"]}, SSH_HOSTS, kind=kind))
    assert levels(plan, "route", "link_mbit_s") == [("a->b", None), ("fast->slow", 1000)]
    assert warnings(plan) == []


def test_a_cap_that_the_study_sets_on_ssh_hosts_is_kept_with_a_warning():
    plan = plan_of(toml({"route": "a->b"}, SSH_HOSTS + '[[include]]\nlink = "1Gbit"'))
    assert levels(plan, "link_mbit_s") == [(None,), (1000,)]
    assert ["`link`" in warning for warning in warnings(plan)] == [True]


def test_a_host_named_on_the_command_line_has_no_cap_by_default(tmp_path):
    (path := tmp_path / "study.toml").write_text(toml({"route": "a->a"}, '[hosts.a]\ncpu = "50%"'))
    assert levels(load_plan(str(path), None, "1/1", ["a=ops@a"]), "link_mbit_s") == [(None,)]


def test_the_estimate_counts_boots_and_audits_once_for_each_cell():
    one, two, five = (plan_of(toml({}, repeats=repeats)).expected_s for repeats in (1, 2, 5))
    assert one > two - one == pytest.approx((five - one) / 4)


def shard_of_each_cell(text, count):
    study = plan_of(text).study
    plans = {k: make_plan(study, (k, count)) for k in range(1, count + 1)}
    return {(trial.planned.cell, k) for k, plan in plans.items() for trial in plan.trials}


@pytest.mark.parametrize(
    ("kind", "compared", "other"),
    [
        ("migration", {"tunnel": ["none", "relay"], "fault": ["none", "cut"]}, "vcpus"),
        ("migration", {"channels": [1, 2], "concurrent": [1, 2]}, "vcpus"),
        ("migration", {"hypervisor": ["xen", "kvm"], "route": "nested->nested"}, "vcpus"),
        ("convergence", {"tunnel": ["none", "tls:default"]}, "vcpus"),
        ("rpc", {"hypervisor": ["native", "tcg"], "algorithm": ["aes", "rsa"]}, "clients"),
        ("platform", {"hypervisor": ["native", "tcg", "kvm"]}, "digits"),
    ],
)
def test_shards_are_even_and_keep_a_cell_with_its_baseline(kind, compared, other):
    placed = shard_of_each_cell(toml(compared | {other: [1, 2, 3, 4, 5, 6]}, kind=kind), 3)
    homes = {(cell[other], shard) for cell, shard in placed}
    assert sorted(shard for _, shard in homes) == [1, 1, 2, 2, 3, 3]


def test_a_cipher_stays_with_the_plain_copy_and_the_host():
    matrix = {"hypervisor": ["native", "tcg"], "algorithm": ["none", "aes", "rsa", "twofish"]}
    placed = shard_of_each_cell(toml(matrix | {"size": ["4K", "8K"]}, kind="crypto"), 2)
    assert sorted(k for _, k in {(cell["size_bytes"], k) for cell, k in placed}) == [1, 2]


def test_small_groups_make_up_for_a_large_one():
    tunnels = ["none", "relay", "ssh:default", "tls:default"]
    text = toml({"tunnel": tunnels}, '[[include]]\ntunnel = "none"\nvcpus = [2, 3, 4, 5]')
    assert sorted(shard for _, shard in shard_of_each_cell(text, 2)) == [1] * 4 + [2] * 4
