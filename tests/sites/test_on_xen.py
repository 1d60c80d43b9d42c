"""`secmig audit` of `xl migrate`."""

import pytest

from secmig.hosts.profiles import Virtualization
from tests.sites.site import VM, on_nested_hosts

pytestmark = pytest.mark.site


def test_xl_migrates_through_ssh(tmp_path):
    with on_nested_hosts(Virtualization.XEN) as site:
        site.start_xen_vm()
        command = [*site.on(site.here), "xl", "migrate", "-e", VM, site.there]
        status, found = site.audit(command, tmp_path)
    assert (status, found["verdict"], found["memory_verified"]) == (0, "encrypted", True), found[
        "reason"
    ]
    assert max(found["streams"], key=lambda stream: stream["bytes"])["protocol"] == "SSH"
