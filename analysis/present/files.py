"""Writes a report: one HTML page, with its Markdown and its figures beside it."""

import base64
import io
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import matplotlib as mpl
from matplotlib.figure import Figure

from secmig.analysis.present.blocks import Report
from secmig.analysis.present.labels import WORDING
from secmig.records.display import pages
from secmig.records.display.blocks import Chart, Code
from secmig.records.errors import InputError
from secmig.records.files import store

#: A marker near the start of each report file. Side files without it are never overwritten.
SIGNATURE = "Written by secmig report"
_STYLE: dict[Any, Any] = {
    **{"font.size": 9, "axes.titlesize": 9, "figure.titlesize": 11, "figure.titleweight": "bold"},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True},
    **{"grid.color": "#e4e7eb", "legend.frameon": False, "lines.markersize": 5},
    # Never parse labels as mathtext, and keep SVG text as text rather than paths.
    **{"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "secmig"},
}


def write(report: Report, out: Path) -> tuple[Path, list[str]]:
    """Writes the report. Returns the HTML path, and a warning per user file not overwritten.

    `out` is the HTML file, or a folder in which to write report.html.
    """
    page = pages.page_path(out, "report.html")
    if page != out and not _replaceable(page):
        raise InputError(f"{page} is not a report of secmig's: name the page with --out")
    folder = page.with_name(f"{page.stem}-figures")
    contents: dict[Path, bytes] = {}
    embedded, linked = {}, {}
    for chart in (block for block in report.blocks if isinstance(block, Chart)):
        png, svg = drawn(chart, ("png", "svg"), report.stamp)
        contents |= {folder / f"{chart.name}.png": png, folder / f"{chart.name}.svg": svg}
        embedded[chart.name] = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
        linked[chart.name] = quote(f"{folder.name}/{chart.name}.png")
    repeat = Code("\n".join(report.commands), "To repeat the run") if report.commands else None
    doubts = [block for block in report.blocks if block.name == "doubts"]
    summary = [*report.summary(), *doubts, repeat]
    markdown = pages.render(__package__, "blocks.md", blocks=summary, images=linked)
    contents[page.with_suffix(".md")] = f"<!-- {SIGNATURE} -->\n{markdown.rstrip()}\n".encode()
    values = {"report": report, "repeat": repeat, "images": embedded, "signature": SIGNATURE}
    try:
        kept = [path for path in contents if not _replaceable(path)]
        store(page, pages.render(__package__, "templates/report.html", **values))
        for path in contents.keys() - kept:
            store(path, contents[path])
        for path in folder.glob("*.[sp][vn]g"):
            if path not in contents and _replaceable(path):
                path.unlink()
    except OSError as error:
        raise InputError(f"cannot write {error.filename or page}: {error.strerror}") from error
    return page, [WORDING["kept"].format(path) for path in kept]


def drawn(chart: Chart, formats: Sequence[str], stamp: str = "") -> list[bytes]:
    signed = {"png": {"Software": SIGNATURE}, "svg": {"Creator": SIGNATURE, "Date": None}}
    results = []
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        # A user's level may be too long for its axis, or in a script that the font lacks.
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure = Figure(layout="constrained")
        chart.draw(figure)
        figure.suptitle(f"{chart.title}, {stamp}" if stamp else chart.title, x=0.01, ha="left")
        for suffix in formats:
            figure.savefig(image := io.BytesIO(), format=suffix, dpi=110, metadata=signed[suffix])
            figure.set_layout_engine("none")
            results.append(image.getvalue())
    return results


def save(chart: Chart, path: Path, stamp: str = "") -> None:
    if (suffix := path.suffix.lower()) not in (".svg", ".png"):
        raise InputError(f"{path} must end in .svg or .png")
    try:
        store(path, drawn(chart, [suffix[1:]], stamp)[0])
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _replaceable(path: Path) -> bool:
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return SIGNATURE.encode() in file.read(16384)
