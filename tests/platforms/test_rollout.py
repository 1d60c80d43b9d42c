"""The rollout, run by a real shell and OpenSSL against folders that stand for hosts."""

import configparser
import os
import re
import ssl
import subprocess
from itertools import permutations

import pytest
from cryptography import x509

from secmig.platforms.steps import Step, printed
from support.lab import secmig
from tests.sites.fleet import Issuer

HOSTS = {"node1": "192.0.2.1", "node2": "192.0.2.2", "node3": "192.0.2.3"}
NOVA_CONF = """[libvirt]
live_migration_uri = qemu+tcp://%s/system
live_migration_tunnelled: true
live_migration_inbound_addr=old
[vnc]
enabled = false"""
STAND_INS = {
    "ssh": """login=${1%@*} moved="s|/etc/|$SITE/${1#*@}/etc/|g"; shift
        command=$(printf '%s\\n' "$*" | sed "$moved")
        export ROOT_PATH=$PATH
        if [ "$login" = root ]; then path=$SITE/root:$PATH; else path=$SITE/$login; fi
        sed "$moved" | PATH=$path /bin/sh -c "$command" """,
    "virsh": """case $3 in
        hostname) [ "$2" != "$REFUSED" ] ;;
        capabilities) echo "  <baselabel type='kvm'>+$(command -p id -u):+0</baselabel>" ;;
        version) printf 'Using API: QEMU 12.0.0\\nRunning against daemon: %s\\n' "$LIBVIRT" ;;
        esac""",
    "systemctl": """case $1 in
        is-active) echo "$ACTIVE" | grep -qwF -e "$3" -e "${4:-none}" ;;
        is-enabled) echo "$SOCKETS" ;;
        *) echo systemctl "$@" >>"$SITE/calls"
            [ "$*" != "$REFUSED" ] || ! mkdir "$SITE/refused-once" ;;
        esac""",
    "ss": 'echo "LISTEN 0 4096 $TCP_LISTENER 0.0.0.0:*"',
    "secmig": 'echo secmig "$@" >>"$SITE/calls"',
    # Root has no sudo that works, and ops can run nothing without it.
    "../root/id": "echo 0",
    "../root/sudo": "exit 127",
    "../ops/id": "echo 1000",
    "../ops/sudo": '[ "$1" = -n ] && shift && PATH=$ROOT_PATH && exec "$@"',
}


def printed_rollout(**changes):
    usual = {"native": True, "daemons": False, "nova": False, "policy": "default"}
    return printed("libvirt/rollout.txt", **usual | changes)


def rollout(**changes):
    return printed_rollout(**changes).steps


@pytest.fixture
def follow(tmp_path):
    programs = tmp_path / "bin"
    for name in ("bin", "root", "ops"):
        (tmp_path / name).mkdir()
    for name, text in STAND_INS.items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)
    for host in HOSTS:
        (folder := tmp_path / host / "etc/libvirt").mkdir(parents=True)
        (folder / "qemu.conf").write_text("migrate_tls_force = 0\nmax_files = 9")
        (folder / "libvirtd.conf").write_text("listen_tls = 0\nlisten_tcp = 1")
        (folder := tmp_path / host / "etc/nova").mkdir()
        (folder / "nova.conf").write_text(NOVA_CONF)
    lines = "".join(f"root@{name}={address}  # rack 1\r\n" for name, address in HOSTS.items())
    (tmp_path / "hosts.txt").write_text(f"\ufeff{lines}\r\n", encoding="utf-8")
    (tmp_path / "calls").touch()

    def follow(steps, libvirt="11.3.0", **state):
        """Gives each command a shell of its own, and returns the calls to systemctl and secmig."""
        variables = {"SITE": tmp_path, "LIBVIRT": libvirt, "ACTIVE": "libvirtd.service"}
        variables |= {"SOCKETS": "enabled", "TCP_LISTENER": "*:16509"} | state
        variables["PATH"] = f"{programs}:{os.environ['PATH']}"
        for step in steps:
            for host in HOSTS if step.where == "each host" else [None]:
                for typed in step.commands:
                    command = typed.replace("/etc/", f"{tmp_path}/{host}/etc/") if host else typed
                    options = {"cwd": tmp_path, "env": variables, "capture_output": True}
                    subprocess.run(["sh", "-uc", command], check=True, text=True, **options)
        return (tmp_path / "calls").read_text().splitlines()

    return follow


