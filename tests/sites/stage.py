"""Stages one audit on three libvirt hosts, starting from wherever the VM now is.

With SECMIG_KEEP_OBSERVATIONS=1, each observation replaces its fixture in tests/fixtures.
"""

import os
import shlex
from contextlib import ExitStack

from secmig.audit import auditor
from secmig.audit.move import Waits
from secmig.audit.verdict import judge
from secmig.records.policy import Policy
from tests.audit.cases import AS_JSON, CASES, OBSERVATIONS, outcome
from tests.sites.site import TLS, VM, VM_ADDRESS

THREE = ("node1", "node2", "node3")
OTHER = "other"
IN_TLS = " ".join(TLS)
#: The stream goes to a forwarded port on the source, and arrives on the destination's loopback.
FORWARDED = "--migrateuri tcp://127.0.0.1:49200 --listen-address 127.0.0.1"
CERTIFICATE = "cert=/etc/pki/qemu/server-cert.pem,key=/etc/pki/qemu/server-key.pem,verify=0"


def detached(script):
    return f"({script}) >/dev/null 2>&1 </dev/null &"


def in_vm(script):
    return f"ssh {VM_ADDRESS} {shlex.quote(script)}"


class Stage(ExitStack):
    def __init__(self, site, case, monkeypatch):
        super().__init__()
        self.site, self._case, self._monkeypatch = site, case, monkeypatch
        site.here = site.host_of(VM)
        site.there, third = (name for name in THREE if name != site.here)
        names = (site.here, site.there, third)
        self.source, self.destination, self.third = (site.hosts[name] for name in names)

    def migrate(self, options=IN_TLS, vm=VM, to=None):
        host = to or self.destination
        return f"virsh migrate --live {options} {vm} qemu+ssh://{host.name}/system"

    def copy(self):
        return f"head -c 48M /dev/urandom | ssh {self.destination.name} 'cat >/dev/null'"

    def bring_other_vm_to(self, host):
        if (now_on := self.site.hosts[self.site.host_of(OTHER)]) is not host:
            now_on.run(["sh", "-c", self.migrate("", OTHER, host)])

    def serve(self, host, port, script):
        self.enter_context(host.listening(["sh", "-c", f"exec {script}"], port))

    def sink(self, host, port, tls=False):
        listen = f"OPENSSL-LISTEN:{port},pf=ip4,{CERTIFICATE}" if tls else f"TCP4-LISTEN:{port}"
        self.serve(host, port, f"socat -u {listen},fork,reuseaddr OPEN:/dev/null")

    def beside(self, script):
        self.enter_context(self.source.spawn(["sh", "-c", script]))

    def audit(self, script, disk=False, interface=None, wait_s=2, words=()):
        """Runs the script on the source under the audit, and requires the case's verdict."""
        observations = []

        def keeping(observation, policy):
            observations.append(observation)
            return judge(observation, policy)

        self._monkeypatch.setattr(auditor, "judge", keeping)
        hosts = [self.source.name, self.destination.name]
        command = [*self.site.on(self.source.name), script, *words]
        waits = Waits(wait_s, 120)
        options = (disk, interface, self.site.config, waits, Policy.DEFAULT)
        with auditor.logged_in(auditor.AuditRequest(VM, hosts, command, *options)) as auditing:
            record = auditing.audit(*hosts)
        assert outcome(judge(*observations)) == CASES[self._case], record.model_dump_json(indent=1)
        if os.environ.get("SECMIG_KEEP_OBSERVATIONS"):
            text = AS_JSON.dump_json(*observations, exclude_defaults=True)
            (OBSERVATIONS / f"{self._case}.json").write_bytes(text + b"\n")
        return record
