"""The parts of `secmig check` that need no host."""

import subprocess

import pytest

from secmig.audit.check import targets, wording
from secmig.audit.check.targets import CheckTarget
from secmig.hosts import ssh_shell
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


def test_a_command_gets_more_input_than_a_pipe_holds():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    text = "it's $(a) 100%s\\n\n" * 20_000
    with subprocess.Popen(["sh"], **pipes) as shell:
        assert ssh_shell.ShellSession(shell, 60).run(["cat"], text).output == text


def test_a_host_that_is_slow_with_every_answer_runs_out_of_time():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["sh"], **pipes) as shell, pytest.raises(ssh_shell.HostLostError):
        connection = ssh_shell.ShellSession(shell, 0.2)
        for _ in range(13):
            connection.run(["sleep", "0.1"])
