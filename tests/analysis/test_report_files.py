"""The files that a report writes, and those that it leaves alone."""

import html
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from reference import synthetic

from secmig import analysis
from secmig.analysis.load.sources import read
from secmig.analysis.present import repeat
from secmig.records.errors import InputError

HOSTILE = "<script>document.title='ran'</script>|$x^$ [a](b) {0}"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    records = synthetic.migrations(routes=["fast->fast"], workloads=["memory-write"], repeats=2)
    records = [
        each.model_copy(update={"factors": each.factors | {"route": HOSTILE}})
        if each.factors["mode"] == "postcopy"
        else each.model_copy(update={"reason": each.reason and HOSTILE})
        for each in records
    ]
    folder = synthetic.folder(tmp_path_factory.mktemp("run"), records, cpu=HOSTILE)
    return analysis.report(folder, out=folder)


@pytest.fixture
def sheet(tmp_path):
    (path := tmp_path / "a.csv").write_text("drive,boot_s\nssd,1\nhdd,9\n")
    return path


def test_the_page_needs_no_other_file(page):
    links = re.findall(r'(?:src|srcset|href)="([^"]*)"', page.read_text())
    assert links
    assert all(link.startswith(("data:", "#")) for link in links)


def test_each_figure_is_beside_it_in_both_formats_and_says_it_is_emulated(page):
    drawings = list(page.with_name("report-figures").glob("*.svg"))
    expected = {"tunnel-cost", "downtime", "remaining-memory", "workload-progress", "cpu"}
    assert expected <= {path.stem for path in drawings}
    for path in drawings:
        assert "(emulated)" in "".join(ElementTree.parse(path).getroot().itertext())
        assert path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_the_users_text_is_no_markup(page):
    assert "<script" not in page.read_text()
    markdown = page.with_suffix(".md").read_text()
    assert r"&lt;script>document.title='ran'&lt;/script>\|\$x^\$ \[a\](b)" in markdown


@pytest.mark.full
def test_chromium_shows_every_figure_and_the_users_text_as_text(page, tmp_path):
    probe = tmp_path / "probe.html"
    measure = "document.title = [...document.images].map(each => each.naturalWidth > 0).join()"
    # Without its policy, so that only escaping stands between the text and the browser.
    unguarded = re.sub(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", page.read_text())
    probe.write_text(unguarded.replace("<body>", f'<body onload="{measure}">'))
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}/user"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    names = ("chromium", "chromium-browser", "google-chrome")
    browser = next(filter(None, map(shutil.which, names)), None)
    assert browser, f"none of {names} is on PATH"
    command = [browser, *flags, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert set(re.search("<title>(.*)</title>", dom)[1].split(",")) == {"true"}
    assert "<script" not in dom
    assert HOSTILE in html.unescape(dom)


def test_several_kinds_share_one_page(tmp_path, sheet):
    kinds = {
        "c": synthetic.ciphers()[:3],
        "r": synthetic.requests()[:24],
        "p": synthetic.baselines(),
    }
    folders = [synthetic.folder(tmp_path / run, records, run) for run, records in kinds.items()]
    text = analysis.report(*folders, sheet, out=tmp_path / "all.html").read_text()
    assert text.count('class="overview"') == 4


@pytest.mark.parametrize("form", ["folder", "xztar", "zip"])
def test_the_command_in_a_report_runs_the_study_that_was_recorded(tmp_path, form):
    folder = tmp_path / "my runs" / "it's one"
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-2", folder)
    study = (folder / "study.toml").read_text() + "# This is no longer the shipped study.\n"
    (folder / "study.toml").write_text(study)
    source = (
        folder
        if form == "folder"
        else shutil.make_archive(str(folder), form, folder.parent, folder.name)
    )
    (run,) = read([Path(source)]).runs
    # This stand-in prints the study that it is given, and then its options.
    script = 'secmig() { cat "$2"; shift 2; echo "$@"; }; ' + repeat.command(run)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(
        ["sh", "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout == f"{study}--repeats 1\n"


def test_an_unchanged_shipped_study_is_repeated_by_its_name(tmp_path):
    root = Path(__file__).parents[2]
    shutil.copytree(root / "tests/fixtures/format-2", folder := tmp_path / "run")
    shutil.copy(root / "configs/smoke.toml", folder / "study.toml")
    assert repeat.command(read([folder]).runs[0]) == "secmig run smoke --repeats 1"


def test_a_page_must_be_html_so_that_it_overwrites_no_source(sheet):
    with pytest.raises(InputError, match=r"must end in \.html"):
        analysis.report(sheet, out=sheet)


def test_the_users_own_files_beside_the_page_are_kept(tmp_path, sheet):
    (tmp_path / "mine-figures").mkdir()
    names = ("mine.md", "mine-figures/first.svg", "mine-figures/first.png", "mine-figures/own.svg")
    for name in (*names, "mine.html"):
        (tmp_path / name).write_text("my own")
    with pytest.warns(UserWarning, match="kept") as said:
        page = analysis.report(sheet, out=tmp_path / "mine.html")
    assert {(tmp_path / name).read_text() for name in names} == {"my own"}
    assert (len(said), "ssd" in page.read_text()) == (3, True)


def test_a_page_that_was_not_named_is_not_overwritten(tmp_path, sheet):
    (page := tmp_path / "report.html").write_text("my own")
    with pytest.raises(InputError, match="--out"):
        analysis.report(sheet, out=tmp_path)
    assert sorted(tmp_path.iterdir()) == [sheet, page]


def test_a_second_report_replaces_the_first_with_its_figures(tmp_path, sheet):
    analysis.report(sheet, out=tmp_path)
    sheet.write_text("drive,size\nnvme,big\nssd,small\n")
    analysis.report(sheet, out=tmp_path)
    assert "nvme" in (tmp_path / "report.md").read_text()
    assert list((tmp_path / "report-figures").iterdir()) == []
