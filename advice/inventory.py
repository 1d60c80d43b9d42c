"""Reads the rows of a VM list: `secmig survey`'s, RVTools', OpenStack's, or one that is typed."""

import math
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

from secmig.advice.vm import MOST_BYTES, dirty_rate_bytes_per_s
from secmig.analysis.load import table as tables
from secmig.analysis.load.table import Table, TableColumn, snake
from secmig.records.errors import InputError, located
from secmig.records.factors import nearest, squash
from secmig.records.units import MIB, PAGE_BYTES, spelling_in, unit_of
from secmig.records.vm_list import VmReading

#: Each column's accepted headings, without units. If two name the VM, the first listed here wins.
_HEADINGS = {
    "vm": ("vm", "vmname", "name"),
    "id": ("id", "vmid", "uuid"),
    "host": ("host", "hostname", "node"),
    "reason": ("reason",),
    "power": ("powerstate",),
    "status": ("status", "state"),
    "template": ("template",),
    "flavor": ("flavor", "flavorname"),
    "local_disks": ("localdisks",),
    "memory": ("memory", "mem", "ram", "flavorram"),
    "used": ("used",),
    "process": ("process",),
    "local_disk": ("localdisk",),
    "window": ("window",),
    "dirty": ("dirty",),
    "dirty_step": ("dirtystep",),
    "dirty_rate": ("dirtyrate", "dirtyratepages", "dirtypages"),
    "working_set": ("workingset",),
}
_NAMES = {heading: name for name, headings in _HEADINGS.items() for heading in headings}
_USUAL = [*(field.name for field in fields(VmReading)), "dirty_rate", "working_set"]
_SIZES = ("memory", "used", "process", "local_disk", "dirty", "dirty_step", "working_set")
#: These power states or statuses mean that a VM is not running, and has no memory to migrate.
_OFF = {"poweredoff", "suspended", "shutoff", "shutdown", "stopped", "off"}
_OFF |= {"shelved", "shelvedoffloaded", "deleted", "softdeleted"}
#: An inventory gives whole MiB, so a comma or dot in a size can only be a thousands separator.
_THOUSANDS = re.compile(r"[.,](?=\d{3}(?:[.,]\d{3})*$)")
#: A column with such a heading may describe a disk, dirtying, or how many VMs a row stands for.
_MAY_MATTER = re.compile(r"di?s[ck]|stor|volume|ssd|hdd|nvme|local|ephem|dirt|writ|^(count|qty)$")
#: An inventory's own columns about disks do not say which are local, so only these may matter.
_MAY_MATTER_IN_INVENTORY = re.compile(r"local|ephem|dirt|^disk$")
_FLAVOR_RAM = re.compile(r"""\bram['"]?\s*[:=]\s*['"]?(\d{1,9})""")


class ListedRow(NamedTuple):
    """One row of a VM list. Sizes are in bytes, times in seconds, and an empty cell is None."""

    line: int
    vm: str | None
    id: str | None
    host: str | None
    reason: str | None
    local_disks: str | None
    memory: float | None
    used: float | None
    process: float | None
    local_disk: float | None
    dirty: float | None
    dirty_step: float | None
    working_set: float | None
    window: float | None
    dirty_rate: float | None


