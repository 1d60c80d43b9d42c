"""The pack of evidence, from a real check and from audits."""

import hashlib
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

from secmig.audit.pack import coverage, filed
from secmig.cli.main import app
from secmig.records.check import CheckRecord
from secmig.records.errors import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"
(CHECK,) = (FIXTURES / "check-1").glob("*.json")
FIRST_AUDITS = sorted((FIXTURES / "audit-1").glob("*.json"))
(TODAYS_AUDIT,) = (FIXTURES / "audit-2").glob("*.json")
RING = [("node1", "node2"), ("node2", "node3"), ("node3", "node1")]


NOW = datetime.now(UTC).replace(microsecond=0)


def ago(days):
    return (NOW - timedelta(days=days)).isoformat()


def check(status=None, days=1):
    """Gives the real check's JSON with a new date, and with this status for every rule."""
    record = json.loads(CHECK.read_text()) | {"started": ago(days)}
    for host in record["hosts"] if status else ():
        host["observations"] = [seen | {"status": status} for seen in host["observations"]]
    return CheckRecord.model_validate(record).model_dump_json()


def audit(source, destination, verdict="encrypted", arrived=True, **changes):
    record = json.loads(TODAYS_AUDIT.read_text())
    record["source"]["host"], record["destination"]["host"] = source, destination
    located = {"before": source, "after": destination if arrived else source}
    return record | {"verdict": verdict, "located": located, "started": ago(1)} | changes


@pytest.fixture
def folder(tmp_path):
    def holding(*audits):
        (tmp_path / CHECK.name).write_text(check())
        for number, record in enumerate(audits):
            (tmp_path / f"audit-{number}.json").write_text(json.dumps(record))
        return tmp_path

    return holding


def hosts_of(*paths):
    return coverage.of_hosts(filed.read(paths), coverage.EvidencePeriod(NOW, timedelta(days=90)))


def gaps(*paths):
    return {host.name: [gap.name.lower() for gap in host.gaps] for host in hosts_of(*paths)}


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
    path = folder(audit("node1", "node3", "plaintext"), audit("node1", "node3"))
    (path / "check-0.json").write_text(check(status, days=0))
    faulty = [host.name for host in hosts_of(path) if host.has_fault]
    assert faulty == ["node1", *still_faulty, "node3"]


def test_a_check_that_could_not_read_a_host_differs_from_none(folder):
    path = folder(*(audit(*ends) for ends in RING))
    (path / CHECK.name).write_text(check("unknown"))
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
        audit(*RING[0], storage_in_clear=True, storage_judged=True),
        audit(*RING[0], lost_bytes=None),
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

    (passed := folder(*(audit(*ends) for ends in RING)) / CHECK.name).write_text(check("pass"))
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
    assert (len(evidence.records), len(evidence.moves)) == (5, 3)


def test_audits_of_the_last_release_open_and_stand_as_not_located(tmp_path):
    assert [record.verdict for record in filed.read(FIRST_AUDITS).records] == [
        "unknown",
        "plaintext",
    ]
    printed, page = report(tmp_path / "pack.html", FIXTURES / "audit-1")
    assert "Covered: 0 of 2" in printed
    assert page.count("did not locate the VM") == 2
    assert 'class="verdict good"' not in page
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


@pytest.mark.parametrize("started", ["yesterday", "0001-01-01T00:00:00+05:00"])
def test_a_record_without_a_usable_date_is_refused_by_name(folder, started):
    with pytest.raises(InputError, match=r"audit-0\.json"):
        filed.read([folder(audit(*RING[0], started=started))])


def test_a_run_is_not_dropped_from_a_pack_in_silence(tmp_path):
    with pytest.raises(InputError, match="format-2"):
        report(tmp_path / "pack.html", CHECK, FIXTURES / "format-2")


def test_the_page_cannot_replace_a_record(folder):
    with pytest.raises(InputError):
        report(record := folder() / CHECK.name, record)
    assert record.read_text() == check()


def tour(**changes):
    return [audit(*ends, **changes) for ends in RING]


def first_screen(path, *options):
    """Returns the terminal's text, and the summary at the top of the page."""
    printed, page = report(path / "pack.html", path, *options)
    return printed, summary_of(page)


