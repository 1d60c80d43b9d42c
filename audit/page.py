"""Presents an audit, for the terminal and as a dated page with its JSON."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from secmig.audit.filing import store_record
from secmig.records.audit import AuditRecord, Secrecy, StreamRecord, TourRecord
from secmig.records.display import pages
from secmig.records.display.blocks import (
    Badge,
    Block,
    Entry,
    Number,
    Paragraph,
    Rows,
    TextTable,
    Tone,
)
from secmig.records.display.text import NOTHING
from secmig.records.files import store
from secmig.records.units import show_size

HEADLINES = {
    Secrecy.ENCRYPTED: "This VM moved, and its migration was encrypted",
    Secrecy.WEAK: "This VM moved, and its migration was encrypted weakly",
    Secrecy.PLAINTEXT: "Part of this move crossed the network with no cipher",
    Secrecy.UNKNOWN: "This audit does not show that the migration was encrypted",
}
_TONES = dict.fromkeys(("pass", "encrypted"), Tone.GOOD)
_TONES |= dict.fromkeys(("fail", "plaintext", "weak"), Tone.BAD)
_TERMINAL_STREAMS = 12
_STORAGE = {
    True: "IN THE CLEAR: markers crossed the network as the VM wrote them",
    False: "no marker crossed the network as the VM wrote to its disk",
    None: "not known",
}


def badge(verdict: str) -> Badge:
    """Returns the badge for the verdict of an audit or of a check."""
    return Badge(verdict, _TONES.get(verdict, Tone.DOUBTFUL))


def stream_table(streams: Sequence[StreamRecord], most: int, judged: bool = True) -> TextTable:
    columns = ["Protocol", "Port", "Bytes", "Markers", "Cipher", "Key exchange", "Credential"]
    columns.append("Mostly from → to")
    rows = [_stream_row(stream) for stream in streams]
    if judged:
        columns.insert(1, "Verdict")
        for row, stream in zip(rows, streams, strict=True):
            row.insert(1, badge(str(stream.secrecy)))
    return TextTable(columns, {"": rows}).shortened(most, "The JSON")


def _stream_row(stream: StreamRecord) -> list[Entry]:
    protocol = stream.version or stream.protocol
    if not protocol.startswith(stream.protocol):
        protocol = f"{stream.protocol} in {protocol}"
    return [
        protocol,
        Number(str(stream.port or NOTHING)),
        Number(show_size(stream.bytes)),
        Number(f"{stream.markers + stream.earlier_markers:,}"),
        " ".join(filter(None, (stream.cipher, stream.mac))) or NOTHING,
        stream.key_exchange or NOTHING,
        stream.sender_credential or NOTHING,
        f"{stream.sender} → {stream.receiver}",
    ]


def for_terminal(record: AuditRecord) -> Iterator[Block]:
    yield stream_table(record.streams, _TERMINAL_STREAMS)
    yield Paragraph([f"{name}: {fact}" for name, fact in facts(record).items()])
    verdict = f"Verdict: {record.verdict}. {HEADLINES[record.verdict]}: {record.reason}."
    yield Paragraph([verdict, f"What to do: {record.fix}"] if record.fix else [verdict])


def tour_for_terminal(tour: TourRecord) -> Iterator[Block]:
    rows: Rows = [[move.source.host, move.destination.host, move.verdict] for move in tour.moves]
    yield TextTable(["From", "To", "Verdict"], {"": rows})
    for move in tour.moves:
        if move.fix:
            yield Paragraph(
                [f"To {move.destination.host}: {move.reason}.", f"What to do: {move.fix}"]
            )
    if any(move.storage_in_clear for move in tour.moves):
        yield Paragraph(["Storage traffic is in the clear: markers crossed as the VM wrote them."])
    if tour.stopped:
        yield Paragraph([f"The tour stopped: {tour.stopped}."])
    where = f"on {tour.vm_on}" if tour.vm_on else "on neither host of its last move"
    yield Paragraph([f"Verdict: {tour.verdict}. The VM was last seen {where}."])


def facts(record: AuditRecord) -> dict[str, str]:
    if not record.located.before:
        return {}
    intact = {True: "intact", False: "CHANGED", None: "not checked"}
    time_s, wait_ms = record.total_time_s, record.downtime_round_trip_ms
    disk = intact[record.disk_verified] if record.disk_planted else "none: /var/tmp is no disk"
    after = record.located.after or "neither host"
    return {
        "VM seen": f"on {record.located.before} before, and on {after} after",
        "File in memory": intact[record.memory_verified],
        "File on disk": disk,
        "Storage traffic": _STORAGE[record.storage_in_clear],
        "Not judged": f"{show_size(record.unjudged_bytes or 0)} of other traffic on the two hosts",
        "Total time": "unknown" if time_s is None else f"{time_s:.1f} s",
        "Longest silence": "unknown" if wait_ms is None else f"{wait_ms:,.0f} ms, over SSH",
    }


def write(record: AuditRecord, folder: Path) -> Path:
    """Writes an audit's JSON and HTML page, and returns the page. Never overwrites an audit."""
    started = datetime.fromisoformat(record.started)
    path = store_record(record, "audit", started, folder)
    html = pages.render(
        __package__,
        "templates/audit.html",
        record=record,
        date=f"{started:%Y-%m-%d %H:%M:%S} UTC",
        headline=HEADLINES[record.verdict],
        facts=facts(record),
        json_name=path.name,
        sha256=hashlib.sha256(path.read_bytes()).hexdigest(),
        stream_table=stream_table,
        tone=badge(record.verdict).tone,
    )
    store(page := path.with_suffix(".html"), html)
    return page
