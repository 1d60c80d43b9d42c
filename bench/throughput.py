"""Targets for a migration with no guest: it is as fast as a real one, and quick to run."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from statistics import fmean

from bench.targets import (
    Interval,
    Row,
    at_least,
    at_most,
    between,
    exact,
    interleaved,
    judged,
    mean,
    paired_ratio,
)
from bench.trials import migration_of, plan_of, study_text, temporary_folder
from secmig.hypervisors.qemu import guestless
from secmig.hypervisors.qemu.memory_move import MemoryMove
from secmig.migration import outcome
from secmig.migration.description import Migration
from secmig.migration.guest import restored
from secmig.migration.throughput.trial import GuestlessMigration, migrate_guestless
from secmig.records.errors import SecmigError
from secmig.records.factors import Cell
from secmig.records.trial import Outcome
from secmig.study.file import read_study
from secmig.study.kinds.throughput import guestless_of
from secmig.study.plan import make_plan
from secmig.study.rig import Rig, open_rig

PAIRS, GUEST_PAIRS = 6, 16
PATHS = ("none", "tls:aes128-gcm", "ssh:aes128-gcm")
#: With its system, this guest holds about as much as `SIZE`.
GUEST = {"memory": "1GiB", "fill": "880MiB", "workload": "idle"}
SIZE = "928MiB"
UNLIMITED = {"route": "local->local", "link": "unlimited"}
#: These are the channels and the compression with which each tunnel spends least CPU.
CHEAPEST = (
    ("custom:haproxy", 1, "none"),
    ("tls:aes128-gcm", 2, "zlib-0"),
    ("ssh:aes128-gcm", 1, "none"),
    ("stunnel:aes128-gcm", 1, "none"),
)
_TOUCH = """import mmap
memory = mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_HUGEPAGE)
memory[::4096] = bytes(len(memory) // 4096)"""


def rates() -> list[Row]:
    with open_rig(plan_of(study_text({})).study) as rig:
        guests = [_against_a_guest(rig, tunnel) for tunnel in PATHS]
        return [*guests, _against_bare_qmp(rig), _added_time(rig)]


def _against_a_guest(rig: Rig, tunnel: str) -> Row:
    real = migration_of({**GUEST, **UNLIMITED, "tunnel": tunnel}, rig)
    asked = guestless_for(rig, tunnel, size=SIZE)
    ours, theirs = interleaved(
        GUEST_PAIRS,
        lambda: _columns(asked).number("bandwidth_mbit_s"),
        lambda: _paused_mbit_s(real, rig),
    )
    return judged(
        f"Rate with no guest ÷ that of a filled guest: `{tunnel}`, {GUEST_PAIRS} pairs",
        paired_ratio(ours, theirs),
        between(0.85, 1.15),
        ".2f",
        note=f"{fmean(ours):,.0f} against {fmean(theirs):,.0f} Mbit/s",
    )


@contextmanager
def _on_backed_memory() -> Iterator[None]:
    """Touches and frees memory just before a move.

    A virtual machine may hand its free pages back, and the move that draws those pays its
    hypervisor's page faults. That would be the guest's, whose restore has used up the others.
    """
    subprocess.run([sys.executable, "-ISc", _TOUCH], check=True)
    yield


def _paused_mbit_s(real: Migration, rig: Rig) -> float:
    """Pauses the guest, since its emulated CPU would take a core from the two ends."""
    route = real.testbed.route
    for host in (route.source, route.destination):
        host.limit_link(None)
    with (
        real.method.tunnel.open(route) as path,
        restored(real, 0, rig.saved_guests) as guest,
        guest.moving(route.destination, path, real.settings) as move,
    ):
        guest.pause()
        moving_s = _bare_s(move)
        return move._source.execute("query-migrate")["ram"]["transferred"] * 8e-6 / moving_s


def _bare_s(move: MemoryMove) -> float:
    """Times a request, and a wait for the destination's event."""
    with _on_backed_memory():
        started_at = time.monotonic()
        move.start()
        move._destination.await_event("MIGRATION", "completed", 60)
        return time.monotonic() - started_at


def _against_bare_qmp(rig: Rig) -> Row:
    asked = guestless_for(rig, "none", size="2GiB")

    def bare_s() -> float:
        with (
            asked.tunnel.open(asked.route) as path,
            guestless.moving(asked.route, asked.memory, path, asked.settings) as move,
        ):
            return _bare_s(move)

    ours, bare = interleaved(2 * PAIRS, lambda: _columns(asked).number("total_time_s"), bare_s)
    return judged(
        f"Its rate ÷ a bare QMP migration's, {2 * PAIRS} pairs",
        paired_ratio(bare, ours),
        at_least(0.95),
        ".2f",
    )


def _added_time(rig: Rig) -> Row:
    """Times trials as a study runs them, without the benchmark's touching of memory."""
    asked, added_s = guestless_for(rig, "none", size="2GiB"), []
    for _ in range(2 * PAIRS):
        started_at = time.monotonic()
        moving_s = _columns(asked, nullcontext).number("total_time_s")
        added_s.append(time.monotonic() - started_at - moving_s)
    return judged("Time that a trial adds to its transfer", mean(added_s), at_most(1.5), ".2f", "s")


def cpu() -> list[Row]:
    """Holds the cheapest tunnel to the target, and names the others beside it."""
    with open_rig(read_study("haproxy")) as rig:
        ratios = {path[0]: _cpu_against_plaintext(rig, *path) for path in CHEAPEST}
    best, *others = sorted(ratios, key=lambda name: ratios[name].value)
    what = f"CPU for each GiB ÷ plaintext's in the cheapest tunnel, `{best}`, {PAIRS} pairs"
    beside = ", ".join(f"`{name}` {ratios[name].show('.2f')}" for name in others)
    return [judged(what, ratios[best], at_most(2), ".2f", note=beside)]


def _cpu_against_plaintext(rig: Rig, tunnel: str, channels: int, compression: str) -> Interval:
    def cpu_per_gib_s(*levels: str) -> Callable[[], float]:
        study = read_study("haproxy", [*levels, f"channels={channels}"])
        asked = guestless_of(make_plan(study).cells[0].cell, rig)
        return lambda: _columns(asked).number("cpu_per_gib_s")

    encrypted = cpu_per_gib_s(f"tunnel={tunnel}", f"compression={compression}")
    return paired_ratio(*interleaved(PAIRS, encrypted, cpu_per_gib_s("tunnel=none")))


def study() -> list[Row]:
    """The host image must be cached."""
    program = Path(sys.executable).with_name("secmig")
    command = [program, "run", "throughput", "--out", temporary_folder() / "run"]
    started_at = time.monotonic()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        assert run.stderr
        rows_s = [time.monotonic() - started_at for line in run.stderr if line.startswith("[")]
    if run.returncode:
        raise SecmigError("`secmig run throughput` failed")
    total_s = time.monotonic() - started_at
    return [
        exact(
            "`throughput`: its first row, one run", "≤ 15 s", f"{rows_s[0]:.1f} s", rows_s[0] <= 15
        ),
        exact("`throughput`: its end, one run", "≤ 180 s", f"{total_s:.0f} s", total_s <= 180),
    ]


def guestless_for(rig: Rig, tunnel: str, **levels: object) -> GuestlessMigration:
    keys = "".join(f"{name} = {json.dumps(level)}\n" for name, level in levels.items())
    text = f'kind = "throughput"\n[matrix]\ntunnel = "{tunnel}"\n{keys}'
    return guestless_of(plan_of(text).cells[0].cell, rig)


def _columns(
    asked: GuestlessMigration,
    alongside: Callable[[], AbstractContextManager[object]] = _on_backed_memory,
) -> Cell:
    found = outcome.of_throughput(migrate_guestless(asked, alongside))
    if found.outcome is not Outcome.COMPLETED:
        raise SecmigError(f"a trial of the benchmark ended {found.outcome}: {found.reason}")
    return Cell(found.metrics)
