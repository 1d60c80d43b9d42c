"""`secmig report`, where its sources are audits and checks."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from secmig.audit import pack
from secmig.audit.pack import filed
from secmig.cli.terminal import say, show
from secmig.records.display.blocks import Paragraph
from secmig.records.display.pages import page_path
from secmig.records.errors import InputError, located
from secmig.records.units import time_s


def report_evidence(sources: Sequence[Path], out: Path, max_age: str) -> None:
    page = page_path(out, "evidence.html")
    with located("--max-age"):
        if not 0 < (max_age_s := time_s(max_age)) <= timedelta(days=36525).total_seconds():
            raise InputError("give a time of more than 0 s and at most 100 years, such as 90d")
    files = filed.read(sources, page)
    if any(
        page.resolve() == record.path.with_suffix(".html").resolve() for record in files.records
    ):
        raise InputError(f"{page} is the name of a record's own page: give another --out")
    hosts, findings = pack.write(files, page, timedelta(seconds=max_age_s))
    uncovered = [host for host in hosts if host.gaps]
    lines = [f"Covered: {len(hosts) - len(uncovered)} of {len(hosts)} hosts"]
    lines += [f"  {host.name}: {', '.join(host.gaps)}" for host in uncovered]
    for title, verdicts in (
        ("Settings", Counter[str](host.check.verdict for host in hosts if host.check)),
        ("Migrations", Counter[str](move.standing for host in hosts for move in host.sent)),
    ):
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
        lines.append(f"{title}: {counts or 'no current record'}")
    lines += [f"{finding.status.upper()} {finding.what}: {finding.where}" for finding in findings]
    show([Paragraph(lines)])
    say(f"Page: {page}")
