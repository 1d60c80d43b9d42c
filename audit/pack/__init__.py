"""One page of evidence for an auditor, from the JSON of audits, tours and checks."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup, escape

from secmig.audit.check import summary
from secmig.audit.filing import page_templates, store_record
from secmig.audit.pack import coverage, filed
from secmig.audit.pack.filed import FiledRecord
from secmig.records.audit import StreamRecord
from secmig.records.check import CheckRecord, Rule
from secmig.records.files import store

_CREDENTIALS = {
    "certificate": "client certificate",
    "psk": "pre-shared key",
    "none": "no client certificate",
}


def file_check(record: CheckRecord, folder: Path) -> Path:
    """Stores a check's JSON and page beside any earlier ones, and returns the page."""
    path = store_record(record, "check", record.started, folder)
    write(filed.read([path]), page := path.with_suffix(".html"))
    return page


def write(evidence: Sequence[FiledRecord], page: Path) -> list[coverage.HostCoverage]:
    hosts = coverage.of_hosts(evidence)
    checked = [host.check for host in hosts if host.check]
    templates = page_templates(Path(__file__).parent)
    templates.filters |= {"with_code": _with_code, "stream_line": _stream_line}
    html = templates.get_template("pack.html").render(
        now=datetime.now(UTC),
        version=version("secmig"),
        evidence=evidence,
        hosts=hosts,
        checked=checked,
        moves=filed.moves_of(evidence),
        began=filed.began,
        gaps=coverage.GAP_WORDS,
        rules=list(Rule),
        summary=summary,
    )
    page.parent.mkdir(parents=True, exist_ok=True)
    store(page, html)
    return hosts


def _with_code(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _stream_line(stream: StreamRecord) -> str:
    protocol = None if (stream.version or "").startswith(stream.protocol) else stream.protocol
    credential = _CREDENTIALS.get(stream.sender_credential or "")
    parts = (protocol, stream.version, stream.cipher, stream.key_exchange, credential)
    return ", ".join(filter(None, parts))
