"""Lists the stages in which a fleet turns encryption on, in their order."""

from enum import StrEnum


class RolloutStage(StrEnum):
    CERTIFICATES = "certificates"
    TLS = "tls"
    REQUIRED = "required"
