"""The reports of the real runs that are kept in `bench/`."""

import tarfile
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from secmig.analysis.load.sources import read
from secmig.analysis.present import files
from secmig.analysis.present.report import compose
from support.reports import as_text, block, overview

ROOT = Path(__file__).parents[2]


def stored_report(study, folder):
    with tarfile.open(ROOT / "bench" / f"{study}.tar.xz") as packed:
        packed.extractall(folder, filter="data")
    return compose(read([folder]))


def test_the_default_study_tests_none_of_the_papers_findings(tmp_path):
    found = stored_report("migrate-matrix", tmp_path)
    assert (len(overview(found).groups), len(overview(found))) == (6, 20)
    assert {row[-1] for row in block(found, "findings").rows} == {"not tested"}
    assert found.findings == []
    assert all("hu-findings" in row[2] for row in block(found, "findings").rows)


def test_a_papers_findings_come_first_in_the_page_and_the_markdown(tmp_path):
    found = replace(stored_report("hu-findings", tmp_path), closing={})
    parts = [replace(part, chart=None, sections={"Proofs": []}) for part in found.parts]
    page, _ = files.write(replace(found, parts=parts), tmp_path)
    for text in (page.read_text(), page.with_suffix(".md").read_text()):
        assert text.index("right direction, larger") < text.index("Cost ÷ relay")


def test_rates_over_time_start_at_zero_and_leave_out_whole_builds(tmp_path):
    found = stored_report("hu-findings", tmp_path)
    for name in ("workload-progress", "netperf"):
        block(found, name).draw(figure := Figure())
        panels = [axes for axes in figure.axes if axes.lines]
        assert len(panels) >= 8
        assert max(axes.get_ylim()[0] for axes in panels) <= 0
        assert not any("builds" in axes.get_ylabel() for axes in panels)


def test_one_repeat_of_the_stored_study_reproduces_nothing():
    sources = read([ROOT / "bench" / "hu-findings.tar.xz"])
    (findings,) = compose(replace(sources, trials=sources.trials.query("repeat == 1"))).findings
    assert {row[-1] for row in as_text(findings).rows} == {"undecided"}


def test_the_manual_gives_the_verdicts_of_the_stored_study(tmp_path):
    section = (
        (ROOT / "docs" / "benchmarks.md").read_text().split("## Hu et al.")[1].split("\n## ")[0]
    )
    lines = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| ")][1:]
    (findings,) = stored_report("hu-findings", tmp_path).findings
    manual = [[entry.strip() for entry in line[-3:]] for line in lines]
    assert manual == [row[-3:] for row in as_text(findings).rows]
