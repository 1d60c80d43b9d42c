"""`secmig check` on stock libvirt, for the faults that show without a VM."""

import json
import re
import time
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from secmig.records.check import Rule
from support.lab import secmig
from tests.sites.fleet import CLIENT, DAEMON_CONF, DAEMON_FILES, PKI, QEMU_CONF, Issuer
from tests.sites.planted import HOST, UNTRUSTED, certificate, no_restart, setting

pytestmark = [pytest.mark.lab, pytest.mark.full]

KEY = f"{PKI}/server-key.pem"
BLIND = dict.fromkeys(Rule, "unknown")
TCP = 'listen_tls = 0\nlisten_tcp = 1\nauth_tcp = "%s"'


def connects(fleet, uri):
    return fleet.site.run("node1", "virsh", "-c", uri, "hostname").returncode == 0


def test_sound_hosts_pass_every_rule_and_are_left_as_they_were(fleet):
    fleet.sh(HOST, "touch /run/before")
    outcome = fleet.check()
    assert (outcome.status, outcome.document["verdict"]) == (0, "pass")
    host = outcome.hosts[HOST]
    assert [(each["rule"], each["status"]) for each in host["findings"]] == [
        (rule, "pass") for rule in Rule
    ]
    assert [each["use"] for each in host["certificates"]] == [
        f"QEMU {use}" for use in ("authority", "server", "client")
    ]
    assert host["ciphers"][0]["versions"] == ["TLS 1.3", "TLS 1.2"]
    assert fleet.sh(HOST, "find /etc /root /tmp /var/lib -xdev -cnewer /run/before") == ""


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"key": rsa.generate_private_key(65537, 1024)}, "fail"),
        ({"more": [x509.KeyUsage(False, False, True, *[False] * 6)]}, "fail"),
    ],
    ids=["RSA 1024", "no digitalSignature"],
)
def test_a_doubtful_certificate_is_found(fleet, options, status):
    certificate(**options)(fleet)
    assert fleet.check().faults(HOST)["certificate-valid"] == status


def test_a_purpose_that_is_not_critical_only_warns_since_qemu_overlooks_it(fleet):
    pem, key = fleet.issuer.issue(*fleet.names(HOST), uses=[CLIENT], critical=False)
    fleet.certify(HOST, (pem, key))
    assert fleet.check().faults(HOST) == {"certificate-valid": "warn"}


def test_the_name_that_libvirt_dials_by_default_is_expected_without_an_address(fleet):
    certificate()(fleet)
    assert fleet.check().faults(HOST) == {}
    assert fleet.check(hosts=["node1", HOST]).faults(HOST) == {"peers-trusted": "warn"}


@pytest.mark.parametrize(
    ("plant", "readable", "found"),
    [
        (f"chmod 644 {KEY}", True, "fail"),
        (f"chown ops {KEY}", True, "fail"),
        (f"chgrp kvm {KEY}; chmod 640 {KEY}; usermod -aG kvm ops", True, "fail"),
        (f"chgrp ops {KEY}; chmod 640 {KEY}", True, "fail"),
        (f"chmod 644 {KEY}; chmod 700 {PKI}", False, "warn"),
        (f"chgrp libvirt-qemu {KEY}; chmod 640 {KEY}", False, "pass"),
    ],
)
def test_a_key_fails_where_another_account_can_read_it(fleet, plant, readable, found):
    fleet.add_user(HOST)
    fleet.sh(HOST, plant)
    assert (fleet.site.run(f"ops@{HOST}", "cat", KEY).returncode == 0) == readable
    assert fleet.check().finding(HOST, "key-protected")["status"] == found


def test_no_private_key_or_password_leaves_the_host(fleet):
    both = f"{PKI}/server-cert.pem"
    secret = fleet.sh(HOST, f"cat {KEY} >>{both}; chmod 600 {both}; sed -n 2p {KEY}").strip()
    setting('vnc_password = "hunter2"')(fleet)
    recording = '#!/bin/sh\n/usr/bin/sh "$@" 2>&1 | tee -a /run/sent\n'
    fleet.write(HOST, {"/usr/local/bin/sh": recording}, "755")
    assert fleet.check().faults(HOST) == {}
    sent = fleet.site.hosts[HOST].run(["cat", "/run/sent"])
    assert "BEGIN CERTIFICATE" in sent
    assert secret not in sent and "hunter2" not in sent


def test_an_open_tcp_port_is_found(fleet):
    assert not connects(fleet, uri := f"qemu+tcp://{HOST}/system")
    fleet.configure(HOST, TCP % "none", DAEMON_CONF)
    fleet.restart(HOST, "--listen")
    assert connects(fleet, uri)
    assert fleet.check().faults(HOST) == {"control-channel": "fail", "encryption-required": "fail"}


