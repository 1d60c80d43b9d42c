"""`kind = "disk"`: fio on plain and encrypted storage, in a guest at rest."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from secmig.records.errors import InputError, SecmigError, UnsupportedError
from secmig.records.factors import Factor, Scalar, choice, whole
from secmig.records.units import GIB, MIB, show_size, size_between, size_bytes
from secmig.workloads.contract import Benchmark, Place, Site, SiteNeeds
from secmig.workloads.disk import encryption, timing
from secmig.workloads.disk.encryption import CIPHERS, DM_CRYPT, PLAIN, QEMU_LUKS, SECTOR_BYTES

_SHORT_NAMES = {"aes-xts": "aes-xts-512", "serpent": "serpent-xts-512"}


def _cipher(value: object) -> str:
    name = choice(*CIPHERS, *_SHORT_NAMES)(value)
    return _SHORT_NAMES.get(name, name)


def _sector_bytes(value: object) -> int:
    size = int(value) if isinstance(value, int) else size_bytes(value)
    if size not in (512, 1024, 2048, 4096):
        raise InputError(f"{value!r} is not a sector size: use 512B, 1KiB, 2KiB or 4KiB")
    return size


def _block_bytes(value: object) -> int:
    if (size := size_between(SECTOR_BYTES, 16 * MIB)(value)) % SECTOR_BYTES:
        raise InputError(f"{value!r} is not a whole number of 512-byte sectors, as 4KiB is")
    return size


@dataclass(frozen=True)
class DiskBenchmark(Benchmark):
    storage: str
    #: These two are null on plain storage.
    disk_cipher: str | None
    sector_size_bytes: int | None
    pattern: str
    block_size_bytes: int
    queue_depth: int
    size_bytes: int

    factors = (
        Factor("storage", PLAIN, choice(*encryption.STORAGES)),
        Factor("disk_cipher", encryption.USUAL_CIPHER, _cipher),
        Factor("sector_size", "512B", _sector_bytes, "bytes"),
        Factor("pattern", "randread", choice(*timing.PATTERNS)),
        Factor("block_size", "4KiB", _block_bytes, "bytes"),
        Factor("queue_depth", 1, whole(1, 1024)),
        Factor("size", "32MiB", size_between(MIB, 1024 * GIB), "bytes"),
    )
    programs = ()

    def settled(self, place: Place) -> Self:
        encrypted = self.storage != PLAIN
        return replace(
            self,
            disk_cipher=self.disk_cipher if encrypted else None,
            sector_size_bytes=self.sector_size_bytes if encrypted else None,
            size_bytes=self.size_bytes // MIB * MIB,
            # Each write waits for its own fsync.
            queue_depth=1 if self.pattern == timing.FSYNC else self.queue_depth,
        )

    def refusal(self, place: Place) -> str | None:
        sector_bytes, block_bytes = self.sector_size_bytes or SECTOR_BYTES, self.block_size_bytes
        if self.storage == QEMU_LUKS and sector_bytes != SECTOR_BYTES:
            return "QEMU's LUKS is version 1, whose sectors have 512 bytes"
        if self.storage == QEMU_LUKS and not CIPHERS[str(self.disk_cipher)].in_qemu:
            return f"QEMU's LUKS has no {self.disk_cipher}"
        if block_bytes % sector_bytes:
            return f"`block_size` must be a multiple of the sector's {show_size(sector_bytes)}"
        if (queued_bytes := block_bytes * self.queue_depth) > self.size_bytes:
            return f"a full queue holds {show_size(queued_bytes)}, which is more than `size`"
        if place.memory_bytes and queued_bytes > place.memory_bytes // 4:
            return (
                f"a full queue holds {show_size(queued_bytes)}: raise `memory` to four times that"
            )
        return None

    def needs(self) -> SiteNeeds:
        by_host, encrypted = self.storage == QEMU_LUKS, self.storage != PLAIN
        return SiteNeeds(
            disk_bytes=self.size_bytes + encryption.LUKS_HEADER_BYTES,
            disk_encrypted=by_host,
            disk_cipher=CIPHERS[str(self.disk_cipher)].in_qemu if by_host else None,
            disk_must_fit=True,
            own_guest_because=f"{self.storage} takes a whole disk" if encrypted else None,
        )

    def estimate_s(self, emulated: bool) -> float:
        filling_s = 2 * self.size_bytes / (30 * MIB if emulated else 300 * MIB)
        start_s = (5 if self.storage == DM_CRYPT else 2) if emulated else 0
        return start_s + filling_s + timing.RAMP_S + timing.RUN_S

    def measure(self, site: Site, timeout_s: float) -> Mapping[str, Scalar]:
        if not site.shell.run(["sh", "-c", "command -v fio; true"]):
            raise UnsupportedError(f"{site.shell.name} has no fio: install it there")
        job = timing.Job(self.pattern, self.block_size_bytes, self.queue_depth, self.size_bytes)
        with self._opened(site) as device:
            return timing.measure(site, device, job, timeout_s)

    @contextmanager
    def _opened(self, site: Site) -> Iterator[str]:
        if self.storage != DM_CRYPT:
            yield site.disk or str(site.folder / "fio.data")
            return
        assert site.disk
        assert self.sector_size_bytes
        luks = encryption.Luks(2, CIPHERS[str(self.disk_cipher)], self.sector_size_bytes)
        with encryption.dm_crypt(site.shell, site.disk, site.folder / "key", luks) as device:
            if (seen := encryption.dm_crypt_seen(site.shell)) != (luks.cipher, luks.sector_bytes):
                raise SecmigError(
                    f"dm-crypt did not take the cipher and sector size: it has {seen}"
                )
            yield device