def handshake(client_files, server_files, dialled):
    """Each end demands a certificate. The files are the authority, certificate and key."""
    wires, ends = (ssl.MemoryBIO(), ssl.MemoryBIO()), []
    for serves, (authority, *own) in enumerate((client_files, server_files)):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serves else ssl.PROTOCOL_TLS_CLIENT)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(authority)
        context.load_cert_chain(*own)
        name = None if serves else dialled
        ends.append(context.wrap_bio(wires[serves], wires[1 - serves], bool(serves), name))
    for end in ends:
        with pytest.raises(ssl.SSLWantReadError):
            end.do_handshake()
    for end in ends:
        end.do_handshake()


def qemus(site, host, role):
    folder = site / host / "etc/pki/qemu/migrate"
    return folder / "ca-cert.pem", folder / f"{role}-cert.pem", folder / f"{role}-key.pem"


def daemons(site, host, role):
    pki = site / host / "etc/pki"
    return (
        pki / "CA/cacert.pem",
        pki / f"libvirt/{role}cert.pem",
        pki / f"libvirt/private/{role}key.pem",
    )


def assert_every_pair_connects(site):
    for sender, receiver in permutations(HOSTS, 2):
        for dialled in (receiver, HOSTS[receiver]):
            handshake(qemus(site, sender, "client"), qemus(site, receiver, "server"), dialled)


def test_each_certificate_names_its_own_host_and_no_other(follow, tmp_path):
    follow(rollout())
    assert_every_pair_connects(tmp_path)
    ends = qemus(tmp_path, "node1", "client"), qemus(tmp_path, "node2", "server")
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(*ends, HOSTS["node1"])
    assert [end[2].stat().st_mode & 0o777 for end in ends] == [0o600, 0o600]
    keys = [file.name for file in tmp_path.glob("qemu-ca/*") if "PRIVATE" in file.read_text()]
    assert keys == ["ca-key.pem"]


@pytest.mark.parametrize("login", ["root", "ops"])
def test_the_steps_and_their_loop_work_as_root_or_through_sudo(follow, tmp_path, login):
    (hosts := tmp_path / "hosts.txt").write_text(hosts.read_text().replace("root@", f"{login}@"))
    whole = printed_rollout(daemons=True)
    loop = re.search(r"^#   \$ (.*)", whole.text, re.M)[1]
    for step in whole.steps:
        (tmp_path / "step.sh").write_text("\n".join([*step.commands, ""]))
        follow([Step("workstation", step.title, [loop]) if step.where == "each host" else step])
    assert_every_pair_connects(tmp_path)
    for host in HOSTS:
        conf = (tmp_path / host / "etc/libvirt/qemu.conf").read_text()
        assert re.findall(r"force = (\d)", conf) == ["1"]
        assert qemus(tmp_path, host, "server")[2].stat().st_mode & 0o777 == 0o600


def test_plaintext_is_refused_only_after_two_checks(follow, tmp_path):
    *earlier, requiring, last = rollout(policy="fips")
    checks = [call for call in follow(earlier) if call.startswith("secmig")]
    command = "secmig check --hosts hosts.txt --policy fips"
    assert checks == [f"{command} --stage certificates", f"{command} --stage tls"]
    conf = tmp_path / "node3/etc/libvirt/qemu.conf"
    assert re.findall(r"force = (\d)", conf.read_text()) == ["0"]
    assert follow([requiring, last])[-1] == f"{command} --out evidence"
    assert re.findall(r"force = (\d)", conf.read_text()) == ["1"]


def test_hosts_connect_after_each_step_of_a_renewal(follow, tmp_path):
    follow(steps := rollout(daemons=True))
    old = [file.read_text() for file in qemus(tmp_path, "node1", "client")]
    for step in steps:
        follow([step, step])
        assert_every_pair_connects(tmp_path)
    new = [file.read_text() for file in qemus(tmp_path, "node1", "client")]
    assert [before == after for before, after in zip(old, new, strict=True)] == [True, False, False]
    kept = (tmp_path / "node1/etc/libvirt/qemu.conf.before-tls").read_text()
    assert kept == "migrate_tls_force = 0\nmax_files = 9"


