"""Whatever the moves and the list, the advice is consistent or is a clear refusal."""

import random

import pytest

from secmig.records.errors import InputError
from secmig.records.units import GIB, MIB


def invented(chance):
    def maybe(*values):
        return chance.choice([*values, *values, None])

    moves = [
        {
            "vm": maybe("a", "b", "z"),
            "tunnel": chance.choice(["tls:aes256-gcm", "ssh:aes128-gcm", "none", "unknown"]),
            "driver": maybe("nova", "proxmox", "libvirt", "qmp"),
            "kind": chance.choice(["migration", "migration", "throughput"]),
            "channels": maybe(1, 4),
            "outcome": chance.choice(["completed", "completed", "not-converged", "timed-out"]),
            "total_time_s": maybe(0, 3, 20, 900),
            "platform_time_s": maybe(0, 3, 25),
            "bytes_sent": maybe(0, GIB, 9 * GIB),
            "memory_bytes": maybe(4 * GIB, 8 * GIB),
            "remaining_bytes": maybe(0, 300 * MIB),
            "zero_pages": maybe(0, 10**6),
            "disk_bytes": chance.choice([None, None, None, GIB]),
            "downtime_limit_ms": maybe(100, 500),
            "downtime_reported_ms": maybe(0, 80, 2000),
        }
        for _ in range(chance.choice([1, 2, 8]))
    ]
    vms = ["vm,host,memory,dirty_rate,working_set,local_disk,reason"] + [
        f"{name},{chance.choice('hi')},{chance.choice(['4G', '8G', '1T'])},"
        f"{chance.choice(['', '0', '90M/s', 'unlimited'])},{chance.choice(['', '50M'])},"
        f"{chance.choice(['', '9G'])},busy"
        for name in "abcd"
    ]
    options = {
        "on": maybe("libvirt", "nova", "proxmox"),
        "link": chance.choice(["100Mbit", "10GbE", "unlimited"]),
        "downtime": maybe("100ms", "5s"),
    }
    listed = chance.choice([{"vms": vms}, {"vms": vms}, {}, {"memory": None, "dirty_rate": None}])
    return moves, options | listed


@pytest.mark.parametrize("seed", range(30))
def test_ranges_are_in_order_and_a_go_holds_every_move(ask, seed, tmp_path):
    moves, options = invented(random.Random(seed))
    try:
        found = ask(*moves, window="1h", out=tmp_path / "plan.html", **options)
    except InputError as error:
        assert any(cause in str(error) for cause in ("no migration", "was measured", "--memory"))
        return
    for each in (*found["predictions"], *found["vms"], *found["drain"]["hosts"]):
        known = [each["total_time_s"][end] for end in ("low", "value", "high")]
        known = [seconds for seconds in known if seconds is not None]
        assert known == sorted(known)
        assert all(seconds > 0 for seconds in known)
    for host in (each for each in found["drain"]["hosts"] if each["fits"]):
        times_s = [vm["total_time_s"]["value"] for vm in found["vms"] if vm["host"] == host["host"]]
        assert max(times_s) <= 1.001 * host["total_time_s"]["value"] <= 1.001 * 3600
