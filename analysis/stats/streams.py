"""Finds where more channels stop helping, and what became of streams that changed their key."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from secmig.analysis.load.frames import Row
from secmig.analysis.stats.bottleneck import carrying
from secmig.analysis.stats.cells import ATTEMPTED, Cells, flagged, holds, values
from secmig.analysis.stats.levels import RATE
from secmig.records.qemu_limits import REKEY_BYTES
from secmig.records.tunnel import tunnel_name

#: More channels help only if they add more than this share to the rate.
GAIN = 0.1
#: The last count of bytes before a crash can be this far from the change of key.
_NEAR = 0.05


@dataclass(frozen=True)
class Knee:
    """Holds the fewest channels that no more channels improve on."""

    channels: int
    rate_mbit_s: float
    #: No more channels were tried, so the rate may still be rising.
    last: bool
    #: Noise alone could move the point, or is unknown.
    uncertain: bool


class StreamFate(StrEnum):
    SURVIVED = "survived"
    STOPPED = "stopped"
    FAILED = "failed"
    FAILED_EARLY = "failed-early"
    SHORT = "short"


def knee(trials: pd.DataFrame) -> Knee | None:
    """Takes the trials of one tunnel in one condition."""
    cells, rates = Cells(trials, ["channels"]), values(trials, RATE)
    means = np.nan_to_num(cells.mean(rates))
    if (means > 0).sum() < 2:
        return None
    enough = int(np.argmax(means * (1 + GAIN) >= means.max()))
    quiet = (cells.deviation(rates) <= GAIN * means).all()
    channels = int(cells.levels[enough]["channels"] or 1)
    return Knee(channels, float(means[enough]), enough == len(cells) - 1, not quiet)


def long_streams(trials: pd.DataFrame) -> pd.DataFrame:
    """Returns the trials that were to outlast GnuTLS's key, each with its `fate`."""
    applies = holds(trials, ["tunnel", "cipher_seen", "compression", "mode"], _changes_key)
    planned, sent = (
        values(trials, name, ATTEMPTED) / carrying(trials) for name in ("size_bytes", "bytes_sent")
    )
    failed = flagged(trials, "outcome", "failed")
    fates = {
        StreamFate.FAILED_EARLY: failed & (sent < REKEY_BYTES * (1 - _NEAR)),
        StreamFate.FAILED: failed,
        StreamFate.SHORT: ~(sent > REKEY_BYTES),
        StreamFate.SURVIVED: flagged(trials, "outcome", "completed"),
    }
    fate = np.select(list(fates.values()), [each.value for each in fates], StreamFate.STOPPED.value)
    long = applies & (np.fmax(planned, sent) > REKEY_BYTES)
    return trials.assign(fate=fate, sent_on_a_channel_bytes=sent)[long]


def _changes_key(cell: Row) -> bool:
    """Compression packs many pages into a record, but post-copy's pages are not compressed."""
    tunnel = tunnel_name(cell["tunnel"])
    uncompressed = cell["compression"] in (None, "none") or cell["mode"] == "postcopy"
    gcm = "gcm" in str(cell["cipher_seen"] or tunnel.cipher)
    return tunnel.transport == "tls" and gcm and uncompressed