def sign_with(issuer, folder):
    for file in folder.glob("*.csr"):
        request = x509.load_pem_x509_csr(file.read_bytes())
        names = [extension.value for extension in request.extensions]
        file.with_suffix(".pem").write_text(issuer.sign(request.subject, request, names, False, 9))


def test_the_sites_own_authority_signs_through_an_intermediate(follow, tmp_path):
    requesting, _, *rest = rollout()
    follow([requesting])
    issuer = Issuer("hosts", root := Issuer())
    sign_with(issuer, tmp_path / "qemu-ca")
    (tmp_path / "qemu-ca/ca-cert.pem").write_text(issuer.pem + root.pem)
    follow(rest)
    assert_every_pair_connects(tmp_path)


@pytest.mark.parametrize("fault", ["an earlier request", "another authority", "another host"])
def test_a_wrong_certificate_replaces_no_working_one(follow, tmp_path, fault):
    follow(steps := rollout())
    requesting, signing, *rest = steps
    follow([requesting] if fault == "an earlier request" else [requesting, signing])
    if fault == "another authority":
        sign_with(Issuer(), tmp_path / "qemu-ca")
    if fault == "another host":
        (tmp_path / "qemu-ca/192.0.2.2.pem").replace(tmp_path / "qemu-ca/192.0.2.1.pem")
    with pytest.raises(subprocess.CalledProcessError):
        follow(rest)
    assert_every_pair_connects(tmp_path)


def test_a_host_without_an_address_stops_the_first_step(follow, tmp_path):
    (tmp_path / "hosts.txt").write_text("root@node1\n")
    with pytest.raises(subprocess.CalledProcessError) as stopped:
        follow(rollout()[:1])
    assert "root@node1" in stopped.value.stderr
    assert not (tmp_path / "node1/etc/pki").exists()


@pytest.mark.parametrize(
    ("libvirt", "chosen"),
    [("9.10.0", False), ("11.3.0", False), ("11.10.0", True), ("12.0.0", True)],
)
def test_only_a_libvirt_that_can_choose_the_cipher_is_told_to(follow, tmp_path, libvirt, chosen):
    for _ in range(2):
        follow(rollout(), libvirt)
    lines = (tmp_path / "node2/etc/libvirt/qemu.conf").read_text().split("\n")
    priority = 'migrate_tls_priority = "NORMAL:-VERS-ALL:+VERS-TLS1.3"'
    assert sorted(filter(None, lines)) == [
        "max_files = 9",
        "migrate_tls_force = 1",
        *([priority] if chosen else []),
        f'migrate_tls_x509_cert_dir = "{tmp_path}/node2/etc/pki/qemu/migrate"',
        "migrate_tls_x509_verify = 1",
    ]


def test_a_systems_crypto_policy_stays_the_base(follow, tmp_path):
    (folder := tmp_path / "node1/etc/crypto-policies/back-ends").mkdir(parents=True)
    (folder / "gnutls.config").touch()
    follow(rollout(), "11.6.0")
    assert '"@SYSTEM:' in (tmp_path / "node1/etc/libvirt/qemu.conf").read_text()


@pytest.mark.parametrize(
    ("active", "daemon"),
    [
        ("libvirtd.socket", "libvirtd"),
        ("libvirtd.service virtqemud.socket", "libvirtd"),
        ("virtqemud.socket", "virtproxyd"),
    ],
)
def test_the_listener_is_on_the_migration_network_and_refuses_qemus_key(
    follow, tmp_path, active, daemon
):
    calls = follow(rollout(daemons=True, nova=True), ACTIVE=active)
    assert f"systemctl enable {daemon}-tls.socket" in calls
    assert any("virtqemud" in call for call in calls) == (daemon == "virtproxyd")
    unit = tmp_path / f"node2/etc/systemd/system/{daemon}-tls.socket.d/migration.conf"
    assert f"ListenStream={HOSTS['node2']}:16514" in unit.read_text()
    client, server = daemons(tmp_path, "node1", "client"), daemons(tmp_path, "node2", "server")
    handshake(client, server, HOSTS["node2"])
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake((client[0], *qemus(tmp_path, "node1", "client")[1:]), server, HOSTS["node2"])


