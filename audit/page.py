"""Presents an audit, for the terminal and as a dated page with its JSON."""

import hashlib
from datetime import datetime
from pathlib import Path

from secmig.audit.filing import page_templates, store_record
from secmig.records.audit import AuditRecord, Secrecy, StreamRecord
from secmig.records.files import store
from secmig.records.units import show_size

HEADLINES = {
    Secrecy.ENCRYPTED: "This VM moved, and its migration was encrypted",
    Secrecy.WEAK: "This VM moved, and its migration was encrypted weakly",
    Secrecy.PLAINTEXT: "Part of this move crossed the network with no cipher",
    Secrecy.UNKNOWN: "This audit does not show that the migration was encrypted",
}
STREAM_HEADINGS = ("Protocol", "Port", "Bytes", "Markers", "Cipher", "Key exchange", "Credential")
_STORAGE = {
    True: "IN THE CLEAR: markers crossed the network as the VM wrote them",
    False: "no marker crossed the network as the VM wrote to its disk",
    None: "not known",
}


def stream_cells(stream: StreamRecord) -> list[str]:
    protocol = stream.version or stream.protocol
    if not protocol.startswith(stream.protocol):
        protocol = f"{stream.protocol} in {protocol}"
    markers = f"{stream.markers + stream.earlier_markers:,}"
    cipher = " ".join(filter(None, (stream.cipher, stream.mac)))
    cells = (stream.port, show_size(stream.bytes), markers, cipher, stream.key_exchange)
    return [str(cell or "–") for cell in (protocol, *cells, stream.sender_credential)]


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
    """Stores the JSON beside the page, and never replaces an earlier audit's files."""
    started = datetime.fromisoformat(record.started)
    path = store_record(record, "audit", started, folder)
    templates = page_templates(Path(__file__).parent / "templates")
    html = templates.get_template("audit.html").render(
        record=record,
        date=f"{started:%Y-%m-%d %H:%M:%S} UTC",
        headline=HEADLINES[record.verdict],
        facts=facts(record),
        json_name=path.name,
        sha256=hashlib.sha256(path.read_bytes()).hexdigest(),
        headings=STREAM_HEADINGS,
        cells=stream_cells,
        size=show_size,
    )
    store(page := path.with_suffix(".html"), html)
    return page
