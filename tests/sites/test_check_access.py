"""`secmig check` on who can get in: by a folder, a key, an authority, or an older process."""

import pytest

from tests.sites.fleet import DAEMON_CONF, DAEMON_FILES, PKI, QEMU_CONF, Issuer
from tests.sites.layouts import HOST, Layout
from tests.sites.planted import UNTRUSTED, moved_to, setting

pytestmark = [pytest.mark.lab, pytest.mark.full]

OPEN = {"peer-verified": "fail"}
ALL_PUBLIC = "cat /etc/ssl/certs/ca-certificates.crt"


@pytest.mark.parametrize(
    ("plant", "change", "found"),
    [
        (f"chmod 777 {PKI}", f"mv {PKI}/ca-cert.pem {PKI}/old", OPEN),
        (f"chmod 666 {PKI}/ca-cert.pem", f"echo >>{PKI}/ca-cert.pem", OPEN),
        ("chgrp ops /etc/pki; chmod 775 /etc/pki", f"mv {PKI} /etc/pki/old", OPEN),
        (
            f"mv {PKI}/ca-cert.pem /home/ops; ln -s /home/ops/ca-cert.pem {PKI}",
            "rm -f /home/ops/ca-cert.pem",
            OPEN,
        ),
        ("chmod 1777 /etc/pki", f"mv {PKI} /etc/pki/old", {}),
    ],
    ids=["the folder", "the file", "a folder above", "a link's target", "a sticky folder above"],
)
def test_an_authority_that_another_account_can_replace_fails(fleet, plant, change, found):
    fleet.add_user(HOST)
    fleet.sh(HOST, plant)
    assert fleet.check().faults(HOST) == found
    assert (fleet.site.run(f"ops@{HOST}", "sh", "-c", change).returncode == 0) == bool(found)


@pytest.mark.parametrize(
    ("name", "owner", "mode", "found"),
    [
        ("ca-key.pem", "root", "644", {"key-protected": "fail"}),
        ("old/signing", "libvirt-qemu", "600", {"key-protected": "fail"}),
        ("ca-key.pem", "root", "600", {"key-protected": "warn"}),
    ],
)
def test_the_authoritys_own_key_is_found_in_the_folder(fleet, name, owner, mode, found):
    fleet.write(HOST, {f"{PKI}/{name}": fleet.issuer.key_pem}, mode)
    fleet.sh(HOST, f"chown {owner} {PKI}/{name}; ln -s nothing {PKI}/dangling")
    assert fleet.check().faults(HOST) == found


def test_any_other_key_in_the_folder_must_be_private_too(fleet):
    fleet.sh(HOST, f"cp -p {PKI}/server-key.pem {PKI}/backup")
    assert fleet.check().faults(HOST) == {}
    fleet.sh(HOST, f"chmod 644 {PKI}/backup")
    assert fleet.check().faults(HOST) == {"key-protected": "fail"}


def test_ovirts_key_may_be_read_by_vdsm(fleet):
    for name in fleet.addresses:
        fleet.listen_for_tls(name)
    key = "/etc/pki/vdsm/keys/vdsmkey.pem"
    fleet.sh(HOST, "useradd --system -g kvm vdsm; useradd --system -G kvm sanlock")
    fleet.sh(HOST, f"install -D -o vdsm -g kvm -m 440 /etc/pki/libvirt/private/serverkey.pem {key}")
    fleet.configure(HOST, f'key_file = "{key}"{DAEMON_FILES}', DAEMON_CONF)
    fleet.restart(HOST, "--listen")
    assert fleet.check().faults(HOST) == {}


