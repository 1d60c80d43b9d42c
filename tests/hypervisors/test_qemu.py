"""QEMU's two drivers, against the real programs."""

import pytest

from secmig.hosts import profiles
from secmig.hosts.images.roots import debian_root
from secmig.hosts.profiles import Virtualization
from secmig.hypervisors.libvirt.move import LibvirtMove
from secmig.hypervisors.qemu import cpu_models, options
from secmig.hypervisors.qemu.gaps import OWN_VERSION
from secmig.study.rig import open_rig
from support.lab import around, run_one, small_plan

pytestmark = pytest.mark.lab


@pytest.mark.full
@pytest.mark.parametrize(
    "levels",
    [
        {"tunnel": "ssh:aes128-gcm", "channels": 2},
        {"tunnel": "tls:aes128-gcm", "channels": 2, "compression": "zstd"},
        {"compression": "xbzrle", "auto_converge": True},
        {"tunnel": "ssh:aes128-gcm", "mode": "postcopy", "postcopy_preempt": True},
    ],
    ids=str,
)
def test_a_tuned_migration_arrives_whole(migrate, levels):
    row = migrate(**levels)
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)


@pytest.mark.full
def test_zstd_sends_less_and_zlib_at_level_0_does_not(migrate):
    whole = 0.8 * migrate().bytes_sent
    stored = migrate(compression="zlib-0", tunnel="tls:default", driver="libvirt")
    assert (stored.outcome, stored.reason, stored.memory_verified) == ("completed", None, True)
    assert migrate(compression="zstd").bytes_sent < whole < stored.bytes_sent


@pytest.mark.full
def test_a_page_that_overflows_xbzrle_counts_once(migrate):
    busy = {"link": "300Mbit", "downtime_limit": "1ms", "working_set": "4MiB"}
    row = migrate({"patience": "2s"}, compression="xbzrle", **busy)
    assert row.rounds > 5
    # Counting them twice gives over 1.5. A few of the system's pages do encode, to almost nothing.
    assert (row.pages_sent - row.zero_pages) * 4096 < 1.25 * row.bytes_sent


def test_the_planner_knows_the_labs_qemu(rig):
    host = rig.fleet.host("fast", Virtualization.PLAIN)
    assert cpu_models.on(host) == cpu_models.on_own_hosts()
    assert cpu_models.flags_on(host) == cpu_models.own_flags()
    assert host.provenance().versions["qemu"].startswith("{}.{}.".format(*OWN_VERSION))


@pytest.mark.full
def test_the_last_round_holds_what_multifd_channels_sent(migrate):
    """The writer leaves its whole working set for that round, however busy this machine is."""
    row = migrate(channels=2, working_set="16MiB", link="100Mbit", downtime_limit="2s")
    link_could_carry = row.downtime_reported_ms / 1000 * 100e6 / 8
    last_round_bytes = row.series.rounds[-1].remaining_bytes
    assert 0.6 * row.working_set_bytes < last_round_bytes < 1.2 * link_could_carry


@pytest.fixture
def unknown_qemu(monkeypatch):
    """As on the user's hosts, where `plan` cannot know what QEMU has."""
    monkeypatch.setattr(options.QemuBased, "own_host_refusal", lambda *arguments: None)


def test_a_cpu_model_that_a_hosts_qemu_lacks_is_unsupported(migrate, unknown_qemu):
    row = migrate(cpu_model="Skylake")
    assert row.outcome == "unsupported"
    assert "Skylake-Client" in row.reason


@pytest.mark.full
def test_what_qemu_refuses_is_unsupported_in_its_own_words(migrate, unknown_qemu):
    row = migrate(mode="postcopy", channels=2)
    assert row.outcome == "unsupported"
    assert "not yet compatible with multifd" in row.reason


