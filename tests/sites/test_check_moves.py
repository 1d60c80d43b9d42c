"""What libvirt 9.0 and 11 do with a migration, for each fault that `secmig check` must find."""

import pytest

from tests.sites import images
from tests.sites.fleet import PKI, QEMU_CONF, sound_fleet
from tests.sites.planted import HOST, PLANTED

pytestmark = pytest.mark.lab

VM = "bare"
ROOTS = [
    pytest.param(images.DEBIAN_12_ROOT, id="9.0", marks=pytest.mark.site),
    pytest.param(images.HOST_ROOT, id="11", marks=pytest.mark.full),
]


@pytest.fixture(scope="module", params=ROOTS)
def sound(request, tmp_path_factory):
    with sound_fleet(tmp_path_factory.mktemp("checks"), root=request.param) as made:
        yield made


@pytest.fixture
def fleet(sound):
    yield sound
    sound.restore()


def arrives(fleet, way):
    """Asks the destination, since a source with little to send can miss a refusal."""
    site, address = fleet.site, fleet.addresses[HOST]
    options = ["--migrateuri", f"tcp://{address}", "--tls", "--tls-destination", address]
    if way == "plain":
        options = options[:2]
        fleet.configure("node1", "migrate_tls_force = 0")
        fleet.restart("node1")
    if way == "stranger":
        fleet.sh("node1", f"rm {PKI}/client-*")
    site.hosts["node1"].feed(
        ["virsh", "create", "/dev/fd/0"], (images.FILES / "bare.xml").read_text()
    )
    try:
        site.run("node1", "virsh", "migrate", "--live", *options, VM, f"qemu+ssh://{HOST}/system")
        return site.run(HOST, "virsh", "domstate", VM).stdout.strip() == "running"
    finally:
        for name in site.hosts:
            site.run(name, "virsh", "destroy", VM)


@pytest.mark.parametrize("name", PLANTED)
def test_the_check_foretells_the_migration(fleet, name):
    planted = PLANTED[name]
    planted.plant(fleet)
    outcome = fleet.check()
    assert outcome.faults(HOST) == planted.found
    assert outcome.status == ("fail" in planted.found.values())
    assert all(outcome.finding(HOST, rule)["fix"] for rule in planted.found)
    assert {way: arrives(fleet, way) for way in planted.arrives} == planted.arrives


def test_qemus_own_account_must_be_able_to_read_its_key(fleet):
    fleet.sh(HOST, f"sed -i -E '/^(user|group) =/d' {QEMU_CONF}; chown root {PKI}/*")
    fleet.restart(HOST)
    assert (fleet.check().faults(HOST), arrives(fleet, "tls")) == (
        {"certificate-valid": "fail"},
        False,
    )
    fleet.sh(HOST, f"chown libvirt-qemu {PKI}/*-key.pem")
    assert (fleet.check().faults(HOST), arrives(fleet, "tls")) == ({}, True)
