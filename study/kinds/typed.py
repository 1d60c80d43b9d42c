"""Converts between cells and dataclasses, so that lower layers read no factor by its name."""

import dataclasses
from typing import Any, TypeVar

from secmig.records.factors import Cell

T = TypeVar("T")


def typed(cls: type[T], cell: Cell) -> T:
    """Builds `cls`, a dataclass whose fields are named after the cell's columns."""
    fields: Any = dataclasses.fields(cls)  # type: ignore[arg-type]
    return cls(**{field.name: cell[field.name] for field in fields})


def with_levels(cell: Cell, value: Any) -> Cell:
    return cell.but(**dataclasses.asdict(value))
