"""Which shard runs which trial.

Shards run on different machines, so a ratio across two of them would measure the machines.
The cells that are compared with each other therefore form a group, which stays on one shard.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from secmig.records.factors import Cell
from secmig.records.run_folder import Split
from secmig.study.design import digest

T = TypeVar("T")

#: A migration's baselines: no cipher, no tuning, no fault, one guest, no disk, and the other
#: hypervisor. Xen has no downtime limit, so that goes with it.
_COMPARED_IN_MIGRATION = (
    *("tunnel", "channels", "compression", "auto_converge", "postcopy_preempt"),
    *("fault", "concurrent", "hypervisor", "driver", "downtime_limit_ms"),
    *("disk_bytes", "storage", "disk_tunnel", "qemu"),
)
#: The baselines in a guest: the host itself, another algorithm and plain storage. With each go
#: the factors whose levels depend on it, such as `vcpus`, which is null on the host.
_COMPARED_IN_GUEST = (
    *("hypervisor", "host", "memory_bytes", "vcpus", "cpu_model", "nic", "qemu"),
    *("algorithm", "key_bits", "cipher_mode", "library", "threads"),
    *("storage", "disk_bytes", "disk_cipher", "sector_size_bytes"),
)


def keeps_together(cell: Cell, factor: str) -> bool:
    """Tells whether the cell shares its shard with those that differ from it in this factor."""
    return factor in (_COMPARED_IN_MIGRATION if "tunnel" in cell else _COMPARED_IN_GUEST)


def group(cell: Cell) -> str:
    return digest({name: level for name, level in cell.items() if not keeps_together(cell, name)})


def shuffled(cells: Sequence[T], seed: int, repeat: int) -> list[T]:
    return random.Random(f"{seed}/{repeat}").sample(cells, len(cells))


def new_split(cells: Sequence[Cell], count: int) -> Split:
    """The largest groups go first, each to the shard that has the fewest cells so far."""
    sizes = Counter(map(group, cells))
    held, groups = dict.fromkeys(range(1, min(count, len(sizes)) + 1), 0), {}
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        groups[name] = min(held, key=held.__getitem__)
        held[groups[name]] += sizes[name]
    return Split(groups=groups, dealt=[])


def assignment(split: Split, count: int, seed: int, repeats: int) -> Callable[[Cell, int], int]:
    """The shard of a cell's repeat.

    A group that the study has gained since the split goes by its digest alone, so that shards
    agree on it in whatever steps the study grew.
    """
    dealt = [
        (name, repeat)
        for repeat in range(1, repeats + 1)
        for name in shuffled(split.dealt, seed, repeat)
    ]
    every_nth = {trial: index % count + 1 for index, trial in enumerate(dealt)}

    def shard_of(cell: Cell, repeat: int) -> int:
        name = group(cell)
        settled = every_nth.get((digest(cell), repeat)) or split.groups.get(name)
        return settled or int(name, 16) % count + 1

    return shard_of
