"""Fills a guest's memory with a pattern, and checks it once the guest has moved."""

import secrets
from pathlib import Path, PurePosixPath

from secmig.hosts.images.bootable import GUEST_PROGRAMS
from secmig.hosts.images.programs import Program
from secmig.hosts.shell import Command, Shell
from secmig.migration.check import DataCheck
from secmig.migration.description import Content
from secmig.records.errors import SecmigError
from secmig.records.units import MIB, PAGE_BYTES
from secmig.workloads.contract import Site
from secmig.workloads.load import Load
from secmig.workloads.memory.sweeper import Sweeper

PATTERN = Program("pattern", Path(__file__).parent / "pattern.c")
FILE = PurePosixPath("/run/pattern")
#: The smallest pattern, so that there is data to check whatever `fill` is.
SMALLEST_BYTES = MIB
MARKER_BYTES = 16

#: A page that never changes cannot show that the hypervisor lost track of a write. These few are
#: rewritten under every load, and take a quarter of a millisecond to send at 1 Gbit/s.
CHANGING = Sweeper("changing", "changing-counters")
CHANGING_BYTES = 8 * PAGE_BYTES
CHANGING_BYTES_PER_S = 20 * PAGE_BYTES


def hold_pattern(site: Site, content: Content, timeout_s: float) -> None:
    new_marker = secrets.token_hex(MARKER_BYTES // 2)
    size_bytes = max(content.fill_bytes - content.load.held_bytes, SMALLEST_BYTES)
    arguments: Command = [FILE, size_bytes, content.fill_kind, new_marker]
    site.shell.run([site.programs / PATTERN.name, "fill", *arguments], timeout_s)
    CHANGING.start(site, "write", CHANGING_BYTES, timeout_s)
    CHANGING.pace(site, CHANGING_BYTES_PER_S)


def marker(guest: Shell) -> str:
    """Returns the random text that starts each page of the pattern."""
    return guest.run(["head", "-c", MARKER_BYTES, FILE])


def keep_reading(guest: Shell) -> None:
    loop = 'while :; do "$@"; done >/dev/null 2>&1 &'
    guest.run(["sh", "-c", loop, "sh", GUEST_PROGRAMS / PATTERN.name, "check", FILE])


def verify(site: Site, load: Load, timeout_s: float) -> DataCheck:
    damage, checked_bytes, load_check = [], 0, None
    try:
        answer = site.shell.run([site.programs / PATTERN.name, "check", FILE], timeout_s)
        wrong, pages = map(int, answer.split())
        checked_bytes += pages * PAGE_BYTES
        if wrong:
            damage.append(f"{wrong} of the pattern's {pages} pages are wrong")
        if stale := CHANGING.wrong_pages(site, timeout_s):
            damage.append(f"a page that keeps changing was stale or wrong {stale} times")
        checked_bytes += CHANGING_BYTES
        load_check = load.check(site, timeout_s)
        checked_bytes += load_check.checked_bytes
        damage += filter(None, [load_check.damage])
    except SecmigError as error:
        if not damage:
            return DataCheck.unanswered("memory", error)
    failure = load_check.failure if load_check else None
    return DataCheck(not damage, checked_bytes, "; ".join(damage) or None, failure, load_check)
