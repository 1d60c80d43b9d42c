"""The windows in which a client watches a guest."""

import threading
import time
from types import SimpleNamespace

import pytest

from secmig.migration.beats import Beat, Window
from secmig.migration.client import ClientView
from secmig.migration.description import Windows
from secmig.migration.drive import Stop
from secmig.migration.heartbeat import Heartbeat
from secmig.workloads.kernbench.load import KernbenchLoad


@pytest.fixture
def building():
    """Yields a heartbeat whose guest ends a build at every twentieth beat."""
    heartbeat, done = Heartbeat(60), threading.Event()

    def beat():
        count = 0
        while not done.wait(0.005):
            heartbeat.add(Beat(time.monotonic(), count // 20, 0, count // 20))
            count += 1

    threading.Thread(target=beat).start()
    yield heartbeat
    done.set()


def test_a_migration_that_is_given_up_within_a_build_is_watched_to_its_end(building):
    view = ClientView(building, KernbenchLoad("short"), Windows(0, 0))
    before = Window([building.await_beat(lambda beat: True, 60, "a beat")])
    now = time.monotonic()
    ending = SimpleNamespace(started_at=now, ended_at=now, stop=Stop.NO_PROGRESS)
    assert view.window_unfinished(before, ending).per_s("builds") > 0
    ending.stop = Stop.TIMEOUT
    assert view.window_unfinished(before, ending) is None
