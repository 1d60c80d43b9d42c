"""Each load keeps working through a real migration."""

import pytest

pytestmark = pytest.mark.lab


@pytest.mark.site
@pytest.mark.parametrize(
    "workload",
    ["memory-read", "netperf-in", "netperf-out", "stress-ng-cpu", "stress-ng-vm", "crypto"],
)
def test_it_makes_progress_before_and_after_the_move(migrate, workload):
    windows = {"window_before": "1s", "window_after": "1s"}
    row = migrate(windows, workload=workload, memory="192MiB", downtime_limit="2s")
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
    assert row.workload_before_per_s > 0 < row.workload_after_per_s
    assert (row.workload_cpu_during_pct is not None) == (workload == "crypto")


@pytest.mark.full
def test_an_idle_guest_has_downtime_and_no_rates(migrate):
    row = migrate(workload="idle")
    assert row.downtime_reported_ms < row.downtime_observed_ms < 1000 * row.total_time_s + 500
    assert row.workload_before_per_s is row.workload_slowdown_pct is None


@pytest.mark.parametrize(("rate", "bytes_per_s"), [("4MiB/s", 4 << 20), ("40KiB/s", 40 << 10)])
def test_a_writer_keeps_to_its_dirty_rate(migrate, rate, bytes_per_s):
    row = migrate({"window_before": "1s"}, dirty_rate=rate)
    assert row.workload_before_per_s == pytest.approx(bytes_per_s, rel=0.2)


@pytest.mark.full
def test_the_window_before_lasts_until_a_slow_writer_has_written(migrate):
    assert migrate(dirty_rate="2KiB/s").outcome == "completed"


@pytest.mark.site
def test_kernbench_times_whole_builds(migrate):
    row = migrate(workload="kernbench", memory="384MiB", downtime_limit="5s")
    assert (row.outcome, row.reason, row.workload_unit) == ("completed", None, "builds")
    assert min(row.build_before_s, row.build_during_s, row.build_after_s) > 0
    assert row.workload_before_per_s * row.build_before_s == pytest.approx(1, abs=0.01)
