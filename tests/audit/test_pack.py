"""The pack of evidence, from a real check and from audits."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from secmig.audit.pack import coverage, filed
from secmig.cli.main import app
from secmig.records.errors import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"
(CHECK,) = (FIXTURES / "check-1").glob("*.json")
FIRST_AUDITS = sorted((FIXTURES / "audit-1").glob("*.json"))
(TODAYS_AUDIT,) = (FIXTURES / "audit-2").glob("*.json")
RING = [("node1", "node2"), ("node2", "node3"), ("node3", "node1")]


def audit(source, destination, verdict="encrypted", arrived=True, **changes):
    record = json.loads(TODAYS_AUDIT.read_text())
    record["source"]["host"], record["destination"]["host"] = source, destination
    located = {"before": source, "after": destination if arrived else source}
    return record | {"verdict": verdict, "located": located} | changes


@pytest.fixture
def folder(tmp_path):
    def holding(*audits):
        shutil.copy(CHECK, tmp_path)
        for number, record in enumerate(audits):
            (tmp_path / f"audit-{number}.json").write_text(json.dumps(record))
        return tmp_path

    return holding


def gaps(*paths):
    return {host.name: host.gaps for host in coverage.of_hosts(filed.read(paths))}


def report(page, *sources):
    words = ["report", *map(str, sources), "--out", str(page)]
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout, page.read_text()


def summary_of(page):
    pairs = re.findall(r"<dt>(.*?)</dt>\s*<dd>(.*?)</dd>", page, re.S)
    return {title: " ".join(re.sub("<.*?>", "", text).split()) for title, text in pairs}


def with_stream(record, **changes):
    *others, smallest = record["streams"]
    return record | {"streams": [*others, smallest | changes]}


def test_a_check_and_a_tour_cover_each_host_whatever_its_login(folder):
    tour = (audit(f"ops@{source}", f"root@{destination}") for source, destination in RING)
    assert gaps(folder(*tour)) == {"node1": [], "node2": [], "node3": []}


@pytest.mark.parametrize(
    "move",
    [{"verdict": "unknown"}, {"verdict": "plaintext", "arrived": False}, {"located": {}}],
    ids=["unknown", "did not arrive", "was not located"],
)
def test_a_move_that_shows_nothing_covers_neither_end(folder, move):
    moves = [audit(*RING[0], **move), *(audit(*ends) for ends in RING[1:])]
    assert gaps(folder(*moves)) == {"node1": ["sending"], "node2": ["receiving"], "node3": []}


def test_a_host_that_only_an_audit_names_lacks_its_check(folder):
    other = "ssh://node1:2222"
    assert gaps(folder(audit("node1", other), audit(other, "node1")))["node1:2222"] == ["check"]


@pytest.mark.parametrize(("status", "still_faulty"), [("pass", []), ("unknown", ["node2"])])
def test_only_a_pass_ends_a_failed_check_and_nothing_a_plain_move(folder, status, still_faulty):
    later = json.loads(CHECK.read_text()) | {"started": "2030-01-01T00:00:00Z"}
    for host in later["hosts"]:
        host["observations"] = [each | {"status": status} for each in host["observations"]]
    path = folder(audit("node1", "node3", "plaintext"), audit("node1", "node3"))
    (path / "check-0.json").write_text(json.dumps(later))
    faulty = [host.name for host in coverage.of_hosts(filed.read([path])) if host.has_fault]
    assert faulty == ["node1", *still_faulty, "node3"]


def test_a_check_that_could_not_read_a_host_differs_from_none(folder):
    check = json.loads(CHECK.read_text())
    check["hosts"][0]["observations"][0]["status"] = "unknown"
    path = folder(*(audit(*ends) for ends in RING))
    (path / CHECK.name).write_text(json.dumps(check))
    assert gaps(path)["node1"] == ["conclusion"]
    assert gaps(*path.glob("audit-*"))["node1"] == ["check"]


@pytest.mark.parametrize(
    "record",
    [
        with_stream(audit(*RING[0]), markers=1),
        with_stream(audit(*RING[0]), earlier_markers=1),
        with_stream(audit(*RING[0]), encrypted=False),
        with_stream(audit(*RING[0]), encrypted=None),
        with_stream(audit(*RING[0]), weak="a 64-bit block"),
        with_stream(audit(*RING[0], "weak"), encrypted=False),
        with_stream(audit(*RING[0], "unknown"), markers=1),
        audit(*RING[0], streams=[]),
        audit(*RING[0], memory_verified=False),
        audit(*RING[0], disk_verified=None),
        json.loads(FIRST_AUDITS[1].read_text()) | {"verdict": "encrypted"},
    ],
)
@pytest.mark.parametrize("kind", ["audit", "tour"])
def test_a_verdict_that_its_own_record_contradicts_is_refused(tmp_path, record, kind):
    tour = {"verdict": "encrypted", "moves": [record], "vm_on": None, "stopped": None}
    (tmp_path / f"{kind}-1.json").write_text(json.dumps(tour if kind == "tour" else record))
    with pytest.raises(InputError, match=rf"{kind}-1\.json contradicts"):
        report(tmp_path / "pack.html", tmp_path)
    assert not (tmp_path / "pack.html").exists()


@pytest.mark.parametrize(
    ("record", "verdict"),
    [
        (with_stream(audit(*RING[0]), protocol="ESP", cipher=None), "encrypted"),
        (audit(*RING[0], disk_planted=False, disk_verified=None), "encrypted"),
        (with_stream(audit(*RING[0], "weak"), weak="a 64-bit block"), "weak"),
        (with_stream(audit(*RING[0], "unknown"), encrypted=False), "unknown"),
        (with_stream(audit(*RING[0], "plaintext"), markers=1), "plaintext"),
        (with_stream(json.loads(FIRST_AUDITS[0].read_text()), weak="a 64-bit block"), "unknown"),
    ],
)
def test_what_an_audit_can_really_write_opens(folder, record, verdict):
    assert filed.opened(folder(record) / "audit-0.json").verdict == verdict


def test_no_fault_is_claimed_only_as_far_as_the_evidence_goes(folder, tmp_path):
    def faults(*sources):
        return summary_of(report(tmp_path / "pack.html", *sources)[1])["Hosts with a fault"]

    check = json.loads(CHECK.read_text())
    for host in check["hosts"]:
        host["observations"] = [each | {"status": "pass"} for each in host["observations"]]
    (passed := folder(*(audit(*ends) for ends in RING)) / CHECK.name).write_text(json.dumps(check))
    assert faults(tmp_path) == "None was found."
    assert "3 hosts is incomplete" in faults(passed)
    assert "No host was checked" in faults(TODAYS_AUDIT)


def test_the_summary_counts_each_verdict(folder):
    path = folder(audit(*RING[0]), audit(*RING[1], "plaintext"), audit(*RING[2]))
    shown = summary_of(report(path / "pack.html", path)[1])
    assert shown["Observed migrations"] == "2 encrypted, 1 plaintext"
    assert shown["Settings"].startswith("1 pass, 1 fail, 1 warn ")


def test_only_an_audit_that_located_the_vm_shows_its_command(tmp_path):
    _, page = report(tmp_path / "pack.html", TODAYS_AUDIT, *FIRST_AUDITS)
    record = json.loads(TODAYS_AUDIT.read_text())
    assert f"{record['run_by']}: <code>{' '.join(record['command'])}</code>" in page
    assert page.count("virsh migrate") == 1


def test_the_help_names_audits_and_checks_as_sources():
    sources = CliRunner().invoke(app, ["report", "--help"]).stdout.partition("Arguments:")[2]
    assert {"audits", "checks"} <= set(re.findall(r"\w+", sources.partition("Options:")[0]))


def test_a_move_counts_once_however_often_it_is_named(folder):
    path = folder(*(moves := [audit(*ends) for ends in RING]))
    tour = {"verdict": "encrypted", "moves": moves, "vm_on": "node1", "stopped": None}
    (path / "tour-1.json").write_text(json.dumps(tour), encoding="utf-16")
    evidence = filed.read([path, path / "audit-0.json"])
    assert (len(evidence), len(filed.moves_of(evidence))) == (5, 3)


def test_audits_of_the_last_release_open_and_stand_as_not_located(tmp_path):
    assert [record.verdict for record in filed.read(FIRST_AUDITS)] == ["unknown", "plaintext"]
    printed, page = report(tmp_path / "pack.html", FIXTURES / "audit-1")
    assert "Covered: 0 of 2" in printed
    assert page.count("did not locate the VM") == 2
    assert 'class="verdict encrypted"' not in page
    assert not any(json.loads(file.read_text())["reason"] in page for file in FIRST_AUDITS)


def test_the_page_has_each_digest_and_certificate_and_keeps_text_as_text(folder):
    path = folder(audit("node1", "<b>node2", reason="<script>", command=["<b>"], run_by="<b>"))
    _, page = report(path / "new" / "pack.html", path)
    for file in path.glob("*.json"):
        assert hashlib.sha256(file.read_bytes()).hexdigest() in page
    hosts = json.loads(CHECK.read_text())["hosts"]
    digests = {each["sha256"] for host in hosts for each in host["certificates"]}
    assert [page.count(digest) for digest in digests] == [1, 1, 1, 1]
    assert "<b>" not in page and "<script" not in page


@pytest.mark.parametrize(
    "content",
    ["", "[]", "3", '{"moves": []}', '{"changes": []}', "[" * 10**5, CHECK.read_text()[:-9]],
    ids=lambda content: content[:16],
)
def test_a_damaged_record_is_refused_by_name(tmp_path, content):
    (tmp_path / "check-1.json").write_text(content)
    with pytest.raises(InputError, match=r"check-1\.json"):
        filed.read([tmp_path])


def test_a_run_is_not_dropped_from_a_pack_in_silence(tmp_path):
    with pytest.raises(InputError, match="format-2"):
        report(tmp_path / "pack.html", CHECK, FIXTURES / "format-2")


def test_the_page_cannot_replace_a_record(folder):
    with pytest.raises(InputError):
        report(record := folder() / CHECK.name, record)
    assert record.read_bytes() == CHECK.read_bytes()
