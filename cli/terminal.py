"""Prints messages and results. Rich is imported on use, so that help stays quick."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from secmig.records.display.blocks import Block


def say(*lines: str) -> None:
    """Prints on standard error, which leaves standard output to the results."""
    for line in lines:
        print(line, file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    say(*(f"warning: {warning}" for warning in warnings))


def show(blocks: Iterable["Block | None"]) -> None:
    from secmig.records.display import terminal

    terminal.show(*blocks)
