"""Planning a study of the operator's own VM."""

import pytest

from secmig.records.errors import InputError
from secmig.study.design import departures
from support.lab import plan_of, secmig, toml

HOSTS = "".join(f'[hosts.{name}]\nssh = "ops@{name}"\n' for name in ("canary", "a", "b"))
COMMANDS = '[commands]\nTLS = ["move", "--from={from}", "{to_name}", "{other}"]\n'


def text(commands=COMMANDS, kind="migration", **levels):
    matrix = {"guest": "canary", "route": "a->b", "tunnel": "command:tls"} | levels
    return toml({key: each for key, each in matrix.items() if each}, commands + HOSTS, kind=kind)


def test_plan_shows_each_command_and_runs_none(tmp_path):
    ran = tmp_path / "ran by {to}"
    (study := tmp_path / "study.toml").write_text(text(f'[commands]\ntls = ["touch", "{ran}"]\n'))
    shown = secmig("plan", study).stdout
    assert f"command:tls, there: touch '{tmp_path}/ran by ops@b'" in shown
    assert f"command:tls, back: touch '{tmp_path}/ran by ops@a'" in shown
    assert list(tmp_path.iterdir()) == [study]


def test_the_ends_swap_and_the_platforms_own_factors_do_not_multiply():
    (planned,) = plan_of(text(mode=["precopy", "postcopy"], channels=[1, 2])).cells
    assert planned.needs.commands == (
        ("move", "--from=ops@a", "b", "{other}"),
        ("move", "--from=ops@b", "a", "{other}"),
    )
    assert (planned.levels["mode"], planned.levels["driver"]) == (None, "command")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tunnel": "command:tsl"}, "did you mean 'tls'"),
        ({"tunnel": "none"}, "only by a command of yours"),
        ({"guest": None}, "name it with `guest`"),
        ({"guest": None, "kind": "convergence"}, "in a migration study"),
        ({"route": "a->fast"}, "fast has none"),
        ({"route": ["a->b", "b->a"]}, "start on the same host"),
        ({"disk": "1GiB"}, "secmig's own guests"),
        ({"route": "a->a"}, "three different hosts"),
        ({"commands": '[commands]\ntls = "virsh migrate"\n'}, "a list of words"),
        ({"commands": ""}, "no such table"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        plan_of(text(**changes))


@pytest.mark.parametrize(
    ("asked", "workload"),
    [
        ({}, "idle"),
        ({"workload": "memory-write"}, "memory-write"),
        ({"dirty_rate": "1MiB/s"}, "memory-write"),
        ({"working_set": "2MiB"}, "memory-write"),
    ],
)
def test_the_vm_gets_load_only_if_the_study_asks_for_some(asked, workload):
    assert plan_of(text(**asked)).cells[0].levels["workload"] == workload


def test_a_load_that_needs_secmigs_own_guest_is_unsupported():
    assert "its own guests" in plan_of(text(workload="kernbench")).cells[0].unsupported


def test_a_run_may_gain_a_command_and_may_not_change_one():
    earlier = plan_of(text()).design
    gained, changed = (
        plan_of(text(COMMANDS + 'new = ["x"]\n')),
        plan_of(text(COMMANDS.replace("move", "x"))),
    )
    assert departures(earlier, gained.design, gained.study) == []
    assert departures(earlier, changed.design, changed.study) == ["the command tls has changed"]
