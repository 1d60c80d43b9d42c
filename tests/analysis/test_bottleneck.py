import pytest
from reference import synthetic

from secmig.analysis.stats.bottleneck import Bottleneck, bottlenecks
from secmig.analysis.stats.cells import Cells

BUSY = {"source_tunnel_cpu_s": 9.5}
FULL = {"machine_saturated": True}
SPLIT = {"source_tunnel_cpu_s": 6, "source_migration_cpu_s": 3}
NETPERF = {"mode": "precopy", "workload": "netperf-out", "workload_during_per_s": 9e7}


@pytest.mark.parametrize(
    ("figures", "one_machine", "expected"),
    [
        ({"bandwidth_mbit_s": 930}, None, ["link"]),
        (NETPERF, None, ["shared-link"]),
        (BUSY, None, ["thread", "source", "tunnel"]),
        (BUSY | {"concurrent": 2}, None, ["nothing", "source"]),
        (BUSY | {"channels": 2}, None, ["nothing", "source"]),
        (BUSY | {"channels": 2, "mode": "postcopy"}, None, ["thread", "source", "tunnel"]),
        ({"destination_throttled_s": 4}, None, ["host-cpu", "destination"]),
        (SPLIT | {"source_cores": 1}, None, ["host-cpu", "source", "tunnel"]),
        (SPLIT | {"source_cores": 2, "link_mbit_s": None}, None, ["nothing", "source"]),
        (FULL, None, ["machine"]),
        (FULL | BUSY, True, ["machine"]),
        (FULL | BUSY, False, ["thread", "source", "tunnel"]),
        (FULL | {"source_throttled_s": 5}, True, ["host-cpu", "source"]),
        (SPLIT | {"machine_busy_pct": 90}, True, ["machine"]),
        ({}, None, ["unmeasured"]),
    ],
)
def test_the_bottleneck_is_the_resource_that_was_used_up(figures, one_machine, expected):
    trial = {"total_time_s": 10, "link_mbit_s": 1000, "bandwidth_mbit_s": 200} | figures
    assert bottlenecks(Cells(synthetic.trials(trial), []), one_machine) == [Bottleneck(*expected)]
