"""Escapes CSV text so that a spreadsheet does not run it as a formula, and unescapes it."""

import re

# A leading apostrophe is escaped too, or `unguard` could strip one that belongs to the text.
_RISKY = re.compile(r"[\s=+\-@']")


def guard(text: str) -> str:
    return f"'{text}" if _RISKY.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _RISKY.match(text, 1) else text
