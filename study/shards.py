"""Assigns trials to shards.

Shards run on different machines, so a ratio across two of them would measure the machines.
The cells that are compared with each other therefore form a group, which stays on one shard.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from secmig.records.columns import describe
from secmig.records.columns.column import Trials
from secmig.records.factors import Cell
from secmig.records.run_folder import Split
from secmig.study.design import digest

T = TypeVar("T")


def keeps_together(cell: Cell, factor: str) -> bool:
    """Tells whether the cell shares its shard with those that differ from it in this factor."""
    trials = Trials.MIGRATION if "tunnel" in cell else Trials.IN_GUEST
    return trials in describe(factor).compared_in


def group(cell: Cell) -> str:
    return digest({name: level for name, level in cell.items() if not keeps_together(cell, name)})


def shuffled(cells: Sequence[T], seed: int, repeat: int) -> list[T]:
    return random.Random(f"{seed}/{repeat}").sample(cells, len(cells))


def new_split(cells: Sequence[Cell], count: int) -> Split:
    """Assigns groups of compared cells, largest first, each to the shard with the fewest cells."""
    sizes = Counter(map(group, cells))
    cell_counts, groups = dict.fromkeys(range(1, min(count, len(sizes)) + 1), 0), {}
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        groups[name] = min(cell_counts, key=cell_counts.__getitem__)
        cell_counts[groups[name]] += sizes[name]
    return Split(groups=groups, dealt=[])


def assignment(split: Split, count: int, seed: int, repeats: int) -> Callable[[Cell, int], int]:
    """Returns a function that gives the shard of a cell's repeat.

    A group added to the study after the split is assigned by its digest alone, so that all
    shards agree on it, in whatever order the additions were made.
    """
    dealt = [
        (name, repeat)
        for repeat in range(1, repeats + 1)
        for name in shuffled(split.dealt, seed, repeat)
    ]
    every_nth = {trial: index % count + 1 for index, trial in enumerate(dealt)}

    def shard_of(cell: Cell, repeat: int) -> int:
        name = group(cell)
        assigned = every_nth.get((digest(cell), repeat)) or split.groups.get(name)
        return assigned or int(name, 16) % count + 1

    return shard_of
