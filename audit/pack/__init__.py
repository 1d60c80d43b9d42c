"""One page of evidence for an auditor, from the JSON of audits, tours and checks."""

import itertools
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from secmig import records
from secmig.audit.check import summary
from secmig.audit.pack import coverage, filed
from secmig.audit.pack.filed import FiledRecord
from secmig.records.check import CheckRecord, Rule
from secmig.records.files import store


def file_check(record: CheckRecord, folder: Path) -> Path:
    """Stores a check's JSON and page beside any earlier ones, and returns the page."""
    stem = f"check-{record.started:%Y%m%d-%H%M%S}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    path = next(path for each in stems if not (path := folder / f"{each}.json").exists())
    store(path, record.model_dump_json(indent=2) + "\n")
    write(filed.read([path]), page := path.with_suffix(".html"))
    return page


def write(evidence: Sequence[FiledRecord], page: Path) -> list[coverage.HostCoverage]:
    hosts = coverage.of_hosts(evidence)
    checked = [host.check for host in hosts if host.check]
    templates = Environment(
        loader=FileSystemLoader([Path(__file__).parent, *records.__path__]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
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
