"""Starts one migration, polls it until it ends or is given up, and reports why it stopped."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from secmig.hypervisors.contract import Move, MoveSettings, MoveStatus
from secmig.migration.cut import Cut
from secmig.migration.description import Limits
from secmig.records.errors import SecmigError
from secmig.records.trial import Sample

#: A pre-copy round makes progress if its remaining bytes are below this share of the best so far.
SHRUNK = 0.95
STALLED_ROUNDS = 3
SHORTEST_HANG_S = 2
#: The shortest span for computing a rate. Events come in bursts, so less would be noise.
RATE_SPAN_S = 0.1
CUT_POLL_S = 0.01


class Stop(StrEnum):
    """Names what ended a migration. These are the levels of `stop_reason`."""

    DOWNTIME_LIMIT = "downtime-limit"
    ROUND_LIMIT = "round-limit"
    POSTCOPY_SWITCH = "postcopy-switch"
    NO_PROGRESS = "no-progress"
    TIMEOUT = "timeout"
    CUT = "fault"


@dataclass(frozen=True)
class Ending:
    #: Why the migration stopped, or None if it failed with `error`.
    stop: Stop | None
    error: SecmigError | None
    started_at: float
    ended_at: float
    status: MoveStatus
    samples: tuple[Sample, ...]
    #: The first sample of each round.
    rounds: tuple[Sample, ...]
    #: Samples of the disk copy, until the mirror was in sync.
    disk_samples: tuple[Sample, ...] = ()

    @property
    def total_s(self) -> float:
        return self.ended_at - self.started_at

    @property
    def all_bytes_sent(self) -> int:
        return self.status.bytes_sent + (self.status.disk.bytes_sent if self.status.disk else 0)

    @property
    def given_up(self) -> bool:
        """Whether secmig gave up on the migration. It still runs, and the caller must cancel it."""
        return self.stop in (Stop.NO_PROGRESS, Stop.TIMEOUT)


def drive(
    move: Move,
    settings: MoveSettings,
    limits: Limits,
    cut: Cut | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> Ending:
    samples: list[Sample] = []
    disk_samples: list[Sample] = []
    status, stop, error = MoveStatus(), None, None
    switch_after = settings.postcopy_after_rounds
    started_at = now = clock()
    try:
        move.start()
        while not stop:
            if switch_after is not None and status.round > switch_after:
                move.switch_to_postcopy()
                switch_after = None
            status = move.poll(CUT_POLL_S if cut and not cut.made else limits.poll_s)
            now = status.finished_at or clock()
            elapsed_s, disk = now - started_at, status.disk
            began_s = disk.ready_at - started_at if disk and disk.ready_at else 0
            if disk and not disk.ready_at:
                copied = MoveStatus(
                    bytes_sent=disk.bytes_sent, remaining_bytes=disk.remaining_bytes
                )
                disk_samples.append(_sample(copied, elapsed_s, disk_samples))
            elif status.bytes_sent and not _in_last_round(status, samples):
                samples.append(_sample(status, elapsed_s, samples, began_s))
            if status.finished_at:
                stop = Stop.POSTCOPY_SWITCH if status.switched else Stop(move.precopy_end)
            elif cut and not cut.made and cut.due(status):
                cut.make(move)
            elif disk and not samples and not status.stopped_at:
                stop = _reason_to_give_up_disk(disk_samples, elapsed_s, limits)
            else:
                stop = _reason_to_give_up(status, samples, elapsed_s, settings, limits)
    except SecmigError as failure:
        now = clock()
        # A cut in pre-copy is meant to break the migration.
        stop, error = (Stop.CUT, None) if cut and cut.made and not cut.postcopy else (None, failure)
    rounds = _with_last_round(first_of_each_round(samples), samples, status, started_at)
    return Ending(
        stop, error, started_at, now, status, tuple(samples), tuple(rounds), tuple(disk_samples)
    )


def first_of_each_round(samples: Sequence[Sample]) -> list[Sample]:
    rounds: list[Sample] = []
    for sample in samples:
        if not rounds or sample.round > rounds[-1].round:
            rounds.append(sample)
    return rounds


def stalled_rounds(rounds: Sequence[Sample]) -> Sequence[Sample]:
    """Returns the trailing pre-copy rounds with no progress, or none if under `STALLED_ROUNDS`."""
    least, first_stalled = float("inf"), len(rounds)
    for index, sample in enumerate(rounds):
        if sample.remaining_bytes is None or sample.remaining_bytes < least * SHRUNK:
            least, first_stalled = sample.remaining_bytes or least, index + 1
    return rounds[first_stalled:] if len(rounds) - first_stalled >= STALLED_ROUNDS else []


def stalled_copy(samples: Sequence[Sample]) -> Sample | None:
    """Returns a disk copy's last sample with progress, if 3x its remainder was sent since."""
    best = None
    for sample in (sample for sample in samples if sample.remaining_bytes):
        if not best or (sample.remaining_bytes or 0) < (best.remaining_bytes or 0) * SHRUNK:
            best = sample
    since_bytes = samples[-1].bytes_sent - best.bytes_sent if best else 0
    return best if best and since_bytes >= STALLED_ROUNDS * (best.remaining_bytes or 0) else None