def test_a_daemon_with_masked_sockets_listens_through_its_own_settings(follow, tmp_path):
    calls = follow(rollout(native=False, daemons=True), SOCKETS="masked")
    assert {call for call in calls if "systemctl" in call} == {"systemctl restart libvirtd.service"}
    conf = (tmp_path / "node2/etc/libvirt/libvirtd.conf").read_text()
    assert re.findall(r"listen_(\w+) = (\d)", conf) == [("tcp", "1"), ("tls", "1")]


@pytest.mark.parametrize("shell", ["", "set -e; "])
@pytest.mark.parametrize(
    ("sockets", "refused"),
    [
        ("enabled", "enable libvirtd-tls.socket"),
        ("enabled", "restart libvirtd-tls.socket"),
        ("enabled", "start libvirtd.service"),
        ("masked", "restart libvirtd.service"),
    ],
)
def test_a_listener_that_fails_leaves_the_daemon_running_without_it(
    follow, tmp_path, sockets, refused, shell
):
    steps = rollout(native=False, daemons=True)
    follow(steps[:4])
    listening = Step("each host", "listen", [shell + command for command in steps[4].commands])
    with pytest.raises(subprocess.CalledProcessError):
        follow([listening], SOCKETS=sockets, REFUSED=refused)
    calls = [call.removeprefix("systemctl ") for call in follow([])]
    afterwards = calls[calls.index(refused) + 1 :]
    if refused.startswith("enable"):
        assert not any(call.endswith(".service") for call in calls)
    else:
        assert afterwards[-1] == "restart libvirtd.service"
        assert ("disable --now libvirtd-tls.socket" in afterwards) == (sockets == "enabled")
    conf = (tmp_path / "node1/etc/libvirt/libvirtd.conf").read_text()
    assert re.findall(r"listen_tls = (\d)", conf) == ["0"]


def novas(site, host):
    parser = configparser.RawConfigParser(strict=False)
    parser.read(site / host / "etc/nova/nova.conf")
    return {key.removeprefix("live_migration_"): text for key, text in parser["libvirt"].items()}


def test_every_node_gives_its_address_before_any_asks_for_tls(follow, tmp_path):
    for step in rollout(daemons=True, nova=True):
        ready = all(novas(tmp_path, host)["inbound_addr"] == HOSTS[host] for host in HOSTS)
        calls = follow([step])
        assert ready or not any("scheme" in novas(tmp_path, host) for host in HOSTS)
    assert calls.count("systemctl restart *nova-compute.service") == 2 * len(HOSTS)
    for host, address in HOSTS.items():
        wanted = {"inbound_addr": address, "with_native_tls": "true", "scheme": "tls"}
        assert novas(tmp_path, host) == wanted
        assert (tmp_path / host / "etc/nova/nova.conf.before-tls").read_text() == NOVA_CONF


@pytest.mark.parametrize(
    "fault",
    [{"REFUSED": f"qemu+tls://{address}/system"} for address in HOSTS.values()]
    + [{"TCP_LISTENER": "198.51.100.1:16509"}],
)
def test_nova_is_not_pointed_at_a_port_that_cannot_be_reached(follow, tmp_path, fault):
    with pytest.raises(subprocess.CalledProcessError):
        follow(rollout(daemons=True, nova=True), **fault)
    assert {(tmp_path / host / "etc/nova/nova.conf").read_text() for host in HOSTS} == {NOVA_CONF}


def test_a_daemons_own_certificates_are_not_replaced(follow, tmp_path):
    (folder := tmp_path / "node1/etc/pki/CA").mkdir(parents=True)
    (folder / "cacert.pem").write_text("ours")
    with pytest.raises(subprocess.CalledProcessError):
        follow(rollout(native=False, daemons=True))
    assert (folder / "cacert.pem").read_text() == "ours"
    assert (tmp_path / "calls").read_text() == ""


@pytest.mark.parametrize("platform", ["libvirt", "nova"])
def test_the_command_prints_the_steps_of_its_platform(platform):
    text, nova = secmig("rollout", "--for", platform).stdout, platform == "nova"
    steps = rollout(daemons=nova, nova=nova)
    assert all(command in text for step in steps for command in step.commands)
    assert ("16514" in text.partition("# 1. ")[0]) == nova
