"""An audit in plain words: for the terminal, and as a dated page with its JSON."""

import shlex
from datetime import datetime
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from secmig.records.audit import AuditRecord, Secrecy, StreamRecord
from secmig.records.columns import describe
from secmig.records.files import naming
from secmig.records.units import show_size

_HERE = Path(__file__).parent
_HEADLINES = {
    Secrecy.ENCRYPTED: "This migration was encrypted",
    Secrecy.PLAINTEXT: "This migration sent the VM's data in the clear",
    Secrecy.UNKNOWN: "This audit cannot tell whether the migration was encrypted",
}
STREAM_HEADINGS = ("Protocol", "Port", "Bytes", "Markers", "Version", "Cipher", "Key exchange")


def headline(record: AuditRecord) -> str:
    weak = record.verdict is Secrecy.ENCRYPTED and any(s.weak and s.bulk for s in record.streams)
    return _HEADLINES[record.verdict] + ", but weakly" * weak


def stream_cells(stream: StreamRecord) -> list[str]:
    cipher = stream.cipher and stream.cipher + " (weak)" * bool(stream.weak)
    shown = (stream.port, show_size(stream.bytes), f"{stream.markers:,}", stream.version, cipher)
    return [str(cell or "–") for cell in (stream.protocol, *shown, stream.key_exchange)]


def secrecy(stream: StreamRecord) -> Secrecy:
    """A marker that could be read outweighs whatever the protocol claims."""
    if stream.markers or stream.encrypted is False:
        return Secrecy.PLAINTEXT
    return Secrecy.ENCRYPTED if stream.encrypted else Secrecy.UNKNOWN


def findings(record: AuditRecord) -> dict[str, str]:
    said = {True: "intact", False: "CHANGED", None: "not checked"}
    time_s, wait_ms = record.total_time_s, record.downtime_round_trip_ms
    return {
        "Planted memory": said[record.memory_verified],
        "Planted file on disk": said[record.disk_verified]
        if record.disk_planted
        else "none; see --disk",
        describe("total_time_s").heading: "unknown" if time_s is None else f"{time_s:.1f} s",
        describe("downtime_round_trip_ms").heading: "unknown"
        if wait_ms is None
        else f"{wait_ms:,.0f} ms, the longest wait for an answer from the VM",
    }


def write(record: AuditRecord, folder: Path) -> Path:
    """The JSON goes beside the page. An earlier audit's files are never replaced."""
    started = datetime.fromisoformat(record.started)
    stem = f"audit-{started:%Y%m%d-%H%M%S}"
    names = (f"{stem}{f'-{number}' * (number > 1)}.html" for number in range(1, 1000))
    page = next(folder / name for name in names if not (folder / name).exists())
    templates = Environment(
        loader=FileSystemLoader([_HERE, str(files("secmig.records"))]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("audit.html").render(
        record=record,
        date=f"{started:%Y-%m-%d %H:%M:%S} UTC",
        headline=headline(record),
        findings=findings(record),
        command=shlex.join(record.command),
        headings=STREAM_HEADINGS,
        cells=stream_cells,
        secrecy=secrecy,
        drawn=[stream for stream in record.streams if stream.bulk or stream.markers],
        size=show_size,
    )
    for path, text in ((page.with_suffix(".json"), record.model_dump_json(indent=2)), (page, html)):
        with naming(path):
            path.write_text(text + "\n", encoding="utf-8")
    return page
