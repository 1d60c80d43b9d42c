"""`secmig report`, where its sources are audits and checks."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from secmig.audit import pack
from secmig.audit.pack import coverage, filed
from secmig.cli.terminal import say
from secmig.records.errors import InputError


def report_evidence(sources: Sequence[Path], out: Path) -> None:
    page = out / "evidence.html" if out.is_dir() else out
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page} must end in .html")
    evidence = filed.read(sources)
    hosts = pack.write(evidence, page)
    uncovered = [host for host in hosts if host.gaps]
    print(f"Covered: {len(hosts) - len(uncovered)} of {len(hosts)} hosts")
    for host in uncovered:
        print(f"  {host.name}: {', '.join(coverage.GAP_WORDS[gap] for gap in host.gaps)}")
    for title, verdicts in (
        ("Settings", Counter[str](host.check.verdict for host in hosts if host.check)),
        ("Migrations", Counter[str](move.standing for move in filed.moves_of(evidence))),
    ):
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
        print(f"{title}: {counts or 'no record'}")
    say(f"Page: {page}")
