"""`secmig check` on the files of Nova, Proxmox VE and Xen, over real libvirt and OpenSSH."""

import json
from contextlib import contextmanager

import pytest

from tests.sites.fleet import RELOAD_SSHD, sound_fleet
from tests.sites.planted import HOST, certificate

pytestmark = [pytest.mark.lab, pytest.mark.site]

NOVA_CONF = "/etc/nova/nova.conf"
NOVA = """\
[DEFAULT]
my_ip = {address}
transport_url = rabbit://nova:hunter2@controller:5672/

[libvirt]
# Use QEMU-native TLS encryption when live migrating (boolean value)
#live_migration_with_native_tls = false
live_migration_with_native_tls = True
live_migration_scheme = tls
live_migration_inbound_addr = $my_ip

[workarounds]
live_migration_scheme = tcp
"""
PLAIN = {"encryption-required": "fail"}
OVER_SSH = {"control-channel": "warn", "peers-trusted": "warn"}
OVER_TCP = {"control-channel": "fail"}
OFF = "[libvirt]\nlive_migration_with_native_tls = false\n"
STAND_IN = "#!/usr/bin/python3\nimport time\ntime.sleep(600)\n"
PROXMOX_PROGRAM = {"/usr/local/bin/pmxcfs": ""}
#: This is how Proxmox VE begins root's SSH configuration.
PROXMOX_CIPHERS = "Ciphers aes128-ctr,aes192-ctr,aes256-ctr,aes128-gcm@openssh.com\n"


def start_nova(fleet, files, arguments="", variables=""):
    """A script stands for nova-compute, of which only the arguments and environment are read."""
    for name, address in fleet.addresses.items():
        fleet.listen_for_tls(name)
        own = files if name == HOST else {}
        fleet.write(name, {NOVA_CONF: NOVA.format(address=address)} | own)
        fleet.write(name, {"/usr/local/bin/nova-compute": STAND_IN}, "755")
        fleet.sh(name, f"useradd --system nova; chown nova {NOVA_CONF}; chmod 600 {NOVA_CONF}")
        command = f"{variables} nova-compute {arguments}" if name == HOST else "nova-compute"
        as_nova = "setpriv --reuid nova --regid nova --init-groups"
        fleet.background(name, f"cd /; exec {as_nova} env HOME=/ {command} --log-file=/dev/null")


@pytest.mark.parametrize(
    ("override", "found"),
    [
        ("", {}),
        ("live_migration_with_native_tls: 'no'", PLAIN),
        ("live_migration_tunnelled = true", PLAIN),
        ("[DEFAULT]\nmy_ip = 192.0.2.9", {"peers-trusted": "fail"}),
        ("live_migration_scheme =", OVER_TCP),
        ("live_migration_uri = qemu+tcp://%s/system", OVER_TCP),
        ("live_migration_uri = qemu+ssh://nova@%s/system", OVER_SSH),
        (
            "live_migration_uri = qemu+ssh://%s/system?no_verify=1",
            OVER_SSH | {"peer-verified": "fail"},
        ),
        ("live_migration_inbound_addr = 192.0.2.9", {"peers-trusted": "fail"}),
        (
            "live_migration_with_native_tls = off\nlive_migration_tunnelled = on",
            {"encryption-required": "warn"},
        ),
    ],
)
def test_a_later_file_overrides_nova_conf(fleet, override, found):
    start_nova(fleet, {f"{NOVA_CONF}.d/50-site.conf": f"[libvirt]\r\n{override}\r\n"})
    outcome = fleet.check(hosts=["node1", HOST])
    assert (outcome.hosts[HOST]["platform"], outcome.faults(HOST)) == ("nova", found)


def test_nova_reads_the_files_in_the_order_of_its_arguments(fleet):
    other = "/etc/nova/other.conf"
    off = {other: OFF}
    start_nova(fleet, off, f"--config-file={other} --config-file {NOVA_CONF}")
    assert fleet.check().faults(HOST) == {}
    fleet.restore()
    start_nova(fleet, off, f"--config-file {NOVA_CONF} --config-file={other}")
    assert fleet.check().faults(HOST) == PLAIN


def test_a_variable_of_the_running_nova_overrides_its_files(fleet):
    start_nova(fleet, {}, variables=f"{(name := 'OS_LIBVIRT__LIVE_MIGRATION_WITH_NATIVE_TLS')}=no")
    outcome = fleet.check()
    assert outcome.faults(HOST) == PLAIN
    assert name in outcome.finding(HOST, "encryption-required")["detail"]