def test_listen_tcp_does_nothing_without_the_daemons_option(fleet):
    fleet.configure(HOST, TCP % "none", DAEMON_CONF)
    fleet.restart(HOST)
    assert not connects(fleet, f"qemu+tcp://{HOST}/system")
    assert fleet.check().faults(HOST) == {}


@pytest.mark.parametrize(("mechanisms", "status"), [("gssapi", "pass"), ("digest-md5", "fail")])
def test_only_kerberos_protects_the_tcp_port(fleet, mechanisms, status):
    fleet.write(HOST, {"/etc/sasl2/libvirt.conf": f"mech_list: {mechanisms}\n"})
    fleet.configure(HOST, TCP % "sasl", DAEMON_CONF)
    fleet.restart(HOST, "--listen")
    assert fleet.check().finding(HOST, "control-channel")["status"] == status


def test_a_port_that_no_daemon_accounts_for_is_unknown(fleet):
    fleet.background(HOST, "exec socat TCP-LISTEN:16509,fork UNIX:/run/libvirt/libvirt-sock")
    assert fleet.check().faults(HOST) == {"control-channel": "unknown"}


@pytest.mark.parametrize(
    ("lines", "friend", "stranger", "found"),
    [
        ("", True, False, {}),
        ('tls_allowed_dn_list = [\n  "O=site,CN=node*",\n  "CN=x"\n]', True, False, {}),
        ('tls_allowed_dn_list = ["CN=node1,O=site"]', False, False, {"peers-trusted": "fail"}),
        (
            "tls_no_verify_certificate = 1",
            True,
            True,
            {"control-channel": "fail", "peer-verified": "fail"},
        ),
        ('tls_priority = "NORMAL:+3DES-CBC"', True, False, {"cipher-policy": "fail"}),
    ],
)
def test_the_daemons_tls_port_admits_whom_the_check_says(fleet, lines, friend, stranger, found):
    fleet.listen_for_tls("node1")
    fleet.listen_for_tls(HOST, lines)
    assert fleet.check().faults(HOST) == found
    assert connects(fleet, f"qemu+tls://{HOST}/system") == friend
    pem, key = (other := Issuer("other")).issue("node1", subject="CN=node1,O=site")
    files = {"cacert": fleet.issuer.pem + other.pem, "clientcert": pem, "clientkey": key}
    fleet.write("node1", {f"/etc/pki/other/{name}.pem": text for name, text in files.items()})
    assert connects(fleet, f"qemu+tls://{HOST}/system?pkipath=/etc/pki/other") == stranger


def test_the_daemon_goes_on_with_the_certificate_that_it_started_with(fleet):
    for name in fleet.addresses:
        fleet.listen_for_tls(name)
    fleet.sh(HOST, "sleep 0.1; touch /etc/pki/libvirt/servercert.pem")
    assert fleet.check().faults(HOST) == {
        "settings-in-effect": "fail",
        "control-channel": "unknown",
    }


def test_modular_daemons_are_read_with_their_sockets(fleet):
    """Debian builds none, so libvirtd runs under the name, and a script answers for systemd."""
    fleet.sh(HOST, "cp /usr/sbin/libvirtd /usr/local/bin/virtqemud; kill $(cat /run/libvirtd.pid)")
    files = {"/usr/local/bin/systemctl": '#!/bin/sh\n[ "$2" = virtproxyd-tcp.socket ]\n'}
    fleet.write(HOST, files | {"/etc/libvirt/virtproxyd.conf": 'auth_tcp = "none"\n'}, "755")
    fleet.background(HOST, "exec virtqemud --pid-file /run/virtqemud.pid")
    outcome = fleet.check()
    assert outcome.faults(HOST) == {"control-channel": "fail", "encryption-required": "fail"}
    assert "virtproxyd-tcp.socket" in outcome.finding(HOST, "control-channel")["fix"]
    assert "virtqemud" in outcome.finding(HOST, "settings-in-effect")["detail"]


def test_a_proxy_that_was_started_by_hand_heeds_listen_tcp(fleet):
    """Debian builds no virtproxyd, so a relay to libvirtd's socket runs under the name."""
    fleet.sh(HOST, "cp /usr/bin/socat /usr/local/bin/virtproxyd")
    lines = 'listen_tcp = 1\ntcp_port = "16600"\nauth_tcp = "none"\n'
    fleet.write(HOST, {"/etc/libvirt/virtproxyd.conf": lines})
    fleet.background(HOST, "exec virtproxyd TCP-LISTEN:16600,fork UNIX:/run/libvirt/libvirt-sock")
    assert fleet.check().faults(HOST) == {"control-channel": "fail", "encryption-required": "fail"}


