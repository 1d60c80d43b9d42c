"""Turns a throughput trial's result into its exported columns."""

from secmig.migration import figures
from secmig.migration.figures import Columns
from secmig.migration.result import GuestResult
from secmig.migration.throughput.trial import GuestlessMigration
from secmig.records import columns
from secmig.records.errors import SecmigError
from secmig.records.tunnel import DEFAULT, NULL
from secmig.records.units import GIB, PAGE_BYTES
from secmig.tunnels.cipher_speed import cipher_speed

_DECLARED = {column.name for column in columns.results("throughput")}


def checked_columns(result: GuestResult) -> Columns:
    return {
        "memory_verified": result.memory.verified,
        "memory_checked_bytes": result.memory.checked_bytes,
        "memory_reason": result.memory.reason,
        "cipher_seen": result.cipher_seen,
    }


def measured_columns(trial: GuestlessMigration, result: GuestResult) -> Columns:
    values = figures.stream_columns(result.ending, None) | dict(result.readings.costs)
    values = {name: value for name, value in values.items() if name in _DECLARED}
    ends = [values.get(f"{end}_cpu_s") for end in ("source", "destination")]
    cpu_s = sum(map(float, filter(None, ends))) if None not in ends else None
    if cpu_s and (pages := result.ending.status.pages_sent):
        values["cpu_per_gib_s"] = cpu_s * GIB / (pages * PAGE_BYTES)
    return values | _cipher_columns(trial, result, cpu_s)


def _cipher_columns(trial: GuestlessMigration, result: GuestResult, cpu_s: float | None) -> Columns:
    """Benchmarks the bare cipher on both hosts, and returns its speed and share of `cpu_s`."""
    tunnel, route = trial.tunnel, trial.route
    cipher = result.cipher_seen or tunnel.cipher
    if not cipher or cipher == NULL:
        return {"cipher_share_reason": "the path has no cipher"}
    if cipher == DEFAULT:
        return {"cipher_share_reason": "the cipher was not read from the connection"}
    if not (library := tunnel.transport.library(cipher)):
        return {"cipher_share_reason": f"secmig cannot time this tunnel's own code for {cipher}"}
    try:
        encrypt_rate = cipher_speed(route.source, library, cipher).seals_bytes_per_s
        decrypt_rate = cipher_speed(route.destination, library, cipher).opens_bytes_per_s
    except SecmigError as error:
        return {"cipher_share_reason": str(error)}
    cipher_s = result.ending.status.bytes_sent * (1 / encrypt_rate + 1 / decrypt_rate)
    return {
        "source_cipher_bytes_per_s": encrypt_rate,
        "destination_cipher_bytes_per_s": decrypt_rate,
        "cipher_share_pct": 100 * cipher_s / cpu_s if cpu_s else None,
        "cipher_share_reason": None if cpu_s else "the CPU time is not known",
    }
