"""Counts the guest memory that holds data. It runs on the VM's host, under Python 3.6 or later.

Its arguments are domains' UUIDs, and it prints a JSON object of bytes by UUID. Pages are only
compared with zeros, so no guest data leaves the host. A VM that it may not read is left out.
"""

import json
import os
import random
import re
import sys
from pathlib import Path
from typing import Dict, Iterator, List, Sequence  # noqa: UP035

SAMPLES = 16384
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_PRESENT, _SWAPPED = 1 << 63, 1 << 62
_MAPPING = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) r.*?^VmFlags:([^\n]*)", re.MULTILINE | re.DOTALL)


def guest_pages(process: Path) -> Iterator[range]:
    """Yields the page numbers of each block of guest RAM.

    QEMU marks those blocks, and none of its own memory, as not to be copied on a fork (`dc`).
    A device that is passed through has that mark too, and must not be read (`io`, `pf`).
    """
    for start, end, flags in _MAPPING.findall((process / "smaps").read_text(errors="replace")):
        if {"dc", "io", "pf"} & set(flags.split()) == {"dc"}:
            yield range(int(start, 16) // PAGE_BYTES, int(end, 16) // PAGE_BYTES)


def data_bytes(process: Path, blocks: Sequence[range]) -> int:
    """Samples one page in each stride. It reads no page that is absent, which would allocate it."""
    stride = max(sum(map(len, blocks)) // SAMPLES, 1)
    pages = 0
    with (process / "pagemap").open("rb", 0) as pagemap, (process / "mem").open("rb", 0) as memory:
        for block in blocks:
            for first in range(0, len(block), stride):
                stratum = block[first : first + stride]
                page = random.choice(stratum)
                state = int.from_bytes(os.pread(pagemap.fileno(), 8, 8 * page), sys.byteorder)
                if state & _PRESENT:
                    content = os.pread(memory.fileno(), PAGE_BYTES, page * PAGE_BYTES)
                    pages += len(stratum) if content != bytes(PAGE_BYTES) else 0
                elif state & _SWAPPED:
                    pages += len(stratum)
    return pages * PAGE_BYTES


def count(uuids: Sequence[str]) -> Dict[str, int]:  # noqa: UP006
    counts: Dict[str, List[int]] = {uuid: [] for uuid in uuids}  # noqa: UP006
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_text(errors="replace").split("\0")
            uuid = words[words.index("-uuid") + 1] if "-uuid" in words else ""
            blocks = list(guest_pages(process)) if uuid in counts else []
            if blocks:
                counts[uuid].append(data_bytes(process, blocks))
        except OSError:
            continue
    return {uuid: sizes[0] for uuid, sizes in counts.items() if len(sizes) == 1}


if __name__ == "__main__":
    print(json.dumps(count(sys.argv[1:])))
