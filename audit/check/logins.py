"""Judges who may log in as root, from the output of `sshd -T` for each connection."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network

from secmig.audit.check.observations import CheckedHost
from secmig.platforms.reading.settings import SshEndpoint, SshLogin, SshOptions
from secmig.records.check import Rule, RuleStatus

#: The sshd option values that let root log in with a key and run any command.
_NEEDED = {
    "permitrootlogin": ("yes", "without-password", "prohibit-password"),
    "pubkeyauthentication": ("yes",),
    "authenticationmethods": ("any", "publickey"),
    "forcecommand": ("none",),
    "chrootdirectory": ("none",),
    "refuseconnection": ("no",),
}
#: The values that let root forward a Unix socket. The TCP forwarding limits apply to it too.
_NEEDED_TO_FORWARD = {
    "disableforwarding": ("no",),
    "allowstreamlocalforwarding": ("yes", "local"),
    "allowtcpforwarding": ("yes", "local"),
    "permitopen": ("any",),
}


def note_host_key_checking(host: CheckedHost) -> None:
    checking = host.settings.host_key_checking
    if "false" in checking:
        host.note(Rule.PEER_VERIFIED, RuleStatus.FAIL, "ssh-any-host", value="no")
    if "accept-new" in checking:
        host.note(Rule.PEER_VERIFIED, RuleStatus.WARN, "ssh-any-host", value="accept-new")


def note_passwords(host: CheckedHost, server: SshEndpoint) -> None:
    """Judges whether sshd accepts root passwords, globally or in a peer's `Match` block."""
    all_options = [server.options, *(login.options for login in server.logins.values())]
    with_password = [options for options in all_options if _takes_password(options)]
    if any(options["permitemptypasswords"] == ["yes"] for options in with_password):
        host.note(Rule.PEER_VERIFIED, RuleStatus.FAIL, "ssh-empty-password")
        host.note(Rule.CONTROL_CHANNEL, RuleStatus.FAIL, "ssh-empty-password")
        return
    host.note(Rule.CONTROL_CHANNEL, RuleStatus.PASS, "ssh-control")
    if with_password:
        host.note(Rule.PEER_VERIFIED, RuleStatus.WARN, "ssh-password")
    else:
        host.note(Rule.PEER_VERIFIED, RuleStatus.PASS, "ssh-keys-only")


def _takes_password(options: SshOptions) -> bool:
    prompts = ("passwordauthentication", "kbdinteractiveauthentication")
    return (
        options["permitrootlogin"] == ["yes"]
        and any(options[name] == ["yes"] for name in prompts)
        and not all("publickey" in way for way in options["authenticationmethods"] or ["any"])
    )


def blocking_options(server: SshEndpoint, login: SshLogin) -> Iterator[str]:
    """Yields each sshd option, with its value, that would block this peer's migration login."""
    options = login.options
    for name, values in (_NEEDED | _NEEDED_TO_FORWARD if server.forwards else _NEEDED).items():
        if options[name] and set(options[name]).isdisjoint(values):
            yield f"{name} {' '.join(options[name])}"
    for kind, names in (("users", ["root"]), ("groups", server.root_groups)):
        allowed, denied = options[f"allow{kind}"], options[f"deny{kind}"]
        if any(_matches_account(pattern, names, login) for pattern in denied):
            yield f"deny{kind} {' '.join(denied)}"
        if allowed and not any(_matches_account(pattern, names, login) for pattern in allowed):
            yield f"allow{kind} {' '.join(allowed)}"


def admits_key(server: SshEndpoint, login: SshLogin, key: str) -> bool:
    """Whether authorized_keys lets `key` log in and migrate. The first matching line decides."""
    for line in login.authorized_lines:
        before, is_listed, _ = line.partition(f" {key}")
        pairs = re.findall(r'([\w-]+)(?:="((?:\\"|[^"])*)")?', before)
        options = {name.lower(): value for name, value in pairs}
        if not is_listed or not _matches_peer(options.get("from", "*"), login):
            continue
        is_restricted = "restrict" in options and "port-forwarding" not in options
        cannot_forward = is_restricted or options.keys() & {"no-port-forwarding", "permitopen"}
        return "command" not in options and not (server.forwards and cannot_forward)
    return False


def _matches_account(pattern: str, names: Sequence[str], login: SshLogin) -> bool:
    """Matches an AllowUsers-style pattern, which `sshd -T` prints and does not apply."""
    account, _, hosts = pattern.partition("@")
    return any(fnmatchcase(name, account) for name in names) and _matches_peer(hosts or "*", login)


def _matches_peer(patterns: str, login: SshLogin) -> bool:
    def matches(pattern: str) -> bool:
        with suppress(ValueError):
            return ip_address(login.address) in ip_network(pattern)
        return any(fnmatchcase(name, pattern.lower()) for name in (login.address, login.name))

    matching = [pattern for pattern in patterns.split(",") if matches(pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
