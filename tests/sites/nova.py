"""A real Nova in namespaces: a controller and two compute nodes, with no route out."""

import re
import secrets
import shlex
import time
from contextlib import contextmanager

from secmig.hosts.templates import render, script
from tests.sites import images
from tests.sites.nova_root import NOVA_ROOT
from tests.sites.site import UNLIMITED, VM, Site, open_lab

FILES = images.FILES / "nova"
#: Nova knows the nodes by names that their certificates lack, and that lead to another network.
SERVICE_HOSTS = {"node1": "compute1", "node2": "compute2"}
ADDRESSES = {"node1": "198.19.1.1", "node2": "198.19.1.2"}
#: The test waits this long for anything, so that a busy machine does not fail it.
PATIENCE_S = 300
COMPUTE_LOG = "/var/log/nova/nova-compute.log"
_OUT_OF_SERVICE = """
select host from nova.services where disabled union
select name from placement.traits join placement.resource_provider_traits on trait_id = id
where name = 'COMPUTE_STATUS_DISABLED'"""


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return value


def _install(host, path, content, mode="644"):
    host.feed(["install", "-D", "-m", mode, "/dev/fd/0", path], content)


class NovaSite(Site):
    def __init__(self, hosts, controller, client, folder):
        super().__init__(hosts, client, folder)
        self.controller, self._password = controller, secrets.token_hex(8)
        self.client_command = controller.wrap(["env", "OS_CLOUD=site", "openstack"])
        #: The seconds that each migration took, from its request.
        self.migrations = []

    def openstack(self, *words):
        return self.controller.run(["env", "OS_CLOUD=site", "openstack", *words], PATIENCE_S)

    def query(self, statement):
        """Asks the database, which answers in a hundredth of the client's time."""
        return self.controller.run(["mariadb", "-Nse", statement]).split()

    def start(self, stack):
        self._start_controller(stack)
        for name, host in self.hosts.items():
            _install(host, "/usr/bin/systemctl", (FILES / "systemctl.sh").read_text(), "755")
            _install(
                host, "/etc/nova/nova.conf", self._fill("openstack.conf", host, "nova-compute")
            )
            host.run(["ip", "address", "add", f"{ADDRESSES[name]}/24", "dev", "br0"])
            stack.enter_context(host.listening(script(images.FILES / "lab-host.sh"), 22))
            self.run(name, *script(FILES / "node.sh", host.folder / "disks")).check_returncode()
        for name in self.hosts:
            self.run(name, "systemctl", "restart", "*nova-compute.service").check_returncode()
        self.controller.run(["nova-manage", "cell_v2", "discover_hosts", "--strict"], PATIENCE_S)

    def _fill(self, template, host, service=None):
        values = {"controller": self.controller.address, "password": self._password}
        own = {"service": service, "address": host.address, "folder": host.folder}
        return render(FILES / template, **values, **own)

    def _start_controller(self, stack):
        host = self.controller
        for service in ("keystone", "placement", "glance", "nova"):
            settings = self._fill("openstack.conf", host, service)
            _install(host, f"/etc/{service}/{service}.conf", settings)
        _install(host, "/etc/openstack/clouds.yaml", self._fill("clouds.yaml", host))
        _install(host, "/etc/glance/paste.ini", (FILES / "glance-paste.ini").read_text())
        _install(host, "/etc/neutron/neutron.py", (FILES / "neutron.py").read_text())
        services = script(FILES / "controller.sh", host.address, self._password)
        stack.enter_context(host.spawn(services)).expect("^ready$", 3 * PATIENCE_S)

    def upload_image(self):
        """Adds an image that is named as the VM is, and two flavors."""
        folder = self.controller.stage(images.VM)

        def upload(name, file, disk_format, *options):
            formats = ["--disk-format", disk_format, "--container-format", "bare"]
            words = [*formats, "--file", folder / file, *options, "-f", "value", "-c", "id", name]
            return self.openstack("image", "create", *words).split()[-1]

        properties = {
            "kernel_id": upload("kernel", "vmlinuz", "raw"),
            "ramdisk_id": upload("ramdisk", "initrd", "raw"),
            "os_command_line": "console=ttyS0 root_disk=/dev/vda drivers=virtio_blk "
            f"nic=virtio_net {self.kernel_arguments(VM)}",
        }
        upload(VM, "disk.img", "raw", *(f"--property={k}={v}" for k, v in properties.items()))
        for flavor, size_gib in (("read-only", 0), ("with-disk", 1)):
            sizes = "--ram=512", "--disk=4", f"--ephemeral={size_gib}"
            self.openstack("flavor", "create", *sizes, flavor)

    def create_server(self, flavor="read-only"):
        """The guest never writes to its root disk. A second disk becomes its /var/tmp."""
        place = ["--host", SERVICE_HOSTS[self.here], "--no-network"]
        create = ["server", "create", "--flavor", flavor, "--image", VM, *place, "--wait", VM]
        self.openstack("--os-compute-api-version", "2.74", *create)
        self._connect_server()

    def _connect_server(self):
        """Gives the server the network card that it would have from a real Neutron."""
        host = self.hosts[self.here]
        (domain,) = host.run(["virsh", "list", "--name"]).split()
        console = "/var/lib/nova/instances/*/console.log"
        wait_until(lambda: '"eth0"' in host.read(console), "the server to look for its card")
        attach = ["virsh", "attach-device", domain, "/dev/fd/0", "--live", "--config"]
        host.feed(attach, (FILES / "card.xml").read_text())
        self._await_vm()

    def await_service(self):
        """Nova takes a node out of service from noticing libvirt's restart until it reconnects."""

        def connected(name):
            started = self.hosts[name].run(["date", "-r", "/run/libvirtd.pid", "+%F %T.%3N"])
            times = re.findall(r"^(\S+ \S+) .* Connection event '1'", self.log(name), re.M)
            return times[-1] > started

        wait_until(lambda: all(map(connected, self.hosts)), "nova-compute to reach libvirt")
        wait_until(lambda: not self.query(_OUT_OF_SERVICE), "both nodes to be in service")

    @contextmanager
    def migrating(self):
        """Yields the manual's command for a move to the other node, and sees that it completes."""
        self.await_service()
        started = time.monotonic()
        (earlier,) = self.query("select coalesce(max(id), 0) from nova.migrations")
        yield shlex.split(
            "--os-compute-api-version 2.30 server migrate --live-migration "
            f"--host {SERVICE_HOSTS[self.there]} --wait {VM}"
        )
        # The client exits 0 after a rollback too, and may return before the clean-up has ended.
        ended = (
            f"select status from nova.migrations where id > {earlier} "
            "and status in ('completed', 'error', 'failed', 'cancelled')"
        )
        assert wait_until(lambda: self.query(ended), "the migration to end") == ["completed"]
        self.migrations.append(time.monotonic() - started)
        self.moved()

    def migrate(self):
        with self.migrating() as words:
            self.openstack(*(word for word in words if word != "--wait"))
        assert self.hosts[self.here].run(["virsh", "list", "--state-running", "--name"]).split()
        self.run(VM, "true").check_returncode()

    def log(self, name):
        return self.hosts[name].read(COMPUTE_LOG)

    def log_tails(self):
        hosts = self.controller, *self.hosts.values()
        return "\n".join(host.run(script(FILES / "log-tails.sh")) for host in hosts)

    @contextmanager
    def explaining(self):
        """Adds the end of each log to a failure."""
        try:
            yield
        except Exception as error:
            error.add_note(f"{getattr(error, 'stderr', '')}\n{self.log_tails()}")
            raise


@contextmanager
def unstarted_nova():
    """Yields the site, and the stack that will end its services."""
    with open_lab() as (lab, client, stack, scratch):
        names = SERVICE_HOSTS | {"controller": "controller"}
        *nodes, controller = hosts = [lab.add(name, UNLIMITED, root=NOVA_ROOT) for name in names]
        for host in hosts:
            host.run(["hostname", names[host.name]])
            host.run(["sed", "-i", "s/^hosts:.*/hosts: files/", "/etc/nsswitch.conf"])
        controller.feed(["tee", "/etc/hosts"], "127.0.0.1 localhost controller\n")
        yield NovaSite(nodes, controller, client, scratch), stack
