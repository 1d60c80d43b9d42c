import json
from pathlib import Path

import pytest
from reference import synthetic

from secmig import analysis
from secmig.analysis.load import frames
from secmig.records.run_folder import RunFolder
from secmig.records.trial import Sample, Series

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_every_stored_sample_is_a_row_with_its_trials_factors(name):
    folder = ROOT / "tests" / "fixtures" / name
    samples = analysis.series(folder).query("series == 'memory'")
    for trial in frames.rows(analysis.load(folder)):
        stored = json.loads((folder / "series" / f"{trial['trial']}.json").read_text())
        own = samples[samples["trial"] == trial["trial"]]
        assert own["bytes_sent"].tolist() == [sample["bytes_sent"] for sample in stored["samples"]]
        assert set(own["tunnel"]) == {trial["tunnel"]}


def test_each_kind_of_series_is_there_and_the_manual_has_its_columns(tmp_path):
    first, second = synthetic.migrations()[:2]
    counters = [Sample(time_s=1, round=1, bytes_sent=5)]
    stored = Series(
        samples=counters,
        rounds=counters,
        disk=counters,
        progress=[(-1, 7)],
        latency=[(2, 3.5), (3, None)],
        switchover_s=2.5,
    )
    RunFolder(synthetic.folder(tmp_path, [first])).add_trial(second, stored)
    samples = analysis.series(tmp_path).query("trial == @second.trial")
    names = ["series", "time_s", "bytes_sent", "work_done", "request_latency_ms", "switchover_s"]
    assert [tuple(row.values()) for row in frames.rows(samples, names)] == [
        ("memory", 1, 5, None, None, 2.5),
        ("rounds", 1, 5, None, None, 2.5),
        ("disk", 1, 5, None, None, 2.5),
        ("progress", -1, None, 7, None, 2.5),
        ("latency", 2, None, None, 3.5, 2.5),
        ("latency", 3, None, None, None, 2.5),
    ]
    manual = (ROOT / "docs" / "results.md").read_text()
    own_columns = set(samples) - set(frames.factors(samples))
    assert [name for name in own_columns if f"`{name}`" not in manual] == []


def test_a_csv_file_gives_no_rows_and_says_so():
    with pytest.warns(UserWarning, match="no time series"):
        samples = analysis.series(synthetic.THESIS)
    assert (len(samples), "time_s" in samples) == (0, True)
