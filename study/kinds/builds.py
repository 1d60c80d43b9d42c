"""The factor `qemu`: which build of QEMU each lab host of a cell runs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from secmig.hosts.host import QEMU_PATHS
from secmig.hosts.images.roots import QEMU_SUITES
from secmig.hosts.profiles import Profile
from secmig.hypervisors.contract import Hypervisor
from secmig.records.errors import InputError
from secmig.records.factors import Cell, Factor, choice
from secmig.study.study import Study

DEFAULT = "default"
_NAMED = (DEFAULT, *QEMU_SUITES)
#: Where to look for the QEMU binary in a build tree, an install prefix or a source tree.
_SUBFOLDERS = ("", "bin", "build")


def _ends(level: object) -> list[str]:
    ends = [end.strip() for end in re.split("->|→", str(level))]
    if len(ends) > 2 or not all(ends):
        raise InputError(f"{level!r} is neither one build nor two, as in 'default->sid'")
    return ends


def anchored(level: object, folder: Path) -> str:
    """Makes a `qemu` level's paths absolute. Keeps symlinks, by which QEMU finds its files."""

    def absolute(end: str) -> str:
        path = folder / Path(end).expanduser()
        if "/" not in end and (end.lower() in _NAMED or not path.exists()):
            return end
        inside = (path / subfolder / QEMU_PATHS[0] for subfolder in _SUBFOLDERS)
        return os.path.normpath(next((program for program in inside if program.is_file()), path))

    return "->".join(map(absolute, _ends(level)))


def _parse(level: object) -> str:
    try:
        ends = [end if end.startswith("/") else choice(*_NAMED)(end) for end in _ends(level)]
    except InputError as error:
        raise InputError(f"{error}; or the path of a build, such as ./qemu-system-x86_64") from None
    return "->".join(dict.fromkeys(ends))


QEMU = Factor("qemu", None, _parse)


def of(cell: Cell) -> tuple[str | None, str | None]:
    """Returns the source's build and the destination's. None means the host's own QEMU."""
    ends = [None if end == DEFAULT else end for end in _ends(cell.get("qemu") or DEFAULT)]
    return ends[0], ends[-1]


def profiles(cell: Cell, study: Study, names: Sequence[str]) -> list[Profile]:
    return [
        study.hosts[name].with_build(build) for name, build in zip(names, of(cell), strict=False)
    ]


def refusal(cell: Cell, study: Study, names: Sequence[str], hypervisor: Hypervisor) -> str | None:
    for name, build in zip(names, of(cell), strict=False):
        if build and not study.hosts[name].shares_kernel:
            return (
                f"the factor `qemu` is for lab hosts, and {name} is not one. An SSH host takes "
                "the path of its QEMU under [hosts]"
            )
        if build and hypervisor.driver != "qmp":
            return 'another build of QEMU needs driver = "qmp"'
    return None
