"""Nova's effective settings, from the files that oslo.config reads and in its order."""

import re
from collections.abc import Mapping
from itertools import product

from secmig.platforms.libvirt import settings as libvirt
from secmig.platforms.libvirt.settings import ControlPort
from secmig.platforms.reading import files
from secmig.platforms.reading.host import HostProcess, HostReader, UnreadableError
from secmig.platforms.reading.settings import HostSettings
from secmig.records.check import Rule, RuleStatus
from secmig.records.rollout import RolloutStage

_DAEMON = "nova-compute"
_RULES = (Rule.ENCRYPTION_REQUIRED, Rule.CONTROL_CHANNEL, Rule.SETTINGS_IN_EFFECT)
_LINES = "^([[]|live_migration_|my_ip)"
_TRUE = ("true", "1", "on", "yes")


def read_settings(host: HostReader) -> HostSettings | None:
    processes = host.processes(_DAEMON)
    if not processes and not (host.status("/etc/nova") and libvirt.is_installed(host)):
        return None
    settings = HostSettings()
    ports = libvirt.read(host, settings)
    with settings.reading(*_RULES, Rule.PEERS_TRUSTED):
        process = processes[0] if processes else None
        if process and process.in_container:
            raise UnreadableError("in-container", daemon=_DAEMON)
        sources = _config_sources(host, process)
        paths = [
            file
            for kind, path in sources
            for file in (host.conf_files(path) if kind == "dir" else [path])
        ]
        _note_migration(settings, _options(host, paths), paths, ports)
        if process:
            # A folder's own time shows that a file was removed.
            loaded = [*paths, *(path for _, path in sources)]
            files.note_loaded(host, settings, _DAEMON, process.started_at, loaded, _RULES[:2])
        else:
            settings.note(Rule.SETTINGS_IN_EFFECT, RuleStatus.WARN, "not-running", daemon=_DAEMON)
    return settings


def _config_sources(host: HostReader, process: HostProcess | None) -> list[tuple[str, str]]:
    """Lists the default files, then the default folders, and then the arguments in their order."""
    words = " ".join(process.arguments if process else [])
    given = re.findall(r" --config-(file|dir)[ =](\S+)", words)
    account = host.account(process.uid if process else "nova")
    folders = [*([f"{account.home}/.nova", account.home] if account else []), "/etc/nova", "/etc"]
    usual = (("file", ".conf"), ("dir", ".conf.d"))
    defaults = []
    for (kind, ending), name in product(usual, ("nova", _DAEMON)):
        candidates = (f"{folder}/{name}{ending}" for folder in folders)
        if kind not in dict(given) and (path := next(filter(host.status, candidates), None)):
            defaults.append((kind, path))
    return [*defaults, *given]


def _options(host: HostReader, paths: list[str]) -> Mapping[str, str]:
    """Returns the [libvirt] section. A later value replaces an earlier one."""
    sections: dict[str, dict[str, str]] = {"libvirt": {}, "default": {}}
    for path in paths:
        section: dict[str, str] = {}
        for line in (host.lines(path, _LINES) or "").splitlines():
            if line.startswith("["):
                section = sections.get(line.rstrip()[1:-1].lower(), {})
            elif option := re.fullmatch(r"""(\w+)\s*[=:]\s*(["']?)(.*)\2""", line.rstrip()):
                section[option[1]] = option[3]
    my_ip = sections["default"].get("my_ip", "$my_ip")
    return {name: value.replace("$my_ip", my_ip) for name, value in sections["libvirt"].items()}


def _note_migration(
    settings: HostSettings,
    options: Mapping[str, str],
    paths: list[str],
    ports: set[ControlPort] | None,
) -> None:
    native = options.get("live_migration_with_native_tls", "").lower() in _TRUE
    tunnelled = options.get("live_migration_tunnelled", "").lower() in _TRUE
    scheme = options.get("live_migration_scheme") or "tcp"
    if uri := options.get("live_migration_uri"):
        # libvirt dials TLS where a URI names no transport.
        scheme = uri.partition(":")[0].partition("+")[2] or "tls"
    address = options.get("live_migration_inbound_addr")
    if address and "$" not in address:
        settings.dialled = dict.fromkeys((libvirt.QEMU, libvirt.DAEMON), address)

    facts = {"paths": paths, "scheme": scheme}
    rule, due = Rule.ENCRYPTION_REQUIRED, RolloutStage.TLS
    if native and tunnelled:
        settings.note(rule, RuleStatus.FAIL, "nova.both", due, **facts)
    elif native and scheme == "tcp":
        settings.note(rule, RuleStatus.FAIL, "nova.native-over-tcp", due, **facts)
    elif native:
        settings.note(rule, RuleStatus.PASS, "nova.native", **facts)
        if libvirt.QEMU in settings.unused:
            settings.note(Rule.CERTIFICATE_VALID, RuleStatus.FAIL, "nova.no-certificates")
    elif tunnelled and scheme == "tls":
        settings.note(rule, RuleStatus.WARN, "nova.tunnelled", **facts)
    elif tunnelled and scheme != "tcp":
        settings.note(Rule.CIPHER_POLICY, RuleStatus.UNKNOWN, "nova.tunnelled", due, **facts)
    else:
        settings.note(rule, RuleStatus.FAIL, "nova.plain", due, **facts)

    if uri and re.search(r"[?&](no_verify=0*[1-9]|known_hosts_verify=ignore)", uri):
        settings.note(Rule.PEER_VERIFIED, RuleStatus.FAIL, "nova.no-verify", due, **facts)
    if ports is None:
        return
    if scheme == "tcp" and ControlPort.KERBEROS not in ports:
        settings.note(Rule.CONTROL_CHANNEL, RuleStatus.FAIL, "nova.tcp", due, **facts)
    elif scheme == "tls" and ControlPort.TLS not in ports:
        settings.note(Rule.PEERS_TRUSTED, RuleStatus.FAIL, "nova.no-listener", **facts)
    else:
        settings.note(Rule.CONTROL_CHANNEL, RuleStatus.PASS, "nova.control", **facts)
