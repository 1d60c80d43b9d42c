"""The rules for a disk's copy and for a client's requests, on a clock of their own."""

import pytest

from secmig.audit.capture.traffic import Stream, Traffic
from secmig.hypervisors.contract import Mirrored, MoveStatus
from secmig.migration import latency
from secmig.migration.wire import evidence_by_stream
from secmig.records.units import MIB
from secmig.workloads.services.requests import ClientRequest, Served
from support.replay import guest, judged, played, recording


def copying(remaining_mib, seconds=200):
    """A copy at 10 MiB/s, with what is left at each second."""
    return [
        (at / 2, MoveStatus(disk=Mirrored(5 * at * MIB, round(remaining_mib(at / 2) * MIB))))
        for at in range(1, 2 * seconds)
    ]


def test_a_copy_that_stops_shrinking_has_not_converged():
    ending = played(copying(lambda at: max(100 - 10 * at, 20)), patience_s=5)
    found = judged(guest(ending))
    assert (found.outcome, found.metrics["disk_time_s"]) == ("not-converged", None)
    # It stalled at 8 s, and three times the 20 MiB that were left take 6 s more.
    assert ending.total_s == 14


def test_a_large_disk_is_not_taken_for_one_that_never_catches_up():
    found = judged(guest(played(copying(lambda at: 100_000 - 10 * at), patience_s=5)))
    assert found.outcome == "timed-out"
    assert found.reason.startswith("still copying the disk after 120 s")


def test_a_copy_that_stands_still_has_broken():
    found = judged(guest(played([(0.5, MoveStatus(disk=Mirrored(MIB, 9 * MIB)))], timeout_s=20)))
    assert (found.outcome, "hung" in found.reason) == ("failed", True)


@pytest.mark.parametrize(
    ("disk_stream", "seen"),
    [
        (Stream("NBD", 2, 1000, ports=(9, 2)), False),
        (Stream("NBD", 2, 1000, {"disk": 3}, ports=(9, 2)), True),
        (Stream("NBD", 2, 10, ports=(9, 2)), None),
        # SSH connects before the capture starts, and its client may have the lower port.
        (Stream("TCP", 1, 1000, fresh=False, ports=(1, 2)), False),
    ],
)
def test_the_disks_markers_count_only_in_its_own_stream(disk_stream, seen):
    memory = Stream("QEMU", 1, 5000, {"memory": 9, "disk": 50})
    audit = evidence_by_stream(Traffic((memory, disk_stream)), [2], 5000, 1000)
    assert (audit.plaintext_seen, audit.audit_bytes, audit.disk_plaintext_seen) == (
        True,
        5000,
        seen,
    )
    assert bool(audit.audit_reason) == (seen is None)


def test_requests_count_until_the_service_has_caught_up():
    ending = played(recording("converges"))
    end = ending.ended_at

    def request(due_at, latency_s, answered=True):
        return ClientRequest(0, due_at, latency_s, answered, dropped=not answered)

    requests = (
        request(-5, 2, answered=False),
        *(request(-0.5, wait) for wait in (0.001, 0.002, 0.003)),
        request(-0.01, 0.3),
        request(end - 0.01, 1),
        request(end + 0.5, 0.6),
        request(end + 2, 7, answered=False),
    )
    assert latency.columns(Served(requests, 0, 0), ending, before_s=1) == {
        "request_p50_before_ms": 2,
        "request_p99_before_ms": 3,
        "request_p50_ms": 600,
        "request_p99_ms": 1000,
        "request_max_ms": 1000,
        "requests_during": 3,
        "requests_failed": 1,
        "connections_dropped": 1,
    }
