"""The parts of `secmig check` that need no host."""

import os

import pytest

from secmig.audit.check import targets, wording
from secmig.audit.check.targets import CheckTarget
from secmig.hosts.profiles import SshProfile
from secmig.hosts.ssh import HostLostError, shell_session
from secmig.records.errors import InputError
from support.source import SOURCES


def listed(folder, content):
    (file := folder / "hosts.txt").write_bytes(content)
    return targets.gather([], file)


def test_a_hosts_file_may_come_from_windows_and_have_comments(tmp_path):
    text = (
        "\ufeff# rack 1\r\n ops@node1 \r\n\r\nssh://[::1]:22\t# new\r\nn3 = 10.0.0.3\r\nops@node1"
    )
    assert listed(tmp_path, text.encode()) == [
        CheckTarget("ops@node1"),
        CheckTarget("ssh://[::1]:22"),
        CheckTarget("n3", "10.0.0.3"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a\n-oProxyCommand=true", "line 2"),
        (b"a b", "line 1"),
        (b"a,b", "line 1"),
        (b"[computes]", "line 1"),
        (b"a=10.0.0.1\na=10.0.0.2", "twice"),
        (b"# none", "names no host"),
        ("a".encode("utf-16"), "UTF-8"),
        (b"a\n" * 600_000, "1 MiB"),
        (b"".join(b"n%d\n" % number for number in range(1001)), "1,000"),
    ],
    ids=lambda value: value[:12],
)
def test_a_hosts_file_that_is_not_a_list_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        listed(tmp_path, content)


def test_every_finding_that_is_worded_can_be_made():
    source = "".join(path.read_text() for path in SOURCES)
    assert [name for name in wording.catalogue() if f'"{name}"' not in source] == []


@pytest.fixture
def session(tmp_path, monkeypatch):
    """Opens a session in which a local script takes the place of ssh."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def opened(timeout_s, script='for last; do :; done; exec sh -c "$last"'):
        (tmp_path / "ssh").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "ssh").chmod(0o755)
        return shell_session(SshProfile("node1", None), timeout_s)

    return opened


def test_a_command_gets_more_input_than_a_socket_holds(session):
    text = "it's $(a) 100%s\\n\n" * 40_000
    with session(60) as shell:
        assert shell.run(["cat"], text).output == text


def test_a_host_that_is_slow_with_every_answer_runs_out_of_time(session):
    with pytest.raises(HostLostError, match="within"), session(0.2) as shell:
        for _ in range(13):
            shell.run(["sleep", "0.1"])


@pytest.mark.parametrize(
    ("script", "timeout_s", "cause"),
    [
        ("echo Permission denied >&2", 60, "^Permission denied$"),
        ("sleep 0.1; echo Permission denied >&2", 60, "^Permission denied$"),
        ("read -r line", 60, "closed"),
        ("exec sleep 60", 0.1, "answer within 0.1 s"),
        ("exec yes", 60, "4 MiB"),
    ],
)
def test_a_failed_login_names_its_cause(session, script, timeout_s, cause):
    with pytest.raises(HostLostError, match=cause), session(timeout_s, script):
        pass