def test_a_stale_libvirtd_is_found_beside_an_idle_modular_socket(fleet):
    no_restart(fleet)
    fleet.sh(HOST, "cp /usr/sbin/libvirtd /usr/local/bin/virtqemud")
    answers = '#!/bin/sh\n[ "$2" = virtqemud.socket ]\n'
    fleet.write(HOST, {"/usr/local/bin/systemctl": answers}, "755")
    assert fleet.check().faults(HOST)["settings-in-effect"] == "fail"


def test_a_client_of_the_daemon_reads_the_usual_authority_whatever_ca_file_says(fleet):
    for name in fleet.addresses:
        fleet.listen_for_tls(name)
    fleet.write(HOST, {"/etc/pki/ours/ca.pem": fleet.issuer.pem})
    fleet.listen_for_tls(HOST, f'ca_file = "/etc/pki/ours/ca.pem"{DAEMON_FILES}')
    retired = Issuer("retired", days=-1).pem
    fleet.write(HOST, {"/etc/pki/CA/cacert.pem": Issuer("other").pem + retired})
    assert fleet.check().faults(HOST) == UNTRUSTED
    assert fleet.site.run(HOST, "virsh", "-c", "qemu+tls://node1/system", "uri").returncode


def test_fips_forbids_what_the_default_policy_allows(fleet):
    assert fleet.check("--policy", "fips").faults(HOST) == {"cipher-policy": "fail"}
    lines = "tls-disabled-cipher = CHACHA20-POLY1305\ntls-disabled-group = GROUP-X25519\n"
    fleet.sh(HOST, 'echo "$1" >>/etc/gnutls/config', f"{lines}tls-disabled-group = GROUP-X448")
    assert fleet.check("--policy", "fips").faults(HOST) == {}


def test_the_rollouts_priority_string_meets_its_policy(fleet):
    """This libvirt takes a priority only for its daemon, and ignores QEMU's."""
    priority = re.search(r'"%s(:.*?)"', secmig("rollout", "--policy", "fips").stdout)[1]
    fleet.sh(HOST, f"rm -r /etc/gnutls/config {PKI}")
    fleet.listen_for_tls(HOST, f'tls_priority = "NORMAL{priority}"')
    assert fleet.check("--policy", "fips", hosts=[HOST]).faults(HOST) == {}


def test_a_priority_that_libvirt_ignores_is_not_believed(fleet):
    setting('migrate_tls_priority = "NORMAL:-CIPHER-ALL:+AES-128-GCM"')(fleet)
    outcome = fleet.check()
    assert outcome.faults(HOST) == {"cipher-policy": "warn"}
    assert "aes256-gcm" in outcome.hosts[HOST]["ciphers"][0]["ciphers"]


def test_a_daemon_in_a_container_is_not_judged_by_the_hosts_files(fleet):
    fleet.sh(HOST, "kill $(cat /run/libvirtd.pid); mkdir -p /run/box")
    mounts = "mount -t tmpfs box /run/box; cd /run/box; mkdir usr; mount --bind /usr usr"
    inside = "ln -s usr/lib usr/lib64 .; cp /usr/bin/sleep libvirtd; exec chroot . /libvirtd 60"
    fleet.background(HOST, f"exec unshare --mount sh -ec '{mounts}; {inside}'")
    assert fleet.check().faults(HOST) == BLIND


def test_an_ordinary_user_gets_unknown_and_then_a_pass_from_the_printed_sudo_rules(fleet):
    fleet.add_user(HOST)
    ops = f"ops@{HOST}"
    outcome, rounds = fleet.check_with_printed_rules(HOST)
    assert (outcome.faults(ops), rounds) == ({}, 2)
    for command in (["cat"], ["openssl", "pkey", "-in"], ["grep", "-aE", "-e", ".", "--"]):
        assert fleet.site.run(ops, "sudo", "-n", *command, KEY).returncode == 1


@pytest.mark.parametrize(
    ("program", "unknown"),
    [
        ("qemu-io", ["certificate-valid", "peers-trusted"]),
        ("python3", ["certificate-valid", "cipher-policy", "peers-trusted", "settings-in-effect"]),
        ("realpath", ["key-protected", "peer-verified"]),
    ],
)
def test_a_missing_tool_makes_its_rules_unknown(fleet, program, unknown):
    fleet.write(HOST, {f"/usr/local/bin/{program}": "#!/bin/sh\nexit 127\n"}, "755")
    assert fleet.check().faults(HOST) == dict.fromkeys(unknown, "unknown")