@pytest.mark.parametrize("source", [ALL_PUBLIC, "cat /etc/ssl/certs/ISRG_Root_X1.pem"])
def test_a_public_authority_in_the_bundle_fails_and_reaches_the_metrics(fleet, source, tmp_path):
    fleet.sh(HOST, f"{source} >>{PKI}/ca-cert.pem")
    outcome = fleet.check("--metrics", tmp_path / "m.prom")
    assert outcome.faults(HOST)["peer-verified"] == "fail"
    assert 'host="node2",rule="peer-verified",status="fail"} 1' in (tmp_path / "m.prom").read_text()
    listed = [each for each in outcome.hosts[HOST]["certificates"] if "authority" in each["use"]]
    assert len(listed) == int(fleet.sh(HOST, f"grep -c BEGIN {PKI}/ca-cert.pem"))


def test_a_new_authority_is_found_wherever_gnutls_would_find_it(fleet, tmp_path):
    nightly, hidden = ["--out", tmp_path, "--since", tmp_path], Issuer("hidden").pem
    assert fleet.check(*nightly).status == 0
    fleet.write(HOST, {f"{PKI}/ca-cert.pem": f"\ufeff{fleet.issuer.pem.strip()} {hidden}"})
    outcome = fleet.check(*nightly)
    assert (outcome.status, outcome.faults(HOST)) == (1, OPEN)
    assert "CN=hidden" in outcome.finding(HOST, "peer-verified")["detail"]


def test_a_qemu_that_is_older_than_gnutlss_settings_is_named(fleet):
    """A shell under QEMU's name stands for it, since only its age and arguments are read."""
    fleet.sh(HOST, "cp /bin/sh /usr/local/bin/qemu-system-x86_64; mkfifo /usr/local/bin/wait")
    waits = "qemu-system-x86_64 -c 'read _ </usr/local/bin/wait' -name guest=db,debug-threads=on"
    fleet.background(HOST, f"exec {waits}")
    assert fleet.check().faults(HOST) == {}
    fleet.sh(HOST, "echo 'disabled-version = tls1.2' >>/etc/gnutls/config")
    outcome = fleet.check()
    assert outcome.faults(HOST) == {"settings-in-effect": "fail", "cipher-policy": "unknown"}
    assert outcome.finding(HOST, "settings-in-effect")["detail"].startswith("db ")


def test_the_reason_for_a_refusal_is_the_real_one(fleet):
    Layout(leaf="DER")(fleet)
    assert "DER" in fleet.check().finding(HOST, "certificate-valid")["fix"]
    fleet.certify(HOST)
    fleet.write(HOST, {"/etc/pki/ca-key.pem": fleet.issuer.key_pem}, "600")
    resign = "openssl x509 -sha1 -days 99 -CA ca-cert.pem -CAkey ../ca-key.pem -in client-cert.pem"
    fleet.sh(HOST, f"cd {PKI}; {resign} -out server-cert.pem")
    outcome = fleet.check()
    assert outcome.faults(HOST) == UNTRUSTED
    assert "insecure algorithm" in outcome.finding(HOST, "certificate-valid")["detail"]


def test_a_key_with_a_passphrase_is_unknown(fleet):
    lock = "openssl pkey -aes256 -passout pass:secret -in client-key.pem -out server-key.pem"
    fleet.sh(HOST, f"cd {PKI}; {lock}")
    assert fleet.check().faults(HOST) == UNTRUSTED
    setting('migrate_tls_x509_secret_uuid = "00000000-0000-4000-8000-000000000000"')(fleet)
    assert fleet.check().faults(HOST) == dict.fromkeys(UNTRUSTED, "unknown")


def test_a_folder_that_apparmor_may_close_to_qemu_is_unknown(fleet):
    """A lab host cannot load AppArmor, so a script says that it is on."""
    fleet.write(HOST, {"/usr/local/bin/aa-enabled": "#!/bin/sh\n"}, "755")
    fleet.sh(HOST, f"sed -i /^security_driver/d {QEMU_CONF}")
    fleet.restart(HOST)
    assert fleet.check().faults(HOST) == {}
    moved_to("/etc/pki/ours", 'migrate_tls_x509_cert_dir = "/etc/pki/ours"')(fleet)
    assert fleet.check().faults(HOST) == {"certificate-valid": "unknown"}
