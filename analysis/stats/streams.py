"""Finds where more channels stop helping, and whether long TLS streams survived rekeying."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from secmig.analysis.load.frames import Row
from secmig.analysis.stats.bottleneck import page_channels
from secmig.analysis.stats.cells import ATTEMPTED, Cells, flagged, holds, values
from secmig.analysis.stats.levels import RATE
from secmig.records.qemu_limits import REKEY_BYTES
from secmig.records.tunnel import tunnel_name

#: More channels help only if they add more than this share to the rate.
GAIN = 0.1
#: The last byte count before a crash can be this share short of the rekeying point.
_NEAR = 0.05


@dataclass(frozen=True)
class Knee:
    """The number of channels beyond which the rate stops rising."""

    channels: int
    rate_mbit_s: float
    #: No more channels were tried, so the rate may still be rising.
    last: bool
    #: The noise is unknown, or large enough to move the knee.
    uncertain: bool


class StreamFate(StrEnum):
    SURVIVED = "survived"
    STOPPED = "stopped"
    FAILED = "failed"
    FAILED_EARLY = "failed-early"
    SHORT = "short"


def knee(trials: pd.DataFrame) -> Knee | None:
    """Finds the fewest channels that reach about the best rate, for one tunnel."""
    cells, rates = Cells(trials, ["channels"]), values(trials, RATE)
    means = np.nan_to_num(cells.mean(rates))
    if (means > 0).sum() < 2:
        return None
    enough = int(np.argmax(means * (1 + GAIN) >= means.max()))
    quiet = (cells.deviation(rates) <= GAIN * means).all()
    channels = int(cells.levels[enough]["channels"] or 1)
    return Knee(channels, float(means[enough]), enough == len(cells) - 1, not quiet)


def long_streams(trials: pd.DataFrame) -> pd.DataFrame:
    """Returns the trials that were long enough for GnuTLS to rekey, each with its `fate`."""
    applies = holds(trials, ["tunnel", "cipher_seen", "compression", "mode"], _rekeys)
    planned, sent = (
        values(trials, name, ATTEMPTED) / page_channels(trials)
        for name in ("size_bytes", "bytes_sent")
    )
    failed = flagged(trials, "outcome", "failed")
    fates = {
        StreamFate.FAILED_EARLY: failed & (sent < REKEY_BYTES * (1 - _NEAR)),
        StreamFate.FAILED: failed,
        StreamFate.SHORT: ~(sent > REKEY_BYTES),
        StreamFate.SURVIVED: flagged(trials, "outcome", "completed"),
    }
    fate = np.select(list(fates.values()), [kind.value for kind in fates], StreamFate.STOPPED.value)
    long = applies & (np.fmax(planned, sent) > REKEY_BYTES)
    return trials.assign(fate=fate, sent_on_a_channel_bytes=sent)[long]


def _rekeys(cell: Row) -> bool:
    """Tells whether GnuTLS rekeys this stream: it uses AES-GCM, with a record for each page."""
    tunnel = tunnel_name(cell["tunnel"])
    uncompressed = cell["compression"] in (None, "none") or cell["mode"] == "postcopy"
    gcm = "gcm" in str(cell["cipher_seen"] or tunnel.cipher)
    return tunnel.transport == "tls" and gcm and uncompressed
