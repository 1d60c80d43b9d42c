"""Scripts and configuration files, which live beside the modules that use them."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import jinja2

from secmig.hosts.shell import Command

SCRIPTS = Path(__file__).parent / "scripts"


def script(path: Path, *arguments: object) -> Command:
    """A command that runs a shell script of ours on a host or guest that has no copy of it."""
    return ["sh", "-c", source(path), path.name, *map(str, arguments)]


def render(path: Path, **values: object) -> str:
    """Fill in a template. Values are escaped in XML; elsewhere the template quotes them."""
    template = jinja2.Template(
        source(path),
        autoescape=".xml" in path.suffixes,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return str(template.render(**values))


def show(words: list[str]) -> list[str]:
    """A command as a log or message shows it: a script of ours goes by its name."""
    if words[1:2] == ["-ISBc"]:
        return [words[2].partition("\n")[0].removeprefix("# "), *words[3:]]
    for at, name in enumerate(words[3:]):
        if words[at : at + 2] == ["sh", "-c"] and name.endswith(".sh"):
            return [*words[:at], *words[at + 3 :]]
    return words


@cache
def source(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def filled(words: Sequence[str], values: Mapping[str, str]) -> tuple[str, ...]:
    """Replaces `{from}` and the other keys of `values`, and leaves any other braces alone."""
    return tuple(
        re.sub(r"\{(\w+)\}", lambda place: values.get(place[1], place[0]), word) for word in words
    )
