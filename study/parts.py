"""Reads a study file's custom `[workloads]`, `[tunnels]` and `[qemu_settings]` tables."""

import dataclasses
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from secmig.hypervisors.contract import QemuSettings
from secmig.records.custom_files import CustomFiles
from secmig.records.errors import InputError, located
from secmig.records.factors import Cell, flag, nearest
from secmig.records.run_folder import FILES, RunFolder
from secmig.records.tunnel import CUSTOM
from secmig.records.units import MIB, show_size
from secmig.study.keys import as_table, read_table, text
from secmig.tunnels.custom import CustomTunnel
from secmig.workloads.custom.load import CustomLoad

MOST_FILE_BYTES = 8 * MIB
#: The factor whose levels each table defines.
FACTORS = {"workloads": "workload", "tunnels": "tunnel", "qemu_settings": "qemu_settings"}
#: The QEMU capabilities and parameters that each factor sets.
_SET_BY = {
    "tunnel": ("tls-creds", "tls-hostname", "tls-authz"),
    "mode": ("postcopy-ram",),
    "postcopy_preempt": ("postcopy-preempt",),
    "channels": ("multifd", "multifd-channels"),
    "compression": ("xbzrle", "compress", "multifd-compression", "multifd-zlib-level"),
    "auto_converge": ("auto-converge",),
    "downtime_limit": ("downtime-limit",),
}
#: Required QEMU settings. Otherwise a migration would not move all memory or report its end.
_NEEDED = {"events": True, "return-path": True, "mode": "normal"} | dict.fromkeys(
    ("pause-before-switchover", "background-snapshot", "mapped-ram", "x-colo", "x-ignore-shared"),
    False,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Parts:
    """A study's custom workloads, tunnels and QEMU settings, keyed as in `custom:mine`."""

    workloads: Mapping[str, CustomLoad] = field(default_factory=dict)
    tunnels: Mapping[str, CustomTunnel] = field(default_factory=dict)
    qemu_settings: Mapping[str, QemuSettings] = field(default_factory=dict)

    def check(self, cell: Cell) -> None:
        for table, factor in FACTORS.items():
            level, known = str(cell.get(factor)), getattr(self, table)
            if level.startswith(f"{CUSTOM}:") and level not in known:
                hint = nearest(level, known) if known else "the study has no such table"
                raise InputError(f"{level!r} is not under [{table}]; {hint}")

    @property
    def host_packages(self) -> tuple[str, ...]:
        return tuple(sorted({name for tunnel in self.tunnels.values() for name in tunnel.packages}))

    def design(self, cells: Sequence[Cell]) -> dict[str, Any]:
        """Returns the custom definitions that these cells use, with a digest for each file."""
        used = {(table, cell.get(factor)) for table, factor in FACTORS.items() for cell in cells}
        return {
            _key(table, level): json.loads(json.dumps(_fields(part), default=_digests))
            for table, level, part in self._all()
            if (table, level) in used
        }

    def files(self) -> dict[str, bytes]:
        """Returns the custom files' contents, keyed by their paths in a run folder."""
        return {
            f"{_key(table, level)}/{name}": content
            for table, level, part in self._all()
            for name, content in getattr(part, "files", CustomFiles()).contents
        }

    def _all(self) -> Iterator[tuple[str, str, object]]:
        return (
            (table, level, part)
            for table in FACTORS
            for level, part in getattr(self, table).items()
        )


def level(others: Callable[[object], str]) -> Callable[[object], str]:
    """Wraps a factor's parser so that it also accepts `custom:NAME`."""

    def parse(value: object) -> str:
        kind, colon, name = str(value).lower().partition(":")
        return f"{CUSTOM}:{name.strip()}" if colon and kind.strip() == CUSTOM else others(value)

    return parse


def readers(folder: Path) -> dict[str, Callable[[object], object]]:
    """Returns a parser for each custom table. In a run folder, they read its saved files."""

    def files(table: str, name: str) -> Callable[[object], CustomFiles]:
        kept = folder / FILES / _key(table, name)
        is_copy = RunFolder(folder).holds_run() and kept.is_dir()
        return lambda value: _files(value, folder, kept if is_copy else None)

    def workload(name: str, table: object) -> CustomLoad:
        parsers = {"command": words, "files": files("workloads", name), "packages": _packages}
        return CustomLoad(**_with_required(read_table(table, parsers), "command"))

    def tunnel(name: str, table: object) -> CustomTunnel:
        ends = dict.fromkeys(("source", "destination"), _tunnel_end)
        parsers = ends | {"files": files("tunnels", name), "packages": _packages}
        return CustomTunnel(**_with_required(read_table(table, parsers), *ends))

    def by_level(read: Callable[[str, object], T]) -> Callable[[object], dict[str, T]]:
        return lambda tables: {f"{CUSTOM}:{n}": part for n, part in named(tables, read).items()}

    return dict(zip(FACTORS, map(by_level, (workload, tunnel, _qemu_settings)), strict=True))


def named(tables: object, read: Callable[[str, object], T]) -> dict[str, T]:
    """Parses each entry of a TOML table with `read`, keyed by its name in lower case."""
    entries: dict[str, T] = {}
    for name, entry in as_table(tables).items():
        with located(name):
            if not re.fullmatch(r"\w[\w.-]{0,60}", name) or name.lower() in entries:
                raise InputError("it needs a name of its own, of letters, digits and . - _")
            entries[name.lower()] = read(name.lower(), entry)
    return entries


def words(value: object) -> tuple[str, ...]:
    if not (isinstance(value, list) and value and value[0] != ""):
        raise InputError('write a command as a list of words: ["program", "argument", ...]')
    if not all(isinstance(word, str | int) and not isinstance(word, bool) for word in value):
        raise InputError("each word of a command must be text, in quotes")
    if any("\0" in str(word) for word in value):
        raise InputError("a command cannot hold a null character")
    return tuple(map(str, value))


def _tunnel_end(value: object) -> tuple[str, ...]:
    for place in ("{socket}", "{port}"):
        if place not in " ".join(words(value)):
            raise InputError(f"the command must use {place}, which is new in each trial")
    return words(value)


def _with_required(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    if missing := [key for key in keys if key not in values]:
        raise InputError(f"it has no `{missing[0]}`")
    return {"files": CustomFiles(), "packages": ()} | values


def _texts(value: object) -> list[str]:
    return [text(item) for item in (value if isinstance(value, list) else [value])]


def _packages(value: object) -> tuple[str, ...]:
    for name in _texts(value):
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", name):
            raise InputError(f"{name!r} is not the name of a Debian package")
    return tuple(sorted(set(_texts(value))))


def _files(value: object, folder: Path, kept: Path | None) -> CustomFiles:
    """Reads a `files` list, naming each by its path in the study's folder, or else its basename."""
    paths: dict[str, Path] = {}
    for written in dict.fromkeys(map(PurePosixPath, _texts(value))):
        outside = written.is_absolute() or ".." in written.parts or str(written).startswith("~")
        name = written.name if outside else str(written)
        if name in paths:
            raise InputError(f"two files are named {name}")
        try:
            paths[name] = kept / name if kept else folder / Path(written).expanduser()
            readable = paths[name].is_file() and os.access(paths[name], os.R_OK)
        except (OSError, RuntimeError):
            readable = False
        if not readable:
            raise InputError(f"there is no readable file {paths.get(name, written)}")
    if sum(path.stat().st_size for path in paths.values()) > MOST_FILE_BYTES:
        raise InputError(f"they are over the limit of {show_size(MOST_FILE_BYTES)} together")
    return CustomFiles(tuple((name, path.read_bytes()) for name, path in sorted(paths.items())))


def _qemu_settings(name: str, table: object) -> QemuSettings:
    def capabilities(value: object) -> dict[str, bool]:
        return _valid({key: flag(state) for key, state in as_table(value).items()})

    parsers = {"capabilities": capabilities, "parameters": lambda value: _valid(as_table(value))}
    if not (settings := QemuSettings(**read_table(table, parsers))):
        raise InputError("it sets no `capabilities` and no `parameters`")
    return settings


def _valid(settings: dict[str, T]) -> dict[str, T]:
    for name, value in settings.items():
        if factor := next((owner for owner, names in _SET_BY.items() if name in names), None):
            raise InputError(f"{name} would undo the factor `{factor}`, which sets it")
        if _NEEDED.get(name, value) != value:
            raise InputError(f"secmig cannot measure a migration with {name} = {value}")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(f"QMP has no value like {value} for {name}") from None
    return settings


def _key(table: str, level: str) -> str:
    return f"{table}.{level.removeprefix(f'{CUSTOM}:')}"


def _fields(part: Any) -> dict[str, object]:
    return {member.name: getattr(part, member.name) for member in dataclasses.fields(part)}


def _digests(files: CustomFiles) -> dict[str, str]:
    return files.digests