def test_a_setting_that_libvirt_rejects_is_unknown(fleet):
    fleet.configure(HOST, 'migrate_tls_force = "yes"')
    assert fleet.check().faults(HOST)["encryption-required"] == "unknown"


@pytest.mark.parametrize("answer", ["exec sleep 600", "exec yes", "echo nonsense", "kill -9 0"])
def test_a_host_that_hangs_or_babbles_is_unknown_and_spoils_no_other(fleet, answer):
    fleet.write(HOST, {"/usr/local/bin/stat": f"#!/bin/sh\n{answer}\n"}, "755")
    outcome = fleet.check("--timeout", "5s")
    assert (outcome.status, outcome.faults(HOST)) == (1, BLIND)
    assert outcome.faults("node1") == {"peers-trusted": "unknown"}
    deadline = time.monotonic() + 10
    while "sleep 600" in fleet.site.hosts[HOST].run(["ps", "-eo", "args"]):
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_hosts_text_stays_text_in_the_terminal_the_page_and_the_metrics(fleet, tmp_path):
    folder = '/etc/pki/<i>"$(touch ran)\\\x1b[2J'
    certificate(subject="CN=\\<script\\>\\0Aa 1")(fleet)
    fleet.sh(HOST, f'mv {PKI} "$1"; chmod 644 "$1"/*', folder)
    setting(f"migrate_tls_x509_cert_dir = '{folder}'")(fleet)
    done = fleet.run("node1", HOST, "--metrics", tmp_path / "m.prom", "--out", tmp_path)
    assert "FAIL key-protected on node2" in done.stdout and "\x1b" not in done.stdout
    page = next(tmp_path.glob("*.html")).read_text()
    assert "&lt;i&gt;" in page and "<i>" not in page and "<script" not in page
    escaped = 'path="/etc/pki/<i>\\"$(touch ran)\\\\\ufffd[2J/server-cert.pem"'
    assert escaped in (tmp_path / "m.prom").read_text()
    assert fleet.sh(HOST, "find /root -name ran") == ""


def test_a_nightly_job_sees_what_changed(fleet, tmp_path):
    nightly = ["--out", tmp_path / "nights", "--since", tmp_path / "nights"]
    assert fleet.check(*nightly).document["changes"] == []
    assert fleet.check(*nightly).document["changes"] == []
    setting("migrate_tls_x509_verify = 0")(fleet)
    outcome = fleet.check(*nightly, "--metrics", metrics := tmp_path / "secmig.prom")
    change = {"host": HOST, "what": "peer-verified", "before": "pass", "after": "fail"}
    assert (outcome.status, outcome.document["changes"]) == (1, [change])
    failing = [line for line in metrics.read_text().split("\n") if line.endswith('"fail"} 1.0')]
    assert failing == ['secmig_check_status{host="node2",rule="peer-verified",status="fail"} 1.0']
    newest = max((tmp_path / "nights").glob("*.json"), key=lambda file: file.stem)
    assert json.loads(newest.read_text()) == outcome.document


def test_a_shared_fault_is_printed_once_and_an_early_stage_excuses_only_its_own(fleet):
    for name in fleet.addresses:
        fleet.sh(name, f"sed -i /^migrate_tls_force/d {QEMU_CONF}")
        fleet.restart(name)
    done = fleet.run("node1", HOST)
    headings = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert (done.returncode, headings) == (1, ["FAIL encryption-required on node1, node2"])
    early = fleet.check("--stage", "tls")
    assert (early.status, early.document["verdict"]) == (0, "fail")
    certificate(days=-1)(fleet)
    assert fleet.check("--stage", "certificates").status == 1


def test_the_manuals_timer_is_sound_and_its_command_runs(fleet, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "check.md").read_text()
    units = dict(re.findall(r"^```ini\n# (\S+)\n(.*?)^```", page, re.M | re.S))
    program, _, *words = (
        page.partition("ExecStart=")[2].partition("```")[0].replace("\\", "").split()
    )
    fleet.write(HOST, units)
    fleet.write(HOST, {program: "#!/bin/sh\n"}, "755")
    assert fleet.sh(HOST, 'systemd-analyze verify "$@" 2>&1', *units) == ""
    paths = {word: tmp_path / Path(word).name for word in words if word.startswith("/")}
    (tmp_path / "hosts.txt").write_text(f"node1\n{HOST}\n")
    assert fleet.run(*(paths.get(word, word) for word in words)).returncode == 0
    assert (tmp_path / "secmig.prom").exists()
