"""What follows from a file's status: who can read or change it, and whether a daemon loaded it."""

import re
import stat
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from secmig.platforms.reading.host import HostReader
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import Rule, RuleStatus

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


def note_key(host: HostReader, settings: HostSettings, path: str, users: Collection[str]) -> None:
    """Notes whether any account but root and `users` can read a private key."""
    with settings.reading(Rule.KEY_PROTECTED):
        readers = permitted(host, path)
        strangers = sorted(readers - {"root", *users})
        if strangers and (folder := _closed_folder(host, path, strangers, users)):
            facts: dict[str, object] = {"path": path, "folder": folder}
            settings.note(Rule.KEY_PROTECTED, RuleStatus.WARN, "key-behind-folder", **facts)
        elif EVERYONE in strangers:
            settings.note(Rule.KEY_PROTECTED, RuleStatus.FAIL, "key-public", path=path)
        elif strangers:
            facts = {"path": path, "readers": strangers, "owner": next(iter(users), "root")}
            settings.note(Rule.KEY_PROTECTED, RuleStatus.FAIL, "key-shared", **facts)
        elif readers:
            facts = {"path": path, "readers": sorted(readers)}
            settings.note(Rule.KEY_PROTECTED, RuleStatus.PASS, "key-private", **facts)


def note_writers(
    host: HostReader, settings: HostSettings, paths: Iterable[str], users: Collection[str]
) -> None:
    """Notes whether any account but root and `users` can replace the files that say who gets in."""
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
        if strangers := sorted(writers - {"root", *users}):
            is_shielded = _closed_folder(host, str(place), strangers, users)
            facts = {"path": str(place), "owner": owner, "writers": strangers}
            level = RuleStatus.WARN if is_shielded else RuleStatus.FAIL
            settings.note(Rule.PEER_VERIFIED, level, "writable", **facts)


def _closed_folder(
    host: HostReader, path: str, strangers: Collection[str], users: Collection[str]
) -> str | None:
    """Finds a folder above the file that none of the strangers can enter."""
    for folder in host.real_path(path).parents:
        others = permitted(host, str(folder), "x") - {"root", *users}
        if not (others if EVERYONE in strangers else others & {EVERYONE, *strangers}):
            return str(folder)
    return None


def note_loaded(
    host: HostReader,
    settings: HostSettings,
    daemon: str,
    started_at: float,
    paths: Iterable[str],
    resting: Iterable[Rule],
) -> None:
    """Notes whether a daemon has loaded these files. If not, the `resting` rules cannot pass."""
    rule = Rule.SETTINGS_IN_EFFECT
    changed_at = {path: status.changed_at for path in paths if (status := host.status(path))}
    if newer := [path for path in changed_at if changed_at[path] > started_at]:
        settings.note(rule, RuleStatus.FAIL, "not-loaded", daemon=daemon, paths=newer)
        settings.cannot_tell(resting, "not-loaded", daemon=daemon, paths=newer)
    else:
        settings.note(rule, RuleStatus.PASS, "loaded", daemon=daemon, paths=list(changed_at))
