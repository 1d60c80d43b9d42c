"""Settings as numbered steps, each with the place where it runs.

In a template, `== WHERE: TITLE` begins a step. Within it an empty line separates commands, and
no command relies on the shell in which an earlier one ran.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

_HEADING = re.compile(r"^== (workstation|each host|source|destination): (.+)\n", re.MULTILINE)
_PLACES = {
    "workstation": "On your workstation",
    "each host": "On each host, as root",
    "source": "On the source, as root",
    "destination": "On the destination, as root",
}


@dataclass(frozen=True)
class Step:
    where: str
    title: str
    commands: Sequence[str]


@dataclass(frozen=True)
class PrintedSteps:
    text: str
    steps: Sequence[Step]


def printed(template: str, **values: object) -> PrintedSteps:
    """Fills in a template of this package, such as `libvirt/rollout.txt`."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    text, *parts = _HEADING.split(templates.get_template(template).render(values))
    steps: list[Step] = []
    for where, title, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        text += f"# {len(steps) + 1}. {_PLACES[where]}: {title}.\n{body}"
        typed = re.sub(r"^#.*\n", "", body, flags=re.MULTILINE)
        commands = [command.strip() for command in typed.split("\n\n") if command.strip()]
        steps.append(Step(where, title, commands))
    return PrintedSteps(text, steps)
