"""One trial: check the cipher, make the data, time both directions, check the result."""

from __future__ import annotations

import errno
import time
from contextlib import ExitStack
from pathlib import Path

from . import known_answers, libraries
from .cipher import Cipher
from .data import Data
from .media import Files, InMemory, Medium
from .meter import Meter, cpu_flags
from .protocol import Failure, Spec, TrialJob, say


def run(spec: Spec, job: TrialJob) -> None:
    say("site", library_version=libraries.version(spec), cpu_flags_seen=cpu_flags())
    # This also imports the library, which the key generation's clock must not see.
    known_answers.check(spec)
    started = time.perf_counter()
    cipher = libraries.with_new_key(spec)
    if spec.algorithm == "rsa":
        say("key", keygen_time_s=time.perf_counter() - started)
    with ExitStack() as stack:
        workers: list[int] = []
        if job.threads > 1:
            from .workers import Team

            cipher = team = Team(cipher)
            stack.enter_context(team.working(job.threads))
            workers = team.pids
        try:
            _round_trip(_medium(cipher, job), Meter(workers, job.whole_guest, job.pause_s))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            needed = job.size_bytes + cipher.blocks.sealed_bytes(job.size_bytes)
            raise Failure(
                f"the disk is full: this trial's files take {needed / (1 << 20):.1f} MiB. "
                "Lower `size`, or give it a larger disk"
            ) from error
    say("verified")


def _medium(cipher: Cipher, job: TrialJob) -> Medium:
    if job.folder is None:
        return InMemory(cipher, Data(job.data), job.size_bytes)
    return Files(cipher, Data(job.data), job.size_bytes, Path(job.folder))


def _round_trip(medium: Medium, meter: Meter) -> None:
    medium.before_encrypt()
    meter.measure("encrypt", medium.encrypt)
    medium.before_decrypt()
    meter.measure("decrypt", medium.decrypt)
    medium.verify()
