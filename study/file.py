"""Reads a study file, and refuses a bad one before anything starts."""

import dataclasses
import re
import tomllib
from collections.abc import Callable, Sequence
from importlib.resources import files
from ipaddress import IPv4Interface
from pathlib import Path
from typing import Any

from secmig.hosts.profiles import BUILT_IN
from secmig.records.errors import InputError, located
from secmig.records.factors import Factor, Scalar, choice, flag, nearest, whole
from secmig.records.units import percent, show_size, time_s
from secmig.study import parts
from secmig.study.host_tables import read_hosts
from secmig.study.keys import as_table, read_table, text, within
from secmig.study.kinds import builds
from secmig.study.kinds.table import KINDS
from secmig.study.study import Levels, Study, StudySettings

MOST_TRIALS = 100_000
MOST_STUDY_BYTES = 256 * 1024
_TIMES = ("timeout", "patience", "window_before", "window_after", "host_wait", "budget")
_FIELDS = {key: f"{key}_s" for key in _TIMES} | {"precision": "precision_pct"}
PRECISION, BUDGET = within(percent, "0.1%", "100%"), within(time_s, "1s", "720h")
_TOO_DEEP = re.compile(r"(?m)(\[\s*){33}|^[^#=\n.]*(\.[^#=\n.]*){33}")
_FILE = "file:"


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("secmig.configs"))).glob("*.toml"))}


def read_study(name_or_path: str, changes: Sequence[str] = ()) -> Study:
    """Reads a study. Each change is FACTOR=LEVEL,LEVEL, and replaces that factor's levels."""
    path = Path(name_or_path)
    if not path.is_file():
        shipped = shipped_studies()
        if name_or_path.lower() not in shipped:
            raise InputError(
                f"{name_or_path!r} is neither a file nor a shipped study; "
                + nearest(path.stem, shipped)
            )
        path = shipped[name_or_path.lower()]
    with located(name_or_path):
        study = _study(path, path.absolute().parent)
    for change in changes:
        with located(f"--set {change}"):
            study = _with_levels(study, change)
    return study


def _with_levels(study: Study, change: str) -> Study:
    name, equals, written = change.partition("=")
    if not (equals and written.strip()):
        raise InputError("write it like tunnel=none,tls:aes256-gcm")
    # A flag of a CPU model, as in EPYC-v4,+vaes, belongs to the level before it.
    table = {name: [level.strip() for level in re.split(r",(?!\s*[+-])", written)]}
    levels = _levels(table, KINDS[study.settings.kind].factors(study.hosts), Path.cwd())
    return dataclasses.replace(
        study,
        matrices=tuple({**matrix, **levels} for matrix in study.matrices),
        unset=tuple(unset.difference(levels) for unset in study.unset),
    )


def read_earlier_text(path: Path, study: Study) -> Study:
    """Reads the study file saved in a run folder, for comparison only: `ssh_config` may be gone."""
    with located(str(path)):
        return _study(path, study.folder, to_run=False)


def _document(path: Path) -> tuple[str, dict[str, Any]]:
    if path.stat().st_size > MOST_STUDY_BYTES:
        raise InputError(f"it is over the limit of {show_size(MOST_STUDY_BYTES)} for a study")
    try:
        source = path.read_text(encoding="utf-8-sig")
        # The parser recurses into brackets, and its time grows with the square of a dotted key.
        if _TOO_DEEP.search(source):
            raise RecursionError
        document = tomllib.loads(source)
    except RecursionError:
        raise InputError("it is nested over the limit of 32 deep; a study needs three") from None
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        # Quoting the line shows what an editor hides, such as a no-break space.
        place = re.search(r"at line (\d+)", str(error))
        lines = source.split("\n")
        line = f" in {lines[int(place[1]) - 1][:80]!r}" if place else ""
        raise InputError(
            f'this is not valid TOML: {error}{line}. Text and sizes go in straight quotes: "256MiB"'
        ) from None
    if not document:
        raise InputError("it sets nothing: add a [matrix] table")
    return source, document


