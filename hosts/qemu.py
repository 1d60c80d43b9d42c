"""A host's QEMU: where it is, and its version."""

import re
from functools import cache

from secmig.hosts.host import QEMU_PATHS, Host
from secmig.records.errors import UnsupportedError


def command(host: Host) -> list[str]:
    return [*host.in_build, program(host)]


def program(host: Host) -> str:
    if host.build:
        return host.qemu_paths[0]
    if path := host.find(*host.qemu_paths):
        return path
    if host.qemu_paths != QEMU_PATHS:
        raise UnsupportedError(
            f"{host.name} has no program {host.qemu_paths[0]}: correct `qemu` under "
            f"[hosts.{host.name}]"
        )
    raise UnsupportedError(
        f"{host.name} has no {' or '.join(QEMU_PATHS)}: install QEMU 7.2 or later there, or give "
        f"its path as `qemu` under [hosts.{host.name}]"
    )


@cache
def full_version(host: Host) -> str:
    """The version with its package or commit, as in `10.1.50 (v10.1.0-1-gabcdef)`."""
    said = host.run([*command(host), "--version"])
    if not (match := re.search(r"version (\d+\.\d+.*)", said)):
        raise UnsupportedError(f"{program(host)} on {host.name} is not QEMU: it says {said[:80]!r}")
    return match[1]


def version(host: Host) -> tuple[int, int]:
    major, minor = re.findall(r"\d+", full_version(host))[:2]
    return int(major), int(minor)
