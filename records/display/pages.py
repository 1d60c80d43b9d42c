"""Sets up Jinja for every page. blocks.html renders blocks as HTML, and blocks.md as Markdown."""

import re
from functools import cache
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, select_autoescape

from secmig.records.display.text import count, listing, printable
from secmig.records.errors import InputError
from secmig.records.units import show_size


@cache
def environment(package: str) -> Environment:
    """Loads templates from a package's folder, and the shared ones from this folder."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(name, "") for name in (package, __package__)]),
        autoescape=select_autoescape(["html"], default_for_string=False),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"listing": listing, "printable": printable, "size": show_size}
    templates.filters |= {"kind": lambda block: type(block).__name__, "md": _escape_markdown}
    templates.globals["count"] = count
    return templates


def render(package: str, template: str, **values: object) -> str:
    return environment(package).get_template(template).render(values)


def page_path(out: Path, name_in_folder: str) -> Path:
    """Refuses any suffix but HTML's, so that a slip in --out cannot overwrite an input."""
    page = out / name_in_folder if out.is_dir() else out
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {page} must end in .html")
    return page


def _escape_markdown(text: object) -> str:
    escaped = re.sub(r"([\\`*_\[\]|#~$@])", r"\\\1", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