@pytest.mark.parametrize("scheme", ["tls", "ssh"])
def test_without_an_inbound_address_novas_certificates_must_name_the_host(fleet, scheme):
    lines = f"[libvirt]\nlive_migration_with_native_tls = true\nlive_migration_scheme = {scheme}\n"
    start_nova(fleet, {NOVA_CONF: lines})
    unread = OVER_SSH if scheme == "ssh" else {}
    assert fleet.check().faults(HOST) == unread
    certificate()(fleet)
    assert fleet.check().faults(HOST) == unread | {"peers-trusted": "fail"}


def test_settings_that_oslo_rejects_are_unknown_and_are_not_quoted(fleet):
    start_nova(fleet, {f"{NOVA_CONF}.d/typo.conf": "[database]\npassword hunter2\n"})
    outcome = fleet.check()
    assert outcome.faults(HOST)["encryption-required"] == "unknown"
    assert "hunter2" not in json.dumps(outcome.document)


def test_a_file_that_was_left_behind_makes_no_platform(fleet):
    fleet.write(HOST, {NOVA_CONF: OFF, "/etc/pve/datacenter.cfg": "migration: insecure\n"})
    outcome = fleet.check()
    assert (outcome.hosts[HOST]["platform"], outcome.faults(HOST)) == ("libvirt", {})


def test_a_nova_that_is_installed_but_stopped_is_judged_by_its_files(fleet):
    fleet.write(HOST, {NOVA_CONF: OFF, "/usr/local/bin/nova-compute": STAND_IN}, "755")
    assert fleet.check().faults(HOST) == PLAIN | OVER_TCP | {"settings-in-effect": "warn"}


def test_the_printed_sudo_rules_let_an_ordinary_user_ask_nova(fleet):
    start_nova(fleet, {}, f"--config-file {NOVA_CONF}")
    fleet.add_user(HOST)
    outcome, _ = fleet.check_with_printed_rules(HOST)
    assert (outcome.hosts[f"ops@{HOST}"]["platform"], outcome.faults(f"ops@{HOST}")) == ("nova", {})


def test_nova_keeps_the_settings_of_a_file_that_was_removed(fleet):
    off = {f"{NOVA_CONF}.d/off.conf": OFF}
    start_nova(fleet, off)
    fleet.sh(HOST, 'sleep 0.2; rm "$1"', *off)
    assert fleet.check().faults(HOST)["encryption-required"] == "unknown"


def test_nova_needs_a_restart_and_libvirts_listener(fleet):
    start_nova(fleet, {})
    fleet.sh(HOST, f"sleep 0.2; echo >>{NOVA_CONF}")
    fleet.restart("node1")
    outcome = fleet.check()
    assert outcome.faults(HOST)["settings-in-effect"] == "fail"
    assert outcome.faults("node1") == {"peers-trusted": "fail"}


def test_a_file_that_the_login_cannot_read_is_unknown(fleet):
    make_cluster(fleet)
    path = "/etc/pve/datacenter.cfg"
    fleet.add_user(HOST)
    fleet.write(HOST, {path: "# secret\n"}, "600")
    outcome = fleet.check(hosts=[ops := f"ops@{HOST}"])
    assert outcome.faults(ops)["encryption-required"] == "unknown"
    assert any(rule.endswith(path) for rule in outcome.sudo_rules(ops))


def know_each_other(fleet, path_for):
    for name in fleet.addresses:
        key = fleet.sh(name, "cat /etc/ssh/ssh_host_ed25519_key.pub")
        for other in fleet.addresses:
            fleet.sh(other, 'mkdir -p "${1%/*}"; echo "$2" >>"$1"', path_for(name), f"{name} {key}")
        fleet.write(name, {"/root/.ssh/config": PROXMOX_CIPHERS})
        fleet.sh(name, "cd /root/.ssh; ssh-keygen -yf id_ecdsa >id_ecdsa.pub")


def make_cluster(fleet, datacenter="keyboard: en-us\n"):
    know_each_other(fleet, "/etc/pve/nodes/{}/ssh_known_hosts".format)
    nodes = {name: {"id": 1, "online": 1, "ip": ip} for name, ip in fleet.addresses.items()}
    for name in nodes:
        members = json.dumps({"nodename": name, "version": 4, "nodelist": nodes}, indent=1)
        fleet.write(name, {"/etc/pve/.members": members, "/etc/pve/datacenter.cfg": datacenter})
        fleet.write(name, PROXMOX_PROGRAM, "755")


