"""What a client saw, from its beats."""

import pytest

from secmig.migration.beats import Beat, Window
from secmig.migration.client import ClientView
from secmig.migration.description import Windows
from secmig.migration.figures import client_columns
from secmig.migration.heartbeat import Heartbeat
from secmig.migration.probes import Readings
from secmig.records.errors import SecmigError
from secmig.workloads.load import Load


def columns(beats):
    spans = ((0, 1), (1, 3), (3, 4))
    return client_columns(Readings(*(Window.of(beats, *span) for span in spans)), "bytes")


def test_a_silence_is_both_downtime_and_lost_work():
    ticks = [tick for tick in range(401) if not 150 < tick < 200]
    found = columns([Beat(tick / 100, tick - 50 * (tick >= 200), 0, 0) for tick in ticks])
    assert found["downtime_observed_ms"] == pytest.approx(500)
    assert found["probe_noise_ms"] == pytest.approx(10)
    assert found["workload_slowdown_pct"] == pytest.approx(25)
    assert found["work_lost_s"] == pytest.approx(0.5)
    assert found["downtime_round_trip_ms"] is None


def test_a_workload_that_stalls_behind_a_steady_heartbeat_is_seen():
    work = [min(tick, 250) + max(tick - 330, 0) for tick in range(401)]
    found = columns([Beat(tick / 100, done, 0, 0, 0.01) for tick, done in enumerate(work)])
    assert found["workload_stall_ms"] == pytest.approx(810)
    assert found["downtime_observed_ms"] == pytest.approx(10) == found["downtime_round_trip_ms"]


def test_a_stall_that_lasts_to_the_end_counts():
    beats = [Beat(tick / 100, min(tick, 300), 0, 0) for tick in range(401)]
    assert columns(beats)["workload_stall_ms"] == pytest.approx(1000)


def test_a_window_takes_in_a_silence_that_spans_its_end():
    beats = [Beat(at, 0, 0, 0) for at in (0.0, 1.0, 1.1, 4.1, 4.2)]
    assert Window.of(beats, 1.05, 2).longest_silence_ms == pytest.approx(3000)


class Replay:
    """Stands in for a heartbeat whose beats arrive as they are waited for."""

    def __init__(self, beats):
        self.coming, self.arrived = iter(beats), []

    def beats(self):
        return self.arrived

    def await_beat(self, wanted, timeout_s, what):
        while not (self.arrived and wanted(self.arrived[-1])):
            self.arrived.append(next(self.coming))
        return self.arrived[-1]


@pytest.mark.parametrize("pause_ticks", [40, 300])
def test_a_pause_that_outlasts_the_migration_does_not_lower_the_rate_after_it(pause_ticks):
    ticks = [tick for tick in range(900) if not 290 < tick < 290 + pause_ticks]
    beats = [Beat(tick / 100, work, 0, 0) for work, tick in enumerate(ticks)]
    client, before = ClientView(Replay(beats), Load(), Windows(1, 1)), Window.of(beats, 0, 1)
    found = client_columns(Readings(before, *client.windows_since(before, 1, 3)), "bytes")
    assert found["workload_after_per_s"] == pytest.approx(100)
    assert found["downtime_observed_ms"] == pytest.approx(10 * pause_ticks)
    assert found["work_lost_s"] == pytest.approx((pause_ticks - 1) / 100)


def test_the_wait_for_a_build_ends_when_the_guest_falls_silent():
    heartbeat = Heartbeat(silence_timeout_s=0)
    heartbeat.add(Beat(0, 0, 0, 1))
    with pytest.raises(SecmigError, match="the guest was silent"):
        heartbeat.await_beat(lambda beat: beat.builds > 1, 12 * 3600, "a build")