def read(path: Path) -> tuple[list[ListedRow], list[str], list[str], list[str]]:
    """Returns the running VMs' rows, stopped VMs' names, warnings, and text not understood."""
    table = tables.read(path, _NAMES, "VM", summaries=())
    columns, unknown = _columns(table)
    blank = [None] * len(table.lines)
    # An inventory has many columns that do not matter here, and gives memory in MiB.
    inventory = "power" in columns or {"id", "status"} <= columns.keys()
    doubtful = [column.heading for column in unknown if _may_matter(column, inventory)]
    warnings = table.warnings + [
        f"{path}: left out the column {column.heading!r}; {nearest(snake(column.heading), _USUAL)}"
        for column in unknown
        if not inventory or column.heading in doubtful
    ]
    # One word alone on a row may be a VM whose figures are missing.
    words = (cell for cell in table.lone_cells if re.fullmatch(r"\w[\w.-]*", cell))
    doubtful += (word for word in words if word.lower() not in tables.SUMMARIES)

    def texts(name: str) -> Sequence[str | None]:
        return columns[name].texts if name in columns else blank

    def figures(name: str) -> Sequence[float | None]:
        if name in columns:
            return _figures(table, columns[name], name, inventory)
        if name == "memory" and "flavor" in columns:
            sizes = map(_FLAVOR_RAM.search, columns["flavor"].cells)
            return [int(size[1]) * MIB if size else None for size in sizes]
        return blank

    cells = [texts(name) for name in ListedRow._fields[1:6]]
    numbers = [figures(name) for name in ListedRow._fields[6:]]
    rows, off = [], []
    for row, power, status, template in zip(
        map(ListedRow._make, zip(table.lines, *cells, *numbers, strict=True)),
        *map(texts, ("power", "status", "template")),
        strict=True,
    ):
        if _OFF & {squash(power or ""), squash(status or "")} or str(template).lower() == "true":
            off.append(row)
        elif _is_total(row, "host" in columns):
            warnings.append(
                f"{path}, line {row.line}: left out {row.vm or row.host!r}, as not a VM"
            )
        else:
            no_disks = str(row.local_disks).lower() in (*tables.BLANK, "0", "no", "false")
            rows.append(row._replace(local_disks=None) if no_disks else row)
    if off:
        names = ", ".join(str(row.vm) for row in off)
        warnings.append(f"{path}: left out the VMs that are off, or templates: {names}")
    stopped = [name.lower() for row in off for name in (row.vm, row.id) if name]
    hosts = TableColumn("host", "host", None, [row.host or "" for row in rows])
    replace(table, lines=[row.line for row in rows]).refuse_gaps(hosts)
    return rows, stopped, warnings, doubtful


def _may_matter(column: TableColumn, inventory: bool) -> bool:
    """Tells whether an unknown column could describe a disk or dirtying."""
    if not any(column.cells):
        return False
    if inventory:
        return bool(_MAY_MATTER_IN_INVENTORY.search(column.stem))
    spellings = {column.spelling, *map(spelling_in, set(column.cells))}
    units = {unit_of(spelling) for spelling in spellings if spelling}
    return bool(_MAY_MATTER.search(column.stem) or units & {"bytes", "bytes_per_s"})


def _columns(table: Table) -> tuple[dict[str, TableColumn], list[TableColumn]]:
    columns: dict[str, TableColumn] = {}
    for name, headings in _HEADINGS.items():
        matches = [
            column for stem in headings for column in table.columns if squash(column.stem) == stem
        ]
        if matches[1:] and (name in ListedRow._fields[6:] or matches[0].stem == matches[1].stem):
            raise InputError(f"{table.path} has two columns that mean {name}: remove or rename one")
        if matches:
            columns[name] = matches[0]
    unknown = [column for column in table.columns if squash(column.stem) not in _NAMES]
    if not columns.keys() & {"vm", "id"}:
        present = ", ".join(repr(column.heading) for column in table.columns)
        raise InputError(f"{table.path} lacks the column vm. It has {present}")
    columns.setdefault("vm", columns.get("id") or columns["vm"])
    return columns, unknown


def _figures(table: Table, column: TableColumn, name: str, inventory: bool) -> list[float | None]:
    words: dict[str, float | None] = {"0": 0}
    if name == "window":
        return table.quantities(column, "s")
    if name in _SIZES:
        bare = "MiB" if inventory and name == "memory" else None
        if bare and not column.spelling:
            column = replace(column, cells=[_THOUSANDS.sub("", cell) for cell in column.cells])
        values = table.quantities(column, "bytes", bare, words)
    elif "pages" in column.stem:
        pages = table.quantities(replace(column, spelling=None), "", counted=True)
        values = [count and count * PAGE_BYTES for count in pages]
    else:
        with located(f"{table.path}, column {column.heading}"):
            worded = (cell.lower() for cell in column.cells if re.search("(?i)pages|unlim", cell))
            words |= {cell: dirty_rate_bytes_per_s(cell) for cell in worded}
        values = table.quantities(column, "bytes_per_s", words=words)
    for line, value in zip(table.lines, values, strict=True):
        if value and MOST_BYTES < value < math.inf:
            raise InputError(f"{table.path}, line {line}: {column.heading} is more than any VM has")
    return values


def _is_total(row: ListedRow, hosted: bool) -> bool:
    """Tells whether a row is a total: it is named like one, and lacks a host or dirtying."""
    if (row.vm or row.host or "").lower().replace(" ", "_") not in tables.SUMMARIES or row.reason:
        return False
    return not (row.vm and row.host) if hosted else row.dirty is None and row.dirty_rate is None
