"""One page of evidence for an auditor, from the JSON of audits, tours and checks."""

import re
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup, escape

from secmig.audit.check import summary
from secmig.audit.filing import page_templates, store_record
from secmig.audit.pack import coverage, filed, headline
from secmig.records.audit import StreamRecord
from secmig.records.check import CheckRecord, Rule, printable
from secmig.records.files import store

_CREDENTIALS = {
    "certificate": "client certificate",
    "psk": "pre-shared key",
    "none": "no client certificate",
}


def file_check(record: CheckRecord, folder: Path) -> Path:
    """Stores a check's JSON and page beside any earlier ones, and returns the page."""
    path = store_record(record, "check", record.started, folder)
    write(filed.read([path]), page := path.with_suffix(".html"), None)
    return page


def write(
    files: filed.PackFiles, page: Path, max_age: timedelta | None
) -> tuple[list[coverage.HostCoverage], list[headline.HeadlineFinding]]:
    period = coverage.EvidencePeriod(datetime.now(UTC), max_age or timedelta.max)
    hosts = coverage.of_hosts(files, period)
    findings = headline.findings(files, hosts, period)
    templates = page_templates(Path(__file__).parent)
    templates.filters |= {"with_code": _with_code, "stream_line": _stream_line, "text": _text}
    html = templates.get_template("pack.html").render(
        period=period,
        max_age=max_age,
        version=version("secmig"),
        files=files,
        hosts=hosts,
        findings=findings,
        checked=[host.check for host in hosts if host.check],
        earlier=headline.earlier_checks(files, hosts),
        moves=files.moves,
        began=filed.began,
        rules=list(Rule),
        summary=summary,
    )
    store(page, html)
    return hosts, findings


def _text(path: Path) -> str:
    return printable(str(path))


def _with_code(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _stream_line(stream: StreamRecord) -> str:
    protocol = None if (stream.version or "").startswith(stream.protocol) else stream.protocol
    credential = _CREDENTIALS.get(stream.sender_credential or "")
    parts = (protocol, stream.version, stream.cipher, stream.mac, stream.key_exchange, credential)
    return ", ".join(filter(None, parts))
