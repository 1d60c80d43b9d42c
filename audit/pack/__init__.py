"""Builds the evidence pack: one HTML page for an auditor, from audit, tour and check records."""

import re
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup, escape

from secmig.audit.check import summary
from secmig.audit.filing import store_record
from secmig.audit.pack import coverage, filed, headline
from secmig.audit.page import badge
from secmig.records.audit import AuditRecord
from secmig.records.check import CheckRecord
from secmig.records.display import pages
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
    html = pages.render(
        __package__,
        "pack.html",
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
        verdict_badge=badge,
        with_code=_with_code,
        stream_lines=_stream_lines,
        summary=summary,
    )
    store(page, html)
    return hosts, findings


def _with_code(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _stream_lines(move: AuditRecord) -> list[str]:
    """Describes each distinct way in which the move's bulk streams were encrypted."""
    lines = []
    for stream in (stream for stream in move.streams if stream.bulk):
        protocol = None if (stream.version or "").startswith(stream.protocol) else stream.protocol
        credential = _CREDENTIALS.get(stream.sender_credential or "")
        parts = (protocol, stream.version, stream.cipher, stream.mac, stream.key_exchange)
        lines.append(", ".join(filter(None, (*parts, credential))))
    return list(dict.fromkeys(lines))
