"""Proxmox VE's effective settings, as `DataCenterConfig.pm` and `SSHInfo.pm` have them."""

import json
import re

from secmig.platforms.reading import ssh
from secmig.platforms.reading.host import HostReader, UnreadableError
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import Rule, RuleStatus

_DATACENTER = "/etc/pve/datacenter.cfg"
_MEMBERS = "/etc/pve/.members"


def read_settings(host: HostReader) -> HostSettings | None:
    if not any(map(host.locate, ("pmxcfs", "qm"))):
        return None
    settings, peers = HostSettings(), {}
    with settings.reading(Rule.ENCRYPTION_REQUIRED):
        _note_datacenter(host, settings)
    with settings.reading(Rule.PEER_VERIFIED, Rule.PEERS_TRUSTED, Rule.CIPHER_POLICY):
        peers = _peers(host)
    ssh.read(host, settings, peers)
    return settings


def _note_datacenter(host: HostReader, settings: HostSettings) -> None:
    lines = host.lines(_DATACENTER, "^[[:space:]]*(migration|replication)")
    if lines is None and not host.status(_MEMBERS):
        raise UnreadableError("proxmox.not-mounted")
    entries = re.findall(r"^\s*(\w+):[ \t]*(.*\S)", lines or "", re.MULTILINE)
    # Proxmox skips a line whose value is not valid, and so keeps an earlier one.
    options = {
        name: value
        for name, value in entries
        if name == "migration_unsecure" or _type(value) in ("secure", "insecure", None)
    }
    types = {name: _type(options.get(name, "")) for name in ("migration", "replication")}
    insecure = [name for name in types if types[name] == "insecure"]
    old_flag = options.get("migration_unsecure", "").lower() in ("1", "on", "yes", "true")
    if old_flag and not types["migration"]:
        insecure.append("migration_unsecure")
    for name in insecure:
        facts = {"path": _DATACENTER, "name": name, "value": options[name]}
        settings.note(Rule.ENCRYPTION_REQUIRED, RuleStatus.FAIL, "proxmox.insecure", **facts)
    if not insecure:
        settings.note(Rule.ENCRYPTION_REQUIRED, RuleStatus.PASS, "proxmox.secure", path=_DATACENTER)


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
