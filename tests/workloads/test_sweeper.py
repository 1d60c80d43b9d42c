"""The sweeper's own program, run here on a file."""

import os
import signal
import subprocess
from contextlib import suppress

from secmig.hosts.images.programs import install
from secmig.workloads.memory.sweeper import MEMORY


def test_it_outlives_the_process_group_of_the_command_that_started_it(tmp_path):
    install(MEMORY, tmp_path)
    program, cores = tmp_path / MEMORY.name, os.sched_getaffinity(0)
    # On one core the group is killed before a new child has had its turn.
    os.sched_setaffinity(0, {min(cores)})
    try:
        for attempt in range(10):
            counters = tmp_path / f"counters-{attempt}"
            start = [program, "write", counters, tmp_path / f"pages-{attempt}", "4096"]
            with subprocess.Popen(start, start_new_session=True) as command:
                assert command.wait(30) == 0
            with suppress(ProcessLookupError):
                os.killpg(command.pid, signal.SIGKILL)
            sweeper = int(subprocess.check_output([program, "pid", counters], timeout=5))
            assert sweeper
            try:
                assert subprocess.check_output([program, "check", counters], timeout=30) == b"0\n"
            finally:
                os.kill(sweeper, signal.SIGKILL)
    finally:
        os.sched_setaffinity(0, cores)
