"""How much of a running VM's memory and disks a migration has to send."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree.ElementTree import Element

_PROGRAM = Path(__file__).with_name("count_pages.py")
_TIMEOUT_S = 120
_NOVA = "{http://openstack.org/xmlns/libvirt/nova/"


def used_bytes(uri: str, uuids: Sequence[str]) -> dict[str, int]:
    """Returns the guest memory that holds data, by UUID, for the VMs whose host shows it.

    libvirt reports only the size of the whole QEMU process, so this has to ask the host itself.
    """
    if not uuids or not (python := python_at(uri)):
        return {}
    try:
        answer = subprocess.run(
            [*python, "-", *uuids],
            input=_PROGRAM.read_bytes(),
            capture_output=True,
            timeout=_TIMEOUT_S,
            check=True,
        )
        return dict(json.loads(answer.stdout))
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}


def python_at(uri: str) -> list[str] | None:
    """Returns the command that starts Python where a libvirt URI leads, if it leads to a shell."""
    parts = urlsplit(uri)
    if not parts.hostname:
        return [sys.executable]
    if "ssh" not in parts.scheme:
        return None
    options = {
        "-p": parts.port,
        "-l": parts.username and unquote(parts.username),
        "-i": parse_qs(parts.query).get("keyfile", [None])[0],
    }
    given = [str(word) for option in options.items() if option[1] for word in option]
    return ["ssh", "-T", "-o", "BatchMode=yes", *given, "--", parts.hostname, "python3"]


def disk_bytes(statistics: Mapping[str, Any], domain: Element) -> dict[str, int]:
    """Returns what a copy of each disk would send, from libvirt's bulk statistics of blocks.

    `physical` is the room that a file takes, or the size of a block device. `allocation` will not
    do: for a raw disk it is only the highest offset written since QEMU started. A copy flattens
    the backing chain, whose layers follow their disk under the same name. Nova copies only the top
    layer, since the destination gets the rest from Glance.
    """
    of_nova = any(part.tag.startswith(_NOVA) for part in domain.iterfind("metadata/*"))
    capacities: dict[str, int] = {}
    taken: Counter[str] = Counter()
    for index in range(statistics.get("block.count", 0)):
        target = statistics[f"block.{index}.name"]
        if of_nova and target in capacities:
            continue
        capacity = capacities.setdefault(target, statistics.get(f"block.{index}.capacity", 0))
        taken[target] += statistics.get(f"block.{index}.physical", capacity)
    return {target: min(taken[target], capacity) for target, capacity in capacities.items()}