def logs_in(fleet):
    """Runs ssh from node1 as Proxmox's migration does."""
    options = ["BatchMode=yes", f"HostKeyAlias={HOST}", "GlobalKnownHostsFile=none"]
    options.append(f"UserKnownHostsFile=/etc/pve/nodes/{HOST}/ssh_known_hosts")
    ssh = ["ssh", *(f"-o{option}" for option in options), f"root@{fleet.addresses[HOST]}"]
    return fleet.site.run("node1", *ssh, "true").returncode == 0


@pytest.mark.parametrize(
    ("datacenter", "found"),
    [
        ("keyboard: en-us\n", {}),
        ("migration: secure,network=10.1.2.0/24\n# migration: insecure\n", {}),
        ("migration: insecure\n", PLAIN),
        (" migration: insecure\n", PLAIN),
        ("migration: secure\r\n\tmigration:insecure \r\n", PLAIN),
        ("migration: insecure\nmigration: Secure\n", PLAIN),
        ("migration: network=10.1.2.0/24,type=insecure\n", PLAIN),
        ("migration_unsecure: 1\n", PLAIN),
        ("migration: secure\nreplication: type=insecure,network=10.1.3.0/24\n", PLAIN),
    ],
)
def test_proxmoxs_datacenter_file_is_read(fleet, datacenter, found):
    make_cluster(fleet, datacenter)
    outcome = fleet.check()
    assert (outcome.hosts[HOST]["platform"], outcome.faults(HOST)) == ("proxmox", found)


def test_proxmox_without_its_file_system_is_unknown(fleet):
    fleet.write(HOST, PROXMOX_PROGRAM, "755")
    assert fleet.check().faults(HOST)["encryption-required"] == "unknown"


@pytest.mark.parametrize(
    ("plant", "connects", "found"),
    [
        ("true", True, {}),
        (
            f"cd /etc/pve/nodes; sed s/node1/{HOST}/ node1/* >{HOST}/ssh_known_hosts",
            False,
            "peers-trusted",
        ),
        (f"echo >/etc/pve/nodes/{HOST}/ssh_known_hosts", False, "peers-trusted"),
        ("cd .ssh; rm id_ecdsa*; ssh-keygen -qt ecdsa -N '' -f id_ecdsa", False, "peers-trusted"),
        ("echo StrictHostKeyChecking no >>.ssh/config", True, "peer-verified"),
        ("echo Ciphers +aes128-cbc >.ssh/config", True, "cipher-policy"),
    ],
    ids=["sound", "another host key", "no host key", "another login", "any host", "CBC"],
)
def test_roots_ssh_connects_where_the_check_says(fleet, plant, connects, found):
    make_cluster(fleet)
    fleet.sh("node1", plant)
    assert fleet.check().faults("node1") == ({found: "fail"} if found else {})
    assert logs_in(fleet) == connects


def tunnels(fleet, address):
    """Runs a command and forwards a socket from node1, as Proxmox's migration does."""
    fleet.background(
        HOST, "exec socat UNIX-LISTEN:/run/far,unlink-early,fork 'SYSTEM:echo through'"
    )
    ssh = f"ssh -oBatchMode=yes -oHostKeyAlias={HOST} -oStreamLocalBindUnlink=yes"
    ssh += f" -oUserKnownHostsFile=/etc/pve/nodes/{HOST}/ssh_known_hosts -L /run/near:/run/far"
    script = f"{ssh} root@{address} 'echo ran; sleep 1' | (read -r ran; echo $ran; socat -u UNIX:/run/near -)"  # noqa: E501
    return fleet.site.hosts["node1"].run(["sh", "-c", f"{script} 2>&1; true"]).split() == [
        "ran",
        "through",
    ]


@contextmanager
def sshd_lines(fleet, lines):
    fleet.write(HOST, {(conf := "/etc/ssh/sshd_config.d/a.conf"): f"{lines}\n"})
    fleet.sh(HOST, RELOAD_SSHD)
    try:
        yield
    finally:
        fleet.site.hosts[HOST].run(["sh", "-c", f"rm {conf}; {RELOAD_SSHD}"])


