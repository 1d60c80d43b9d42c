"""Reads the `[hosts.NAME]` tables of a study file."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from secmig.hosts.images.roots import NEWER_SUITES, SUITE
from secmig.hosts.profiles import BUILT_IN, LabProfile, NestedProfile, Profile, SshProfile
from secmig.records.errors import InputError, located
from secmig.records.factors import choice, flag, whole
from secmig.records.units import percent, size_bytes
from secmig.study.keys import as_table, read_table, text, within

_FIELDS: dict[type[Profile], dict[str, str]] = {
    LabProfile: {"cpu": "cpu_pct", "aes_ni": "aes_ni", "pinned": "pinned", "debian": "debian"},
    NestedProfile: {"memory": "memory_bytes", "cpus": "cpus", "accelerator": "accelerator"},
    SshProfile: {
        "ssh": "target",
        "ssh_config": "config",
        "address": "address",
        "bridge": "bridge",
        "ports": "ports",
        "hypervisor": "guest_of",
        "qemu": "qemu",
    },
}


def read_hosts(tables: object, folder: Path, to_run: bool) -> dict[str, Profile]:
    """Returns the built-in hosts, overridden and extended by the study's own."""
    hosts: dict[str, Profile] = {}
    for name, table in as_table(tables).items():
        with located(name):
            if not re.fullmatch(r"\w[\w .,'-]{0,60}", name):
                raise InputError("a host's name has letters, digits, spaces and . , ' - _ alone")
            if name.lower() in map(str.lower, hosts):
                raise InputError("this host is described twice")
            built_in = BUILT_IN.get(name.lower())
            hosts[name.lower() if built_in else name] = _profile(table, folder, to_run, built_in)
    return BUILT_IN | hosts


def _profile(table: object, folder: Path, to_run: bool, built_in: Profile | None) -> Profile:
    def existing(value: object) -> Path:
        path = folder / Path(text(value)).expanduser()
        if to_run and not path.is_file():
            raise InputError(f"there is no file {path}")
        return path

    values = read_table(
        table,
        {
            "cpu": _cpu_pct,
            "aes_ni": flag,
            "pinned": flag,
            "debian": _debian,
            "nested": flag,
            "accelerator": _accelerator,
            "qemu": _program,
            "memory": within(size_bytes, "2GiB", "1TiB"),
            "cpus": whole(1, 64),
            "ssh": ssh_target,
            "ssh_config": existing,
            "address": _address,
            "bridge": _bridge,
            "ports": _ports,
            "hypervisor": lambda value: text(value).lower(),
        },
    )
    inherited = dataclasses.asdict(built_in) if built_in and "ssh" not in values else {}
    kind: type[Profile] = SshProfile if "ssh" in values else LabProfile
    if values.pop("nested", "cpus" in inherited):
        kind = NestedProfile
    fields = _FIELDS[kind]
    if strays := [key for key in values if key not in fields]:
        raise InputError(
            f"{strays[0]} does not go with this type of host. A lab host takes cpu, aes_ni, pinned "
            "and debian; one with `nested = true` takes memory, cpus and accelerator; one with "
            "`ssh` takes the rest"
        )
    given = {field: inherited[field] for field in fields.values() if field in inherited}
    return kind(**given | {fields[key]: value for key, value in values.items()})


def ssh_target(value: object) -> str:
    if not re.fullmatch(r"[^\s-]\S*", target := text(value)):
        raise InputError(f"{value!r} is not a destination for ssh, such as 'ops@node1'")
    return target


def _debian(value: object) -> str | None:
    suite = choice(SUITE, *NEWER_SUITES)(value)
    return None if suite == SUITE else suite


def _accelerator(value: object) -> str | None:
    name = choice("auto", "kvm", "tcg")(value)
    return None if name == "auto" else name


def _program(value: object) -> str:
    if not (path := text(value)).startswith("/"):
        raise InputError(f"{value!r} is not a whole path, such as '/usr/libexec/qemu-kvm'")
    return path


def _cpu_pct(value: object) -> float | None:
    return None if str(value).lower() == "unlimited" else within(percent, "1%", "25600%")(value)


def _address(value: object) -> str:
    try:
        address = IPv4Address(text(value))
    except ValueError:
        raise InputError(f"{value!r} is not an IPv4 address") from None
    if address.is_unspecified:
        raise InputError(f"{value!r} would listen on every network: name one address")
    return str(address)


def _bridge(value: object) -> str:
    if not re.fullmatch(r"[\w.-]{1,15}", name := text(value), re.ASCII):
        raise InputError(f"{value!r} is not the name of a network interface")
    return name


def _ports(value: object) -> range:
    first, _, last = text(value).partition("-")
    port = whole(1024, 65535)
    if not last or port(first) >= port(last):
        raise InputError(f"{value!r} is not a range of ports, such as '49152-49215'")
    return range(port(first), port(last) + 1)


def retargeted(hosts: Mapping[str, Profile], changes: Sequence[str]) -> dict[str, Profile]:
    """Applies `--host` changes. Each is NAME=USER@HOST, with an optional `,ADDRESS`.

    A lab host that the study itself names becomes an SSH host.
    """
    changed = dict(hosts)
    remote = {
        name: SshProfile("") if host.owned else host
        for name, host in hosts.items()
        if not (host.owned and name in BUILT_IN)
    }
    for change in changes:
        with located(f"--host {change}"):
            written, _, target = change.partition("=")
            if not remote:
                raise InputError("the study describes no host of its own to point elsewhere")
            name = choice(*remote)(written)
            target, _, address = target.partition(",")
            machine: dict[str, Any] = {
                "target": ssh_target(target),
                "address": _address(address) if address else None,
            }
            changed[name] = dataclasses.replace(remote[name], **machine)
    return changed
