"""IPsec, WireGuard and netem: what is refused, and what they do on nested hosts."""

import pytest

from secmig.hosts import link
from secmig.hosts.cpu import KernelTimes
from secmig.hosts.profiles import Virtualization
from secmig.hosts.route import Route
from secmig.migration.throughput.side_runs import GuestlessAudits, ZeroScans
from secmig.records.errors import SecmigError
from secmig.records.proofs import State, proofs
from secmig.tunnels import ipsec, plain
from secmig.tunnels.contract import CIPHERS, KeyRefusedError
from secmig.tunnels.table import tunnel
from support.lab import plan_of, run_one, small_plan, toml

nested = pytest.mark.nested
NESTED = {"route": "nested->nested"}
HOSTS = """[hosts]
a = { ssh = "a" }
b = { ssh = "b" }
old = { cpu = "unlimited", aes_ni = false }
"""


def transfer(audit=False, **levels):
    top = {"kind": "throughput", "repeats": 1, "audit": audit}
    return plan_of(toml({"size": "16MiB"} | levels, HOSTS, **top))


@pytest.fixture
def route(rig, monkeypatch):
    monkeypatch.setattr(ZeroScans, "bytes_per_s", lambda *_: None)
    monkeypatch.setattr(rig, "guestless_audits", GuestlessAudits())
    hosts = Route(*(rig.fleet.host("nested", Virtualization.KVM, end) for end in (0, 1)))
    link.shape(hosts, None, link.Distance())
    return hosts


@pytest.mark.parametrize("kind", ["migration", "throughput"])
@pytest.mark.parametrize(
    ("levels", "reason"),
    [
        ({"tunnel": "wireguard", "route": "local->fast"}, "do not bind the kernel"),
        ({"tunnel": "ipsec:aes128-gcm", "route": "old->local"}, "do not bind the kernel"),
        ({"tunnel": "ipsec:null", "route": "a->b"}, "changes no SSH host"),
        ({"latency": "10ms", "route": "a->b"}, "changes no SSH host"),
        ({"loss": "1%", "route": "a->b"}, "changes no SSH host"),
        ({"tunnel": "ipsec:default", "route": "local->local"}, "name one"),
        ({"latency": "0ms", "route": "a->b"}, None),
        ({"tunnel": "wireguard", "route": "local->local"}, None),
        ({"latency": "10ms", "route": "fast->slow"}, None),
    ],
)
def test_a_cell_that_would_be_measured_wrongly_is_refused(kind, levels, reason):
    (cell,) = plan_of(toml(levels, HOSTS, kind=kind)).cells
    assert reason in cell.unsupported if reason else cell.unsupported is None


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ((10, 6, 4, 10), (4, 0.6)),
        ((10, 6, 1, 7), (3, 1)),
        ((2, 2, 2, 0), (2, 1)),
        ((50, 3, 1, 5), (3, 1)),
    ],
)
def test_the_kernels_time_is_counted_once(times, expected):
    assert KernelTimes(*times).since(KernelTimes(0, 0, 0, 0)) == expected


@pytest.mark.lab
@pytest.mark.parametrize(
    ("levels", "part"),
    [
        ({"tunnel": "wireguard"}, "WireGuard"),
        ({"tunnel": "ipsec:aes128-gcm"}, "ESP"),
        ({"latency": "20ms"}, "netem"),
    ],
)
def test_a_lab_host_has_what_this_machines_kernel_has(rig, levels, part):
    row = run_one(rig, transfer(audit=True, **levels))
    if row.outcome == "unsupported":
        assert f"has no {part}" in row.reason
    else:
        assert {proof.state for proof in proofs(row)} == {State.PASSED}
    assert run_one(rig, transfer()).outcome == "completed"


@pytest.mark.lab
def test_lab_hosts_share_their_kernels_time(rig, monkeypatch):
    monkeypatch.setattr(plain.Direct, "in_kernel", True)
    row = run_one(rig, transfer(size="1GiB", link="10Gbit"))
    assert row.source_tunnel_cpu_s == pytest.approx(row.destination_tunnel_cpu_s, abs=0.1)
    assert 0 < row.source_tunnel_cpu_s < row.source_cpu_s


@pytest.mark.lab
@pytest.mark.full
def test_guests_that_move_at_once_count_the_kernels_time_once(migrate, monkeypatch):
    monkeypatch.setattr(plain.Direct, "in_kernel", True)
    monkeypatch.setattr(KernelTimes, "since", lambda *_: (8, 1))
    row = migrate(route="local->local", concurrent=2)
    assert row.source_tunnel_cpu_s + row.destination_tunnel_cpu_s == 8


