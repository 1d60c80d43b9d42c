"""Tells a host's network cards from its guests' ports, by what `ip` says of each interface."""

from __future__ import annotations

import json
import re
from enum import Enum
from typing import Any, NamedTuple

LIST_LINKS = ("ip", "-json", "-details", "address")

_STACKED = ("bridge", "bond", "team", "vlan", "macvlan", "ipvlan", "openvswitch", "veth", "netkit")
_XEN_PORT = re.compile(r"vif\d+\.\d+")


class LinkRole(Enum):
    #: A card is the last device that a packet passes before it leaves the host.
    CARD = "card"
    #: What a VM sends comes in on its tap or vif.
    TAP = "tap"
    #: What a VM sends goes out on its macvtap.
    MACVTAP = "macvtap"
    #: A link to a container, which may hold a VM or a platform's own proxy.
    POD = "pod"
    #: The inner end of a tunnel, whose packets cross a card in another form.
    TUNNEL = "tunnel"
    #: A packet on a bridge or a bond shows on the device beneath it too.
    STACKED = "stacked"
    LOOPBACK = "loopback"


class Link(NamedTuple):
    name: str
    number: int
    addresses: tuple[str, ...]
    role: LinkRole


def parse_links(listing: str) -> list[Link]:
    """Parses `ip`'s listing. A container has no card, so its outside links count as cards."""
    links = [_link(entry) for entry in json.loads(listing) if entry]
    if any(link.role is LinkRole.CARD for link in links):
        return links
    return [
        link._replace(role=LinkRole.CARD) if link.role is LinkRole.POD else link for link in links
    ]


def _link(entry: dict[str, Any]) -> Link:
    reachable = [
        address for address in entry.get("addr_info", []) if address.get("scope") != "host"
    ]
    addresses = tuple(address["local"] for address in reachable if "local" in address)
    return Link(entry["ifname"], entry["ifindex"], addresses, _role(entry))


def _role(entry: dict[str, Any]) -> LinkRole:
    kind, framing = entry.get("linkinfo", {}).get("info_kind"), entry.get("link_type")
    if framing == "loopback":
        return LinkRole.LOOPBACK
    if kind in ("macvtap", "ipvtap"):
        return LinkRole.MACVTAP
    if kind in (None, "dsa", "ipoib"):
        xen = entry.get("parentbus") == "xen-backend" or _XEN_PORT.fullmatch(entry["ifname"])
        return LinkRole.TAP if xen else LinkRole.CARD
    if kind == "tun" and framing == "ether":
        return LinkRole.TAP
    if kind in _STACKED:
        return LinkRole.POD if "link_netnsid" in entry else LinkRole.STACKED
    return LinkRole.TUNNEL
