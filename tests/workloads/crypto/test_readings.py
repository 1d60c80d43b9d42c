"""CPU use, by the site's count and by the host's."""

import json
import subprocess
import sys

import pytest

from secmig.records.errors import SecmigError
from secmig.workloads.crypto.guest.meter import Meter
from secmig.workloads.crypto.guest.protocol import PREFIX
from secmig.workloads.crypto.readings import HostCount, read_trial


def one_phase(time_s):
    end = {"time_s": time_s, "cpu_s": time_s, "cpus": 2, "peak_memory_bytes": 1}
    return [
        {"event": "begin", "phase": "encrypt"},
        {"event": "end", "phase": "encrypt", **end},
        {"event": "verified"},
    ]


def host(reading_takes_s, step_s=0.01, first_takes_s=0.1):
    counts = iter([9.0, 10.0, 13.0])
    times = iter([0, first_takes_s, 1, 1 + reading_takes_s, 9, 9 + reading_takes_s])
    return HostCount(lambda: next(counts), step_s, lambda: next(times))


def test_the_guest_idles_only_for_as_long_as_its_host_needs_to_count():
    assert host(0, first_takes_s=0.001).pause_s < 0.05
    slow = host(0.9, first_takes_s=0.6)
    assert read_trial(one_phase(2.0), 1000, slow)["encrypt_host_cpu_pct"] == 75


def test_both_counts_are_a_share_of_the_whole_guest():
    result = read_trial(one_phase(2.0), 1000, host(0.2))
    assert (result["encrypt_cpu_pct"], result["encrypt_host_cpu_pct"]) == (50, 75)


@pytest.mark.parametrize(
    ("time_s", "reading_takes_s", "step_s"), [(0.1, 0.01, 0.01), (2.0, 0.5, 0.01), (1.0, 0.01, 0.1)]
)
def test_the_hosts_count_is_null_where_it_cannot_be_trusted(time_s, reading_takes_s, step_s):
    result = read_trial(one_phase(time_s), 1000, host(reading_takes_s, step_s))
    assert (result["encrypt_cpu_pct"], result["encrypt_host_cpu_pct"]) == (50, None)


def test_a_trial_that_never_verified_has_no_result():
    with pytest.raises(SecmigError, match="without a result"):
        read_trial(one_phase(1.0)[:-1], 1000, None)


BURNING = """
import time
print(flush=True)
input()
until = time.process_time() + 0.1
while time.process_time() < until: pass
print(flush=True)
input()
"""


@pytest.mark.parametrize(
    ("as_worker", "whole_guest", "counts"),
    [(True, False, True), (False, True, True), (False, False, False)],
)
def test_another_task_counts_as_a_worker_or_in_our_guest(capsys, as_worker, whole_guest, counts):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", BURNING], **pipes) as other:

        def burn():
            other.stdin.write(b"\n")
            other.stdout.readline()

        other.stdout.readline()
        Meter([other.pid] if as_worker else [], whole_guest, pause_s=0).measure("encrypt", burn)
        other.stdin.write(b"\n")
    end = json.loads(capsys.readouterr().out.splitlines()[-1].removeprefix(PREFIX))
    assert (end["cpu_s"] >= 0.1) == counts
