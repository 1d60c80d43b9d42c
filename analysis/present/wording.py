"""Renders the templates, which hold every sentence of a report."""

import re
import textwrap
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from secmig.analysis.present import labels
from secmig.records.units import show_size


def render(template: str, **facts: object) -> str:
    return _templates().get_template(template).render(facts)


def sentences(macro: str, **facts: object) -> list[str]:
    """Returns each paragraph that a macro of sentences.txt gives, on one line."""
    text = getattr(_templates().get_template("sentences.txt").module, macro)(**facts)
    lines = (labels.printable(" ".join(each.split())) for each in text.split("\n\n"))
    return list(dict.fromkeys(re.sub(r" ([.,;])( |$)", r"\1\2", line) for line in lines if line))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"md": _markdown, "reason": _reason, "size": show_size}
    for name in ("figure", "listing", "label", "heading", "printable"):
        templates.filters[name] = getattr(labels, name)
    templates.globals |= {"count": labels.count, "phrase": labels.phrase, "words": labels.WORDING}
    return templates


def _markdown(text: object) -> str:
    escaped = re.sub(r"([\\`*_\[\]|#~$@])", r"\\\1", labels.printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def _reason(text: str) -> str:
    """Shortens a recorded reason, so that it can end a sentence."""
    return textwrap.shorten(labels.printable(text).rstrip(". "), 200, placeholder=" …")
