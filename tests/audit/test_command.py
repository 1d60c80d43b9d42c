"""The operator's command: what is filed of it, and when its move has ended."""

import shlex
from types import SimpleNamespace

import pytest

from secmig.audit import move
from secmig.audit.command import redacted
from secmig.audit.observation import HostRole
from secmig.audit.vm import pause_s
from secmig.audit.watcher import PollResult
from secmig.hosts.templates import filled
from secmig.records.audit import Sighting

NAMES = ("ops@node1", "node1", "node2", "canary")


@pytest.mark.parametrize(
    "command",
    [
        "openstack --os-password s3cret server migrate",
        "openstack --os-password=s3cret server migrate",
        "openstack --os-token --s3cret",
        "sshpass -ps3cret ssh node1",
        "env OS_PASSWORD=s3cret openstack server migrate",
        "curl -H 'Authorization: Bearer s3cret' https://node1/migrate",
        "curl https://ops:s3cret@node1/migrate?token=s3cret",
        "virsh migrate canary qemu+ssh://ops:s3cret@node2/system",
        "virsh migrate canary 'qemu+ssh://node2/system?keyfile=s3cret'",
        "ssh node1 'echo s3cret | sudo -S virsh migrate'",
        """ssh node1 "virsh 's3cret" """,
        "/home/s3cret/move s3cret",
    ],
)
def test_no_secret_is_filed(command):
    assert "s3cret" not in " ".join(redacted(shlex.split(command), NAMES))


def test_a_secret_that_looks_like_a_plain_word_is_withheld_too():
    assert redacted(["nova", "--os-password", "canary"], NAMES) == ["nova", "--os-password", "…"]


def test_what_an_auditor_needs_of_the_command_is_kept():
    virsh = "virsh -c qemu:///system migrate --live --tls canary qemu+ssh://node2/system"
    for words in (["ssh", "ops@node1", virsh], ["qm", "migrate", "--migration_type=insecure"]):
        assert redacted(words, NAMES) == words


def test_only_known_places_are_filled_and_only_once():
    words = ["{to}/{from}", "{print $1}", "{other}"]
    assert filled(words, {"from": "a", "to": "{from}"}) == ("{from}/a", *words[1:])


@pytest.mark.parametrize(
    ("returns_s", "status", "busy_until_s", "arrives_s", "ended_s"),
    [
        (1, 0, 100, 100, 100),
        (1, 0, 9999, 50, 50),
        (60, 0, 20, 20, 60),
        (1, 0, 0, None, 31),
        (1, 0, 100, None, 130),
        (1, 3, 0, None, 4),
        (1, 0, 9999, None, 3600),
        (9999, None, 20, 20, 3600),
    ],
    ids=["early", "busy", "late", "nothing", "aborted", "failed", "endless", "hangs"],
)
def test_a_move_ends_when_the_vm_has_arrived_and_the_command_has_returned(
    monkeypatch, returns_s, status, busy_until_s, arrives_s, ended_s
):
    operation = SimpleNamespace(started_at=0, returned_at=None, now=0)
    operation.process = SimpleNamespace(returncode=status)

    def sleep(seconds):
        operation.now += seconds
        operation.returned_at = returns_s if operation.now >= returns_s else None

    def poll():
        arrived = arrives_s is not None and operation.now >= arrives_s
        role = HostRole.DESTINATION if arrived else HostRole.SOURCE
        return PollResult(role, moving_at=min(operation.now, busy_until_s))

    monkeypatch.setattr(move, "time", SimpleNamespace(monotonic=lambda: operation.now, sleep=sleep))
    assert move.await_end(operation, poll, move.Waits()) == pytest.approx(ended_s, abs=0.3)


@pytest.mark.parametrize("ending", [KeyboardInterrupt, SystemExit])
def test_an_interrupted_audit_says_where_the_vm_was_last_seen(caplog, ending):
    def interrupt():
        raise ending

    before, last = (Sighting(host=host, interface="", vm_address="", at="") for host in NAMES[1:3])
    watcher = SimpleNamespace(begin=list, poll=interrupt, locate=interrupt, last_sighting=last)
    site = move.MigrationJob("canary", None, None, ("sleep", "60"))
    ready = move.PreparedMigration(site, None, watcher, [], before)
    for step in (ready.run_command, lambda: ready.conclude(None)):
        caplog.clear()
        with pytest.raises(ending):
            step()
        assert "may go on" in caplog.text and "last seen on node2" in caplog.text


def test_requests_keep_a_slow_vm_mostly_idle_and_a_stall_does_not_slow_them():
    assert pause_s([0.0004, 0.0005]) == 0.01
    assert pause_s([0.05, 0.06, 12.0]) == 0.5
    assert pause_s([3.0]) == 1
