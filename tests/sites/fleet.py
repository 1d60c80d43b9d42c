"""Lab hosts with sound settings, on which the tests plant faults."""

import datetime
import ipaddress
import json
import re
import subprocess
from contextlib import contextmanager

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from tests.sites import images
from tests.sites.site import NAMES, SECMIG, on_lab_hosts

QEMU_CONF, DAEMON_CONF, PKI = (
    "/etc/libvirt/qemu.conf",
    "/etc/libvirt/libvirtd.conf",
    "/etc/pki/qemu",
)
SERVER, CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH
MODERN_ONLY = (
    "[overrides]\ndisabled-version = tls1.0\ndisabled-version = tls1.1\ntls-disabled-kx = RSA\n"
)
#: A libvirtd that is told to end while it is still starting can take 30 s to do so.
RESTART = """
if pid=$(cat /run/libvirtd.pid) && kill "$pid"; then
    for wait in $(seq 100); do [ -e "/proc/$pid" ] || break; sleep 0.02; done
    while [ -e "/proc/$pid" ]; do kill -s KILL "$pid" || :; sleep 0.02; done
fi
sleep 0.02; libvirtd --daemon "$@" </dev/null >/dev/null 2>&1"""
RESTORE = """
for pid in $(cat /run/planted); do
    if kill "$pid"; then while [ -e "/proc/$pid" ]; do sleep 0.02; done; fi
done
rm -rf /run/planted /home/ops /usr/local/bin/* /etc/pki /etc/nova
rm -rf /etc/libvirt/virtproxyd.conf /etc/pve /etc/gnutls /etc/sudoers.d /root/.ssh
tar -xf /run/sound.tar -C /"""
RELOAD_SSHD = """touch /run/asked; sleep 0.02; kill -HUP $(cat /run/sshd.pid)
until [ -n "$(find /run/sshd.pid -newer /run/asked)" ]; do sleep 0.05; done"""
#: libvirtd takes these three settings only together. A line before them prevails.
DAEMON_FILES = """
ca_file = "/etc/pki/CA/cacert.pem"
cert_file = "/etc/pki/libvirt/servercert.pem"
key_file = "/etc/pki/libvirt/private/serverkey.pem"
"""
DAY = datetime.timedelta(days=1)


def _private_pem(key):
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


