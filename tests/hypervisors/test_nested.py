"""A real domU and a real KVM guest, on nested hosts."""

import pytest

from secmig.study.rig import open_rig
from support.lab import plan_of, run_one, small_plan, toml

pytestmark = pytest.mark.nested


@pytest.fixture(scope="module", params=["xen", "kvm"])
def nested(request):
    with open_rig(small_plan().study) as rig:
        yield request.param, rig


def test_a_guest_arrives_whole_through_an_encrypted_tunnel(nested):
    hypervisor, rig = nested
    settings = {"timeout": "25min", "window_before": "2s", "audit": True}
    levels = {"route": "nested->nested", "dirty_rate": "256KiB/s", "downtime_limit": "10s"}
    plan = small_plan(settings, hypervisor=hypervisor, tunnel="ssh:aes128-ctr", **levels)
    row = run_one(rig, plan)
    assert (row.outcome, row.reason, row.memory_verified) == ("completed", None, True)
    assert row.cipher_seen == "aes128-ctr"
    assert (row.plaintext_seen, row.stranger_refused) == (False, True)
    assert row.stop_reason == {"xen": "round-limit", "kvm": "downtime-limit"}[hypervisor]
    assert row.pages_sent * 4096 > 0.95 * row.memory_bytes
    assert row.zero_pages > 0 < row.rounds - 1
    assert row.downtime_reported_ms / 2 < row.downtime_observed_ms < 1000 * row.total_time_s + 5000
    if hypervisor == "xen":
        # Xen always makes several rounds, and the writer dirties 64 pages a second.
        assert row.dirty_pages > row.pages_dirtied
    assert 64 < row.pages_dirtied < row.memory_bytes / 4096 / 4
    assert all(
        ("xen" in host.provenance().versions) == (hypervisor == "xen") for host in rig.fleet.used
    )


def test_a_cipher_runs_in_a_guest_that_sees_no_aes_ni(nested):
    hypervisor, rig = nested
    matrix = {"hypervisor": hypervisor, "host": "nested", "memory": "256MiB", "size": "1MiB"}
    study = toml(matrix | {"cpu_model": "host-no-aes"}, kind="crypto", repeats=1)
    row = run_one(rig, plan_of(study))
    assert (row.outcome, row.reason, row.verified) == ("completed", None, True)
    assert "aes" not in row.cpu_flags_seen
