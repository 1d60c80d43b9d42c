"""Turns an observed migration into the fields of the record that an auditor files."""

from typing import Any

from secmig.audit import wording
from secmig.audit.capture.program.flow_table import BULK_BYTES
from secmig.audit.capture.traffic import Stream
from secmig.audit.capture.watch import CaptureError
from secmig.audit.markers import PLANTED_BYTES
from secmig.audit.move import ObservedMigration
from secmig.audit.observation import DISK, MEMORY, HostRole
from secmig.audit.verdict import Judgement
from secmig.hosts.clock import LONGEST_SUSPENSION_S
from secmig.hosts.route import Route
from secmig.records.audit import Located, Secrecy, StreamRecord
from secmig.records.policy import MEANINGS


def fields(observed: ObservedMigration, judgement: Judgement, route: Route) -> dict[str, Any]:
    observation, run = observed.observation, observed.run
    before, after = observed.before, observed.after
    arrived = observation.vm_on is HostRole.DESTINATION
    timed = arrived and run.exit_status == 0 and run.suspended_s <= LONGEST_SUSPENSION_S
    names = {HostRole.SOURCE: route.source.name, HostRole.DESTINATION: route.destination.name}
    captures = {names[role]: traffic for role, traffic in observation.traffic.items() if traffic}
    losses = [traffic.lost_bytes if traffic else None for traffic in observation.traffic.values()]
    leaked_earlier = any(stream.earlier_markers for stream in (*judgement.judged, *judgement.other))
    storage_watched = DISK in observation.intact and losses == [0, 0]
    return {
        "verdict": judgement.verdict,
        "reason": wording.reason(judgement, observation),
        "fix": wording.fix(judgement),
        "located": Located(before=before.host, after=after.host if after else None),
        "sightings": list(filter(None, (before, after))),
        "streams": [_stream(stream, judgement) for stream in judgement.judged],
        "other_traffic": [_stream(stream, judgement) for stream in judgement.other],
        "storage_in_clear": leaked_earlier if leaked_earlier or storage_watched else None,
        "memory_verified": verified(observed, MEMORY),
        "disk_verified": verified(observed, DISK),
        "total_time_s": run.ended_at - run.started_at if timed else None,
        "downtime_round_trip_ms": observed.round_trip_ms if timed else None,
        "disk_planted": DISK in observation.intact,
        "planted_bytes": PLANTED_BYTES * len(observation.intact),
        "captured_on": " and ".join(captures) or None,
        "interfaces": [
            f"{card} of {name}" for name, traffic in captures.items() for card in traffic.interfaces
        ],
        "lost_bytes": None if None in losses else max(filter(None, losses), default=0),
        "unjudged_bytes": sum(stream.bytes for stream in judgement.other)
        + sum(traffic.other_bytes for traffic in captures.values()),
    }


def refusal_fields(error: CaptureError) -> dict[str, Any]:
    """Fills the record of an audit whose command was not run, because a host cannot capture."""
    unknown = "memory_verified disk_verified total_time_s downtime_round_trip_ms captured_on"
    return {
        **dict.fromkeys([*unknown.split(), "lost_bytes"]),
        "verdict": Secrecy.UNKNOWN,
        "reason": "the command was not run, because both hosts must capture",
        "fix": str(error),
        "streams": [],
        "interfaces": [],
        "disk_planted": False,
        "planted_bytes": 0,
    }


def verified(observed: ObservedMigration, place: str) -> bool | None:
    """Whether the planted file survived. None if it is intact, but the VM never arrived."""
    intact = observed.observation.intact.get(place)
    return None if intact and observed.observation.vm_on is not HostRole.DESTINATION else intact


def _stream(stream: Stream, judgement: Judgement) -> StreamRecord:
    weaknesses = (defect.weakness for defect in judgement.defects if defect.stream is stream)
    weakness = next(filter(None, weaknesses), None)
    derived = {
        "markers": sum(stream.markers.values()),
        "markers_by_place": stream.markers,
        "earlier_markers": sum(stream.earlier_markers.values()),
        "weak": weakness and MEANINGS[weakness],
        "bulk": stream.bytes >= BULK_BYTES,
    }
    return StreamRecord.model_validate(vars(stream) | derived)