class Issuer:
    def __init__(self, name="site authority", parent=None, days=3650, more=()):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        self.pem = (parent or self).sign(self.name, self.key, more, True, days)
        self.key_pem = _private_pem(self.key)

    def issue(
        self,
        *names,
        days=365,
        uses=(SERVER, CLIENT),
        key=None,
        subject="CN=host",
        more=(),
        critical=True,
    ):
        """Returns a certificate and its key, as PEM."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        other_names = [
            x509.IPAddress(ipaddress.ip_address(name))
            if re.fullmatch(r"[\d.]+", name)
            else x509.DNSName(name)
            for name in names
        ]
        extensions = [x509.SubjectAlternativeName(other_names), x509.ExtendedKeyUsage(uses), *more]
        pem = self.sign(
            x509.Name.from_rfc4514_string(subject), key, extensions, False, days, critical
        )
        return pem, _private_pem(key)

    def sign(self, subject, key, extensions, is_authority, days, critical=True):
        until = datetime.datetime.now(datetime.UTC).replace(tzinfo=None) + days * DAY
        builder = x509.CertificateBuilder(
            self.name, subject, key.public_key(), x509.random_serial_number(), until - 4000 * DAY
        ).not_valid_after(until)
        if is_authority:
            extensions = [x509.KeyUsage(*[False] * 5, True, True, False, False), *extensions]
        for extension in (x509.BasicConstraints(is_authority, None), *extensions):
            builder = builder.add_extension(extension, critical)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()

    def revocation_of(self, pem):
        now = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
        serial = x509.load_pem_x509_certificate(pem.encode()).serial_number
        entry = x509.RevokedCertificateBuilder(serial, now - DAY).build()
        builder = x509.CertificateRevocationListBuilder(
            self.name, now - DAY, now + DAY, [], [entry]
        )
        return builder.sign(self.key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()


class LabFleet:
    def __init__(self, site, out):
        self.site, self.out, self.issuer = site, out, Issuer()
        self._touched = set()
        self.addresses = {name: host.address for name, host in site.hosts.items()}

    def names(self, name):
        """Lists all that a sender may dial to reach a host."""
        return name, self.site.hosts[name].run(["uname", "-n"]), self.addresses[name]

    def sh(self, name, script, *arguments):
        # Through ssh, so that a daemon which the script starts outlives it.
        self._touched.add(name)
        done = self.site.run(name, "sh", "-ec", script, "sh", *arguments)
        assert done.returncode == 0, (script, done.stderr)
        return done.stdout

    def write(self, name, files, mode="644"):
        script = 'while [ $# != 0 ]; do mkdir -p "${1%/*}"; printf %s "$2" >"$1"; chmod $0 "$1"; shift 2; done'  # noqa: E501
        words = [word for pair in files.items() for word in pair]
        self._touched.add(name)
        self.site.hosts[name].run(["sh", "-ec", script, mode, *words])

    def certify(self, name, pair=None, issuer=None):
        """Gives QEMU one certificate for both roles, and returns it."""
        issuer = issuer or self.issuer
        pem, key = pair or issuer.issue(*self.names(name))
        public = {"ca-cert": issuer.pem, "server-cert": pem, "client-cert": pem}
        self.write(name, {f"{PKI}/{file}.pem": content for file, content in public.items()})
        self.write(name, {f"{PKI}/{role}-key.pem": key for role in ("server", "client")}, "600")
        return pem

    def listen_for_tls(self, name, lines=""):
        pem, key = self.issuer.issue(*self.names(name), subject=f"CN={name},O=site")
        files = {"/etc/pki/CA/cacert.pem": self.issuer.pem}
        for role in ("server", "client"):
            files[f"/etc/pki/libvirt/{role}cert.pem"] = pem
            files[f"/etc/pki/libvirt/private/{role}key.pem"] = key
        self.write(name, files, "600")
        self.configure(name, lines, DAEMON_CONF)
        self.restart(name, "--listen")

    def configure(self, name, lines, path=QEMU_CONF):
        """Puts lines first, where they prevail."""
        self.sh(name, 'rest=$(cat "$1"); printf "%s\\n" "$2" "$rest" >"$1"', path, lines)

    def restart(self, name, *options):
        self.sh(name, RESTART, *options)

    def restore(self):
        """Undoes whatever was planted."""
        for name in list(self._touched):
            self.sh(name, RESTORE + RESTART)
        self._touched.clear()

    def add_user(self, name):
        """Adds `ops`, who logs in with the same key as root and has no other rights."""
        self.sh(name, "useradd --create-home --password '*' ops")
        self.site.authorize(self.site.hosts[name], "ops")

    def background(self, name, script):
        """Starts a process that lasts until `restore`."""
        self.sh(
            name, 'setsid sh -c "$1" </dev/null >/dev/null 2>&1 & echo $! >>/run/planted', script
        )

    def run(self, *arguments):
        words = [SECMIG, "check", "--ssh-config", self.site.config, "--out", self.out, *arguments]
        return subprocess.run(words, capture_output=True, text=True, timeout=600)

    def check(self, *options, hosts=None):
        done = self.run("--json", *options, *(hosts or map("=".join, self.addresses.items())))
        assert done.stdout, done.stderr
        return Outcome(done.returncode, json.loads(done.stdout))

    def check_with_printed_rules(self, name):
        """Checks as `ops`, and adds the sudo rules that are printed until no new one is."""
        ops, rules, rounds = f"ops@{name}", set(), 0
        hosts = [ops if other == name else other for other in self.addresses]
        while (outcome := self.check(hosts=hosts)).sudo_rules(ops) - rules:
            assert (outcome.status, set(outcome.faults(ops).values())) == (1, {"unknown"})
            rules, rounds = rules | outcome.sudo_rules(ops), rounds + 1
            self.write(name, {"/etc/sudoers.d/secmig": "\n".join([*rules, ""])}, "440")
            self.sh(name, "visudo -cf /etc/sudoers.d/secmig")
        return outcome, rounds


class Outcome:
    def __init__(self, status, document):
        self.status, self.document = status, document
        self.hosts = {host["host"]: host for host in document["hosts"]}

    def faults(self, name):
        """Gives the status of each rule that did not pass."""
        findings = self.hosts[name]["findings"]
        return {each["rule"]: each["status"] for each in findings if each["status"] != "pass"}

    def finding(self, name, rule):
        (finding,) = (each for each in self.hosts[name]["findings"] if each["rule"] == rule)
        return finding

    def sudo_rules(self, name):
        fixes = (seen["fix"] or "" for seen in self.hosts[name]["observations"])
        return {rule[1] for fix in fixes if (rule := re.search(r"visudo: (.*)", fix))}


@contextmanager
def sound_fleet(out, names=NAMES, root=images.HOST_ROOT):
    """Yields libvirt hosts on which every rule holds."""
    with on_lab_hosts(names, root) as site:
        fleet = LabFleet(site, out)
        for name in names:
            fleet.certify(name)
            fleet.write(name, {"/etc/gnutls/config": MODERN_ONLY})
            fleet.configure(name, "migrate_tls_force = 1")
            fleet.sh(name, f"rm /etc/ssh/sshd_config.d/weak.conf; {RELOAD_SSHD}")
            kept = "pki gnutls libvirt sasl2 passwd shadow group gshadow"
            fleet.sh(name, f"cd /etc; tar -cf /run/sound.tar -P $(realpath {kept}) /root/.ssh")
        fleet.restore()
        yield fleet
