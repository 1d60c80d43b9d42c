"""Interprets a cell's factor levels. `secmig plan` uses this too, so it imports no pandas."""

import math
from collections.abc import Mapping

from secmig.records import policy
from secmig.records.factors import Scalar
from secmig.records.tunnel import tunnel_name

Levels = Mapping[str, Scalar]

TIME, RATE, DOWNTIME = "total_time_s", "bandwidth_mbit_s", "downtime_observed_ms"
WRITE_RATE = "dirty_rate_bytes_per_s"
ENDS = ("source", "destination")
#: The level for "no limit". Records store null both for that and for "does not apply".
UNLIMITED = math.inf
#: The tunnels without a cipher, best baseline first.
PLAIN = ("none", "relay", "stunnel:null", "ipsec:null")
#: The level at which each tuning factor is off.
UNTUNED: dict[str, Scalar] = {
    "channels": 1,
    "compression": "none",
    "auto_converge": False,
    "postcopy_preempt": False,
}
ORDINARY: dict[str, Scalar] = UNTUNED | {"concurrent": 1, "fault": "none"}

_BASELINES = (*PLAIN, "native", "kvm", "tcg", "precopy", "setup", "plain")


def rank(level: Scalar) -> tuple[int, float, str]:
    """Returns a level's sort key: null, numbers, baselines, other names, then 3DES tunnels."""
    if level is None:
        return 0, 0, ""
    if not isinstance(level, str):
        return 1, level, ""
    if level == "same":
        # A disk in the tunnel comes before one outside it, whose level is "none".
        return 2, -1, level
    if level in _BASELINES:
        return 2, _BASELINES.index(level), level
    return 4 if tunnel_name(level).cipher == "3des-cbc" else 3, 0, level


def with_limits(cell: Levels) -> dict[str, Scalar]:
    """Returns the levels with UNLIMITED for each null that stands for no limit."""
    moves = cell.get("kind") in (None, "migration", "convergence", "throughput")
    applies = {
        # A command runs on the operator's own network, whose speed secmig does not know.
        "link_mbit_s": moves and not tunnel_name(cell.get("tunnel")).is_command,
        "dirty_rate_bytes_per_s": cell.get("workload", "memory-write") == "memory-write",
    }
    return {
        name: UNLIMITED if level is None and applies.get(name) else level
        for name, level in cell.items()
    }


def tuning(cell: Levels) -> list[str]:
    """Lists the tuning options turned on, except post-copy preemption where libvirt forces it."""
    forced = "postcopy_preempt" if cell.get("driver") == "libvirt" else None
    return [
        name
        for name, off in UNTUNED.items()
        if name != forced and cell.get(name) not in (None, off)
    ]


def unfit(cell: Levels) -> bool:
    """Tells whether the tunnel's cipher or the algorithm is unfit for new use."""
    cipher, bits = tunnel_name(cell.get("tunnel")).cipher or "", cell.get("key_bits")
    algorithm = "rsa" if cell.get("phase") == "setup" else str(cell.get("algorithm"))
    key_bits = int(bits) if isinstance(bits, int | float) else None
    return policy.unfit(cipher) or policy.unfit(algorithm, key_bits)
