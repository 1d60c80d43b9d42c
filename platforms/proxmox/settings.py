"""Proxmox VE's effective settings, as `DataCenterConfig.pm` and `SSHInfo.pm` have them."""

import json
import re
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from secmig.platforms.reading import ssh
from secmig.platforms.reading.host import HostReader, UnreadableError
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import Rule

DATACENTER = "/etc/pve/datacenter.cfg"
_MEMBERS = "/etc/pve/.members"


@dataclass
class ProxmoxSettings(HostSettings):
    #: The lines of datacenter.cfg that take traffic out of SSH, by key. None if it was not read.
    insecure: dict[str, str] | None = None


def read_settings(host: HostReader) -> ProxmoxSettings | None:
    if not any(map(host.locate, ("pmxcfs", "qm"))):
        return None
    settings, peers, address = ProxmoxSettings(), {}, None
    with settings.reading(Rule.ENCRYPTION_REQUIRED, Rule.PEERS_TRUSTED):
        options = _datacenter(host)
        settings.insecure = _insecure(options)
        address = _migration_address(host, options.get("migration", ""))
    with settings.reading(Rule.PEER_VERIFIED, Rule.PEERS_TRUSTED, Rule.CIPHER_POLICY):
        peers = _peers(host)
    ssh.read(host, settings, peers)
    if settings.ssh:
        settings.ssh.forwards, settings.ssh.migration_address = True, address
    return settings


def _datacenter(host: HostReader) -> dict[str, str]:
    lines = host.lines(DATACENTER, "^[[:space:]]*(migration|replication)")
    if lines is None and not host.status(_MEMBERS):
        raise UnreadableError("proxmox.not-mounted")
    entries = re.findall(r"^\s*(\w+):[ \t]*(.*\S)", lines or "", re.MULTILINE)
    # Proxmox skips a line whose value is not valid, and so keeps an earlier one.
    return {
        name: value
        for name, value in entries
        if name == "migration_unsecure" or _type(value) in ("secure", "insecure", None)
    }


def _migration_address(host: HostReader, properties: str) -> str | None:
    if not (setting := re.search(r"network=([^,\s]+)", properties)):
        return None
    network = ip_network(setting[1], strict=False)
    return next((address for address in host.addresses if ip_address(address) in network), None)


def _insecure(options: dict[str, str]) -> dict[str, str]:
    types = {name: _type(options.get(name, "")) for name in ("migration", "replication")}
    insecure = [name for name in types if types[name] == "insecure"]
    old_flag = options.get("migration_unsecure", "").lower() in ("1", "on", "yes", "true")
    if old_flag and not types["migration"]:
        insecure.append("migration_unsecure")
    return {name: options[name] for name in insecure}


def _type(properties: str) -> str | None:
    """Reads a property string, in which `type` is the key that may be left out."""
    values = (part.strip().removeprefix("type=") for part in properties.split(","))
    return next((value for value in values if value and "=" not in value), None)


def _peers(host: HostReader) -> dict[str, list[str]]:
    """Gives the arguments of ssh for each other node of the cluster."""
    members = json.loads(host.lines(_MEMBERS) or "{}")
    own_name = members.get("nodename")
    nodes = members.get("nodelist") or {name: {} for name in host.peers}
    peers = {}
    for name in sorted(nodes.keys() - {own_name}):
        options = ["BatchMode=yes", f"HostKeyAlias={name}"]
        if host.status(known_hosts := f"/etc/pve/nodes/{name}/ssh_known_hosts"):
            options += [f"UserKnownHostsFile={known_hosts}", "GlobalKnownHostsFile=none"]
        peers[name] = [
            *(f"-o{option}" for option in options),
            f"root@{nodes[name].get('ip', name)}",
        ]
    return peers
