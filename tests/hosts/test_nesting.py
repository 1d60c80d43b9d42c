"""Which accelerator a nested host gets. Its boot is left out here; `make test-nested` has that."""

from contextlib import ExitStack, contextmanager

import pytest

from secmig.hosts import fleet
from secmig.hosts.nested import NestedHost
from secmig.hosts.profiles import NestedProfile, Virtualization
from secmig.hosts.scratch import scratch_folder
from secmig.records.errors import SecmigError

pytestmark = pytest.mark.lab


@pytest.mark.parametrize(
    ("accelerator", "hangs", "expected"),
    [
        (None, None, ["start kvm", "start kvm"]),
        (None, "host", ["start kvm", "end", "start tcg", "start tcg"]),
        (None, "guest", ["start kvm", "end", "start tcg", "start tcg"]),
        ("tcg", None, ["start tcg", "start tcg"]),
        ("kvm", "guest", ["start kvm", "start kvm"]),
    ],
)
def test_kvm_is_tried_once_and_tcg_stands_in(monkeypatch, accelerator, hangs, expected):
    events = []

    @contextmanager
    def running(host, virtualization, scratch):
        events.append("start tcg" if host.emulated else "start kvm")
        try:
            if hangs == "host" and not host.emulated:
                raise SecmigError("still silent")
            yield
        finally:
            events.append("end")

    def boot_guest(host, virtualization):
        if hangs == "guest":
            raise SecmigError("still silent")

    monkeypatch.setattr(fleet, "nesting_enabled", lambda: True)
    monkeypatch.setattr(NestedHost, "running", running)
    profiles = {"deep": NestedProfile(accelerator=accelerator)}
    with scratch_folder() as scratch, ExitStack() as stack:
        hosts = fleet.Fleet(stack, scratch, profiles, None, lambda: True, 0, boot_guest)
        pair = [hosts.host("deep", Virtualization.KVM, instance) for instance in (0, 1)]
        assert events == expected
        assert [host.emulated for host in pair] == [expected[-1] == "start tcg"] * 2
