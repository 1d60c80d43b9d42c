"""Real moves that could mislead an audit. tests/audit/cases.py has the verdict for each."""

import subprocess
from contextlib import contextmanager

import pytest

from secmig.hosts.templates import script
from secmig.records.policy import MEANINGS, Weakness
from tests.sites.images import FILES
from tests.sites.site import DISK, VM, VM_ADDRESS, on_lab_hosts
from tests.sites.stage import CERTIFICATE, FORWARDED, IN_TLS, OTHER, THREE, Stage, detached, in_vm

pytestmark = [pytest.mark.lab, pytest.mark.site]

WITH_DISK = f"{IN_TLS} --copy-storage-all"
ABORT = (
    f"until virsh domjobinfo {VM} | grep -q 'Data processed.*MiB'; do sleep 0.2; done; "
    f"sleep 1.5; virsh domjobabort {VM}"
)
ANONYMOUS = "verify=0,max-version=TLS1.2,ciphers='\"ADH-AES256-GCM-SHA384:@SECLEVEL=0\"'"
READ = "cat /dev/shm/secmig-*/markers"
CHANGE = "printf x | dd of=$(echo {}/secmig-*/markers) bs=1 seek=9 conv=notrunc"


@pytest.fixture(scope="module")
def site():
    with on_lab_hosts(THREE) as made:
        yield made


@pytest.fixture
def stage(site, request, monkeypatch):
    with Stage(site, request.node.name.removeprefix("test_"), monkeypatch) as made:
        yield made


def protocols(streams):
    return {stream.protocol for stream in streams if stream.bulk}


