"""What an audit observed, from which its verdict is computed. Serializable, with no payload."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from secmig.audit.capture.traffic import Traffic

MEMORY, DISK = "memory", "disk"


class HostRole(StrEnum):
    SOURCE = "source"
    DESTINATION = "destination"


@dataclass(frozen=True)
class AuditObservation:
    #: What each host's capture saw, or None if the capture died.
    traffic: Mapping[HostRole, Traffic | None]
    #: The fewest bytes of `memory`, and of `disk` if it is judged, that must have been sent.
    least_bytes: Mapping[str, float]
    #: Where the VM was last seen, or None if it showed on neither host.
    vm_on: HostRole | None = HostRole.DESTINATION
    #: None if the command was still running at the deadline.
    exit_status: int | None = 0
    #: Whether the file in `memory` and the one on `disk` were intact, or None if unreadable.
    intact: Mapping[str, bool | None] = field(default_factory=dict)
