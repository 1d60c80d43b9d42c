"""Faults in the settings of node2, each with what `secmig check` must say of that host."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.sites.fleet import CLIENT, PKI, QEMU_CONF, Issuer
from tests.sites.layouts import DH_FOR_ROOT, HOST, Layout

UNTRUSTED = {"certificate-valid": "fail", "peers-trusted": "fail"}


@dataclass(frozen=True)
class Planted:
    plant: Callable
    #: The rules that do not pass.
    found: dict
    #: Whether a VM then arrives on node2, for each way of sending it from node1.
    arrives: dict


def setting(lines):
    def plant(fleet):
        fleet.configure(HOST, lines)
        fleet.restart(HOST)

    return plant


def certificate(*names, **options):
    def plant(fleet):
        fleet.certify(HOST, fleet.issuer.issue(*names or [fleet.addresses[HOST]], **options))

    return plant


def no_force(fleet):
    fleet.sh(HOST, f"sed -i 's/^migrate_tls_force/#&/' {QEMU_CONF}")
    fleet.restart(HOST)


def no_restart(fleet):
    no_force(fleet)
    fleet.configure(HOST, "migrate_tls_force = 1")


def wrong_key(fleet):
    fleet.write(HOST, {f"{PKI}/server-key.pem": fleet.issuer.issue(HOST)[1]}, "600")


def revoked_sender(fleet):
    fleet.write(HOST, {f"{PKI}/ca-crl.pem": fleet.issuer.revocation_of(fleet.certify("node1"))})


def intermediate(fleet):
    issuer = Issuer("hosts", fleet.issuer)
    for name in fleet.addresses:
        fleet.certify(name, issuer=issuer)
        fleet.write(name, {f"{PKI}/ca-cert.pem": issuer.pem + fleet.issuer.pem})


def moved_to(folder, lines=""):
    def plant(fleet):
        fleet.sh(HOST, f"mv {PKI} {folder}")
        setting(lines)(fleet)

    return plant


def shadowed(fleet):
    fleet.sh(HOST, "mkdir /etc/pki/libvirt-migrate")
    setting(f'default_tls_x509_cert_dir = "{PKI}"')(fleet)


def no_common_cipher(fleet):
    ciphers = {"node1": ["AES-128-GCM", "AES-128-CCM", "AES-128-CBC", "CHACHA20-POLY1305"]}
    ciphers[HOST] = ["AES-256-GCM", "AES-256-CCM", "AES-256-CBC"]
    for name, disabled in ciphers.items():
        lines = "".join(f"tls-disabled-cipher = {cipher}\n" for cipher in disabled)
        fleet.sh(name, 'printf %s "$1" >>/etc/gnutls/config', lines)


PLANTED = {
    "nothing": Planted(lambda fleet: None, {}, {"tls": True, "plain": False, "stranger": False}),
    "force is commented out": Planted(no_force, {"encryption-required": "fail"}, {"plain": True}),
    "force is set twice, and off first": Planted(
        setting("migrate_tls_force=0 # for now"), {"encryption-required": "fail"}, {"plain": True}
    ),
    "force is set, without a restart": Planted(
        no_restart,
        {
            "settings-in-effect": "fail",
            "encryption-required": "unknown",
            "peer-verified": "unknown",
        },
        {"plain": True},
    ),
    "verify is off": Planted(
        setting("migrate_tls_x509_verify = 0"), {"peer-verified": "fail"}, {"stranger": True}
    ),
    "verify is off by inheritance": Planted(
        setting("default_tls_x509_verify = 0"), {"peer-verified": "fail"}, {"stranger": True}
    ),
    "verify overrides the default": Planted(
        setting("default_tls_x509_verify = 0\nmigrate_tls_x509_verify = 1"), {}, {"stranger": False}
    ),
    "the folder is inherited": Planted(
        moved_to("/etc/pki/ours", 'default_tls_x509_cert_dir = "/etc/pki/ours"'), {}, {"tls": True}
    ),
    "the folder is libvirt-migrate": Planted(
        moved_to("/etc/pki/libvirt-migrate"), {}, {"tls": True}
    ),
    "an empty libvirt-migrate hides the default": Planted(shadowed, UNTRUSTED, {"tls": False}),
    "an intermediate authority": Planted(intermediate, {}, {"tls": True}),
    "the intermediate follows the leaf": Planted(
        Layout(intermediate="after the leaf"), UNTRUSTED, {"tls": False}
    ),
    "an expired authority is left": Planted(
        Layout(bundle="an expired one"), UNTRUSTED, {"tls": False}
    ),
    "a name constraint is broken": Planted(
        Layout(intermediate="limited"), UNTRUSTED, {"tls": False}
    ),
    "an unknown critical extension": Planted(
        Layout(leaf="unknown extension"), UNTRUSTED, {"tls": False}
    ),
    "only root can read dh-params.pem": Planted(
        Layout(access=DH_FOR_ROOT), UNTRUSTED, {"tls": False}
    ),
    "expired": Planted(certificate(days=-1), UNTRUSTED, {"tls": False}),
    "expires in 29 days": Planted(
        certificate(days=29), {"certificate-valid": "warn"}, {"tls": True}
    ),
    "not valid yet": Planted(certificate(days=4002), UNTRUSTED, {"tls": False}),
    "for clients only": Planted(certificate(uses=[CLIENT]), UNTRUSTED, {"tls": False}),
    "another key": Planted(wrong_key, UNTRUSTED, {"tls": False}),
    "another authority": Planted(
        lambda fleet: fleet.certify(HOST, issuer=Issuer()),
        {"peers-trusted": "fail"},
        {"tls": False},
    ),
    "another address": Planted(certificate("192.0.2.9"), {"peers-trusted": "fail"}, {"tls": False}),
    "the sender is revoked": Planted(revoked_sender, {"peers-trusted": "fail"}, {"tls": False}),
    "no cipher in common": Planted(no_common_cipher, {"peers-trusted": "fail"}, {"tls": False}),
    "GnuTLS's own defaults": Planted(
        lambda fleet: fleet.sh(HOST, "rm /etc/gnutls/config"),
        {"cipher-policy": "warn"},
        {"tls": True},
    ),
}
