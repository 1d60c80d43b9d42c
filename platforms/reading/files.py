"""Reads who can read or change a file, and when it last changed."""

import re
import stat
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from secmig.platforms.reading.host import HostReader
from secmig.platforms.reading.settings import FileAccess, HostSettings
from secmig.records.check import Rule

EVERYONE = "*"


def permitted(host: HostReader, path: str, permission: str = "r") -> set[str]:
    """Names the accounts that a file's mode and ACL give `r`, `w` or `x`, or EVERYONE."""
    if not (status := host.status(path)):
        return set()
    entries = [("user", status.uid), ("group", status.gid), ("other", 0)]
    mode = stat.filemode(status.mode)[1:]
    granted = [entry for at, entry in enumerate(entries) if permission in mode[3 * at : 3 * at + 3]]
    if entries[1] in granted and host.output("ls", "-dlL", "--", path)[10:11] == "+":
        # With an ACL, the group's bits are the mask, and the entries say who has access.
        granted.remove(entries[1])
        acl = host.output("getfacl", "-cnpE", "--", path)
        for kind, number, rights in re.findall(r"^(user|group):(\d*):(\S+)", acl, re.MULTILINE):
            if permission in rights:
                granted.append((kind, int(number) if number else dict(entries)[kind]))
    names = {"root"}
    for kind, number in granted:
        if kind == "user":
            names.add(_name_of(host, number))
        else:
            names |= host.members(number) if kind == "group" else {EVERYONE}
    return names


def _name_of(host: HostReader, uid: int) -> str:
    return account.name if (account := host.account(uid)) else f"uid {uid}"


def read_key(host: HostReader, settings: HostSettings, path: str, users: Collection[str]) -> None:
    """`users` are the accounts, beside root, that may read this private key."""
    with settings.reading(Rule.KEY_PROTECTED):
        owner = next(iter(users), "root")
        settings.keys.append(_access(host, path, owner, permitted(host, path), users))


def read_writers(
    host: HostReader, settings: HostSettings, paths: Iterable[str], users: Collection[str]
) -> None:
    """Reads who can replace these files, or any folder above them."""
    places: dict[PurePosixPath, None] = {}
    for path in dict.fromkeys(paths):
        for file in (PurePosixPath(path), host.real_path(path)):
            places |= dict.fromkeys((file, *file.parents))
    for place in places:
        if not (status := host.status(str(place))):
            continue
        # An owner can change the mode. In a sticky folder, others can replace only their own files.
        writers = {owner := _name_of(host, status.uid)}
        inside = (host.status(str(other)) for other in places if other.parent == place)
        is_sticky = status.mode & stat.S_ISVTX and all(inside)
        if status.mode & (stat.S_IWGRP | stat.S_IWOTH) and not is_sticky:
            writers |= permitted(host, str(place), "w")
        settings.trusted_files.append(_access(host, str(place), owner, writers, users))


def _access(
    host: HostReader, path: str, owner: str, accounts: set[str], users: Collection[str]
) -> FileAccess:
    strangers = sorted(accounts - {"root", *users})
    closed_folder = _closed_folder(host, path, strangers, users) if strangers else None
    return FileAccess(path, owner, sorted(accounts), strangers, closed_folder)


def _closed_folder(
    host: HostReader, path: str, strangers: Collection[str], users: Collection[str]
) -> str | None:
    """Finds a folder above the file that none of the strangers can enter."""
    for folder in host.real_path(path).parents:
        others = permitted(host, str(folder), "x") - {"root", *users}
        if not (others if EVERYONE in strangers else others & {EVERYONE, *strangers}):
            return str(folder)
    return None


def change_times(host: HostReader, paths: Iterable[str]) -> dict[str, float]:
    return {path: status.changed_at for path in paths if (status := host.status(path))}