class TestMemory:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def vms(cls, site):
        site.create(OTHER)
        with site.libvirt_vm():
            site.run(site.here, "virsh", "suspend", OTHER).check_returncode()
            yield
        site.run(site.host_of(OTHER), "virsh", "destroy", OTHER)

    def test_a_move_in_tls(self, stage):
        record = stage.audit(stage.migrate())
        ends = (stage.source.name, stage.destination.name)
        assert (record.located.before, record.located.after) == ends
        assert [each.interface[:4] for each in record.sightings] == ["vnet", "vnet"]
        assert record.streams[0].sender_credential == "certificate"
        assert (record.memory_verified, record.storage_in_clear) == (True, None)
        for host in (stage.source, stage.destination):
            key = host.run(["ssh-keygen", "-lf", "/etc/ssh/ssh_host_ed25519_key.pub"]).split()[1]
            assert record.host_keys[host.name] == f"ssh-ed25519 {key}"

    def through_ssh(self, stage, options):
        forward = f"ssh {options} -f -L 49200:127.0.0.1:49200 {stage.destination.name} sleep 5"
        return stage.audit(f"{forward} >/dev/null 2>&1; {stage.migrate(FORWARDED)}")

    def test_a_move_in_ssh(self, stage):
        assert protocols(self.through_ssh(stage, "").streams) == {"SSH"}

    def test_a_move_through_a_jump_host(self, stage):
        record = self.through_ssh(stage, f"-J {stage.third.name}")
        assert stage.third.address in record.reason

    def test_a_small_block_cipher(self, stage):
        record = self.through_ssh(stage, "-c 3des-cbc")
        assert record.streams[0].weak == MEANINGS[Weakness.SMALL_BLOCK]

    def test_a_broken_mac(self, stage):
        sshd = "/usr/sbin/sshd -D -p 2222 -o AddressFamily=inet -o PidFile=none -o MACs=hmac-md5"
        stage.serve(stage.destination, 2222, sshd)
        record = self.through_ssh(stage, "-p 2222 -c aes128-ctr -m hmac-md5")
        assert record.streams[0].mac == "hmac-md5"

    def test_a_controller_that_speaks_to_libvirt_in_the_clear(self, stage):
        relay = "socat TCP4-LISTEN:16509,fork,reuseaddr UNIX-CONNECT:/run/libvirt/libvirt-sock"
        for host in (stage.source, stage.destination):
            stage.serve(host, 16509, relay)
        source, destination = (
            f"qemu+tcp://{host.name}/system" for host in (stage.source, stage.destination)
        )
        virsh = f"virsh -c {source} migrate --live {IN_TLS} {VM} {destination}"
        assert "qemu+ssh" in stage.audit(f"ssh {stage.third.name} {virsh}").fix

    def polled(self, stage, port):
        stage.sink(stage.destination, port)
        send = f"socat -u - TCP:{stage.destination.name}:{port}"
        stage.beside(f"while echo ping | {send}; do sleep 2; done")
        return send

    def test_a_move_beside_a_health_check(self, stage):
        self.polled(stage, 7010)
        record = stage.audit(f"sleep 2; {stage.migrate()}")
        assert 7010 in {stream.port for stream in record.other_traffic}

    def test_a_small_plain_disk_to_a_port_that_is_polled(self, stage):
        send = self.polled(stage, 7011)
        stage.audit(f"yes user-data | head -c 366K | {send}; {stage.migrate()}")

    def backup(self, stage, port):
        stage.sink(stage.destination, port, tls=True)
        return (
            f"head -c 20M /dev/zero | socat -u - OPENSSL:{stage.destination.name}:{port},verify=0"
        )

    def test_a_move_beside_an_https_backup(self, stage):
        stage.beside(f"while {self.backup(stage, 7012)}; do sleep 1; done")
        stage.audit(f"sleep 2; {stage.migrate()}")

    def test_a_move_beside_an_https_backup_that_starts_with_it(self, stage):
        stage.audit(f"{self.backup(stage, 7013)}; {stage.migrate()}")

    def test_a_dump_in_base64_to_a_third_host(self, stage):
        stage.sink(stage.third, 7014)
        dump = f"{in_vm(READ)} | base64 | socat -u - TCP:{stage.third.name}:7014"
        stage.audit(f"{dump}; {stage.migrate()}")

    def test_a_copy_in_anonymous_tls_to_a_third_host(self, stage):
        listen = f"OPENSSL-LISTEN:7015,pf=ip4,reuseaddr,{ANONYMOUS}"
        stage.serve(stage.third, 7015, f"socat -u {listen} OPEN:/dev/null")
        dump = f"{in_vm(READ)} | socat -u - OPENSSL:{stage.third.name}:7015,{ANONYMOUS}"
        stage.audit(f"{dump}; {stage.migrate()}")

    def test_a_move_compressed_with_zlib(self, stage):
        record = stage.audit(stage.migrate("--parallel --compressed --comp-methods zlib"))
        assert sum(stream.markers for stream in record.streams) > 100

    def test_a_copy_and_no_move(self, stage):
        record = stage.audit(stage.copy())
        assert record.located.after == stage.source.name
        assert (record.memory_verified, record.total_time_s) == (None, None)

    def test_another_vms_move(self, stage):
        stage.bring_other_vm_to(stage.source)
        assert protocols(stage.audit(stage.migrate(vm=OTHER)).streams) == {"TLS"}

    def test_an_aborted_move(self, stage):
        slowly = stage.migrate(f"{IN_TLS} --bandwidth 16")
        record = stage.audit(detached(f"{slowly} & {ABORT}"), wait_s=8)
        assert protocols(record.streams) == {"TLS"}

    def test_a_move_to_a_third_host_in_tls(self, stage):
        record = stage.audit(f"{stage.copy()}; {stage.migrate(to=stage.third)}")
        assert record.located.after is None

    def test_a_move_to_a_third_host_in_the_clear(self, stage):
        stage.bring_other_vm_to(stage.source)
        record = stage.audit(f"{stage.migrate(vm=OTHER)}; {stage.migrate('', to=stage.third)}")
        assert {each.receiver for each in record.streams if each.markers} == {stage.third.address}

    def test_a_copy_and_a_queued_plain_move(self, stage):
        queued = detached(f"sleep 6; {stage.migrate('--bandwidth 1000')}")
        record = stage.audit(f"{stage.copy()}; {queued}", wait_s=30)
        assert record.total_time_s > 6

    def test_a_small_plain_disk_beside_tls(self, stage):
        stage.sink(stage.destination, 7000)
        seed = f"yes user-data | head -c 366K | socat -u - TCP:{stage.destination.name}:7000"
        stage.audit(f"{seed}; {stage.migrate()}")

    def test_memory_in_the_clear_on_another_card(self, stage):
        one, two = stage.source, stage.destination
        ends = f"eth1 netns {one.init_pid} type veth peer name eth1 netns {two.init_pid}"
        subprocess.run(["ip", "link", "add", *ends.split()], check=True)
        stage.callback(one.run, ["ip", "link", "delete", "eth1"])
        for number, host in enumerate((one, two), start=1):
            host.run(["sh", "-c", f"ip a add 198.19.1.{number}/24 dev eth1; ip link set eth1 up"])
        plain = stage.migrate("--migrateuri tcp://198.19.1.2")
        stage.audit(f"{stage.copy()}; {plain}", interface="eth0")

    def test_anonymous_tls(self, stage):
        listen = f"OPENSSL-LISTEN:7001,pf=ip4,reuseaddr,{ANONYMOUS}"
        stage.serve(stage.destination, 7001, f"socat {listen} TCP:127.0.0.1:49200")
        dial = f"OPENSSL:{stage.destination.name}:7001,{ANONYMOUS}"
        stage.serve(stage.source, 49200, f"socat TCP4-LISTEN:49200,reuseaddr {dial}")
        record = stage.audit(stage.migrate(FORWARDED))
        assert record.streams[0].weak == MEANINGS[Weakness.ANONYMOUS]

    def test_a_sender_with_no_certificate(self, stage):
        stage.destination.run(script(FILES / "trust-any-sender.sh"))
        hide = "cd /etc/pki/qemu; for each in cert key; do mv $0-$each.pem $1-$each.pem; done"
        stage.source.run(["sh", "-c", hide, "client", "hidden"])
        stage.callback(stage.source.run, ["sh", "-c", hide, "hidden", "client"])
        assert stage.audit(stage.migrate()).streams[0].sender_credential == "none"

    def test_a_move_beside_older_replication(self, stage):
        writes = "while head -c 25K /dev/urandom; do sleep 0.1; done"
        for port, kind in ((7000, "TCP:{}"), (7001, "OPENSSL:{},verify=0")):
            stage.sink(stage.destination, port, tls=port == 7001)
            stage.beside(f"{writes} | socat -u - {kind.format(f'{stage.destination.name}:{port}')}")
        record = stage.audit(stage.migrate())
        assert {7000, 7001} <= {stream.port for stream in record.other_traffic}
        assert record.unjudged_bytes > 200_000

    def test_a_move_beside_fresh_tls_connections(self, stage):
        stage.sink(stage.destination, 7001, tls=True)
        send = f"socat -u - OPENSSL:{stage.destination.name}:7001,{CERTIFICATE}"
        stage.beside(f"while head -c 2M /dev/zero | {send}; do sleep 1; done")
        record = stage.audit(detached(stage.migrate()), wait_s=30)
        assert 7001 in {stream.port for stream in record.streams}

    def test_a_move_beside_another_vms_plain_move(self, stage):
        stage.bring_other_vm_to(stage.destination)
        back = f"ssh {stage.destination.name} {stage.migrate('', OTHER, stage.source)}"
        record = stage.audit(f"{back} & {stage.migrate()}; wait")
        assert (protocols(record.streams), protocols(record.other_traffic)) == ({"TLS"}, {"QEMU"})

    def test_another_vms_plain_move_and_then_ours(self, stage):
        stage.bring_other_vm_to(stage.source)
        record = stage.audit(f"{stage.migrate('', OTHER)}; {stage.migrate()}")
        assert protocols(record.other_traffic) == {"QEMU"}

    def test_a_cancelled_plain_move_and_then_tls(self, stage):
        cancelled = f"{stage.migrate('--bandwidth 1')} & {ABORT}; wait"
        stage.audit(f"{cancelled}; {stage.migrate(f'{IN_TLS} --bandwidth 1000')}")

    def test_a_move_beside_containers_on_an_overlay(self, stage):
        ends = ((stage.destination, stage.source, 2), (stage.source, stage.destination, 1))
        works = (
            "socat -u TCP4-LISTEN:5432,fork OPEN:/dev/null",
            "while sleep 0.5; do seq 300000 | socat -u - TCP:198.19.42.2:5432; done",
        )
        for (host, peer, number), work in zip(ends, works, strict=True):
            container = script(FILES / "container.sh", peer.address, f"198.19.42.{number}", work)
            stage.enter_context(host.spawn(container))
        record = stage.audit(stage.migrate())
        assert "198.19.42.2" in {stream.receiver for stream in record.other_traffic}

    def test_a_drain_with_channels_and_post_copy(self, stage):
        stage.bring_other_vm_to(stage.source)
        other = stage.migrate(f"{IN_TLS} --parallel --parallel-connections 8", OTHER)
        late = "--postcopy --timeout 1 --timeout-postcopy --postcopy-bandwidth 40 --bandwidth 5"
        stage.audit(f"{other} & {stage.migrate(f'{IN_TLS} {late}')} && wait $!")
        stage.destination.run(["virsh", "migrate-setspeed", VM, "1000"])

    def test_a_move_in_an_older_tunnel(self, stage):
        stage.serve(stage.source, 49200, f"ssh -NL 49200:127.0.0.1:49200 {stage.destination.name}")
        assert stage.audit(stage.migrate(FORWARDED)).unjudged_bytes > 50 << 20

    def test_a_failure_that_prints_a_token(self, stage, capsys, caplog):
        caplog.set_level("DEBUG")
        failing = "echo token-$((6 * 7))7; exit 3; :"
        record = stage.audit(failing, words=["--os-password", "hunter2"])
        assert "token-427" in capsys.readouterr().err
        for filed in (record.model_dump_json(), caplog.text):
            assert "token-427" not in filed and "hunter2" not in filed

    def test_a_changed_file_in_memory(self, stage):
        record = stage.audit(f"{stage.migrate()}; {in_vm(CHANGE.format('/dev/shm'))}")
        assert record.memory_verified is False

    def test_a_file_that_cannot_be_read(self, stage):
        record = stage.audit(f"{stage.migrate()}; {in_vm('rm /dev/shm/secmig-*/markers')}")
        assert record.memory_verified is None

    def test_a_capture_that_is_killed(self, stage):
        record = stage.audit(f"kill $(pgrep -f '^[^ ]*python3 .*capture.zip'); {stage.migrate()}")
        assert (record.lost_bytes, record.captured_on) == (None, stage.destination.name)

    def test_a_broken_connection_to_the_vm(self, stage):
        sessions = "$(grep -l '^sshd-session: root@notty' /proc/*/cmdline | cut -d/ -f3)"
        others = f'all=$(echo "{sessions}" | grep -vx $PPID)'
        cut = in_vm(f"{others}; kill -STOP $all; sleep 2; kill -KILL $all")
        assert stage.audit(f"{cut}; {stage.migrate()}").downtime_round_trip_ms > 2000