def _reason_to_give_up_disk(samples: list[Sample], elapsed_s: float, limits: Limits) -> Stop | None:
    if elapsed_s > limits.timeout_s:
        _require_flow(samples, elapsed_s, limits.timeout_s)
        return Stop.TIMEOUT
    stalled = stalled_copy(samples)
    return Stop.NO_PROGRESS if stalled and elapsed_s - stalled.time_s > limits.patience_s else None


def _reason_to_give_up(
    status: MoveStatus,
    samples: list[Sample],
    elapsed_s: float,
    settings: MoveSettings,
    limits: Limits,
) -> Stop | None:
    if elapsed_s > limits.timeout_s:
        if not _in_last_round(status, samples):
            _require_flow(samples, elapsed_s, limits.timeout_s)
        return Stop.TIMEOUT
    # A switch to post-copy ends any pre-copy, and a throttle needs time to slow the guest.
    throttles = settings.auto_converge or settings.qemu.limits_dirtying
    if settings.postcopy or throttles or status.stopped_at:
        return None
    stalled = stalled_rounds(first_of_each_round(samples))
    if stalled and elapsed_s - stalled[0].time_s > limits.patience_s:
        _require_flow(samples, elapsed_s, limits.patience_s)
        return Stop.NO_PROGRESS
    return None


def _in_last_round(status: MoveStatus, samples: Sequence[Sample]) -> bool:
    """Tells whether the guest is stopped and the hypervisor has given no new counts."""
    unchanged = not samples or samples[-1].bytes_sent == status.bytes_sent
    return bool(status.stopped_at and unchanged and not (status.switched or status.finished_at))


def _require_flow(samples: Sequence[Sample], elapsed_s: float, waited_s: float) -> None:
    """Raises SecmigError if the stream hung: no byte sent for half of `waited_s` (2 s or more)."""
    sent = samples[-1].bytes_sent if samples else 0
    still_s = elapsed_s - next((seen.time_s for seen in samples if seen.bytes_sent == sent), 0)
    if still_s > max(waited_s / 2, SHORTEST_HANG_S):
        raise SecmigError(f"the migration hung: no byte was sent in its last {still_s:.0f} s")


def _sample(
    status: MoveStatus, time_s: float, earlier: Sequence[Sample], began_s: float = 0
) -> Sample:
    base = next((seen for seen in reversed(earlier) if seen.time_s <= time_s - RATE_SPAN_S), None)
    since_s, since_bytes = (base.time_s, base.bytes_sent) if base else (began_s, 0)
    return Sample(
        time_s=time_s,
        round=status.round,
        bytes_sent=status.bytes_sent,
        remaining_bytes=status.remaining_bytes,
        dirty_pages_per_s=status.dirty_pages_per_s,
        throughput_mbit_s=(status.bytes_sent - since_bytes) * 8e-6 / (time_s - since_s),
    )


def _with_last_round(
    rounds: list[Sample], samples: Sequence[Sample], status: MoveStatus, started_at: float
) -> list[Sample]:
    """Sets the last round's size to the bytes sent since the guest stopped. QEMU reports 0."""
    if not (
        status.finished_at and status.stopped_at and rounds and rounds[-1].remaining_bytes == 0
    ):
        return rounds
    size_bytes, stopped_s = status.last_round_bytes, status.stopped_at - started_at
    if size_bytes is None and (running := [seen for seen in samples if seen.time_s <= stopped_s]):
        last = running[-1]
        unseen_bytes = (last.throughput_mbit_s or 0) * 1e6 / 8 * (stopped_s - last.time_s)
        size_bytes = max(round(status.bytes_sent - last.bytes_sent - unseen_bytes), 0)
    return [*rounds[:-1], rounds[-1].model_copy(update={"remaining_bytes": size_bytes})]
