"""Classifies a host's interfaces (NIC, tap, bridge, tunnel...) from the output of `ip address`."""

from __future__ import annotations

import json
import re
from enum import Enum
from typing import Any, NamedTuple

LIST_LINKS = ("ip", "-json", "-details", "address")

_STACKED = ("bridge", "bond", "team", "vlan", "macvlan", "ipvlan", "openvswitch", "veth", "netkit")
_XEN_PORT = re.compile(r"vif\d+\.\d+")


class LinkRole(Enum):
    #: A NIC: the last device that a packet passes before it leaves the host.
    CARD = "card"
    #: A VM's tap or Xen vif. The host sees the VM's packets as incoming.
    TAP = "tap"
    #: A VM's macvtap. The host sees the VM's packets as outgoing.
    MACVTAP = "macvtap"
    #: A link to a container, which may hold a VM or a platform's own proxy.
    POD = "pod"
    #: A tunnel interface. Its packets appear again on a NIC, encapsulated.
    TUNNEL = "tunnel"
    #: A bridge, bond, VLAN or the like. Its packets also appear on the device beneath it.
    STACKED = "stacked"
    LOOPBACK = "loopback"


class Link(NamedTuple):
    name: str
    number: int
    addresses: tuple[str, ...]
    role: LinkRole


def parse_links(listing: str) -> list[Link]:
    """Parses `ip -json address`. With no NIC, as in a container, pod links count as NICs."""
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