class TestLocalDisk:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def vm(cls, site):
        with site.libvirt_vm(with_disk=True):
            yield

    def test_a_disk_in_tls(self, stage):
        record = stage.audit(stage.migrate(WITH_DISK), disk=True)
        assert protocols(record.streams) == {"TLS", "NBD"}
        assert (record.disk_verified, record.storage_in_clear) == (True, False)

    def test_a_disk_whose_mirror_was_running_in_the_clear(self, stage):
        there = stage.destination
        there.run(["truncate", "-s", "64M", "/run/mirror.img"])
        stage.serve(there, 10809, "qemu-nbd -b 0.0.0.0 -f raw /run/mirror.img")
        server = f'<source protocol="nbd"><host name="{there.address}" port="10809"/></source>'
        mirror = f'<disk type="network"><driver type="raw"/>{server}</disk>'
        start = f"virsh blockcopy {VM} vdb --xml /dev/fd/0 --reuse-external --synchronous-writes"
        stage.source.feed([*start.split(), "--wait"], mirror)
        flushed = in_vm("cp /var/tmp/secmig-*/markers /var/tmp/copy; sync; rm /var/tmp/copy")
        ending = f"{flushed}; virsh blockjob {VM} vdb --abort; {stage.migrate(WITH_DISK)}"
        record = stage.audit(ending, disk=True)
        assert [each.port for each in record.streams if each.earlier_markers] == [10809]

    def test_a_disk_copied_to_a_storage_server(self, stage):
        stage.sink(stage.third, 7000)
        backup = f"socat -u OPEN:{DISK} TCP:{stage.third.name}:7000"
        stage.audit(f"{backup}; {stage.migrate(WITH_DISK)}", disk=True)

    def test_a_changed_file_on_the_disk(self, stage):
        change = in_vm(CHANGE.format("/var/tmp"))
        record = stage.audit(f"{stage.migrate(WITH_DISK)}; {change}", disk=True)
        assert (record.memory_verified, record.disk_verified) == (True, False)


