"""How the check judges the settings that a platform's reader returned."""

import pytest

from secmig.audit.check import wording
from secmig.audit.check.observations import CheckedHost
from secmig.audit.check.platforms import JUDGES
from secmig.platforms.libvirt.settings import ControlPort, LibvirtSettings
from secmig.platforms.nova.settings import NovaOptions, NovaSettings
from secmig.platforms.proxmox.settings import ProxmoxSettings
from secmig.platforms.table import READERS
from secmig.platforms.xen import XenSettings

OPEN = {"control-channel": "fail", "encryption-required": "fail"}


def port(transport, *mechanisms):
    return ControlPort("libvirtd", "/etc/libvirt/libvirtd.conf", transport, list(mechanisms))


def statuses(platform, settings):
    JUDGES[platform](host := CheckedHost(settings, platform), settings)
    return [(seen.rule, seen.status) for seen in map(wording.finding, host.observations)]


def faults(platform, settings):
    return {rule: status for rule, status in statuses(platform, settings) if status != "pass"}


@pytest.mark.parametrize("platform", [name for name, _ in READERS])
def test_settings_that_were_not_read_pass_nothing(platform):
    kinds = {"libvirt": LibvirtSettings, "nova": NovaSettings}
    kinds |= {"proxmox": ProxmoxSettings, "xen": XenSettings}
    assert statuses(platform, kinds[platform]()) == []


@pytest.mark.parametrize(
    ("ports", "listening", "found"),
    [
        ([], {}, {}),
        ([], {"tls": "16514"}, {"control-channel": "unknown"}),
        ([port("tls", "certificate")], {"tls": "16514"}, {}),
        ([port("tls", "certificate")], {"tcp": "16509"}, {"control-channel": "unknown"}),
        ([port("tls", "sasl")], {}, {}),
        ([port("tls", "polkit")], {}, {"control-channel": "fail", "peer-verified": "fail"}),
        ([port("tcp", "gssapi")], {"tcp": "16509"}, {}),
        ([port("tcp", "gssapi", "digest-md5")], {"tcp": "16509"}, OPEN),
        ([port("tcp", "none")], None, OPEN),
    ],
)
def test_a_control_port_passes_only_if_it_encrypts_and_authenticates(ports, listening, found):
    assert faults("libvirt", LibvirtSettings(ports=ports, listening=listening)) == found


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
    settings = NovaSettings(ports=[port("tls", "certificate")], listening={}, options=options)
    assert faults("nova", settings) == found
