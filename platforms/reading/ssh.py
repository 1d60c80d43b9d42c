"""Reads root's SSH client and server, for the platforms that leave encryption to them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from secmig.platforms.reading import files
from secmig.platforms.reading.host import HostProcess, HostReader
from secmig.platforms.reading.settings import (
    DaemonState,
    HostSettings,
    SshClient,
    SshEndpoint,
    SshLogin,
    SshOptions,
    SshRoute,
)
from secmig.records.check import CipherOffer, Rule

_RULES = (
    Rule.PEER_VERIFIED,
    Rule.PEERS_TRUSTED,
    Rule.KEY_PROTECTED,
    Rule.CONTROL_CHANNEL,
    Rule.CIPHER_POLICY,
)
_PUBLIC_KEY = r"(ssh|ecdsa)-[^ ]+ AAAA"


def read(host: HostReader, settings: HostSettings, peers: Mapping[str, Sequence[str]]) -> None:
    """`peers` gives, for each peer's name, the arguments with which the platform runs ssh."""
    settings.default_name = host.name
    clients = {}
    for peer, arguments in peers.items():
        with settings.reading(*_RULES):
            clients[peer] = _client(host, settings, arguments)
    with settings.reading(*_RULES, Rule.SETTINGS_IN_EFFECT):
        listener = _listener(host)
        title = " ".join(listener.arguments if listener else [])
        overrides = re.findall(r" (-[ofh]) ?(\S+)", title)
        words = [flag + value for flag, value in overrides]
        server = _ask_sshd(host, words, "user=root")
        settings.daemons.append(_sshd_state(host, listener, server, dict(overrides).get("-f")))
        for key in server["hostkey"]:
            files.read_key(host, settings, key, [])
        host_keys = _public_keys(host, [f"{key}.pub" for key in server["hostkey"]])
        offer, groups = _offer(host, "sshd", server), host.output("id", "-Gn", "root").split()
        settings.ssh = SshEndpoint(offer, host_keys, clients, words, server, groups)


def login(
    host: HostReader, settings: HostSettings, server: SshEndpoint, route: SshRoute
) -> SshLogin:
    """Asks sshd about root's login by one route, so that its `Match` blocks apply."""
    name = route.source
    if server.options["usedns"] == ["yes"]:
        name = (host.ask("getent", "hosts", name).output.lower().split()[1:] or [name])[0]
    ends = f"addr={route.source},host={name},laddr={route.destination},lport={route.port}"
    options = _ask_sshd(host, server.arguments, f"user=root,{ends}")
    paths = [_in_home(host, path) for path in options["authorizedkeysfile"] if path != "none"]
    lines = "".join(host.lines(path, _PUBLIC_KEY) or "" for path in paths).splitlines()
    files.read_writers(host, settings, paths, [])
    listed = [line for line in lines if not line.lstrip().startswith("#")]
    return SshLogin(route.source, name, options, listed)


def _ask_sshd(host: HostReader, arguments: Sequence[str], connection: str) -> SshOptions:
    return _options(host.output("sshd", "-T", "-C", connection, *arguments, as_root=True))


def _listener(host: HostReader) -> HostProcess | None:
    for process in host.processes("sshd"):
        title = " ".join(process.arguments)
        is_session = title.startswith("sshd: ") and "[listener]" not in title
        if process.uid == 0 and not process.in_container and not is_session:
            return process
    return None


def _sshd_state(
    host: HostReader, listener: HostProcess | None, server: SshOptions, config: str | None
) -> DaemonState:
    if not listener:
        return DaemonState("sshd", starts_on_demand=True)
    # A reload keeps the process, and writes its pid file again.
    pid_file = host.status(server["pidfile"][0])
    loaded_at = max(listener.started_at, pid_file.changed_at if pid_file else 0)
    # The folder's own time shows that a file was removed.
    folder = "/etc/ssh/sshd_config.d"
    paths = [config or "/etc/ssh/sshd_config", folder, *host.conf_files(folder)]
    resting = (Rule.PEER_VERIFIED, Rule.CONTROL_CHANNEL, Rule.CIPHER_POLICY)
    return DaemonState("sshd", resting, loaded_at, files.change_times(host, paths))


def _client(host: HostReader, settings: HostSettings, arguments: Sequence[str]) -> SshClient:
    client = _options(host.output("ssh", "-G", *arguments, as_root=True))
    settings.host_key_checking.append(checking := client["stricthostkeychecking"][0])
    keys = [_in_home(host, path) for path in client["identityfile"]]
    keys = [key for key in keys if host.status(key)]
    for key in keys:
        files.read_key(host, settings, key, [])
    name, port = client["hostname"][0], client["port"][0]
    (alias,) = client["hostkeyalias"] or [name if port == "22" else f"[{name}]:{port}"]
    entries = ""
    for path in (*client["userknownhostsfile"], *client["globalknownhostsfile"]):
        if path != "none" and host.status(path := _in_home(host, path)):
            entries += host.from_file("ssh-keygen", "-F", alias, "-f", path) or ""
    return SshClient(
        _offer(host, "ssh", client),
        _public_keys(host, [f"{key}.pub" for key in keys]),
        None if "@cert-authority" in entries else _keys_in(entries),
        checking == "true" or (checking == "ask" and client["batchmode"] == ["yes"]),
        _route(host, client),
    )


def _route(host: HostReader, client: SshOptions) -> SshRoute | None:
    addresses = host.ask("getent", "ahosts", "--", client["hostname"][0]).output.split()
    if not addresses or client["proxyjump"] or client["proxycommand"]:
        return None
    source = (
        client["bindaddress"][0] if client["bindaddress"] else host.source_address(addresses[0])
    )
    return SshRoute(source, addresses[0], client["port"][0]) if source else None


def _options(dump: str) -> SshOptions:
    options: dict[str, list[str]] = defaultdict(list)
    for name, *values in filter(None, map(str.split, dump.splitlines())):
        options[name] += values
    return options


def _offer(host: HostReader, use: str, options: SshOptions) -> CipherOffer:
    def names(option: str) -> list[str]:
        return list(dict.fromkeys(re.sub("@[^,]*", "", options[option][0]).split(",")))

    return CipherOffer(
        use=use,
        library=host.ask("ssh", "-V").error.strip(),
        versions=["SSH 2.0"],
        ciphers=names("ciphers"),
        key_exchanges=names("kexalgorithms"),
        macs=names("macs"),
    )


def _in_home(host: HostReader, path: str) -> str:
    home = root.home if (root := host.account("root")) else "/root"
    path = re.sub("^~|%[hd]", lambda _: home, path).replace("%u", "root")
    return path if path.startswith("/") else f"{home}/{path}"


def _public_keys(host: HostReader, paths: Sequence[str]) -> set[str]:
    return _keys_in("".join(host.lines(path, _PUBLIC_KEY) or "" for path in paths))


def _keys_in(lines: str) -> set[str]:
    return set(re.findall(r"^(?!\s*#|@revoked).*? (AAAA[\w+/=]+)", lines, re.MULTILINE))