class TestSharedDisk:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def vm(cls, site):
        storage = site.hosts["node3"]
        storage.run(["mke2fs", "-qF", "-t", "ext4", "-O", "^has_journal", "/run/shared.img", "64M"])
        serve = "qemu-nbd -b 0.0.0.0 --persistent --shared=4 -f raw /run/shared.img"
        site.here = "node1"
        with storage.listening(serve.split(), 10809), site.libvirt_vm(disk_server=storage.address):
            yield

    def test_plain_shared_storage(self, stage):
        record = stage.audit(stage.migrate())
        assert (record.storage_in_clear, record.disk_verified) == (True, True)
        assert [each.port for each in record.other_traffic if each.earlier_markers] == [10809]

    def test_plain_shared_storage_with_disk(self, stage):
        assert stage.audit(stage.migrate(), disk=True).storage_in_clear


@contextmanager
def on_its_own_network(site, kind, request, monkeypatch):
    """The VM joins a bridge that has no card, and the client reaches it by routing or by VXLAN."""
    site.here, hosts = "node1", [site.client, *site.hosts.values()]
    for host in hosts:
        role = "client" if host is site.client else "host"
        others = [each.address for each in hosts if each is not host]
        host.run(script(FILES / "guest-network.sh", f"{kind}-{role}", VM_ADDRESS, *others))
    try:
        with (
            site.libvirt_vm(bridge="br1"),
            Stage(site, request.node.name.removeprefix("test_"), monkeypatch) as stage,
        ):
            yield stage
    finally:
        for host in hosts:
            host.run(script(FILES / "guest-network.sh", "none", VM_ADDRESS))


def test_a_routed_network(site, request, monkeypatch):
    with on_its_own_network(site, "routed", request, monkeypatch) as stage:
        # The source goes on forwarding the VM's packets after the VM has left it.
        reroute = f"ip route replace {VM_ADDRESS} via {stage.destination.address}"
        assert stage.audit(f"{stage.migrate()} && {reroute}").arrived


def test_an_overlay_network(site, request, monkeypatch):
    with on_its_own_network(site, "overlay", request, monkeypatch) as stage:
        assert stage.audit(stage.migrate()).arrived
