"""Has the host's own QEMU and libvirt load their TLS credentials, and keeps each refusal."""

import re

from secmig.platforms.libvirt.conf import LibvirtConf
from secmig.platforms.reading import tls
from secmig.platforms.reading.host import Account, HostReader, UnreadableError
from secmig.platforms.reading.settings import HostSettings, TlsEndpoint, TlsSide
from secmig.records.check import Rule

QEMU, DAEMON = "QEMU", "libvirt"
#: The package chooses QEMU's account: the first on Debian, and the second elsewhere.
_QEMU_ACCOUNTS = ("libvirt-qemu", "qemu")
_RULES = (Rule.CERTIFICATE_VALID, Rule.PEERS_TRUSTED)
#: The first releases that load numbered certificates too.
_QEMU_NUMBERS_SINCE, _LIBVIRT_NUMBERS_SINCE = (10, 2), (11, 10)
#: libvirt loads a client's credentials before it looks a host up. No resolver takes this name.
_NOWHERE = "invalid.."
_APPARMOR = (
    "/etc/apparmor.d/abstractions/libvirt-qemu",
    "/etc/apparmor.d/local/abstractions/libvirt-qemu",
)


def version_of(host: HostReader, program: str) -> tuple[int, int]:
    major, minor = re.findall(r" (\d+)\.(\d+)", host.output(program, "--version"))[0]
    return int(major), int(minor)


def qemu_folder(host: HostReader, conf: LibvirtConf) -> str:
    if chosen := conf.text("migrate_tls_x509_cert_dir"):
        return chosen.rstrip("/")
    if host.status("/etc/pki/libvirt-migrate"):
        return "/etc/pki/libvirt-migrate"
    return (conf.text("default_tls_x509_cert_dir") or "/etc/pki/qemu").rstrip("/")


def read_qemu(
    host: HostReader,
    settings: HostSettings,
    conf: LibvirtConf,
    verifies: bool,
    priority: str | None,
) -> TlsEndpoint:
    folder, account, numbering = qemu_folder(host, conf), _qemu_account(host, conf), None
    with settings.reading(*_RULES):
        numbering = "-{}" if version_of(host, "qemu-io") >= _QEMU_NUMBERS_SINCE else None
    sides = {}
    for role in ("server", "client"):
        pair = f"{folder}/{role}-cert.pem", f"{folder}/{role}-key.pem"
        identities = tls.identities(host, *pair, numbering)
        sides[role] = TlsSide(f"{folder}/ca-cert.pem", f"{folder}/ca-crl.pem", identities)
    endpoint = TlsEndpoint(QEMU, [account.name, *_QEMU_ACCOUNTS], sides, verifies, priority)
    has_secret = conf.first_set("migrate_tls_x509_secret_uuid", "default_tls_x509_secret_uuid")
    for role, side in tls.read(host, settings, endpoint).items():
        with settings.reading(*_RULES):
            key = side.identities[0].key_path
            if has_secret and host.lines(key, "^(-----BEGIN |Proc-Type: 4,)ENCRYPTED"):
                raise UnreadableError("libvirt.key-locked", path=key)
            side.refusal = _qemu_refusal(host, conf, account, folder, role)
            side.is_loaded = not side.refusal
    with settings.reading(Rule.CERTIFICATE_VALID):
        if _apparmor_may_deny(host, conf, folder):
            raise UnreadableError("libvirt.apparmor", folder=folder, path=_APPARMOR[1])
    return endpoint


def _apparmor_may_deny(host: HostReader, conf: LibvirtConf, folder: str) -> bool:
    """AppArmor confines a VM's QEMU, and not the qemu-io that was asked in its place."""
    if host.ask("aa-enabled").status or host.lines(conf.path, '^ *security_driver *= *"none"'):
        return False
    rules = "".join(host.lines(path, "^ *[^# ]") or "" for path in _APPARMOR)
    real = host.real_path(folder)
    allowed = (f"{real}/*", *(f"{parent}/**" for parent in real.parents))
    return not any(f" {pattern}" in f" {rules}".replace("\n", " ") for pattern in allowed)


def _qemu_account(host: HostReader, conf: LibvirtConf) -> Account:
    chosen = conf.text("user")
    names = [chosen.removeprefix("+")] if chosen else [*_QEMU_ACCOUNTS, "root"]
    if not (account := next(filter(None, map(host.account, names)), None)):
        raise UnreadableError("libvirt.no-account", path=conf.path, user=chosen)
    return account


def _qemu_refusal(
    host: HostReader, conf: LibvirtConf, account: Account, folder: str, role: str
) -> str | None:
    gid = account.gid
    if group := conf.text("group"):
        gid = int(host.output("getent", "group", "--", group.removeprefix("+")).split(":")[2])
    credentials = f"tls-creds-x509,id=tls,endpoint={role},dir={folder.replace(',', ',,')}"
    program = host.locate("qemu-io") or "qemu-io"
    command = host.as_account(account.uid, gid, program, "--object", credentials, "-c", "quit")
    reply = host.attempt(*command, as_root=True)
    if not reply.status:
        return None
    if reply.status != 1 or not (reasons := re.findall("^qemu-io: (.*)", reply.error, re.M)):
        raise UnreadableError("command-failed", command=command, error=reply.error)
    return str(reasons[-1])


def daemon_tls(host: HostReader, daemon: str, conf: LibvirtConf, verifies: bool) -> TlsEndpoint:
    numbering = "{}" if version_of(host, daemon) >= _LIBVIRT_NUMBERS_SINCE else None
    usual = {
        role: (f"/etc/pki/libvirt/{role}cert.pem", f"/etc/pki/libvirt/private/{role}key.pem")
        for role in ("server", "client")
    }
    certificate, key = conf.text("cert_file"), conf.text("key_file")
    pair = certificate or usual["server"][0], key or usual["server"][1]
    authority, revocations = "/etc/pki/CA/cacert.pem", "/etc/pki/CA/cacrl.pem"
    server = TlsSide(
        conf.text("ca_file") or authority,
        conf.text("crl_file") or revocations,
        tls.identities(host, *pair, None if certificate else numbering),
    )
    # The daemon's settings do not apply when it dials another host.
    client = TlsSide(authority, revocations, tls.identities(host, *usual["client"], numbering))
    priority, subjects = conf.text("tls_priority"), conf.texts("tls_allowed_dn_list")
    sides = {"server": server, "client": client}
    return TlsEndpoint(DAEMON, ["root"], sides, verifies, priority, subjects)


def read_daemon(host: HostReader, settings: HostSettings, endpoint: TlsEndpoint) -> None:
    """Only a start would make the daemon load its own certificate, so `openssl` checks the keys."""
    for role, side in tls.read(host, settings, endpoint).items():
        with settings.reading(*_RULES):
            for identity in side.identities:
                identity.public_key = tls.public_key(host, identity.key_path) or ""
            if role == "client":
                side.refusal = _client_refusal(host)
                side.is_loaded = not side.refusal


def _client_refusal(host: HostReader) -> str | None:
    command = ("virsh", "--connect", f"qemu+tls://{_NOWHERE}/system", "uri")
    reply = host.attempt(*command, as_root=True)
    if reply.status != 1 or not (reasons := re.findall("^error: (.*)", reply.error, re.M)):
        raise UnreadableError("command-failed", command=command, error=reply.error)
    return None if _NOWHERE in reasons[-1] else str(reasons[-1])
