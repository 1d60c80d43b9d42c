"""Presents the proofs (wire encryption and integrity checks) as badges and evidence tables."""

from collections.abc import Iterable

import pandas as pd

from secmig.analysis.present import labels, tables
from secmig.analysis.present.blocks import number, table_of
from secmig.analysis.present.labels import WORDING
from secmig.analysis.stats import evidence
from secmig.analysis.stats.cells import ATTEMPTED, Cells, naming, only, values, varying, with_disk
from secmig.analysis.stats.evidence import Exposure, Proved
from secmig.records.display.blocks import Badge, Entry, Number, Rows, TextTable, Tone
from secmig.records.display.text import NOTHING
from secmig.records.proofs import CIPHER, DISK, DISK_CIPHER, MEMORY, RESULT, WRONG_KEY, State
from secmig.records.units import show_size

_PATH = ("hypervisor", "driver", "mode", "channels", "postcopy_preempt", "route")


def summaries(cells: Cells) -> Iterable[Entry]:
    return map(_summary, evidence.proved(cells))


def _summary(proved: Proved) -> Entry:
    if failed := proved.named(State.FAILED):
        return Badge(f"FAILED: {', '.join(failed)}", Tone.BAD)
    parts = [] if proved.memory in (None, Exposure.UNKNOWN) else [str(proved.memory)]
    tone, legend = Tone.GOOD, ""
    if proved.memory is Exposure.PLAINTEXT:
        tone = Tone.NEUTRAL
    elif proved.disk is Exposure.PLAINTEXT:
        parts, tone = ["plaintext disk"], Tone.DOUBTFUL
    elif proved.memory is Exposure.WEAK:
        tone, legend = Tone.DOUBTFUL, WORDING["legend"]["weak"]
    if unknown := proved.named(State.UNKNOWN):
        parts.append(f"unknown: {', '.join(unknown)}")
        tone = Tone.DOUBTFUL
    elif MEMORY in proved.proofs or RESULT in proved.proofs:
        parts.append("intact" if MEMORY in proved.proofs else "verified")
    return Badge(", ".join(parts), tone, legend) if parts else NOTHING


def state(name: str) -> tables.Column:
    return lambda cells: (
        WORDING["states"][proved.proofs[name].state] if name in proved.proofs else NOTHING
        for proved in evidence.proved(cells)
    )


def section(trials: pd.DataFrame) -> list[TextTable | None]:
    attempted = only(trials, ATTEMPTED)
    return [_doubts(trials), _paths(attempted), _disks(attempted), _coverage(attempted)]


def _doubts(trials: pd.DataFrame) -> TextTable:
    names = naming(trials)
    groups: dict[str, Rows] = {
        WORDING["states"][status]: [
            [
                doubt.proof.name,
                doubt.proof.detail,
                tables.named_cells(trials.loc[doubt.trials, names], names),
                number(int(doubt.trials.sum())),
            ]
            for doubt in doubts
        ]
        for status in (State.FAILED, State.UNKNOWN)
        if (doubts := evidence.doubts(trials, status))
    }
    return table_of("doubts", WORDING["columns"]["doubts"], groups)


def _inspected(prefix: str) -> dict[str, tables.Column]:
    """Builds columns for each cell's smallest wire capture, and its most plaintext markers seen."""
    sizes, markers = f"{prefix}audit_bytes", f"{prefix}audit_markers"
    return {
        labels.heading(sizes): lambda cells: (
            NOTHING if pd.isna(size) else Number(show_size(size))
            for size in cells.least(values(cells.trials, sizes, ATTEMPTED))
        ),
        labels.heading(markers): lambda cells: (
            NOTHING if pd.isna(most) else number(round(most))
            for most in cells.most(values(cells.trials, markers, ATTEMPTED))
        ),
    }


def _exposure(stream: str) -> tables.Column:
    return lambda cells: (getattr(proved, stream) or NOTHING for proved in evidence.proved(cells))


def _paths(trials: pd.DataFrame) -> TextTable | None:
    if not {"plaintext_seen", "cipher_seen", "stranger_refused"} & {*trials.columns}:
        return None
    columns = {"Memory on the wire": _exposure("memory"), "Wrong key": state(WRONG_KEY)}
    columns |= {"Cipher as asked": state(CIPHER)}
    for seen in ("cipher_seen", "protocol_seen", "key_exchange_seen"):
        columns[labels.heading(seen)] = tables.distinct(seen)
    outer = [name for name in _PATH if name in varying(trials)]
    return tables.of_groups("paths", trials, outer, ["tunnel"], columns | _inspected(""))


def _disks(trials: pd.DataFrame) -> TextTable | None:
    if (moved := trials[with_disk(trials)]).empty:
        return None
    columns = {"Memory": _exposure("memory"), "Disk": _exposure("disk")}
    columns |= {"Cipher as asked": state(DISK_CIPHER)}
    columns |= {"Cipher seen": tables.distinct("disk_tunnel_cipher_seen")} | _inspected("disk_")
    return tables.of_groups("disk-paths", moved, ["storage"], ["tunnel", "disk_tunnel"], columns)


def _coverage(trials: pd.DataFrame) -> TextTable:
    rows: Rows = []
    for name in (MEMORY, DISK):
        if (coverage := evidence.coverage(trials, name)).passed or coverage.failed:
            sizes = (coverage.least_bytes, coverage.most_bytes, coverage.whole_bytes)
            shown: list[Entry] = [
                "unknown" if size is None else Number(show_size(size)) for size in sizes
            ]
            rows.append([name, number(coverage.passed), number(coverage.failed), *shown])
    return table_of("coverage", WORDING["columns"]["coverage"], {"": rows})
