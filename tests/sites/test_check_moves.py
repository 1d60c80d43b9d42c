"""What libvirt 9.0 and 11 do with a migration, for each fault that `secmig check` must find."""

import pytest

from tests.sites import images
from tests.sites.fleet import PKI, QEMU_CONF, sound_fleet
from tests.sites.layouts import Layout
from tests.sites.planted import HOST, PLANTED, UNTRUSTED

pytestmark = pytest.mark.lab

VM, DESCRIPTION = "bare", (images.FILES / "bare.xml").read_text()
ROOTS = [
    pytest.param(images.DEBIAN_12_ROOT, id="9.0", marks=pytest.mark.site),
    pytest.param(images.HOST_ROOT, id="11", marks=pytest.mark.full),
]


@pytest.fixture(scope="module", params=ROOTS)
def sound(request, tmp_path_factory):
    with sound_fleet(tmp_path_factory.mktemp("checks"), root=request.param) as made:
        yield made


def arrives(fleet, way, source="node1", destination=HOST):
    """Asks the destination, since a source with little to send can miss a refusal."""
    site, address = fleet.site, fleet.addresses[destination]
    options = ["--migrateuri", f"tcp://{address}", "--tls", "--tls-destination", address]
    if way == "plain":
        options = options[:2]
        fleet.configure(source, "migrate_tls_force = 0")
        fleet.restart(source)
    if way == "stranger":
        fleet.sh(source, f"rm {PKI}/client-*")
    site.hosts[source].feed(["virsh", "create", "/dev/fd/0"], DESCRIPTION)
    try:
        uri = f"qemu+ssh://{destination}/system"
        site.run(source, "virsh", "migrate", "--live", *options, VM, uri)
        return site.run(destination, "virsh", "domstate", VM).stdout.strip() == "running"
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
    assert (fleet.check().faults(HOST), arrives(fleet, "tls")) == (UNTRUSTED, False)
    fleet.sh(HOST, f"chown libvirt-qemu {PKI}/*-key.pem")
    assert (fleet.check().faults(HOST), arrives(fleet, "tls")) == ({}, True)


def test_a_vm_that_is_older_than_gnutlss_settings_is_found(fleet):
    fleet.site.hosts[HOST].feed(["virsh", "create", "/dev/fd/0"], DESCRIPTION)
    try:
        assert fleet.check().faults(HOST) == {}
        fleet.sh(HOST, "echo 'disabled-version = tls1.2' >>/etc/gnutls/config")
        assert fleet.check().finding(HOST, "settings-in-effect")["detail"].startswith(f"{VM} ")
    finally:
        fleet.site.run(HOST, "virsh", "destroy", VM)
    assert fleet.check().faults(HOST) == {}


def hold_to_migrations(fleet, layout):
    layout(fleet)
    faults = fleet.check().faults(HOST)
    assert "unknown" not in faults.values(), layout
    works = arrives(fleet, "tls") and arrives(fleet, "tls", HOST, "node1")
    assert ("fail" not in {faults.get(rule) for rule in UNTRUSTED}) == works, (layout, faults)


@pytest.mark.parametrize("seed", range(4))
def test_the_verdict_on_a_drawn_layout_is_what_migrations_do_both_ways(fleet, seed):
    hold_to_migrations(fleet, Layout.drawn(seed))


@pytest.mark.site
@pytest.mark.parametrize("seed", range(4, 60))
@pytest.mark.parametrize(
    "sound", [images.DEBIAN_12_ROOT, images.HOST_ROOT], ids=["9.0", "11"], indirect=True
)
def test_the_same_holds_for_many_more_layouts(fleet, seed):
    hold_to_migrations(fleet, Layout.drawn(seed))
