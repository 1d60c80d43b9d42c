"""The hosts to check, from arguments and from a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from secmig.records.errors import InputError, located
from secmig.records.units import MIB

MOST_HOSTS = 1000
_ENTRY = re.compile(
    r"((?:ssh://)?(?:\w[\w.@+\\-]*@)?(?:[\w:][\w.:%-]*|\[[\da-fA-F:]+\](?::\d+)?))"
    r"(?:[ \t]*=[ \t]*([\w.:-]+))?",
    re.ASCII,
)


@dataclass(frozen=True)
class CheckTarget:
    #: An SSH destination, such as ops@node1.
    destination: str
    #: The host's migration address, if the user gave one.
    address: str | None = None


def host_name(destination: str) -> str:
    """Returns the lower-case host name of an SSH destination, without user, scheme or port."""
    name = destination.removeprefix("ssh://").rpartition("@")[2]
    if destination.startswith("ssh://"):
        name = re.sub(r":\d+$", "", name)
    return name.strip("[]").lower()


def gather(arguments: Sequence[str], file: Path | None) -> list[CheckTarget]:
    targets: dict[str, CheckTarget] = {}
    for target in (*map(_target, arguments), *(_from_file(file) if file else ())):
        if targets.setdefault(target.destination, target) != target:
            raise InputError(f"{target.destination} is named twice, with different addresses")
    if file and not targets:
        raise InputError(f"{file} names no host")
    if not targets:
        raise InputError("name the hosts to check, as arguments or in the file of --hosts")
    if len(targets) > MOST_HOSTS:
        raise InputError(f"{len(targets):,} hosts are named, and one check takes {MOST_HOSTS:,}")
    return list(targets.values())


def _from_file(path: Path) -> list[CheckTarget]:
    with path.open("rb") as file:
        content = file.read(MIB + 1)
    if len(content) > MIB:
        raise InputError(f"{path} is larger than 1 MiB, so it is not a list of hosts")
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    targets = []
    for number, line in enumerate(lines, start=1):
        if entry := line.partition("#")[0].strip():
            with located(f"{path}, line {number}"):
                targets.append(_target(entry))
    return targets


def _target(entry: str) -> CheckTarget:
    if len(entry) > 300 or not (parts := _ENTRY.fullmatch(entry)):
        raise InputError(
            f"{entry[:80]!a} is not one host. Write it as ssh takes it, such as ops@node1, "
            "or with its migration address, such as ops@node1=10.0.0.1"
        )
    return CheckTarget(parts[1], parts[2])
