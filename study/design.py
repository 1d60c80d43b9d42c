"""Describes what a study measures, and how two studies' designs differ."""

import dataclasses
import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from secmig.records.columns import NEUTRAL, split_unit
from secmig.records.factors import Cell, Scalar
from secmig.records.run_folder import Design
from secmig.records.tunnel import tunnel_name
from secmig.study.study import Study

#: The study keys that may change between a run and its resumption.
_FREE = ("description", "repeats", "precision_pct", "budget_s", "host_wait_s", "packages")
_MOST_NAMED = 3


def digest(value: object) -> str:
    """Hashes a value without its None entries, so a key added later changes no old digest."""

    def without_none(part: object) -> object:
        if isinstance(part, Mapping):
            return {key: item for key, item in part.items() if item not in (None, NEUTRAL.get(key))}
        return list(map(without_none, part)) if isinstance(part, list) else part

    return hashlib.sha256(json.dumps(without_none(value), sort_keys=True).encode()).hexdigest()[:10]


def design_of(study: Study, cells: Sequence[Cell], host_names: Collection[str]) -> Design:
    hosts = {name: study.hosts[name] for name in sorted(host_names)}
    return Design(
        settings=_values(study.settings),
        hosts={name: _values(host) if host.owned else {} for name, host in hosts.items()},
        cells=[{key: level for key, level in cell.items() if level is not None} for cell in cells],
        commands={name: list(words) for name, words in study.commands.items()},
        parts=study.parts.design(cells),
    )


def departures(earlier: Design, now: Design, study: Study) -> list[str]:
    """Lists the changes and removals from design `earlier` to `now`. Additions are ignored."""
    diffs = list(_changed(earlier.settings, now.settings, study.settings))
    if earlier.settings.get("kind") != now.settings["kind"]:
        return diffs
    for name in (name for name in earlier.hosts if name in now.hosts):
        before, after = earlier.hosts[name], now.hosts[name]
        if (before or after) and not before.keys() & after.keys():
            diffs.append(f"host {name} is of another type")
        else:
            diffs += [f"host {name}: {text}" for text in _changed(before, after, study.hosts[name])]
    used = {tunnel_name(cell.get("tunnel")).suffix for cell in earlier.cells if cell.get("guest")}
    for name in sorted(used & now.commands.keys()):
        if earlier.commands.get(name) != now.commands[name]:
            diffs.append(f"the command {name} has changed")
    for name, part in now.parts.items():
        before = earlier.parts.get(name, part)
        diffs += [
            f"`{key}` of [{name}] has changed" for key in part if part[key] != before.get(key)
        ]
    kept = set(map(digest, now.cells))
    if lost := [cell for cell in earlier.cells if digest(cell) not in kept]:
        diffs.append(
            f"it has lost {len(lost)} of its {len(earlier.cells)} cells ({_named(lost, now.cells)})"
        )
    return diffs


def _values(settings: Any) -> dict[str, JsonValue]:
    return {key: item for key, item in to_jsonable_python(settings).items() if key not in _FREE}


def _changed(
    before: Mapping[str, JsonValue], after: Mapping[str, JsonValue], settings: Any
) -> Iterator[str]:
    """Describes each changed setting. A setting missing from `before` counts as its default."""
    for field in (field for field in dataclasses.fields(settings) if field.name in after):
        factory = field.default_factory
        default = field.default if factory is dataclasses.MISSING else factory()
        was = before[field.name] if field.name in before else to_jsonable_python(default)
        if was != (now := after[field.name]):
            key, unit = split_unit(field.name)
            yield f"{key} was {_shown(was, unit)} and is now {_shown(now, unit)}"


def _shown(value: JsonValue, unit: str = "") -> str:
    if value is None:
        return "not set"
    text = f"{value:.12g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
    return f"{text}%" if unit == "pct" else f"{text} {unit}".strip()


def _named(lost: Sequence[Mapping[str, Scalar]], kept: Sequence[Mapping[str, Scalar]]) -> str:
    """Describes removed cells by the factor levels that are gone, or else by those that vary."""
    columns = dict.fromkeys(column for cell in (*lost, *kept) for column in cell)
    levels = {column: {cell.get(column) for cell in kept} for column in columns}

    def name(cell: Mapping[str, Scalar]) -> str:
        gone = [column for column in columns if cell.get(column) not in levels[column]]
        shown = [column for column in gone if column in cell] or gone
        shown = shown or [column for column in cell if len(levels[column]) > 1]
        return ", ".join(f"{column} = {_shown(cell.get(column))}" for column in shown)

    names = list(dict.fromkeys(map(name, lost)))
    return "; ".join(names[:_MOST_NAMED]) + ("; and more" if len(names) > _MOST_NAMED else "")
