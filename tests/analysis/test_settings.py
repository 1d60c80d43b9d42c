"""`cpu-by-cipher-long.csv` is retyped in the shape of a researcher's own table."""

import random
from pathlib import Path

import pytest

from secmig import analysis
from secmig.analysis.load import frames, sources

TABLE = Path(__file__).with_name("cpu-by-cipher-long.csv")
HEADER, *ROWS = TABLE.read_text().splitlines()


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        (path := tmp_path / "table.csv").write_text("\n".join(lines))
        return sources.read([path])

    return read


def test_a_size_in_a_heading_is_a_setting_by_which_trials_pair():
    with pytest.warns(UserWarning, match="VM RAM size"):
        trials = analysis.load(TABLE)
    ratios = analysis.compare(trials, by="cipher", baseline="Insecure")
    (aes,) = ratios[ratios["level"].str.contains("aes", case=False)].to_dict("records")
    assert [aes["ratio"], aes["low"], aes["high"]] == pytest.approx([2.08, 1.90, 2.29], abs=0.005)
    named = analysis.compare(trials, "cipher", "Insecure", metrics=["vm_ram_size"])
    assert set(named["ratio"]) == {1}


@pytest.mark.parametrize("rows", [ROWS[:-2], ROWS + ROWS[::4]], ids=["holes", "unequal repeats"])
def test_an_untidy_design_still_shows_its_setting(read, rows):
    assert "vm_ram_size_bytes" in frames.factors(read(HEADER, *rows).trials)


def test_a_coarse_measurement_stays_a_metric(read):
    seeded = random.Random(1)
    rows = [f"{'ab'[n % 2]},{seeded.randint(1, 5)},{seeded.random():.4f}" for n in range(200)]
    loaded = read("side,Pause (ms),Wait (s)", *rows)
    assert frames.factors(loaded.trials) == ["kind", "side"]
    assert ["Pause (ms)" in warning for warning in loaded.warnings] == [True]


def test_a_setting_that_is_named_like_a_metric_of_secmigs_is_asked_about(read):
    loaded = read(HEADER.replace("VM RAM size (MB)", "Bandwidth (Mbit/s)"), *ROWS)
    assert ["--per bandwidth_mbit_s" in warning for warning in loaded.warnings] == [True]
    ratios = analysis.compare(
        loaded.trials, "cipher", "Insecure", ["client_cpu_time"], per=["bandwidth_mbit_s"]
    )
    assert ratios["ratio"][0] == pytest.approx(3.42 / 1.69)


def test_the_only_figure_in_a_file_is_its_metric(read):
    loaded = read("side,Wait (s)", "a,1", "a,2", "b,1", "b,2")
    assert (frames.factors(loaded.trials), loaded.warnings) == (["kind", "side"], [])
