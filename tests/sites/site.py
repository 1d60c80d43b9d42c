"""Two hosts and a VM, which an operator reaches by name through one SSH configuration."""

import json
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

from secmig.hosts.lab.lab import NETWORK, Lab
from secmig.hosts.nested import NestedHost
from secmig.hosts.profiles import LabProfile, NestedProfile, Virtualization
from secmig.hosts.scratch import scratch_folder
from secmig.hosts.ssh_keys import new_key_pair
from secmig.hosts.templates import render, script
from secmig.study.images import PROGRAMS
from secmig.tunnels import certificates
from tests.sites import images
from tests.sites.images import FILES

SECMIG = str(Path(sys.executable).with_name("secmig"))
NAMES = ("node1", "node2")
VM, VM_ADDRESS = "canary", f"{NETWORK}.210"
DISK = "/var/lib/libvirt/images/data.img"
TLS = ["--tls", "--tls-destination", certificates.SERVER_NAME]
# Every key is made for this site, and reaches it only through a private namespace.
_TRUSTING = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n"
UNLIMITED = LabProfile(cpu_pct=None)


class Site:
    def __init__(self, hosts, client, folder):
        self.hosts, self.config = {host.name: host for host in hosts}, folder / "ssh_config"
        self.client = client
        self._key, self._slow = new_key_pair(), hosts[0].time_scale
        (folder / "key").touch(0o600)
        (folder / "key").write_text(self._key.private)
        addresses = {name: host.address for name, host in self.hosts.items()} | {VM: VM_ADDRESS}
        entries = [f"IdentityFile {folder}/key\nIdentityAgent none\nUser root\n{_TRUSTING}"]
        for name, address in addresses.items():
            proxy = client.wrap(["socat", "-", f"TCP4:{address}:22,nodelay,connect-timeout=5"])
            entries.append(f"Host {name}\n  ProxyCommand {shlex.join(map(str, proxy))}\n")
        self.config.write_text("".join(entries))
        names = "".join(
            f"{host.address} {name} {host.run(['uname', '-n'])}\n"
            for name, host in self.hosts.items()
        )
        for host in hosts:
            self.authorize(host)
            host.feed(["tee", "/etc/hosts"], f"127.0.0.1 localhost\n{names}")
        self.here, self.there, *_ = self.hosts

    def authorize(self, host, user="root"):
        home = PurePosixPath("/root" if user == "root" else f"/home/{user}", ".ssh")
        host.run(["mkdir", "-p", home])
        host.write(home / "id_ecdsa", self._key.private)
        host.write(home / "config", _TRUSTING)
        host.feed(["tee", "-a", home / "authorized_keys"], f"\n{self._key.public}\n")
        host.run(["chown", "-R", user, home])

    def add_user(self, host, user):
        host.run(["useradd", "--create-home", "--password", "*", "--groups", "libvirt", user])
        host.run(["chmod", "1777", "/var/tmp"])
        self.authorize(host, user)

    def on(self, name):
        return ["ssh", "-F", str(self.config), name]

    def run(self, name, *command):
        words = [*self.on(name), shlex.join(command)]
        return subprocess.run(words, capture_output=True, text=True, timeout=120 * self._slow)

    def install_certificates(self):
        authority, folder = certificates.Authority(), PurePosixPath("/etc/pki/qemu")
        for host in self.hosts.values():
            host.run(["mkdir", "-p", folder])
            for name, content in (authority.files("server") | authority.files("client")).items():
                host.write(folder / name, content)
            host.run(["chown", "-R", "libvirt-qemu", folder])

    @contextmanager
    def libvirt_vm(self, with_disk=False, memory_mib=192, bridge="br0", disk_server=None):
        """With `disk_server`, the disk is served over NBD from that address."""
        for host in self.hosts.values() if with_disk else ():
            host.run(["mke2fs", "-qF", "-t", "ext4", "-O", "^has_journal", DISK, "64M"])
        disk = {"disk": with_disk and DISK, "disk_server": disk_server}
        self.create(VM, memory_mib=memory_mib, bridge=bridge, **disk)
        try:
            self._await_vm()
            yield self
        finally:
            for name in self.hosts:
                self.run(name, "virsh", "destroy", VM)

    def create(self, name, **details):
        host = self.hosts[self.here]
        usual = {"memory_mib": 192, "bridge": "br0", "disk": None, "disk_server": None}
        usual["type"] = "kvm" if host.emulated else "qemu"
        host.write(host.folder / f"{name}.xml", self._describe("domain.xml", name, usual | details))
        host.run(["virsh", "create", host.folder / f"{name}.xml"], 120 * self._slow)

    def host_of(self, domain):
        running = {name: host.run(["virsh", "list", "--name"]) for name, host in self.hosts.items()}
        (name,) = (name for name in running if domain in running[name].split())
        return name

    def start_xen_vm(self):
        host = self.hosts[self.here]
        host.write(host.folder / "vm.cfg", self._describe("domain.cfg", VM, {"memory_mib": 192}))
        host.run(["xl", "create", "-e", host.folder / "vm.cfg"], 120 * self._slow)
        self._await_vm()

    def virsh_migrate(self, *options):
        """The operator's command, for wherever the VM now is."""
        if self._slow > 1:
            # An emulated host sends too slowly for the usual downtime limit.
            self.run(self.here, "virsh", "migrate-setmaxdowntime", VM, "3000").check_returncode()
            options = (*options, "--timeout", "90", "--timeout-suspend")
        migrate = ["virsh", "migrate", "--live", *options, VM, f"qemu+ssh://{self.there}/system"]
        return [*self.on(self.here), shlex.join(migrate)]

    def audit(self, command, out, *options, moves=True, user=None):
        """The exit status and the JSON of `secmig audit`."""
        source, destination = (
            f"{user}@{name}" if user else name for name in (self.here, self.there)
        )
        ends = ["--vm", VM, "--from", source, "--to", destination, "--ssh-config", self.config]
        words = [SECMIG, "audit", *ends, "--out", out, "--json", *options, "--", *command]
        done = subprocess.run(words, capture_output=True, text=True, timeout=300 * self._slow)
        assert done.stdout, done.stderr
        if moves:
            self.moved()
        return done.returncode, json.loads(done.stdout)

    def moved(self):
        self.here, self.there = self.there, self.here

    def kernel_arguments(self, name):
        address = VM_ADDRESS if name == VM else f"{NETWORK}.211"
        arguments = "loglevel=3 cryptomgr.notests no_timer_check mitigations=off tsc=reliable"
        return f"{arguments} address={address}/24 key={self._key.public.split()[1]}"

    def _describe(self, template, name, details):
        image, arguments = self.hosts[self.here].stage(images.VM), self.kernel_arguments(name)
        return render(FILES / template, name=name, image=image, arguments=arguments, **details)

    def _await_vm(self):
        deadline = time.monotonic() + 90 * self._slow
        while (attempt := self.run(VM, "true")).returncode:
            assert time.monotonic() < deadline, f"the VM did not boot: {attempt.stderr}"
            time.sleep(0.5)


