"""OpenStack Nova, with its libvirt driver."""

import math

from secmig.platforms.contract import Abilities, Platform
from secmig.platforms.nova.log import ComputeLogReader
from secmig.platforms.nova.settings import read_settings
from secmig.platforms.switchover import MigrationSettings, SwitchoverRules

#: The steps of the downtime limit's ramp, and the seconds for each GiB between them: Nova's
#: defaults, and the least that it takes.
_DEFAULT_RAMP, _SHORTEST_RAMP = (10, 75), (3, 3)
_TIMEOUT_S_PER_GIB, _POSTCOPY_S_PER_GIB = 800, 10


def _switchover(settings: MigrationSettings) -> SwitchoverRules:
    """Nova starts with a part of the downtime limit, and raises it in even steps."""
    steps, delay_s = _DEFAULT_RAMP if settings.as_today else _SHORTEST_RAMP
    first_ms = settings.downtime_limit_ms / steps
    rise_ms = (settings.downtime_limit_ms - first_ms) / steps
    return SwitchoverRules(
        tuple(int(first_ms + rise_ms * step + 1e-9) for step in range(steps + 1)),
        step_s_per_gib=delay_s,
        timeout_s_per_gib=_TIMEOUT_S_PER_GIB,
        least_gib=2,
        auto_converge=settings.auto_converge,
        postcopy_s_per_gib=_POSTCOPY_S_PER_GIB if settings.postcopy else math.inf,
    )


NOVA = Platform(
    "nova",
    Abilities(
        ("tls",),
        "tls:aes256-gcm",
        usual_fixed_s=(7.5, 6, 9),
        multifd_since="2026.1",
        least_limit_ms=100,
        default_limit_ms=500,
        postcopy="set live_migration_permit_post_copy, live_migration_timeout_action to "
        f"force_complete and live_migration_completion_timeout to {_POSTCOPY_S_PER_GIB}, with one "
        "connection before QEMU 10.1",
    ),
    read_settings,
    ComputeLogReader,
    _switchover,
)