@nested
@pytest.mark.parametrize("cipher", [name for name in CIPHERS if name != "default"])
def test_the_kernel_reports_each_cipher_of_esp(route, cipher):
    with tunnel(f"ipsec:{cipher}").open(route) as path:
        assert path.cipher_seen() == cipher
    for host in (route.source, route.destination):
        assert "198.19." not in host.run(["sh", "-c", "ip xfrm policy; ip address; ip route"])
        assert host.run(["ip", "xfrm", "state"]) == ""


@nested
def test_esp_without_a_cipher_is_seen_and_still_refuses_a_wrong_key(rig, route):
    row = run_one(rig, transfer(audit=True, tunnel="ipsec:null", **NESTED))
    assert (row.reason, row.plaintext_seen, row.stranger_refused) == (None, True, True)
    assert row.source_tunnel_cpu_s > 0 < row.destination_tunnel_cpu_s


@nested
def test_a_kernel_that_does_not_encrypt_is_caught(rig, route, monkeypatch):
    batches = ipsec._batches

    def without_policies(*arguments):
        return [
            "".join(line for line in batch.splitlines(True) if "policy" not in line)
            for batch in batches(*arguments)
        ]

    monkeypatch.setattr(ipsec, "_batches", without_policies)
    row = run_one(rig, transfer(audit=True, tunnel="ipsec:aes128-gcm", **NESTED))
    assert (row.outcome, row.plaintext_seen, row.stranger_refused) == ("failed", True, False)
    assert row.cipher_seen is None


@nested
def test_silence_is_no_refusal_if_the_right_key_gets_none_either(route, monkeypatch):
    monkeypatch.setattr("secmig.tunnels.kernel.round_trip_ms", lambda *_: None)
    with pytest.raises(SecmigError) as broken, tunnel("wireguard").open(route, wrong_key=True):
        pass
    assert not isinstance(broken.value, KeyRefusedError)


@pytest.mark.site
def test_a_guest_and_its_disk_cross_in_esp_by_postcopy(rig, route):
    levels = {"hypervisor": "kvm", "mode": "postcopy", "disk": "16MiB", "dirty_rate": "256KiB/s"}
    plan = small_plan(
        {"timeout": "25min", "audit": True}, tunnel="ipsec:aes128-cbc", **levels, **NESTED
    )
    row = run_one(rig, plan)
    assert (row.outcome, row.reason, row.postcopy_switched) == ("completed", None, True)
    assert {proof.state for proof in proofs(row)} == {State.PASSED}
    assert row.disk_audit_bytes < row.audit_bytes


@nested
def test_wireguard_carries_channels_with_every_proof(rig, route):
    row = run_one(rig, transfer(audit=True, tunnel="wireguard", channels=2, **NESTED))
    assert (row.outcome, row.protocol_seen) == ("completed", "WireGuard")
    assert {proof.name for proof in proofs(row) if proof.state is State.PASSED} == {
        "wire",
        "wrong key",
        "cipher",
        "memory",
    }
    assert row.source_tunnel_cpu_s > 0 < row.destination_tunnel_cpu_s


@nested
def test_the_round_trip_is_checked_stored_and_taken_off(rig, route, monkeypatch):
    row = run_one(rig, transfer(latency="200ms", **NESTED))
    assert (row.outcome, row.latency_ms) == ("completed", 200)
    assert 200 <= row.round_trip_ms < 270
    monkeypatch.setattr(link, "_set_distance", lambda *_: None)
    with pytest.raises(SecmigError, match="should be 900 ms"):
        link.shape(route, None, link.Distance(900))
    monkeypatch.undo()
    assert link.shape(route, None, link.Distance()) is None
    assert link.round_trip_ms(route.source, route.destination.address, 20, replies=5) < 100


@nested
def test_loss_drops_its_share_in_each_direction(route):
    link.shape(route, 100, link.Distance(loss_pct=20))
    said = route.source.run(["ping", "-q", "-c", "400", "-i", "0.01", route.destination.address])
    assert 200 < int(said.partition(" received")[0].split()[-1]) < 300


@pytest.mark.site
@pytest.mark.parametrize("way", ["ipsec:aes128-cbc", "wireguard"])
def test_a_xen_guest_crosses_the_kernels_tunnels(rig, way):
    plan = small_plan(
        {"timeout": "25min", "window_before": "2s"},
        hypervisor="xen",
        tunnel=way,
        dirty_rate="256KiB/s",
        **NESTED,
    )
    row = run_one(rig, plan)
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
    assert row.cipher_seen == tunnel(way).cipher