@pytest.mark.parametrize(
    ("lines", "works"),
    [
        ("Match Address {peer}\nPermitRootLogin no", False),
        ("Match Address 192.0.2.0/24\nPermitRootLogin no", True),
        ("Match Address {peer}\nPermitRootLogin forced-commands-only", False),
        ("Match Address {peer}\nAllowUsers ops root@192.0.2.*", False),
        ("Match Address {peer}\nAllowUsers ops r*@{peer}/32", True),
        ("Match Address {peer}\nDenyGroups root", False),
        ("Match Address {peer}\nAuthorizedKeysFile .ssh/other", False),
        ("Match Address {peer}\nForceCommand true", False),
        ("DisableForwarding yes", False),
        ("AllowTcpForwarding no", False),
        ("PermitOpen localhost:22", False),
    ],
)
def test_sshd_lets_a_peers_tunnel_in_where_the_check_says(fleet, lines, works):
    make_cluster(fleet)
    with sshd_lines(fleet, lines.format(peer=fleet.addresses["node1"])):
        assert fleet.check().faults(HOST) == ({} if works else {"peers-trusted": "fail"})
        assert tunnels(fleet, fleet.addresses[HOST]) == works


@pytest.mark.parametrize(
    ("options", "works"),
    [('from="!{peer},*"', False), ("restrict", False), ('from="{peer}/32",no-pty', True)],
)
def test_the_options_of_a_peers_key_count(fleet, options, works):
    make_cluster(fleet)
    key = fleet.sh("node1", "cd .ssh; rm id_*; ssh-keygen -qt ecdsa -N '' -f id_ecdsa; cat *.pub")
    line = f"{options.format(peer=fleet.addresses['node1'])} {key}"
    fleet.sh(HOST, 'echo "$1" >>.ssh/authorized_keys', line)
    assert fleet.check().faults(HOST) == ({} if works else {"peers-trusted": "fail"})
    assert tunnels(fleet, fleet.addresses[HOST]) == works


def test_sshd_is_asked_about_a_peers_address_on_the_migration_network(fleet):
    make_cluster(fleet, "migration: secure,network=198.51.100.0/24\n")
    for number, name in enumerate(fleet.addresses, start=1):
        fleet.sh(name, f"ip address replace 198.51.100.{number}/24 dev eth0")
    with sshd_lines(fleet, "Match Address 198.51.100.0/24\nDisableForwarding yes"):
        assert fleet.check().faults(HOST) == {"peers-trusted": "fail"}
        assert not tunnels(fleet, "198.51.100.2")


def test_a_password_that_only_peers_may_use_is_found(fleet):
    make_cluster(fleet)
    with sshd_lines(fleet, f"Match Address {fleet.addresses['node1']}\nPermitRootLogin yes"):
        assert fleet.check().faults(HOST) == {"peer-verified": "warn"}


def test_sshd_is_judged_by_what_it_has_loaded(tmp_path):
    with sound_fleet(tmp_path) as fleet:
        make_cluster(fleet)
        fleet.write(HOST, {(conf := "/etc/ssh/sshd_config.d/a.conf"): "PermitRootLogin yes\n"})
        assert fleet.check().faults(HOST)["settings-in-effect"] == "fail"
        fleet.sh(HOST, RELOAD_SSHD)
        assert fleet.check().faults(HOST) == {"peer-verified": "warn"}
        fleet.sh(HOST, f"echo PermitEmptyPasswords yes >>{conf}; {RELOAD_SSHD}")
        assert fleet.check().faults(HOST) == {"peer-verified": "fail", "control-channel": "fail"}
        fleet.sh(HOST, f"rm {conf}")
        assert fleet.check().faults(HOST)["peer-verified"] == "unknown"


def test_xl_is_judged_by_roots_ssh_and_a_plain_receiver_is_found(fleet):
    know_each_other(fleet, lambda name: "/root/.ssh/known_hosts")
    # No file can be planted in /proc, so grep answers for the one that marks a dom0.
    grep = 'case "$*" in */proc/xen/capabilities) echo control_d ;; *) exec /bin/grep "$@"; esac'
    for name in fleet.addresses:
        fleet.write(
            name, {"/usr/local/bin/grep": f"#!/bin/sh\n{grep}\n", "/usr/local/bin/xl": ""}, "755"
        )
    fleet.background(HOST, "exec socat TCP-LISTEN:8002,fork 'EXEC:xl migrate-receive'")
    outcome = fleet.check()
    assert outcome.hosts[HOST]["platform"] == "xen"
    assert (outcome.faults("node1"), outcome.faults(HOST)) == ({}, PLAIN)
