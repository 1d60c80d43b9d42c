"""Run a program at a site, and read the line of JSON that it ends with."""

import re
from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from secmig.hosts.images.programs import Program
from secmig.hosts.shell import Command
from secmig.records.errors import CommandError, UnsupportedError
from secmig.workloads.contract import Site


class ProgramReport(BaseModel):
    model_config = ConfigDict(frozen=True)


R = TypeVar("R", bound=ProgramReport)


def report(model: type[R], site: Site, command: Command, timeout_s: float) -> R:
    output = site.shell.run(command, timeout_s)
    try:
        return model.model_validate_json(output.rstrip().rpartition("\n")[2])
    except ValidationError:
        words = " ".join(map(str, command))
        raise CommandError(site.shell.name, words, "printed no result", output) from None


def python_report(
    model: type[R],
    site: Site,
    program: Program,
    arguments: Command,
    packages: Mapping[str, str],
    timeout_s: float,
) -> R:
    """`packages` says what to install for each module or command that the program needs."""
    try:
        return report(model, site, [*program.as_module(site.programs), *arguments], timeout_s)
    except CommandError as error:
        for name, package in {"python3": "python3", **packages}.items():
            absent = rf"^env: .*{name}.*No such file|(No module named|or directory:) '{name}'"
            if re.search(absent, error.output, re.MULTILINE):
                raise UnsupportedError(
                    f"{site.shell.name} has no {name}: install {package}"
                ) from None
        raise
