"""The CPU columns, from what the hypervisor says that it used."""

from types import SimpleNamespace

import pytest

from secmig.hypervisors.contract import Usage
from secmig.migration.costs import Costs


@pytest.mark.parametrize(("daemon_s", "tunnel_s", "total_s"), [(3, 2, 2.5), (None, None, None)])
def test_a_daemon_that_carries_the_stream_counts_as_its_tunnel(daemon_s, tunnel_s, total_s):
    host = SimpleNamespace(cores=1, throttled_s=lambda: 0)
    readings = iter([Usage(1, tunnel_cpu_s=1), Usage(1.5, tunnel_cpu_s=daemon_s)])
    move = SimpleNamespace(usage=lambda: (next(readings), Usage(0)))
    used = Costs(SimpleNamespace(source=host, destination=host), [], move).columns()
    assert (used["source_tunnel_cpu_s"], used["source_cpu_s"]) == (tunnel_s, total_s)
    assert (used["source_migration_cpu_s"], used["destination_tunnel_cpu_s"]) == (0.5, 0)