def test_sound_records_have_no_finding_and_the_pack_can_be_made_again(folder):
    (path := folder(*tour())).joinpath(CHECK.name).write_text(check("pass"))
    (path / CHECK.name).with_suffix(".html").touch()
    for _ in range(2):
        printed, _ = first_screen(path)
        # The real check's certificates expire one day.
        lines = [line for line in printed.splitlines() if "certificate has expired" not in line]
        assert lines == ["Covered: 3 of 3 hosts", "Settings: 3 pass", "Migrations: 3 encrypted"]


def test_storage_traffic_in_the_clear_is_in_the_headline(folder):
    path = folder(*tour(storage_in_clear=True, storage_judged=False))
    (path / CHECK.name).write_text(check("pass"))
    printed, shown = first_screen(path)
    assert re.search("PLAINTEXT .*storage.*node1 → node2", printed)
    assert re.match("plaintext .*storage", shown["Findings"])
    assert shown["Hosts with a fault"] == "node1, node2, node3."
    assert "with a disk" not in (path / "pack.html").read_text()


def test_a_fault_that_a_later_check_does_not_show_still_reaches_the_first_screen(folder):
    (path := folder(*tour())).joinpath("check-2.json").write_text(check("pass", days=0))
    _, shown = first_screen(path)
    assert re.search("fail encryption-required[^:]*: node2", shown["Findings"])
    assert shown["Hosts with a fault"] == "None was found."


@pytest.mark.parametrize(
    ("days", "options", "covered"),
    [
        (89, [], 3),
        (91, [], 0),
        (396, [], 0),
        (396, ["--max-age", "400 days"], 3),
        (2, ["--max-age", "36h"], 0),
        (-3650, [], 0),
        (-1, ["--max-age", "9999d"], 0),
    ],
)
def test_only_a_record_of_the_period_covers_a_host(folder, days, options, covered):
    path = folder(*tour(started=ago(days)))
    (path / CHECK.name).write_text(check("pass", days))
    printed, shown = first_screen(path, *options)
    assert f"Covered: {covered} of 3" in printed
    assert ("3 pass" in shown["Settings"], "3 encrypted" in printed) == (bool(covered),) * 2
    assert ("audit-0.json" in shown["Findings"]) == (not covered)


@pytest.mark.parametrize("max_age", ["0", "-1d", "soon", "1e30d"])
def test_a_max_age_that_is_no_period_is_refused(folder, max_age):
    with pytest.raises(InputError, match="--max-age"):
        first_screen(folder(), f"--max-age={max_age}")


def test_a_fault_outlives_its_record_and_no_check_from_the_future_ends_it(folder):
    path = folder(audit("node1", "node3", "plaintext", started=ago(396)))
    (path / "check-2.json").write_text(check("pass", days=-3650))
    assert [host.has_fault for host in hosts_of(path)] == [True, True, True]


@pytest.mark.parametrize("name", ["tuesday.json", "old/audit-9.json", "a/b/AUDIT.JSON", "x.bak"])
def test_an_audit_counts_under_any_name_and_in_any_subfolder(folder, name):
    (file := (path := folder(*tour())) / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(audit("node1", "node3", "plaintext")))
    assert re.search("Migrations: .*1 plaintext", first_screen(path)[0])


def test_every_other_file_is_named(folder):
    path = folder(*tour())
    for name in ("notes.txt", "cut.json", "audit-9.html"):
        (path / name).write_text('{"verdict": "plaint')
    (path / "linked").symlink_to(FIXTURES)
    printed, shown = first_screen(path)
    for text in (printed, shown["Findings"]):
        assert "audit-9.html, cut.json, linked, notes.txt" in text


def without_failures(host):
    host["observations"] = [seen for seen in host["observations"] if seen["status"] != "fail"]


def without_any_trace_of_them(host):
    without_failures(host)
    findings = [seen for seen in host["findings"] if seen["status"] != "fail"]
    host |= {"findings": findings, "verdict": "pass"}


@pytest.mark.parametrize(
    "edit", [without_failures, without_any_trace_of_them, lambda host: host.update(verdict="pass")]
)
@pytest.mark.parametrize("verdict", ["fail", "warn"])
def test_a_check_that_contradicts_itself_is_refused(tmp_path, edit, verdict):
    record = json.loads(CHECK.read_text()) | {"verdict": verdict}
    edit(record["hosts"][1])
    (tmp_path / "night.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"night\.json contradicts"):
        first_screen(tmp_path)


def test_a_planted_file_that_changed_is_a_fault_of_both_hosts(folder):
    hosts = hosts_of(folder(audit("node3", "node1", "unknown", memory_verified=False)))
    assert {host.name for host in hosts if host.move_failed} == {"node1", "node3"}