def _study(path: Path, folder: Path, to_run: bool = True) -> Study:
    source, document = _document(path)
    values = read_table(
        document,
        {
            "kind": choice(*KINDS),
            "description": text,
            "repeats": whole(1, MOST_TRIALS),
            "precision": PRECISION,
            "budget": BUDGET,
            "seed": whole(0, 2**63 - 1),
            "timeout": within(time_s, "1s", "168h"),
            "patience": within(time_s, "0s", "168h"),
            "window_before": within(time_s, "100ms", "1h"),
            "window_after": within(time_s, "100ms", "1h"),
            "host_wait": within(time_s, "0s", "168h"),
            "audit": flag,
            "guest_address": _guest_address,
            "client": text,
            "hosts": lambda tables: read_hosts(tables, folder, to_run),
            "commands": lambda table: parts.named(table, lambda name, words: parts.words(words)),
            **parts.readers(folder),
            "matrix": as_table,
            "include": _tables,
            "exclude": _tables,
        },
    )
    hosts, commands = values.pop("hosts", BUILT_IN), values.pop("commands", {})
    own_parts = parts.Parts(**{table: values.pop(table, {}) for table in parts.FACTORS})
    hosts = {name: host.with_packages(own_parts.host_packages) for name, host in hosts.items()}
    matrix = values.pop("matrix", {})
    includes, excludes = values.pop("include", []), values.pop("exclude", [])
    if "client" in values:
        with located("client"):
            ssh_hosts = [name for name, host in hosts.items() if not host.owned]
            if not ssh_hosts:
                raise InputError("this must name an SSH host, and the study describes none")
            values["client"] = choice(*ssh_hosts)(values["client"])
    if values.keys() & {"precision", "budget"}:
        values.setdefault("repeats", 1)
    settings = StudySettings(**{_FIELDS.get(key, key): value for key, value in values.items()})
    factors = KINDS[settings.kind].factors(hosts)

    def read(place: str, table: object) -> dict[str, tuple[Scalar, ...]]:
        with located(place):
            return _levels(table, factors, folder)

    defaults: Levels = {
        factor.column: (None if factor.default is None else factor.parse(factor.default),)
        for factor in factors
    }
    base = read("matrix", matrix)
    added = [base | read(f"include {n}", table) for n, table in enumerate(includes, start=1)]
    removed = [read(f"exclude {n}", table) for n, table in enumerate(excludes, start=1)]
    matrices = tuple({**defaults, **written} for written in (base, *added))
    unset = tuple(frozenset(defaults.keys() - written.keys()) for written in (base, *added))
    return Study(
        path.stem,
        source,
        folder,
        settings,
        hosts,
        matrices,
        unset,
        tuple(removed),
        commands,
        own_parts,
    )


def _levels(
    table: object, factors: Sequence[Factor], folder: Path
) -> dict[str, tuple[Scalar, ...]]:
    def reader(factor: Factor) -> Callable[[object], tuple[Scalar, ...]]:
        def read(value: object) -> tuple[Scalar, ...]:
            if not (written := value if isinstance(value, list) else [value]):
                raise InputError("the list is empty")
            # Relative paths start at the study's folder, wherever secmig is run from.
            anchored = builds.anchored if factor is builds.QEMU else _anchored
            return tuple(dict.fromkeys(factor.parse(anchored(level, folder)) for level in written))

        return read

    if misplaced := as_table(table).keys() & {"kind", "repeats", "seed", "audit", *_FIELDS}:
        raise InputError(
            f"{min(misplaced)} is no factor: move it to the top, above the first table"
        )
    levels = read_table(table, {factor.name: reader(factor) for factor in factors})
    return {factor.column: levels[factor.name] for factor in factors if factor.name in levels}


def _anchored(level: object, folder: Path) -> object:
    if isinstance(level, str) and level.lower().startswith(_FILE):
        return f"{_FILE}{folder / Path(level[len(_FILE) :].strip()).expanduser()}"
    return level


def _tables(value: object) -> list[dict[str, object]]:
    tables = [as_table(table) for table in (value if isinstance(value, list) else [value])]
    if not all(tables):
        raise InputError("a table is empty")
    return tables


def _guest_address(value: object) -> str:
    try:
        if "/" in text(value):
            return str(IPv4Interface(text(value)))
    except ValueError:
        pass
    raise InputError(f"{value!r} is not an IPv4 address with its prefix, such as '192.0.2.50/24'")