@pytest.mark.full
@pytest.mark.parametrize(
    ("tunnel", "mode"),
    [
        *(
            (tunnel, mode)
            for tunnel in ("none", "ssh:aes128-gcm", "stunnel:aes256-gcm", "tls:default")
            for mode in ("precopy", "postcopy")
        ),
    ],
)
def test_libvirt_moves_a_transient_domain(migrate, tunnel, mode):
    # On a busy machine, a short migration can end before libvirt has taken the request to switch.
    link = "200Mbit" if mode == "postcopy" else "500Mbit"
    row = migrate(driver="libvirt", tunnel=tunnel, mode=mode, link=link)
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
    assert (row.cipher_seen is None) == (tunnel == "none")
    assert row.bytes_sent > row.fill_bytes
    assert row.postcopy_switched is (True if mode == "postcopy" else None)


def test_a_guest_arrives_whole_through_libvirts_own_tunnel(migrate):
    row = migrate(driver="libvirt", tunnel="libvirt:default")
    assert (row.outcome, row.memory_verified, row.cipher_seen) == ("completed", True, "aes256-gcm")
    assert min(row.source_tunnel_cpu_s, row.destination_tunnel_cpu_s) > 0.02


@pytest.mark.full
@pytest.mark.parametrize("tunnel", ["tls:default", "libvirt:default"])
def test_libvirts_own_encryption_passes_its_audit(migrate, tunnel):
    row = migrate({"audit": True}, driver="libvirt", tunnel=tunnel)
    assert (row.outcome, row.plaintext_seen, row.stranger_refused) == ("completed", False, True)


@pytest.mark.full
def test_libvirt_preempts_in_postcopy_as_its_records_say(migrate, monkeypatch):
    threads = set()

    def look(move, wait_s):
        threads.update(move._arrival.host.read("/proc/[0-9]*/task/*/comm").split())

    around(monkeypatch, LibvirtMove, "poll", after=look)
    row = migrate(driver="libvirt", mode="postcopy", link="300Mbit")
    assert (row.outcome, row.postcopy_preempt) == ("completed", True)
    assert "mig/dst/preempt" in threads


@pytest.mark.full
def test_libvirt_moves_guests_together(migrate):
    row = migrate(driver="libvirt", concurrent=2, tunnel="relay", channels=2)
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)


@pytest.mark.full
def test_libvirt_cancels_what_does_not_converge(migrate):
    row = migrate({"patience": "0s"}, driver="libvirt", link="300Mbit", downtime_limit="1ms")
    assert row.outcome == "not-converged", row.reason


@pytest.mark.full
def test_qmp_drives_debian_12s_qemu(monkeypatch, unknown_qemu):
    packages = "qemu-system-x86 iproute2 tini socat mount"
    root = debian_root("bookworm-root", packages, "bookworm")
    monkeypatch.setattr(profiles, "host_root", lambda suite, packages: root)
    with open_rig(small_plan().study) as rig:
        for levels in (
            {"tunnel": "tls:aes256-gcm"},
            {"tunnel": "none", "mode": "postcopy"},
            {"tunnel": "relay", "mode": "postcopy", "fault": "cut", "link": "400Mbit"},
        ):
            row = run_one(rig, small_plan(**levels))
            assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
        for levels in (
            {"compression": "zstd"},
            {"channels": 2, "compression": "xbzrle"},
            {"channels": 2, "mode": "postcopy"},
            {"channels": 2, "tunnel": "relay"},
        ):
            row = run_one(rig, small_plan(**levels))
            assert (row.outcome, row.reason[:8]) == ("unsupported", "QEMU 7.2")
        assert {host.provenance().versions["qemu"][:3] for host in rig.fleet.used} == {"7.2"}
        old = rig.fleet.host("fast", Virtualization.PLAIN)
        assert "Skylake-Client" in cpu_models.on(old)

        monkeypatch.undo()
        upgrade = run_one(rig, small_plan(route="fast->local"))
        assert (upgrade.outcome, upgrade.reason) == ("completed", None)
        assert {host.provenance().versions["qemu"][:3] for host in rig.fleet.used} == {"7.2", "10."}
