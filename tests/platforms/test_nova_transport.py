"""How the transport of Nova's control connection is judged, given what oslo.config answered."""

import pytest

from secmig.audit.check import wording
from secmig.platforms.libvirt.settings import ControlPort
from secmig.platforms.nova.settings import NovaOptions, _note_migration
from secmig.platforms.reading.settings import HostSettings


@pytest.mark.parametrize(
    ("scheme", "uri", "found"),
    [
        ("tls", None, {}),
        ("ssh", None, {"control-channel": "warn", "peers-trusted": "warn"}),
        ("TCP", None, {"control-channel": "fail"}),
        ("tls", "qemu+ext://%s/system", {"control-channel": "unknown", "peers-trusted": "unknown"}),
        (None, "qemu://%s/system?NO_VERIFY=1", {"peer-verified": "fail"}),
        (None, "qemu+tls://%s/system?pkipath=/etc/nova/pki", {"peers-trusted": "unknown"}),
    ],
)
def test_only_a_transport_that_was_read_passes(scheme, uri, found):
    answers = {"scheme": scheme, "uri": uri, "inbound_addr": None}
    answers |= {"tunnelled": False, "with_native_tls": True}
    named = {f"live_migration_{name}": value for name, value in answers.items()}
    origins = dict.fromkeys(named, "/etc/nova/nova.conf")
    options = NovaOptions(**named, origins=origins, host="node1", files=[], folders=[])
    _note_migration(settings := HostSettings(), options, {ControlPort.TLS})
    findings = map(wording.finding, settings.observations)
    assert {seen.rule: seen.status for seen in findings if seen.status != "pass"} == found
