"""The parts of `secmig check` that need no host."""

import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
from cryptography import x509

from secmig.audit.check import certificates, history, metrics, targets, wording
from secmig.audit.check.targets import CheckTarget
from secmig.platforms.reading import session
from secmig.platforms.reading.settings import HostSettings, TlsEndpoint, TlsIdentity
from secmig.records.errors import InputError
from support.source import SOURCES
from tests.sites.fleet import CLIENT, Issuer

STORED = history.earlier(Path(__file__).parents[1] / "fixtures" / "check-1")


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


def test_a_stored_check_opens_with_its_verdicts():
    assert [host.verdict for host in STORED.hosts] == ["pass", "fail", "warn"]


def changes(**changed):
    first, *others = STORED.hosts
    now = STORED.model_copy(update={"hosts": [first.model_copy(update=changed), *others]})
    return [tuple(each.model_dump().values()) for each in history.with_changes(now, STORED).changes]


def test_a_change_names_only_what_came_and_went():
    (offer,) = STORED.hosts[0].ciphers
    weaker = offer.model_copy(update={"versions": [*offer.versions, "TLS 1.0"]})
    assert changes() == []
    assert changes(ciphers=[weaker]) == [("node1", "QEMU ciphers", None, "TLS 1.0")]
    assert changes(host="node9") == [
        ("node9", "host", None, "checked"),
        ("node1", "host", "checked", None),
    ]


def test_a_host_that_was_not_read_has_not_lost_its_certificates():
    assert changes(platform=None, certificates=[], ciphers=[]) == []


def test_the_metrics_have_each_series_once():
    lines = [line for line in metrics.exposition(STORED).splitlines() if line[0] != "#"]
    series = dict(line.rsplit(" ", 1) for line in lines)
    assert len(series) == len(lines) == 1 + 3 * 8 * 4 + 3 * 3
    failing = 'secmig_check_status{host="node2",rule="encryption-required",status="fail"}'
    assert (series[failing], series[failing.replace("fail", "pass")]) == ("1", "0")


def test_a_purpose_that_is_not_critical_fails_the_certificate_but_no_peer():
    issuer, now = Issuer(), datetime.now(UTC)
    usual = x509.load_pem_x509_certificate(issuer.issue("a")[0].encode())
    purposes = [x509.ExtendedKeyUsage([CLIENT])]
    identity = TlsIdentity(
        "", issuer.sign(usual.subject, usual, purposes, False, 99, False), "", None
    )
    endpoint = TlsEndpoint("QEMU", "ca", issuer.pem, None, identity, identity, True, None, None)
    certificates.note_validity(settings := HostSettings(), endpoint, now)
    assert [seen.status for seen in settings.observations] == ["fail", "pass"]
    assert certificates.distrust(endpoint, "server", endpoint, now) is None


def test_every_finding_that_is_worded_can_be_made():
    source = "".join(path.read_text() for path in SOURCES)
    derived = {f"{end}.{reason}" for end in ("own", "peer") for reason in certificates.Distrust}
    assert [
        name for name in wording.catalogue().keys() - derived if f'"{name}"' not in source
    ] == []


def test_a_host_that_is_slow_with_every_answer_runs_out_of_time():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["sh"], **pipes) as shell, pytest.raises(session.HostLostError):
        connection = session.ShellSession(shell, 0.2)
        for _ in range(13):
            connection.run(["sleep", "0.1"])
