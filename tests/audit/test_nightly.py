"""`secmig check` night after night. A real stored check stands for the reading of the hosts."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from secmig.audit.check import fleet, metrics
from secmig.cli.main import app
from secmig.records.check import FORMAT, CheckRecord
from secmig.records.evidence import open_record

(CHECK,) = (Path(__file__).parents[1] / "fixtures" / "check-1").glob("*.json")
STORED = open_record(CHECK)
SOUND, FAILING, _ = STORED.hosts
UNREACHABLE = metrics.unchecked("node1")
AUTHORITY = next(entry for entry in SOUND.certificates if entry.use.endswith("authority"))
STRANGER = AUTHORITY.model_copy(update={"subject": "CN=Stranger", "sha256": "ab" * 32})


def changed(**fields):
    return SOUND.model_copy(update=fields)


class Nights:
    def __init__(self, folder, monkeypatch):
        self.out, self.metrics = folder / "nights", folder / "secmig.prom"
        self._monkeypatch, self._now = monkeypatch, datetime.now(UTC) - timedelta(days=30)

    def run(self, *words):
        options = ["--out", self.out, "--since", self.out, "--metrics", self.metrics, "--json"]
        return CliRunner().invoke(app, ["check", *map(str, [*options, *words])])

    def check(self, *hosts, days=1):
        """Returns the exit status and the printed record of the next night."""
        self._now += timedelta(days=days)
        details = {"secmig_version": "0", "policy": "default", "changes": []}
        record = CheckRecord(started=self._now, hosts=hosts, **details)
        self._monkeypatch.setattr(fleet, "check", lambda *_: (record, record.verdict.acceptable))
        self.done = self.run("node1")
        return self.done.exit_code, json.loads(self.done.stdout)

    def changes(self, *hosts, **when):
        return [tuple(change.values()) for change in self.check(*hosts, **when)[1]["changes"]]

    def samples(self):
        families = text_string_to_metric_families(self.metrics.read_text())
        return [sample for family in families for sample in family.samples]

    def alerts(self):
        red = [sample.labels for sample in self.samples() if sample.value == 1]
        return [tuple(labels.values()) for labels in red if labels["status"] in ("fail", "unknown")]


@pytest.fixture
def nights(tmp_path, monkeypatch):
    return Nights(tmp_path, monkeypatch)


def test_a_change_names_only_what_came_and_went(nights):
    (offer,) = SOUND.ciphers
    weaker = offer.model_copy(update={"versions": [*offer.versions, "TLS 1.0"]})
    assert nights.changes(SOUND) == nights.changes(changed(host="ops@node1")) == []
    assert nights.changes(changed(ciphers=[weaker])) == [("node1", "QEMU ciphers", None, "TLS 1.0")]
    assert nights.changes(changed(host="node9")) == [
        ("node9", "host", None, "checked"),
        ("node1", "host", "checked", None),
    ]


def test_a_host_is_compared_with_its_last_readable_check(nights):
    nights.check(SOUND)
    assert {change[2:] for change in nights.changes(UNREACHABLE)} == {("pass", "unknown")}
    nights.check(FAILING)
    whats = [change[:2] for change in nights.changes(changed(ciphers=[]), FAILING)]
    assert whats == [("node1", "QEMU ciphers"), ("node1", "QEMU key exchanges")]


def test_the_eleventh_check_of_one_second_is_the_newest(nights):
    for host in [SOUND] * 10 + [changed(ciphers=[])]:
        nights.check(host, days=0)
    assert nights.changes(changed(ciphers=[]), days=0) == []
    assert len(list(nights.out.glob("*.json"))) == len(list(nights.out.glob("*.html"))) == 12


@pytest.mark.parametrize(
    "between",
    [SOUND, UNREACHABLE, changed(certificates=[]), FAILING],
    ids=["read", "unreachable", "its bundle unread", "left out"],
)
def test_a_new_authority_raises_its_alert_until_it_is_accepted(nights, between):
    nights.check(SOUND)
    nights.check(between)
    added = changed(certificates=[*SOUND.certificates, STRANGER])
    status, record = nights.check(added)
    (finding,) = (seen for seen in record["hosts"][0]["findings"] if seen["status"] != "pass")
    assert (status, record["verdict"], STRANGER.sha256 in finding["detail"]) == (1, "fail", True)
    assert nights.alerts() == [("node1", "peer-verified", "fail")]
    nights.check(UNREACHABLE)
    assert (nights.check(added)[0], nights.alerts()) == (1, [("node1", "peer-verified", "fail")])
    assert CliRunner().invoke(app, ["check", "node1", "--out", str(nights.out)]).exit_code == 0
    assert (nights.check(added)[0], nights.alerts()) == (0, [])


def test_removing_a_new_authority_ends_its_alert(nights):
    added = changed(certificates=[*SOUND.certificates, STRANGER])
    assert [nights.check(host)[0] for host in (SOUND, added, SOUND, added)] == [0, 1, 0, 1]


def test_a_renewed_leaf_a_moved_bundle_and_a_first_reading_are_no_new_authority(nights):
    def with_certificates(leaf, authority):
        updated = [
            entry.model_copy(update=authority if entry == AUTHORITY else leaf)
            for entry in SOUND.certificates
        ]
        return changed(certificates=updated)

    renewed, moved = with_certificates({"sha256": "cd"}, {}), with_certificates({}, {"path": "/ca"})
    assert [nights.check(host)[0] for host in (UNREACHABLE, SOUND, renewed, moved)] == [1, 0, 0, 0]
    assert nights.check(with_certificates({}, {"path": "/other", "sha256": "ef"}))[0] == 1


@pytest.mark.parametrize(
    "content",
    [
        "",
        CHECK.read_text()[:999],
        CHECK.read_text().replace('"status": "fail"', '"status": "pass"'),
        CHECK.read_text().replace('"started": "2026', '"started": "2936'),
    ],
    ids=["empty", "cut", "edited", "from the future"],
)
def test_a_damaged_record_is_named_and_stops_nothing(nights, content):
    nights.check(SOUND)
    (nights.out / "check-29990101-000000.json").write_text(content)
    assert len(nights.changes(changed(ciphers=[]))) == 2
    assert (nights.done.exit_code, nights.done.stderr.count("check-29990101")) == (0, 1)


def test_the_metrics_have_each_series_once(nights):
    assert nights.check(*STORED.hosts)[1]["format"] == FORMAT
    series = {(sample.name, *sample.labels.values()) for sample in nights.samples()}
    assert len(series) == len(nights.samples()) == 1 + 3 * 8 * 4 + 3 * 3
    assert nights.alerts() == [("node2", "encryption-required", "fail")]


@pytest.mark.parametrize(
    "words",
    [
        ["--hosts", "missing.txt"],
        ["node1", "--ssh-config", "missing"],
        ["node1", "--out", CHECK / "folder"],
        ["node1", "--since", "missing"],
        ["node1", "--timeout", "0"],
    ],
    ids=lambda words: words[-2],
)
def test_a_check_that_cannot_start_turns_its_metrics_red(nights, words):
    assert (nights.check(SOUND)[0], nights.alerts()) == (0, [])
    assert nights.run(*words).exit_code != 0
    assert {alert[2] for alert in nights.alerts()} == {"unknown"}


@pytest.mark.parametrize("ending", [KeyboardInterrupt(), SystemExit(143), MemoryError()], ids=repr)
def test_a_check_that_is_cut_off_turns_its_metrics_red(nights, monkeypatch, ending):
    def cut_off(*_):
        raise ending

    nights.check(SOUND)
    monkeypatch.setattr(fleet, "check", cut_off)
    assert nights.run("node1").exit_code != 0
    assert ("node1", "encryption-required", "unknown") in nights.alerts()


def test_the_record_is_stored_though_nobody_reads_the_output(tmp_path):
    (config := tmp_path / "config").write_text("ProxyCommand false\n")
    reader, writer = os.pipe()
    os.close(reader)
    words = ["check", "node1", "--ssh-config", config, "--json", "--metrics", "secmig.prom"]
    program = Path(sys.executable).with_name("secmig")
    subprocess.run([program, *words], cwd=tmp_path, stdout=writer, stderr=writer)
    os.close(writer)
    (record,) = (tmp_path / "results").glob("*.json")
    assert open_record(record).verdict == "unknown"
    assert record.with_suffix(".html").exists() and (tmp_path / "secmig.prom").exists()
