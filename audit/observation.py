"""Holds all that the verdict rests on. It can be stored as JSON, and holds no payload."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from secmig.audit.capture.traffic import Traffic

MEMORY, DISK = "memory", "disk"


class HostRole(StrEnum):
    SOURCE = "source"
    DESTINATION = "destination"


@dataclass(frozen=True)
class MoveObservation:
    #: Each watched host maps to what its capture saw, or to None if that broke off.
    traffic: Mapping[HostRole, Traffic | None]
    #: At least this much `memory` had to cross, and this much `disk` if the move includes one.
    least_bytes: Mapping[str, float]
    #: The VM was last seen here. None means that it showed on neither host.
    vm_on: HostRole | None = HostRole.DESTINATION
    #: This is None if the command was still running at the deadline.
    exit_status: int | None = 0
    #: Each place of a planted file maps to whether it was intact, or None if it was unreadable.
    intact: Mapping[str, bool | None] = field(default_factory=dict)
