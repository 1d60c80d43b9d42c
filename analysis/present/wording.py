"""Renders the sentences of a report, which are macros in sentences.txt."""

import re
import textwrap

from secmig.analysis.present import labels
from secmig.records.display import pages
from secmig.records.display.text import printable


def sentences(macro: str, **facts: object) -> list[str]:
    """Renders a Jinja macro of sentences.txt, and returns each distinct paragraph as one line."""
    text = getattr(_TEMPLATES.get_template("templates/sentences.txt").module, macro)(**facts)
    lines = (printable(" ".join(paragraph.split())) for paragraph in text.split("\n\n"))
    return list(dict.fromkeys(re.sub(r" ([.,;])( |$)", r"\1\2", line) for line in lines if line))


def _reason(text: str) -> str:
    """Shortens a recorded reason, so that it can end a sentence."""
    return textwrap.shorten(printable(text).rstrip(". "), 200, placeholder=" …")


_TEMPLATES = pages.environment(__package__)
_TEMPLATES.filters |= {"figure": labels.figure, "heading": labels.heading, "reason": _reason}
_TEMPLATES.globals |= {"phrase": labels.phrase, "words": labels.WORDING}
