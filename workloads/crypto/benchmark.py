"""`kind = "crypto"`: encrypt a file and decrypt it again, in a guest at rest."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Self

from secmig.records.factors import Scalar
from secmig.workloads.contract import Benchmark, Place, Site, SiteNeeds
from secmig.workloads.crypto import speeds
from secmig.workloads.crypto.algorithms import (
    CIPHER_FACTORS,
    CipherLevels,
    cipher_refusal,
)
from secmig.workloads.crypto.factors import DATA_FACTORS, data_file, settled_size_bytes
from secmig.workloads.crypto.guest.cipher import Blocks
from secmig.workloads.crypto.guest.protocol import TrialJob
from secmig.workloads.crypto.program import PROGRAM, events
from secmig.workloads.crypto.readings import HostCount, read_trial
from secmig.workloads.crypto.storage import LUKS_HEADER_BYTES, filesystem_bytes, trial_folder

_OWN_GUEST_BECAUSE = {
    "dm-crypt": "dm-crypt formats a whole disk",
    "qemu-luks": "qemu-luks is encryption of the guest's disk image by its host",
}
# The input is written and read, the ciphertext written and read twice, the result written and read.
_DISK_PASSES = 7


@dataclass(frozen=True)
class CryptoBenchmark(CipherLevels, Benchmark):
    threads: int | None
    size_bytes: int
    data_kind: str
    storage: str
    disk_bytes: int | None

    factors = CIPHER_FACTORS + DATA_FACTORS
    programs = (PROGRAM,)

    def settled(self, place: Place) -> Self:
        rsa = self.algorithm == "rsa"
        return replace(
            self.with_settled_cipher(),
            threads=self.threads if rsa else None,
            size_bytes=settled_size_bytes(self.size_bytes, data_file(self.data_kind), rsa),
            disk_bytes=None if self.storage == "memory" else self.disk_bytes,
        )

    def refusal(self, place: Place) -> str | None:
        if refusal := cipher_refusal(self.spec):
            return refusal
        if self.cipher_mode == "raw" and self.data_kind == "zeros":
            return "raw RSA leaves zeros as they are, so the ciphertext would equal the input"
        return None

    def needs(self) -> SiteNeeds:
        storage, path = self.storage, data_file(self.data_kind)
        because = _OWN_GUEST_BECAUSE.get(storage)
        if self.disk_bytes and not because:
            because = "`disk` sets the size of a filesystem that secmig makes"
        header = LUKS_HEADER_BYTES if storage == "dm-crypt" else 0
        return SiteNeeds(
            disk_bytes=0 if storage == "memory" else self._filesystem_bytes() + header,
            disk_encrypted=storage == "qemu-luks",
            own_guest_because=because,
            files=(path,) if path else (),
        )

    def estimate_s(self, emulated: bool) -> float:
        spec, size, storage = self.spec, self.size_bytes, self.storage
        cpu_s = speeds.start_s(spec) + 2 * size / speeds.bytes_per_s(spec)
        disk_s = 0.0
        if storage != "memory":
            cpu_s += 4 if storage == "dm-crypt" else 1
            disk_s = _DISK_PASSES * size / speeds.disk_bytes_per_s(storage)
        if not emulated:
            cpu_s, disk_s = cpu_s / speeds.EMULATION_FACTOR, disk_s / 4
        return cpu_s + disk_s

    def measure(self, site: Site, timeout_s: float) -> Mapping[str, Scalar]:
        storage, size = self.storage, self.size_bytes
        host = HostCount(site.host_cpu_s, site.host_cpu_step_s) if site.host_cpu_s else None
        in_memory = storage == "memory"
        place = (
            nullcontext() if in_memory else trial_folder(site, storage, self._filesystem_bytes())
        )
        with place as folder:
            job = TrialJob(
                size_bytes=size,
                data=str(site.files[0]) if data_file(self.data_kind) else self.data_kind,
                folder=str(folder) if folder else None,
                threads=self.threads or 1,
                # Elsewhere the other tasks are someone else's.
                whole_guest=bool(site.disk or host),
                pause_s=host.pause_s if host else 0,
            )
            return read_trial(events(site, self.spec, job, timeout_s), size, host)

    def _filesystem_bytes(self) -> int:
        sealed_bytes = Blocks.of(self.spec).sealed_bytes(self.size_bytes)
        return self.disk_bytes or filesystem_bytes(self.size_bytes + sealed_bytes)
