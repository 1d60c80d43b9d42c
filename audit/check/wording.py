"""Turns an observation into a finding's text, from the files under `findings/`."""

import re
import shlex
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from secmig.audit.check.observations import Observation
from secmig.records.check import RuleFinding
from secmig.records.display import pages
from secmig.records.policy import MEANINGS

_LONGEST_TEXT = 300
_LONGEST_LIST = 12


@cache
def catalogue() -> dict[str, dict[str, str]]:
    files = Path(__file__).with_name("findings").glob("*.toml")
    return tomllib.loads("".join(file.read_text(encoding="utf-8") for file in files))


def finding(seen: Observation) -> RuleFinding:
    entry = catalogue()[seen.topic]
    facts = {name: _bounded(value) for name, value in seen.facts.items()}
    if "command" in facts:
        # The command is not truncated, since a sudo rule must match it exactly.
        facts["command"] = seen.facts["command"]
    return RuleFinding(
        rule=seen.rule,
        status=seen.status,
        detail=_template(entry["detail"]).render(facts),
        fix=_template(entry["fix"]).render(facts) if "fix" in entry else None,
    )


def series(items: Sequence[str]) -> str:
    """Joins items as "a, b and c". Items past the twelfth become "N more"."""
    shown = list(items[:_LONGEST_LIST])
    if len(items) > len(shown):
        shown.append(f"{len(items) - len(shown)} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]])) or "nothing"


def _bounded(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_bounded(item) for item in value]
    if isinstance(value, dict):
        return {name: _bounded(item) for name, item in value.items()}
    return " ".join(value.split())[:_LONGEST_TEXT] if isinstance(value, str) else value


def _sudoers(command: Sequence[str]) -> str:
    """Escapes what sudoers would take for its own syntax or for a wildcard."""
    return " ".join(re.sub(r"[\\,:=# *?\[\]!]", r"\\\g<0>", word) for word in command)


@cache
def _template(text: str) -> jinja2.Template:
    environment = pages.environment(__package__)
    environment.filters |= {
        "series": series,
        "quote": shlex.quote,
        "shell": shlex.join,
        "sudoers": _sudoers,
        "meaning": MEANINGS.get,
    }
    return environment.from_string(text)
