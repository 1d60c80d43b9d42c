"""`secmig check` on two Xen dom0s, whose root accepts any host key."""

import pytest

from secmig.hosts.profiles import Virtualization
from tests.sites.fleet import LabFleet
from tests.sites.site import on_nested_hosts

pytestmark = pytest.mark.site


def test_xen_is_judged_by_roots_ssh(tmp_path):
    with on_nested_hosts(Virtualization.XEN) as site:
        outcome = LabFleet(site, tmp_path).check("--timeout", "1min")
    statuses = {each["rule"]: each["status"] for each in outcome.hosts["node1"]["findings"]}
    assert outcome.hosts["node1"]["platform"] == "xen"
    assert (statuses["encryption-required"], statuses["peer-verified"]) == ("pass", "fail")
    assert statuses["cipher-policy"] == "pass"
