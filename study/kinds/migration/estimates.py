"""Estimates how long migrations take, from speeds seen under TCG on one core."""

from secmig.migration.description import Method
from secmig.records.units import MIB

#: The memory that the guest's operating system uses, on top of `fill`.
SYSTEM_BYTES = 60 * MIB
#: The time to start the tunnel, restore the guest and check it.
HARNESS_S = 1


def bytes_per_s(method: Method, slowness: float) -> float:
    cipher_bytes_per_s = (15e6 if method.tunnel.cipher == "3des-cbc" else 200e6) / slowness
    return min(cipher_bytes_per_s, (method.link_mbit_s or 1e5) * 1e6 / 8)


def first_round_bytes(method: Method) -> float:
    return method.content.fill_bytes + SYSTEM_BYTES


def least_bytes(method: Method) -> int:
    """Returns the fewest bytes that must cross the link. Compressed text counts as none."""
    shrinks = method.content.fill_kind == "text" and method.settings.compression == "zstd"
    disk_bytes = method.disk.size_bytes if method.disk else 0
    memory_bytes = 0 if shrinks else method.content.fill_bytes
    return method.concurrent * (memory_bytes + disk_bytes)


def trial_s(method: Method, slowness: float) -> float:
    """Estimates a trial's duration, assuming that the migration converges."""
    load, windows = method.content.load, method.windows
    sent_bytes = first_round_bytes(method) + (method.disk.size_bytes if method.disk else 0)
    moving_s = method.concurrent * sent_bytes / bytes_per_s(method, slowness)
    watching_s = (
        4 * load.step_s if load.whole_builds or not windows else windows.before_s + windows.after_s
    )
    return min(moving_s, method.limits.timeout_s) + watching_s + HARNESS_S * slowness
