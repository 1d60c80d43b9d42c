"""Keeping text from becoming a formula in a spreadsheet, reversibly."""

import re

# An apostrophe is guarded too, or text that starts with one would lose it on the way back.
_RISKY = re.compile(r"[\s=+\-@']")


def guard(text: str) -> str:
    return f"'{text}" if _RISKY.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _RISKY.match(text, 1) else text
