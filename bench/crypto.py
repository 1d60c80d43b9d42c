"""Targets for the crypto benchmark: it adds little to the library, and its memory is flat."""

from statistics import fmean

from bench.targets import Row, at_least, at_most, interleaved, judged, mean, paired_ratio
from secmig.records.errors import SecmigError
from secmig.records.factors import Cell, Scalar
from secmig.records.units import MIB, show_size
from secmig.study.kinds.typed import typed
from secmig.workloads.contract import Place, Site
from secmig.workloads.crypto.benchmark import CryptoBenchmark
from secmig.workloads.crypto.guest.cipher import CHUNK_BYTES
from secmig.workloads.crypto.guest.media import WINDOW_CHUNKS

SPEED_PAIRS = 24
MEMORY_PAIRS = 4
PHASE_S = 1
BUFFER_BYTES = WINDOW_CHUNKS * CHUNK_BYTES
TIMEOUT_S = 300
#: Two runs of one size differ by up to this much, as the allocator lays them out.
MEMORY_NOISE_BYTES = MIB // 2

_BARE_SETUP = (
    "import os; from Cryptodome.Cipher import AES",
    f"chunks = [(bytearray(os.urandom({CHUNK_BYTES})), bytearray({CHUNK_BYTES}))"
    f" for _ in range({WINDOW_CHUNKS})]",
    "cipher = AES.new(os.urandom(16), AES.MODE_CBC); cipher.encrypt(bytes(4096))",
)


def measure(site: Site) -> list[Row]:
    """The site needs a disk of 256 MiB."""
    return [
        _against(site, "pycryptodome", "the bare PyCryptodome call", 0.95),
        _against(site, "openssl", "`openssl speed -elapsed`", 0.90),
        _memory(site),
    ]


def _against(site: Site, library: str, baseline: str, share: float) -> Row:
    def speed(size_bytes: int) -> float:
        result = _trial(site, library=library, storage="memory", size_bytes=size_bytes)
        return result.number("encrypt_throughput_bytes_per_s")

    # This first trial also warms the guest's caches, and is not counted.
    size = _size_for(speed(2 * BUFFER_BYTES))
    ours, theirs = interleaved(
        SPEED_PAIRS,
        lambda: speed(size),
        lambda: _openssl_speed(site) if library == "openssl" else _bare_call(site, size),
    )
    return judged(
        f"AES-128-CBC in a guest ÷ {baseline}, {SPEED_PAIRS} pairs",
        paired_ratio(ours, theirs),
        at_least(share),
        ".2f",
        note=f"{show_size(fmean(ours))}/s against {show_size(fmean(theirs))}/s",
    )


def _size_for(bytes_per_s: float) -> int:
    return max(2, round(bytes_per_s * PHASE_S / BUFFER_BYTES)) * BUFFER_BYTES


def _bare_call(site: Site, size_bytes: int) -> float:
    setup = [word for line in _BARE_SETUP for word in ("--setup", line)]
    once = ["--repeat", "1", "--number", str(size_bytes // BUFFER_BYTES), "--unit", "sec"]
    call = "for source, target in chunks: cipher.encrypt(source, output=target)"
    report = site.shell.run(["python3", "-m", "timeit", *setup, *once, call], TIMEOUT_S)
    return BUFFER_BYTES / float(report.partition("best of 1:")[2].split()[0])


def _openssl_speed(site: Site) -> float:
    options = f"-elapsed -mr -seconds {PHASE_S} -bytes {CHUNK_BYTES} -evp aes-128-cbc".split()
    lines = site.shell.run(["openssl", "speed", *options], TIMEOUT_S).splitlines()
    return next(float(line.rpartition(":")[2]) for line in lines if line.startswith("+F:"))


def _memory(site: Site) -> Row:
    small, large = interleaved(
        MEMORY_PAIRS, lambda: _peak_bytes(site, 8 * MIB), lambda: _peak_bytes(site, 80 * MIB)
    )
    return judged(
        f"Peak memory, file to file, for 80 MiB less that for 8 MiB, {MEMORY_PAIRS} pairs",
        mean([(more - less) / MIB for more, less in zip(large, small, strict=True)]),
        at_most(MEMORY_NOISE_BYTES / MIB),
        ".2f",
        "MiB",
        note=f"{show_size(fmean(large))} against {show_size(fmean(small))}",
    )


def _peak_bytes(site: Site, size_bytes: int) -> int:
    result = _trial(site, library="openssl", storage="plain", size_bytes=size_bytes)
    return max(result.integer(f"{phase}_peak_memory_bytes") for phase in ("encrypt", "decrypt"))


def _trial(site: Site, **levels: Scalar) -> Cell:
    defaults = {factor.column: factor.default for factor in CryptoBenchmark.factors}
    benchmark = typed(CryptoBenchmark, Cell(defaults | levels)).settled(Place())
    result = benchmark.measure(site, TIMEOUT_S)
    if not result["verified"]:
        raise SecmigError(f"a benchmark trial failed its verification: {levels}")
    return Cell(result)
