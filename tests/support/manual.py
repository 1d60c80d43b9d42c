"""The manual's pages, and the examples in their fenced blocks."""

import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@dataclass(frozen=True)
class Example:
    """One command with the output that is shown for it, or a whole block in another language."""

    #: A command's text, the file name in a block's first comment, or else the block's heading.
    name: str
    language: str
    text: str
    is_file: bool = False


def examples(page):
    """Every fenced block holds examples, unless its language is `text`."""
    heading = ""
    pattern = r"^#+ ([^\n]*)|^ *```(\w*)\n(.*?)^ *```"
    for title, language, block in re.findall(pattern, page, re.M | re.S):
        if title:
            heading = title
        elif file := re.match(r"# (\S+\.\w+)\n", block):
            yield Example(file[1], language, block, is_file=True)
        elif language in ("sh", "bash", "console"):
            prompt = r"^\$ " if language == "console" else "^"
            for part in filter(str.strip, re.split(prompt, block.replace("\\\n", ""), flags=re.M)):
                command, _, shown = part.partition("\n")
                yield Example(" ".join(command.split()), "command", shown)
        elif language != "text":
            yield Example(heading, language, block)


@cache
def secmig_arguments(command):
    """What secmig gets when this is typed, or an empty tuple if the command does not call it."""
    words = shlex.split(command.removeprefix("sudo "), comments=True)
    if Path(words[0]).name == "secmig":
        return tuple(words[1:])
    if words[0] != "make" or words[1] not in ("migrate-matrix", "crypto-matrix", "throughput"):
        return ()
    with tempfile.TemporaryDirectory() as folder:
        (echo := Path(folder, "secmig")).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
        echo.chmod(0o755)
        make = ["make", "-s", "--old-file=setup", f"BIN={folder}", "AS_ROOT=", *words[1:]]
        printed = subprocess.check_output(make, cwd=ROOT, env={"PATH": "/usr/bin:/bin"}, text=True)
    return tuple(printed.splitlines())
