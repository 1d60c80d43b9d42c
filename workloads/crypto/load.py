"""`workload = "crypto"`: a cipher that keeps running while its guest migrates."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from secmig.records.errors import CommandError, SecmigError
from secmig.records.units import KIB, MIB
from secmig.workloads.contract import Site
from secmig.workloads.crypto import speeds
from secmig.workloads.crypto.algorithms import (
    CIPHER_FACTORS,
    CipherLevels,
    cipher_refusal,
)
from secmig.workloads.crypto.guest.cipher import CHUNK_BYTES, Blocks
from secmig.workloads.crypto.guest.protocol import LoadJob, Mismatch, Spec
from secmig.workloads.crypto.program import PROGRAM, events
from secmig.workloads.load import COUNTERS, Load, LoadCheck

_STEP_S = 0.006
_LARGEST_STEP_BYTES = 256 * KIB


@dataclass(frozen=True)
class CryptoLoad(CipherLevels, Load):
    factors = CIPHER_FACTORS
    programs = (PROGRAM,)
    unit = "bytes"
    program_bytes = 24 * MIB

    @property
    def held_bytes(self) -> int:
        return 2 * CHUNK_BYTES

    def settled(self) -> Self:
        return self.with_settled_cipher()

    def level_refusal(self) -> str | None:
        return cipher_refusal(self.spec)

    def process_ids(self, site: Site) -> list[int]:
        return [int(site.shell.run(["head", "-n", 1, _status(site)]))]

    def prepare(self, site: Site, timeout_s: float) -> None:
        job = LoadJob(step_bytes(self.spec), str(site.folder / COUNTERS), str(_status(site)))
        # The time that an RSA key takes has a long tail.
        timeout_s += 20 * speeds.start_s(self.spec)
        if mismatches := list(events(site, self.spec, job, timeout_s)):
            raise SecmigError(f"on {site.shell.name}, {mismatches[0]['reason']}")

    def check(self, site: Site, timeout_s: float) -> LoadCheck:
        pid, _, last_words = site.shell.run(["cat", _status(site)]).partition("\n")
        kind, _, error = last_words.partition(" ")
        if kind == Mismatch.__name__:
            return LoadCheck(damage=f"the crypto load's data is wrong: {error}")
        if kind:
            return LoadCheck(failure=f"the crypto load stopped: {error}")
        try:
            state = site.shell.run(["cat", f"/proc/{pid}/stat"]).rpartition(") ")[2][0]
        except CommandError:
            state = "X"
        return LoadCheck(failure="the crypto load has died" if state in "ZX" else None)


def step_bytes(spec: Spec) -> int:
    """How much is encrypted between two updates of the counters.

    It comes from a table and not from a timing, so every run of a cell does the same work.
    """
    if spec.algorithm == "rsa":
        return Blocks.of(spec).plain
    fitting = int(speeds.bytes_per_s(spec) * _STEP_S)
    return min(_LARGEST_STEP_BYTES, 1 << fitting.bit_length() - 1)


def _status(site: Site) -> PurePosixPath:
    return site.folder / "crypto-load.status"