class _StockHost(NestedHost):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.image = images.HOST


@contextmanager
def open_lab():
    with scratch_folder() as scratch, ExitStack() as stack:
        lab = Lab(stack, scratch, PROGRAMS)
        yield lab, lab.add("client", UNLIMITED), stack, scratch


@contextmanager
def on_lab_hosts(names=NAMES, root=images.HOST_ROOT):
    """libvirt and sshd in namespaces."""
    with open_lab() as (lab, client, stack, scratch):
        hosts = [lab.add(name, UNLIMITED, root=root) for name in names]
        for host in hosts:
            stack.enter_context(host.listening(script(FILES / "lab-host.sh"), 22))
        site = Site(hosts, client, scratch)
        site.install_certificates()
        yield site


@contextmanager
def without_hypervisor():
    """Two lab hosts with sshd."""
    with open_lab() as (lab, client, stack, scratch):
        hosts = [lab.add(name, UNLIMITED, root=images.HOST_ROOT) for name in NAMES]
        for host in hosts:
            stack.enter_context(host.listening(script(FILES / "plain-host.sh"), 22))
        yield Site(hosts, client, scratch)


@contextmanager
def on_nested_hosts(platform, with_certificates=True, names=NAMES):
    """Stock Debian with systemd, AppArmor and libvirt; or two Xen dom0s."""
    kind = NestedHost if platform is Virtualization.XEN else _StockHost
    with open_lab() as (lab, client, stack, scratch):
        outers = [lab.add(f"the machine under {name}", UNLIMITED) for name in names]
        hosts = [
            kind(name, PROGRAMS, NestedProfile(), outer, emulated=True)
            for name, outer in zip(names, outers, strict=True)
        ]
        for host in hosts:
            stack.enter_context(host.running(platform, scratch))
        site = Site(hosts, client, scratch)
        if platform is Virtualization.XEN:
            for host in hosts:
                listen = [f"-oListenAddress={host.address}", "-oPerSourcePenalties=no"]
                sshd = ["/usr/sbin/sshd", "-De", "-h", "/run/keys/host_key", *listen]
                stack.enter_context(host.spawn(sshd)).expect("Server listening", 120)
        elif with_certificates:
            site.install_certificates()
        yield site
